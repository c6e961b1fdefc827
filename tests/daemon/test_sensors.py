import asyncio
import random
import signal
import time

import pytest

from heartlatch.drivers.formats.messages import NO_WAVEFORM, encode_array
from heartlatch.drivers.formats.text import encode_text
from heartlatch.drivers.mqtt.broker import MUTE_S
from heartlatch.drivers.pace import SILENCE_S
from heartlatch.simulator import Faults, pty_sensor
from rig.packets import PacketSender, packet
from rig.programs import ALICE, BOB, FRONT, LAB, STRANGER, Wire, outcomes, play, until

RELEASE_S = 2.0  # of silence, which is too long to be taken for a stall
FREEZE_S = 3.0  # after which whatever has waited is stale

pytestmark = pytest.mark.usefixtures("state")


@pytest.fixture
def board(tmp_path, stack):
    return stack.enter_context(Wire(tmp_path / "front.pty"))


def await_hearing(daemon, hose, sensor, seconds=30):
    """Wait until the daemon reads a sensor's topic in time, which it shows by objecting to a heart rate."""
    message, objection = packet(f"ecg/{sensor}", b'{"bpm": 72}'), f"sensor {sensor}: dropped {NO_WAVEFORM}"
    until(lambda: hose.send(message) or objection in daemon.log, seconds, lambda: daemon.log)


def test_it_runs_without_a_broker_and_a_replugged_sensor_heals(start, tmp_path):
    daemon = start(FRONT)
    daemon.says("it is not there")
    play(tmp_path / "front.pty", ALICE.record(visit=1), STRANGER.record())
    daemon.says("Was it unplugged?")
    play(tmp_path / "front.pty", BOB.record(visit=1))
    assert outcomes(daemon.events(3)) == ["alice", "no_match", "bob"]
    assert daemon.log.count('INFO grant door="front" sensor="front" person="alice"') == 1


def test_one_touch_is_one_attempt_until_silence_releases_it(start, broker, subscriber):
    daemon = start(broker.toml + LAB)
    play((broker, "ecg/lab"), ALICE.record(45, visit=1), release=False)
    subscriber.on("door/lab/event", 1)
    subscriber.sees("sensor/lab/state", contact=False)
    time.sleep(RELEASE_S - SILENCE_S)
    assert outcomes(daemon.events(1)) == ["alice"]
    play((broker, "ecg/lab"), BOB.record(visit=1), release=False)
    assert outcomes(daemon.events(2)) == ["alice", "bob"]


def test_boot_noise_and_binary_junk_are_dropped_and_counted(start, broker, subscriber, board):
    daemon = start(broker.toml + FRONT)
    board.write(
        b"ets Jun  8 2016 00:22:57\r\nrst:0x1\r\n" + random.Random(0).randbytes(300_000) + b"7" * 99_999
    )
    board.write(encode_text(512 + 300 * ALICE.record(visit=1).samples))
    assert outcomes(daemon.events(1)) == ["alice"]
    until(lambda: subscriber.json("sensor/front/state", 1)[-1]["dropped"] > 1000)


def test_bad_messages_are_dropped_and_harm_no_other_door(start, broker, subscriber, tmp_path):
    daemon = start(broker.toml + FRONT + LAB)
    bad = [
        "[NaN]",
        "[1e999]",
        '["1"]',
        "[true]",
        "[[1]]",
        "[" * 100_000,
        b"\xff\x00",
        str([1.5] * 400_000),
    ]
    for payload in bad:
        subscriber.publish("ecg/lab", payload)
    subscriber.sees("sensor/lab/state", dropped=len(bad))
    play(tmp_path / "front.pty", BOB.record(visit=1))
    play((broker, "ecg/lab"), ALICE.record(visit=1))
    assert outcomes(daemon.events(2)) == ["bob", "alice"]


def test_a_flooding_topic_is_muted_and_starves_no_other(start, broker):
    daemon = start(broker.toml + LAB + LAB.replace("lab", "loud"))
    with PacketSender(broker.port) as hose:
        flood = packet("ecg/loud", b"[1, 2, 3]") * 5000
        until(lambda: hose.send(flood) or "ecg/loud is flooding" in daemon.log, what=lambda: daemon.log)
        hose.send(packet("ecg/loud", b"[1, 2, 3]") * 200_000)
        hose.wait_for_broker()
        await_hearing(daemon, hose, "lab", MUTE_S)
        play((broker, "ecg/lab"), ALICE.record(visit=1))
        assert outcomes(daemon.events(1)) == ["alice"]
        await_hearing(daemon, hose, "loud", 2 * MUTE_S)
    play((broker, "ecg/loud"), BOB.record(visit=1))
    assert outcomes(daemon.events(2)) == ["alice", "bob"]


def test_retained_samples_open_nothing(start, broker, subscriber):
    subscriber.publish("ecg/lab", encode_array(ALICE.record(visit=1).samples), retain=True)
    daemon = start(broker.toml + LAB)
    subscriber.sees("sensor/lab/state", dropped=1, contact=False)
    assert not daemon.events()


def test_noise_hum_and_a_dropout_still_let_a_person_in(start, broker):
    daemon = start(broker.toml + LAB)
    play((broker, "ecg/lab"), ALICE.record(visit=1), faults=Faults(noise=0.05, hum=0.5, dropouts=1))
    assert outcomes(daemon.events(1)) == ["alice"]


def test_a_broker_restart_heals_and_the_serial_door_works_meanwhile(start, broker, subscriber, tmp_path):
    daemon = start(broker.toml + FRONT + LAB)
    broker.kill()
    daemon.says("No connection to the broker")
    play(tmp_path / "front.pty", ALICE.record(visit=1))
    missed = daemon.events(2)
    assert outcomes(missed) == ["alice", "mqtt_failed"]
    daemon.signal(signal.SIGSTOP)  # so that the subscriber is back first
    broker.start()
    until(lambda: subscriber.send("heartlatch/back", "") and subscriber.on("/back"))
    daemon.signal(signal.SIGCONT)
    assert subscriber.json("door/front/event", 2) == missed
    with PacketSender(broker.port) as hose:
        await_hearing(daemon, hose, "lab")
    play((broker, "ecg/lab"), BOB.record(visit=1))
    assert outcomes(subscriber.json("door/lab/event", 1)) == ["bob"]
    assert not subscriber.on("door/front/unlock")


@pytest.mark.parametrize("frozen", ["daemon", "broker"])
def test_a_signal_held_up_in_the_broker_opens_nothing_late(start, broker, subscriber, frozen):
    daemon = start(broker.toml + LAB)
    (stalled := daemon if frozen == "daemon" else broker).signal(signal.SIGSTOP)
    subscriber.send("ecg/lab", encode_array(ALICE.record(visit=1).samples))
    time.sleep(FREEZE_S)
    stalled.signal(signal.SIGCONT)
    daemon.says("arrived late")
    with PacketSender(broker.port) as hose:
        await_hearing(daemon, hose, "lab")
    play((broker, "ecg/lab"), BOB.record(visit=1))
    assert outcomes(daemon.events(1)) == ["bob"]


def test_a_signal_held_up_in_the_port_opens_nothing_late(start, board):
    daemon = start(FRONT)
    daemon.signal(signal.SIGSTOP)
    board.write(encode_text((300 * ALICE.record(10, visit=1).samples).round()))
    time.sleep(FREEZE_S)
    daemon.signal(signal.SIGCONT)
    daemon.says("arrived late")
    assert not daemon.events()


def test_a_sensor_faster_than_its_configured_rate_is_reported(start, broker, subscriber, tmp_path):
    daemon = start(broker.toml + FRONT)

    async def too_fast():
        async with pty_sensor(300, link=tmp_path / "front.pty") as sensor:
            await sensor.touch(STRANGER.record(11, 300))

    asyncio.run(too_fast())
    daemon.says("but its rate is set to 250")
    assert subscriber.json("sensor/front/state")[-1]["rate"] == pytest.approx(300, rel=0.05)
