"""Nothing that a stalled link delivers late opens a door, and whatever is live or played on purpose does."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from heartlatch.drivers.pace import HOLD_S
from heartlatch.simulator import mqtt_sensor
from heartlatch.testing.programs import Mosquitto
from rig.packets import PacketSender, packet
from rig.programs import ALICE, BOB, FRONT, LAB, Subscriber, Wire, outcomes, play, until
from rig.stalls import Board, Proxy, timed

EXIT = 'doors.lab.exit_button = { type = "mqtt", topic = "lab/exit", trust_broker = true }\n'
SHAPES = {
    "bare": {},
    "numbered": {"sequence": "n"},
    "timed": {"time": "t"},
    "polar": {"format": "polar", "rate": 130},
}
LEAD_OFF = np.full(300, np.nan)

# In these tests the passing of time is itself the input.
STALL_S = 6.5  # as long as the touch that the link then delivers
PAUSE_S = 4.0  # in a recording, which on a live link would be a stall
BETWEEN_TOUCHES_S = 2.5  # of silence, which is a release
AFTER_BACKLOG_S = HOLD_S + 0.05  # so that what is played next is no part of the same burst
ECHO_S = 2.0  # within which the same badge is ignored
PRESS_S = 0.3  # for which a finger holds a button
EXPIRY_S = 2.2  # after which the broker has thrown an unlock command away

pytestmark = pytest.mark.usefixtures("state")


def door(name, mode="identify", **keys):
    """A door with default settings and a sensor of the same name, on a topic unless it is given a port."""
    keys = {"rate": 250} | ({} if "serial" in keys else {"mqtt": f"ecg/{name}"}) | keys
    sensor = ", ".join(f"{key} = {value!r}" for key, value in keys.items())
    return (
        f"sensors.{name} = {{ {sensor}, trust_broker = true }}\n"
        f'doors.{name}.sensor = "{name}"\ndoors.{name}.mode = "{mode}"\ndoors.{name}.allow = ["everyone"]\n'
    )


def at_once(**scenes):
    """Run each door's scene in a thread of its own, since they take real time."""
    with ThreadPoolExecutor(len(scenes)) as pool:
        for running in [pool.submit(scene, name) for name, scene in scenes.items()]:
            running.result()


def permits(daemon, name):
    events = daemon.events()
    return outcomes(one for one in events if one["door"] == name and one["event_type"] in {"grant", "exit"})


def await_permits(daemon, name, expected):
    until(lambda: len(permits(daemon, name)) >= len(expected), 10, lambda: f"{name}: {daemon.log}")
    assert permits(daemon, name) == expected, name


@pytest.fixture
def linked(broker, stack):
    """Makes a board with a link of its own to the broker, and gives that link and its connection too."""

    def board(name, **keys):
        proxy = stack.enter_context(Proxy(broker.port))
        hose = stack.enter_context(PacketSender(proxy.port))
        return Board(lambda data: hose.send(packet(f"ecg/{name}", data)), **keys), proxy, hose

    return board


def test_a_backlog_opens_nothing_and_the_next_live_touch_does(start, broker, linked, tmp_path, stack):
    wire = stack.enter_context(Wire(tmp_path / "port.pty"))
    toml = "".join(door(name, **keys) + door(f"slow-{name}", **keys) for name, keys in SHAPES.items())
    daemon = start(broker.toml + toml + door("port", serial="port.pty"))

    def recovers(name, board, visit):
        daemon.says(f"sensor {name}: dropped samples that arrived late")
        board.stream(board.touch(BOB, 7, visit))
        await_permits(daemon, name, ["bob"])

    def stalls(name):
        board, proxy, _ = linked(name, **SHAPES[name])
        board.idle(1.8)
        with proxy.stalled():
            board.stream(board.touch(ALICE, 6, visits[name]))
            board.idle(1.2)
        recovers(name, board, visits[name])

    def drains_slowly(name):
        shape = name.removeprefix("slow-")
        board = linked(name, **SHAPES[shape])[0] if shape in SHAPES else Board(wire.write, serial="any")
        board.idle(1.8)
        time.sleep(STALL_S)
        board.stream(np.append(board.touch(ALICE, 6, visits[name]), LEAD_OFF), speed=10)
        recovers(name, board, visits[name])

    scenes = dict.fromkeys(SHAPES, stalls) | {f"slow-{name}": drains_slowly for name in SHAPES}
    scenes["port"] = drains_slowly
    visits = {name: visit for visit, name in enumerate(scenes, 1)}
    at_once(**scenes)


def test_a_badge_a_touch_and_a_press_that_arrive_together_open_nothing(start, broker, subscriber, linked):
    daemon = start(broker.toml + door("lab", "verify") + EXIT)
    board, proxy, hose = linked("lab")
    badge = packet("heartlatch/door/lab/badge", b"1001")
    with proxy.stalled():  # the device has sent nothing before, so only the speed can tell
        hose.send(badge + packet("lab/exit", b"ON") + packet("lab/exit", b"OFF"))
        board.stream(board.touch(ALICE, 15, 1), speed=50)
        hose.send(packet("lab/exit", b"ON"))
    daemon.says("arrived late")
    play((broker, "ecg/lab"), ALICE.record(visit=2))
    assert outcomes(daemon.events(2)) == ["overload", "no_badge"]
    time.sleep(ECHO_S)
    hose.send(badge)
    board.stream(board.touch(ALICE, 15, 3), speed=20)
    await_permits(daemon, "lab", ["alice"])
    assert len(subscriber.on("/unlock", 1)) == 1


def test_a_stall_within_a_touch_gives_one_unlock(start, broker, linked, tmp_path, stack):
    wires = {name: stack.enter_context(Wire(tmp_path / f"{name}.pty")) for name in ("port", "lossy", "fast")}
    toml = "".join(door(name, serial=f"{name}.pty") for name in wires) + door("topic") + door("long")
    daemon = start(broker.toml + toml)

    def holds_on(name):
        board = Board(wires[name].write, serial="any") if name in wires else linked(name)[0]
        visit, stall_s = [*wires, "topic", "long"].index(name) + 1, 5.5 if name == "long" else 1.7
        touch = board.touch(ALICE, 30, visit)
        board.stream(touch[:1500], speed=20 if name == "fast" else 1)
        time.sleep(stall_s)
        assert permits(daemon, name) == ["alice"]
        backlog = 1500 + round(250 * stall_s)
        if name != "lossy":
            board.stream(touch[1500:backlog], speed=1000)
        time.sleep(AFTER_BACKLOG_S)
        board.stream(np.append(touch[backlog:], LEAD_OFF), speed=20)
        board.stream(board.touch(BOB, 15, visit), speed=20)
        board.stream(np.append(LEAD_OFF, board.touch(ALICE, 15, 10 + visit)), speed=20)
        await_permits(daemon, name, ["alice", "bob", "alice"])

    at_once(**dict.fromkeys([*wires, "topic", "long"], holds_on))


def test_recordings_that_are_played_on_purpose_are_granted(start, broker, linked):
    toml = door("own", time="t") + door("simulator", time="t") + door("test")
    daemon = start(broker.toml + toml + "doors.test.replay_guard = false")

    def own(name):
        board = linked(name, time="t")[0]
        board.stream(board.touch(ALICE, 10, 1), speed=50)
        time.sleep(BETWEEN_TOUCHES_S)
        board.stream(board.touch(ALICE, 10, 2), speed=5)
        await_permits(daemon, name, ["alice", "alice"])

    async def simulate(name):
        async with mqtt_sensor(f"ecg/{name}", 250, broker=broker.settings, time="t") as sensor:
            await sensor.release(1.5)
            await asyncio.sleep(PAUSE_S)
            await sensor.release(0.5)
            sensor.speed = 0
            await sensor.play(BOB.record(visit=1))
        await_permits(daemon, name, ["bob"])

    def anything(name):
        board = linked(name)[0]
        board.idle(1.5)
        time.sleep(PAUSE_S)
        board.stream(board.touch(ALICE, 7, 9), speed=10_000)
        await_permits(daemon, name, ["alice"])

    at_once(own=own, simulator=lambda name: asyncio.run(simulate(name)), test=anything)
    assert "arrived late" not in daemon.log


def test_a_press_behind_a_bridge_that_was_down_opens_nothing(start, broker, subscriber, tmp_path, stack):
    daemon, proxy = start(broker.toml + LAB + EXIT), stack.enter_context(Proxy(broker.port))
    (tmp_path / "far").mkdir()
    bridge = f"allow_anonymous true\nconnection up\naddress 127.0.0.1:{proxy.port}\ntopic lab/# out 1"
    far = stack.enter_context(Mosquitto(tmp_path / "far", f"{bridge}\nrestart_timeout 1")).start()
    button = stack.enter_context(Subscriber(far))
    overheard = stack.enter_context(Subscriber(broker, "lab/#"))
    until(lambda: button.publish("lab/hello", "") or overheard.on("hello"))
    bridge_state = stack.enter_context(Subscriber(far, "$SYS/broker/connection/+/state"))
    until(lambda: bridge_state.json("state", 1)[-1] == 1)

    def press():
        button.publish("lab/exit", "ON")
        time.sleep(PRESS_S)
        button.publish("lab/exit", "OFF")

    with proxy.stalled():
        proxy.cut()
        until(lambda: bridge_state.json("state")[-1] == 0)
        press()
    overheard.on("exit", 2)
    daemon.says("its release came with it")
    assert not daemon.events()
    press()
    await_permits(daemon, "lab", ["button"])
    assert len(subscriber.on("/unlock", 1)) == 1


def test_a_badge_or_a_press_that_says_when_it_was_is_judged_by_that(start, broker, subscriber):
    daemon = start(broker.toml + door("lab", "verify") + EXIT)
    for age in (3, -60):
        subscriber.publish("heartlatch/door/lab/badge", timed("badge", "9", age))
        subscriber.publish("lab/exit", timed("state", "on", age))
        subscriber.publish("lab/exit", "off")
    subscriber.publish("heartlatch/door/lab/badge", timed("badge", 1001))
    subscriber.sees("door/lab/state", prompt="touch")
    assert not daemon.events()
    subscriber.send("lab/exit", timed("state", True))
    subscriber.send("lab/exit", timed("state", False))
    assert outcomes(daemon.events(1)) == ["button"]


def test_a_lock_that_was_away_never_gets_the_command(start, tmp_path, stack):
    broker = stack.enter_context(
        Mosquitto(tmp_path, "allow_anonymous true\nqueue_qos0_messages true")
    ).start()
    daemon, witness = start(broker.toml + FRONT), stack.enter_context(Subscriber(broker))
    with Subscriber(broker, "heartlatch/door/front/#", session="lock"):
        pass
    play(tmp_path / "front.pty", ALICE.record(visit=1))
    witness.on("/unlock", 1)
    time.sleep(EXPIRY_S)
    witness.publish("heartlatch/door/front/last", "")
    lock = stack.enter_context(Subscriber(broker, "heartlatch/door/front/#", session="lock"))
    lock.on("/last", 1)
    assert outcomes(lock.json("/event")) == ["alice"]
    assert not lock.on("/unlock")
    assert "with MQTT 5" in daemon.log
