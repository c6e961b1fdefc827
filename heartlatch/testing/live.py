"""The real daemon on a broker of its own, for testing a lock or a subscriber over MQTT.

It runs on a copy of the configuration, in which every sensor and switch is on that broker and no other device is
left. The test's calls block, while an event loop in a thread of its own talks to the broker.
"""

import asyncio
import json
import math
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, contextmanager
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import tomli_w

from heartlatch.access.door import ECHO_S
from heartlatch.access.events import Reason
from heartlatch.access.latch import PERMITS, PRESS_S
from heartlatch.access.messages import Prompt
from heartlatch.access.playback import track_recording
from heartlatch.daemon.config import Config
from heartlatch.daemon.web.client import call, call_now
from heartlatch.drivers.door.hardware import MqttSwitch
from heartlatch.drivers.mqtt.broker import Handler, connect
from heartlatch.drivers.mqtt.settings import BrokerSettings
from heartlatch.drivers.recordings import Recording
from heartlatch.ecg.tracker import Contact
from heartlatch.errors import ConfigError, LinkError
from heartlatch.settings import read_toml
from heartlatch.simulator.sensors import TOPIC_SPEED, configured_sensor
from heartlatch.store import Store
from heartlatch.testing.programs import Mosquitto, Process, comes_true
from heartlatch.testing.site import DoorUnderTest, SiteUnderTest
from heartlatch.testing.steps import Step

_PATIENCE_S = 10.0  # for something that is certain to come
_EXPECTATION_S = 2.0  # for something that a test expects, and that is late if it is not there yet
_KEPT_KEYS = ("matcher", "timezone", "holidays", "schedules", "home_assistant")


class _Daemon(Process):
    def ready(self) -> bool:
        return "ready:" in self.log and "broker: connected" in self.log


class LiveSite(SiteUnderTest):
    """Its `broker` has the host, port and prefix to connect to. Touches are played `speed` times faster than life."""

    doors: dict[str, LiveDoor]

    def __init__(self, config: str | PathLike[str], speed: float = 20.0) -> None:
        super().__init__(config)
        if not 1 <= speed <= TOPIC_SPEED:
            raise ConfigError(f"The speed is from 1 to {TOPIC_SPEED:g}.")
        self.speed = speed
        with self._stack as stack:  # which stops whatever has been started, if the rest fails
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="heartlatch-")))
            port = stack.enter_context(Mosquitto(folder)).start().port
            self.broker = BrokerSettings(port=port, prefix=(self.config.mqtt or BrokerSettings()).prefix)
            (file := folder / "heartlatch.toml").write_text(tomli_w.dumps(self._private_copy()))
            self.served = Config.load(file)
            self._records = stack.enter_context(Store.open(self.served.state))
            self._loop = stack.enter_context(_loop_in_a_thread())
            self.connection = self.enter(connect(self.broker))
            self.doors = {name: LiveDoor(self, name) for name in self.config.doors}
            handlers = {topic: one for door in self.doors.values() for topic, one in door.handlers.items()}
            self.submit(self.connection.subscribe(handlers)).result()
            command = [sys.executable, "-m", "heartlatch", "run", "--config", str(file)]
            self.daemon = stack.enter_context(_Daemon(command, folder / "daemon.log")).start()
            if not self.call("GET", "health")["clock"]:
                self.call("POST", "clock/trust")
            for door in self.doors.values():
                door.start()
            self._stack = stack.pop_all()

    @property
    def now(self) -> datetime:
        """The site's local time, which is the real one."""
        return datetime.now(UTC).astimezone(self.config.timezone)

    def go_to(self, when: datetime | str) -> Step:
        """Refuse, since the daemon has the machine's clock."""
        raise ConfigError(
            f"A live site runs on the real clock, so it cannot go to {when}. Use a virtual one."
        )

    def pass_time(self, seconds: float) -> None:
        """Sleep."""
        time.sleep(seconds)

    def eventually(self, condition: Callable[[], bool]) -> bool:
        """Whether a condition holds, or comes true within 2 s."""
        return comes_true(condition, _EXPECTATION_S)

    def wait_for(self, condition: Callable[[], object], seconds: float = _PATIENCE_S) -> None:
        """Wait for something that the daemon is certain to do."""
        if not comes_true(condition, seconds):
            raise LinkError(f"The daemon did not answer. Its log says:\n{self.daemon.log}")

    def call(self, method: str, path: str) -> Any:  # noqa: ANN401
        """Call the daemon's admin API."""
        return call(self.served.state, method, path)

    def submit[Result](self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        """Start some work on the site's event loop."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def enter[Value](self, context: AbstractAsyncContextManager[Value]) -> Value:
        """Enter a context on the site's event loop, until the site is closed."""
        value = self.submit(context.__aenter__()).result()
        self._stack.callback(lambda: self.submit(context.__aexit__(None, None, None)).result())
        return value

    @contextmanager
    def _changing(self) -> Iterator[None]:
        yield
        self.wait_for(lambda: self.call("GET", "health")["revision"] == self._records.database.revision())
        shut = self._records.lockdowns()
        for door in self.doors.values():
            door.settle(lockdown="*" in shut or door.name in shut)

    def _private_copy(self) -> dict[str, Any]:
        """Return the configuration without its store, its broker, its site, its console or any device."""
        table = read_toml(self.file)
        copy = {key: table[key] for key in _KEPT_KEYS if key in table}
        copy |= {
            "state": "state",
            "mqtt": {"port": self.broker.port, "prefix": self.broker.prefix},
            "doors": {},
        }
        copy["sensors"] = {
            name: {"mqtt": sensor.mqtt or f"testing/ecg/{name}", "rate": sensor.rate, "trust_broker": True}
            for name, sensor in self.config.sensors.items()
        }
        for name, door in self.config.doors.items():
            copy["doors"][name] = own = table["doors"][name] | {
                "outputs": [],
                "readers": [],
                "wireless": [],
                "trust_broker": True,
            }
            for key in ("contact", "exit_button", "emergency"):
                if (switch := getattr(door, key)) or any(key in one.has for one in door.wireless):
                    topic = switch.topic if isinstance(switch, MqttSwitch) else f"testing/{key}/{name}"
                    own[key] = {"type": "mqtt", "topic": topic, "trust_broker": True}
        return copy


class LiveDoor(DoorUnderTest):
    """It knows what the door does from the broker, as any subscriber would. Each action waits for its events."""

    _site: LiveSite

    def __init__(self, site: LiveSite, name: str) -> None:
        super().__init__(site, name)
        self._topic, self._served = f"{site.broker.prefix}/door/{name}", site.served.doors[name]
        self.pulses = {"mqtt": []} if self.settings.mqtt_unlock else {}
        self.handlers: dict[str, Handler] = {
            f"{self._topic}/event": lambda text, _: self._note_event(json.loads(text)),
            f"{self._topic}/state": lambda text, _: self._note_state(json.loads(text)),
            f"{self._topic}/unlock": lambda text, _: self._note_pulse("mqtt", json.loads(text)["seconds"]),
        }
        sensor = site.served.sensors[self.settings.sensor]
        self._sensor = site.enter(configured_sensor(sensor, broker=site.broker, speed=site.speed))
        self._playing: tuple[Future[None], Recording, int] | None = (
            None  # with the number of decisions before it
        )
        self._played = 0.0  # seconds of that signal
        self._refused = False  # whether the last badge was refused, and no touch has followed it yet
        self._allowed: dict[str, float] = {}  # when each badge, or the button, will count as a new one again

    def start(self) -> None:
        """Wait for the door's first state, with the door closed."""
        self._site.wait_for(lambda: self.prompts)
        if self._served.contact:
            self._set_contact(is_open=False)

    def settle(self, **state: object) -> None:
        """Wait until the state has these fields, each alarm in it has had its event, and each permit its pulse."""

        def settled() -> bool:
            events = list(self.events)
            raised = {
                one["reason"]: one["event_type"] for one in events if one["event_type"].startswith("alarm")
            }
            permits = sum(one["event_type"] in PERMITS for one in events)
            return (
                state.items() <= self.state.items()
                and sorted(alarm for alarm, kind in raised.items() if kind == "alarm") == self.state["alarms"]
                and all(len(pulses) >= permits or self.state["alarms"] for pulses in self.pulses.values())
            )

        self._site.wait_for(settled)

    def _show_badge(self, text: str) -> None:
        self._wait_out(f"badge {text}", ECHO_S)
        self._wait_out("any badge", 0)
        before, listening = len(self.events), {Prompt.PIN, Prompt.TOUCH, Prompt.HOLD_STILL}
        had_a_badge = self.state["prompt"] in listening
        self._publish(f"{self._topic}/badge", text)

        def refused() -> bool:
            return any(event["reason"] != Reason.INTERRUPTED for event in self.events[before:])

        def answered() -> bool:
            return refused() or (not had_a_badge and self.state["prompt"] in listening)

        # Nothing shows that one good badge has taken the place of another.
        comes_true(answered, _EXPECTATION_S if had_a_badge else _PATIENCE_S)
        self._refused = refused()

    def _start_touch(self, signal: Recording, *, real_time: bool) -> None:
        def count(seconds: float) -> None:
            self._played += seconds

        self._played, self._sensor.speed = 0.0, 1.0 if real_time else self._site.speed
        self._playing = (
            self._site.submit(self._sensor.play(signal, progress=count)),
            signal,
            self._decisions(),
        )

    def _finish_touch(self, enough: Callable[[], bool]) -> None:
        if self._playing:
            playing = self._playing[0]
            comes_true(lambda: playing.done() or enough(), math.inf)

    def _release(self) -> None:
        """Each contact in what was played ends with one decision, for which a badge's refusal may stand."""
        if not self._playing:
            return
        (playing, signal, before), self._playing = self._playing, None
        if playing.cancel():  # and so will not send its own release
            playing = self._site.submit(self._sensor.release())
        playing.result()
        heard = track_recording(signal.excerpt(0, self._played).samples, signal.rate).tracker_events
        contacts = sum(isinstance(event, Contact) for event in heard)
        self._site.wait_for(lambda: self._decisions() >= before + contacts - self._refused)
        self._site.eventually(lambda: self._decisions() >= before + contacts)
        self._refused = self._refused and not contacts
        self.settle()

    def _await_answer(self, answered: Callable[[], bool]) -> None:
        self._site.wait_for(answered, self.settings.badge_seconds + _PATIENCE_S)

    def _key_in(self, pin: str) -> None:
        wanted, before = self.state["prompt"] == Prompt.PIN, self._decisions()
        self._publish(f"{self._topic}/pin", pin)
        self._site.wait_for(lambda: not wanted or self._decisions() > before)
        self.settle()

    def _set_emergency(self, *, active: bool) -> None:
        self._switch(self._served.emergency, "on" if active else "off")
        self._site.wait_for(lambda: ("emergency" in self.state["alarms"]) == active)
        self.settle()

    def _press_exit(self) -> None:
        self._wait_out("exit", PRESS_S)
        with self._until_its_event():
            self._switch(self._served.exit_button, "on")
        self._switch(self._served.exit_button, "off")

    def _set_contact(self, *, is_open: bool) -> None:
        self._switch(self._served.contact, "on" if is_open else "off")
        self.settle(open=is_open)

    def _unlock(self) -> None:
        with self._until_its_event():
            call_now(self._site.served.state, "POST", f"doors/{quote(self.name)}/unlock")

    def _decisions(self) -> int:
        return sum(event["event_type"] in {"grant", "deny"} for event in list(self.events))

    @contextmanager
    def _until_its_event(self) -> Iterator[None]:
        before = len(self.events)
        yield
        self._site.wait_for(lambda: len(self.events) > before)
        self.settle()

    def _wait_out(self, what: str, seconds: float) -> None:
        """Touches are played faster than life, so the door might take a repeated input for an echo."""
        time.sleep(max(self._allowed.get(what, 0) - time.monotonic(), 0))
        self._allowed[what] = time.monotonic() + seconds + 0.3

    def _switch(self, switch: object, word: str) -> None:
        assert isinstance(switch, MqttSwitch)  # noqa: S101
        self._publish(switch.topic, word)

    def _publish(self, topic: str, payload: str) -> None:
        self._site.submit(self._site.connection.publish(topic, payload, 1)).result()


@contextmanager
def _loop_in_a_thread() -> Iterator[asyncio.AbstractEventLoop]:
    """Run an event loop. At the end, whatever is still running on it is cancelled."""
    started, ended = Future[asyncio.AbstractEventLoop](), Future[None]()

    async def run() -> None:
        started.set_result(asyncio.get_running_loop())
        await asyncio.wrap_future(ended)

    thread = threading.Thread(target=asyncio.run, args=[run()], daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        ended.set_result(None)
        thread.join()
