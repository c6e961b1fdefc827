"""The daemon's doors, as a running Home Assistant sees them through Mosquitto."""

import json
import signal

import pytest

from heartlatch.testing.programs import Process
from rig.programs import ALICE, LAB, ROOT, STRANGER, play, until

PYTHON = ROOT / "build/interop/home-assistant/bin/python"
DOOR = f"""{LAB}
home_assistant = {{}}
doors.lab.unlock_seconds = 2
doors.lab.contact = {{ type = "mqtt", topic = "hardware/contact" }}
"""
SWITCHES = ("lock", "alarm", "ecg_sensor", "door", "forced_open", "held_open")

pytestmark = pytest.mark.usefixtures("state")


def entities_of(door):
    return {f"event.door_{door}_access", *(f"binary_sensor.door_{door}_{name}" for name in SWITCHES)}


class HomeAssistant(Process):
    def __init__(self, folder, broker):
        folder.mkdir()
        (folder / "configuration.yaml").touch()
        command = [PYTHON, "-I", ROOT / "interop/home_assistant.py", folder, str(broker.port)]
        super().__init__(command, folder / "log")

    def ready(self):
        return "is running" in self.log

    def changes(self):
        return [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]

    def entities(self):
        latest = {change["entity"]: change["now"] for change in self.changes()}
        return {name: now for name, now in latest.items() if now}

    def history(self, entity, key="state"):
        return [one["now"].get(key) for one in self.changes() if one["entity"] == entity and one["now"]]

    def waits(self, condition):
        until(lambda: condition(self.entities()), what=lambda: self.log)

    def shows(self, entity, **fields):
        self.waits(lambda now: fields.items() <= now.get(entity, {}).items())


@pytest.fixture
def assistant(tmp_path, broker, stack):
    running = stack.enter_context(HomeAssistant(tmp_path / "assistant", broker)).start()
    yield running
    assert [line for line in running.log.splitlines() if line.startswith(("WARNING", "ERROR"))] == []


@pytest.fixture
def daemon(start, broker, subscriber):
    subscriber.publish("hardware/contact", "closed", retain=True)
    return start(broker.toml + DOOR)


def test_a_door_is_discovered_and_its_events_arrive(daemon, assistant, broker, subscriber):
    assistant.waits(lambda now: now.keys() == entities_of("lab"))
    assistant.shows("binary_sensor.door_lab_lock", state="off", device_class="lock")

    assistant.shows("binary_sensor.door_lab_forced_open", state="off")
    subscriber.publish("hardware/contact", "open")
    for name in ("door", "forced_open", "alarm"):
        assistant.shows(f"binary_sensor.door_lab_{name}", state="on")
    assistant.shows("event.door_lab_access", event_type="alarm", reason="forced")
    subscriber.publish("hardware/contact", "closed")
    assistant.shows("binary_sensor.door_lab_door", state="off")

    play((broker, "ecg/lab"), STRANGER.record(visit=1))
    assistant.shows("event.door_lab_access", event_type="deny", reason="no_match", person=None)
    play((broker, "ecg/lab"), ALICE.record(visit=1))
    assistant.shows("event.door_lab_access", event_type="grant", person="alice")
    assistant.waits(lambda _: assistant.history("binary_sensor.door_lab_lock")[-2:] == ["on", "off"])
    assert "on" in assistant.history("binary_sensor.door_lab_ecg_sensor")


def test_a_door_is_unavailable_while_the_daemon_is_dead(assistant, daemon, broker):
    assistant.shows("binary_sensor.door_lab_lock", state="off")
    daemon.kill()
    assistant.waits(lambda now: [one["state"] for one in now.values()] == ["unavailable"] * 7)
    daemon.start()
    assistant.shows("binary_sensor.door_lab_lock", state="off")
    play((broker, "ecg/lab"), ALICE.record(visit=1))
    assistant.shows("event.door_lab_access", event_type="grant", person="alice")


def test_a_door_that_is_renamed_by_a_reload_leaves_nothing_behind(assistant, daemon, broker):
    assistant.waits(lambda now: now.keys() == entities_of("lab"))
    daemon.configure(daemon.toml.replace("doors.lab", "doors.side"))
    daemon.signal(signal.SIGHUP)
    assistant.waits(lambda now: now.keys() == entities_of("side"))
    assistant.shows("binary_sensor.door_side_lock", state="off")
    play((broker, "ecg/lab"), ALICE.record(visit=1))
    assistant.shows("event.door_side_access", event_type="grant", door="side")
