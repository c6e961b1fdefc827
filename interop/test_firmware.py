"""firmware/wireless/main.py as it is shipped, under MicroPython's Unix port, against Mosquitto and the daemon."""

import contextlib
import json
import os
import signal
import time

import pytest

from heartlatch.daemon.web.client import call, call_now
from heartlatch.errors import HeartlatchError
from heartlatch.testing.programs import Mosquitto, Process
from rig.programs import ALICE, ROOT, STRANGER, Subscriber, outcomes, until
from rig.stalls import Proxy

KEY = bytes(range(32))
SHED = """
sensors.shed = { mqtt = "ecg/shed", rate = 250, key_file = "shed.key" }
[doors.shed]
sensor = "shed"
allow = ["everyone"]
unlock_seconds = 2
wireless = [{ topic = "hardware/shed", key_file = "shed.key", has = ["lock", "reader", "exit_button", "contact"] }]
"""


class Board(Process):
    """The firmware with the shipped settings. Its pins go by their names."""

    def __init__(self, folder, port, *, active_low=False):
        (folder / "shed.key").write_text(KEY.hex())
        settings = json.loads((ROOT / "firmware/wireless/settings.json").read_text())
        pins = {name: name for name in settings["pins"]} | {"relay_active_low": active_low}
        settings |= {"broker": "127.0.0.1", "port": port, "key": KEY.hex(), "pins": pins}
        (folder / "settings.json").write_text(json.dumps(settings))
        os.mkfifo(folder / "inputs")
        self._inputs = os.open(folder / "inputs", os.O_RDWR)
        command = ["env", "-C", folder, "micropython", ROOT / "firmware/wireless/main.py"]
        super().__init__(command, folder / "board.log", {"MICROPYPATH": str(ROOT / "interop/board")})

    def set(self, name, value):
        os.write(self._inputs, json.dumps([name, value]).encode() + b"\n")

    def press(self, seconds=0.2):
        self.set("exit_button", 0)
        time.sleep(seconds)
        self.set("exit_button", 1)

    def touch(self, person):
        self.set("touch", [round(2048 + 900 * value) for value in person.record(9, 250, 1).samples])

    def changes(self, pin, count=0):
        """Each level that an output has had, with its time, once there are at least this many."""

        def printed():
            lines = [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("[")]
            return [(level, at) for name, level, at in lines if name == pin]

        until(lambda: len(printed()) >= count, what=lambda: self.log)
        return printed()

    def levels(self, pin, count=0):
        return [level for level, _ in self.changes(pin, count)]

    def __exit__(self, *_):
        super().__exit__()
        os.close(self._inputs)
        assert "Traceback" not in self.log, self.log


@pytest.fixture
def site(tmp_path, state, start, broker, stack):
    """Starts the daemon, and a board that connects to this port."""

    def started(port, **options):
        board = stack.enter_context(Board(tmp_path, port, **options)).start()
        listener = stack.enter_context(Subscriber(broker, "#"))
        daemon = start(broker.toml + SHED)
        listener.sees("door/shed/state", open=False)
        return board, daemon, listener

    return started


def unlock(state):
    with contextlib.suppress(HeartlatchError):
        call_now(state, "POST", "doors/shed/unlock")


def test_a_badge_and_a_touch_switch_the_relay_and_a_stranger_does_not(site, broker):
    board, daemon, listener = site(broker.port)
    board.set("reader", "\x021001\x03")
    listener.sees("door/shed/state", prompt="touch")
    board.touch(STRANGER)
    assert outcomes(daemon.events(1)) == ["no_match"]
    assert board.levels("relay") == [0]
    assert board.levels("led").count(1) > 5

    listener.sees("sensor/shed/state", contact=False)
    board.set("reader", "1001\r\n")
    listener.sees("door/shed/state", prompt="touch")
    board.touch(ALICE)
    _, (on, since), (off, till) = board.changes("relay", 3)
    assert (on, off, till - since) == (1, 0, pytest.approx(2, abs=0.3))
    assert outcomes(daemon.events()) == ["no_match", "alice"]


def test_the_button_opens_a_closing_door_locks_and_noise_does_nothing(site, broker):
    board, daemon, listener = site(broker.port, active_low=True)
    board.press(0.01)
    time.sleep(1)
    assert board.levels("relay") == [1]
    board.press()
    board.changes("relay", 2)
    board.set("contact", 1)
    listener.sees("door/shed/state", open=True)
    board.set("contact", 0)
    _, (on, since), (off, till) = board.changes("relay", 3)
    assert (on, off) == (0, 1)
    assert till - since < 1.6
    assert outcomes(daemon.events()) == ["button"]


def test_the_relay_ends_its_unlock_while_the_daemon_stands_still(site, broker):
    board, daemon, _ = site(broker.port)
    board.press()
    board.changes("relay", 2)
    daemon.signal(signal.SIGSTOP)
    try:
        _, (_, since), (_, till) = board.changes("relay", 3)
    finally:
        daemon.signal(signal.SIGCONT)
    assert till - since == pytest.approx(2, abs=0.1)


def test_another_client_of_the_broker_cannot_switch_the_relay(site, broker, state):
    board, _, listener = site(broker.port)
    unlock(state)
    command = listener.on("shed/command", 1)[0].payload
    board.changes("relay", 3)
    challenge = json.loads(listener.on("shed/report")[-1].payload[24:-16])["challenge"].encode()
    for forged in (command, command[:4] + challenge + command[20:], command[24:-16], b"", b"x" * 1000):
        listener.publish("hardware/shed/command", forged)
    listener.publish("hardware/shed/command", b"x" * 100_000)
    until(lambda: "too large" in board.log)
    assert board.levels("relay") == [0, 1, 0]
    until(lambda: unlock(state) or len(board.levels("relay")) > 3)


def test_a_command_that_is_repeated_at_once_does_not_undo_a_lock(site, broker, state):
    board, _, listener = site(broker.port)
    unlock(state)
    call(state, "PUT", "lockdown")
    _, (_, since), (_, till) = board.changes("relay", 3)
    assert till - since < 1.5
    listener.publish("hardware/shed/command", listener.on("shed/command")[0].payload)
    time.sleep(0.5)
    assert board.levels("relay") == [0, 1, 0]


def nothing_passes_late(link, board, daemon, listener, state):
    with link.stalled():
        board.press()
        board.set("reader", "1001\n")
        unlock(state)
        time.sleep(2)
    daemon.says("late or replayed")
    time.sleep(1)
    assert board.levels("relay") == [0]
    assert {"button", "alice"}.isdisjoint(outcomes(daemon.events()))
    assert "touch" not in [one["prompt"] for one in listener.json("door/shed/state")]
    listener.sees("door/shed/state", alarms=[])
    board.press()
    assert board.levels("relay", 3) == [0, 1, 0]


def test_nothing_is_delivered_late_through_a_stalled_link(site, broker, stack, state):
    link = stack.enter_context(Proxy(broker.port))
    nothing_passes_late(link, *site(link.port), state)


def test_a_door_works_across_a_bridge_and_nothing_is_delivered_late(site, broker, stack, state, tmp_path):
    link = stack.enter_context(Proxy(broker.port))
    (folder := tmp_path / "shed").mkdir()
    bridge = f"connection house\naddress 127.0.0.1:{link.port}\ncleansession false\ntopic # both 1"
    far = stack.enter_context(Mosquitto(folder, f"allow_anonymous true\nqueue_qos0_messages true\n{bridge}"))
    board, daemon, listener = site(far.start().port)
    nothing_passes_late(link, board, daemon, listener, state)
    board.set("reader", "1001\n")
    listener.sees("door/shed/state", prompt="touch")
    board.touch(ALICE)
    assert board.levels("relay", 5) == [0, 1, 0, 1, 0]


def test_the_door_comes_back_after_the_broker_and_the_daemon_restart(site, broker):
    board, daemon, listener = site(broker.port)
    daemon.stop()
    broker.kill()
    broker.start()
    daemon.start()
    before = len(listener.on("shed/report"))
    listener.on("shed/report", before + 2)
    board.press()
    assert board.levels("relay", 3) == [0, 1, 0]
