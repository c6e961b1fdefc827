"""Joining a door to its outputs, readers and switches."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from heartlatch.access.messages import Fault, Prompt
from heartlatch.daemon.config import Config
from heartlatch.daemon.doors.drops import Drops
from heartlatch.daemon.doors.runner import DoorRunner, DoorServices
from heartlatch.daemon.doors.sensor import Sensor
from heartlatch.daemon.doors.wireless import WirelessLink
from heartlatch.daemon.events.publisher import Publisher, UnlockTopic
from heartlatch.drivers.door.gpio import GpioSwitch
from heartlatch.drivers.door.hardware import MqttSwitch
from heartlatch.drivers.door.inputs import Report, SerialReader, read_report
from heartlatch.drivers.door.osdp import OsdpOutput, OsdpReader
from heartlatch.drivers.door.output import Output
from heartlatch.drivers.mqtt.broker import Handler
from heartlatch.errors import LinkError

_SHORTEST_PRESS_S = 0.06  # a finger takes longer, and TCP parts two queued messages by at most 40 ms

log = logging.getLogger(__name__)


def build_runner(
    name: str, config: Config, sensor: Sensor, services: DoorServices, old: DoorRunner | None
) -> DoorRunner:
    """Make a door's runner, with a task for each of its devices. `old` is what it was before a reload."""
    settings = config.doors[name]
    outputs: dict[str, Output] = (
        {"mqtt": UnlockTopic(services.publisher)} if config.mqtt and settings.mqtt_unlock else {}
    )
    links = {
        label: WirelessLink(label, device, services.publisher, services.challenges)
        for label, device in settings.named_wireless.items()
    }
    outputs |= {label: links[label] for label in settings.wireless_locks}
    outputs |= settings.named_outputs
    jobs: dict[str, Callable[[], Awaitable[None]]] = {
        label: partial(output.run, config.state) if isinstance(output, OsdpOutput) else output.run
        for label, output in settings.named_outputs.items()
    }
    runner = DoorRunner(name, settings, sensor, outputs, services)
    sensor.any_speed = not settings.replay_guard
    if old:
        contact = old.settings.contact == settings.contact and old.settings.wireless == settings.wireless
        button = old.settings.exit_button == settings.exit_button
        emergency = old.settings.emergency == settings.emergency
        runner.door.latch.take_over(
            old.door.latch,
            contact=contact,
            button=button,
            emergency=emergency,
            readers=bool(settings.readers),
        )
    working: set[_Reader] = set()
    for number, reader in enumerate(settings.readers, 1):
        jobs[f"reader {number}"] = partial(_Reader(runner, working).watch, reader)
    if isinstance(settings.contact, GpioSwitch):
        jobs["contact"] = partial(settings.contact.watch, lambda closed: runner.contact(is_open=not closed))
    if isinstance(settings.exit_button, GpioSwitch):
        # A button that is found pressed is stuck or miswired, and opens nothing.
        runner.exit_button(pressed=True, live=False)
        jobs["exit button"] = partial(settings.exit_button.watch, runner.exit_button)
    for label, link in links.items():
        runner.signed_topics[link.device.report_topic] = partial(link.on_message, runner)
        jobs[label] = partial(link.watch, runner)
    for label, job in jobs.items():
        runner.tasks.supervise(f"door {name}: {label}", job)
    return runner


def door_topics(door: DoorRunner, publisher: Publisher) -> dict[str, Handler]:
    """What a door listens to on the broker. A message that is retained or delayed opens nothing."""
    settings, inputs, topics = door.settings, _Inputs(door, publisher), dict(door.signed_topics)
    takers: dict[str, Callable[[str], None]] = {"badge": door.badge, "pin": door.pin}
    for key in settings.unsigned_numbers:
        topics[f"{publisher.prefix}/door/{door.name}/{key}"] = partial(inputs.number, key, takers[key])
    if isinstance(settings.contact, MqttSwitch):
        topics[settings.contact.topic] = inputs.contact
    if isinstance(settings.exit_button, MqttSwitch):
        topics[settings.exit_button.topic] = inputs.exit_button
    return topics


class _Reader:
    """Joins one reader to its door. The alarm `reader_failed` ends once all of the door's readers are `working`."""

    def __init__(self, door: DoorRunner, working: set[_Reader]) -> None:
        self._door, self._working = door, working
        self._fault: str | None = None

    @property
    def prompt(self) -> Prompt:
        return self._door.prompt

    async def watch(self, device: SerialReader | OsdpReader) -> None:
        try:
            await device.watch(self)
        except LinkError as error:
            self.report(str(error))

    def badge(self, text: str) -> None:
        self._door.badge(text, keypad=True)

    def report(self, fault: str | None) -> None:
        if fault:
            self._working.discard(self)
        else:
            self._working.add(self)
        if fault or len(self._working) == len(self._door.settings.readers):
            self._door.tell(Fault("reader", fault))
        if fault and fault != self._fault:
            log.warning("door %s: %s", self._door.name, fault)
        self._fault = fault


class _Inputs:
    """One door's badges and switches, as they come from the broker."""

    def __init__(self, door: DoorRunner, publisher: Publisher) -> None:
        self._door, self._publisher = door, publisher
        self._press: asyncio.Task[None] | None = None  # waits to see what arrives together with it
        self._dropped = Drops()

    def number(self, key: str, take: Callable[[str], None], payload: bytes, retained: bool) -> None:  # noqa: FBT001
        report = read_report(payload, key, time.time())
        if payload and not retained and self._is_fresh(report, f"a {key}"):
            take(report.word.decode(errors="replace").strip().strip('"'))

    def contact(self, payload: bytes, _retained: bool) -> None:  # noqa: FBT001
        if (is_open := MqttSwitch.reading(read_report(payload, "state", time.time()).word)) is not None:
            self._door.contact(is_open=is_open)

    def exit_button(self, payload: bytes, retained: bool) -> None:  # noqa: FBT001
        report, door = read_report(payload, "state", time.time()), self._door
        pressed = MqttSwitch.reading(report.word)
        if pressed is None or (pressed and self._press):
            return
        if self._press:
            self._press.cancel()
            self._press = None
            self._warn("an exit request", "its release came with it")
        if not pressed or retained or not self._is_fresh(report, "an exit request"):
            door.exit_button(pressed, live=False)
        elif report.on_time:
            door.exit_button(pressed)
        else:
            self._press = door.tasks.start(f"door {self._door.name}: exit button", self._confirm(report))

    async def _confirm(self, press: Report) -> None:
        await asyncio.sleep(_SHORTEST_PRESS_S)
        self._press = None
        self._door.exit_button(pressed=True, live=self._is_fresh(press, "an exit request"))

    def _is_fresh(self, report: Report, what: str) -> bool:
        if report.on_time is False:
            self._warn(what, "its time is not within 2 s of this host's")
        elif report.on_time is None and self._door.sensor.backlog.behind:
            self._warn(what, "it came with the sensor's backlog")
        else:
            return self._publisher.fresh
        return False

    def _warn(self, what: str, cause: str) -> None:
        if count := self._dropped.note(cause):
            log.warning(
                "door %s: dropped %s as stale, since %s (%d so far)", self._door.name, what, cause, count
            )
