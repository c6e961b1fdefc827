"""Every format and link, into the running daemon."""

import asyncio
import json
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from heartlatch.daemon.config import Config
from heartlatch.drivers.formats.messages import encode_array
from heartlatch.drivers.formats.signed import CHALLENGE_LIFE_S, sign
from heartlatch.drivers.sensors import MQTT_FORMATS, SERIAL_FORMATS, usual_rate
from heartlatch.evaluation.datasets import ecg_id
from heartlatch.simulator import configured_sensor, read
from rig.programs import ALICE, BOB, FRONT, LAB, ROOT, Subscriber, Wire, cli, lines, outcomes

KEY = bytes(range(32))
SIGNED_LAB = LAB.replace("trust_broker = true", 'key_file = "lab.key"') + "doors.lab.replay_guard = false\n"
TEST_DOOR = 'mode = "identify", allow = ["everyone"], lockout = false, replay_guard = false'
SENSORS = {
    **{name: f'serial = "{name}.pty", format = "{name}", rate = {usual_rate(name) or 500}' for name in SERIAL_FORMATS},
    "plotter": 'serial = "plotter.pty", channel = "Signal", rate = 192',
    **{f"mqtt-{name}": f'format = "{name}", rate = {usual_rate(name) or 500}' for name in MQTT_FORMATS},
    "mqtt-columns": "channel = 1, rate = 250",
    "mqtt-numbered": 'path = "b", sequence = "n", rate = 250',
    "mqtt-timed": 'path = "Body.Samples", time = "Body.Timestamp", rate = 512',
    "mqtt-signed": 'key_file = "lab.key", rate = 500',
}  # fmt: skip


@pytest.fixture(autouse=True)
def _key(tmp_path):
    (tmp_path / "lab.key").write_text(KEY.hex())


def test_real_people_get_the_same_decision_through_every_format_and_link(data, tmp_path, broker, start):
    people = ecg_id(data / "ecg-id")
    member, stranger = (
        max(people, key=lambda name: len(people[name])),
        min(people, key=lambda n: len(people[n])),
    )
    probes = [people[member][7], people[stranger][0]]  # both well clear of the threshold
    cli("enroll", member, *people[member][:2], *people[member][3:5], "--state", tmp_path / "state")
    assert outcomes(lines(cli("check", *probes, "--state", tmp_path / "state", "--json"))) == [
        member,
        "no_match",
    ]
    toml = broker.toml
    for name, keys in SENSORS.items():
        link = f', mqtt = "ecg/{name}", trust_broker = true' * name.startswith("mqtt")
        toml += f'sensors.{name} = {{ {keys}{link} }}\ndoors.{name} = {{ sensor = "{name}", {TEST_DOOR} }}\n'
    daemon, recordings = start(toml), [read(probe) for probe in probes]
    sensors = Config.load(daemon.config).sensors.values()

    async def visit(settings, speed):
        async with configured_sensor(settings, broker=broker.settings, speed=speed) as sensor:
            for recording in recordings:
                await sensor.play(recording)

    async def visits():
        await asyncio.gather(*(visit(one, 7) for one in sensors if one.mqtt))  # a backlog would be shed
        await asyncio.gather(*(visit(one, 20) for one in sensors if one.serial))

    asyncio.run(visits())
    events = daemon.events(2 * len(SENSORS))
    decided = {name: outcomes(event for event in events if event["door"] == name) for name in SENSORS}
    assert decided == {name: [member, "no_match"] for name in SENSORS}


@pytest.mark.usefixtures("state")
def test_a_signed_link_takes_no_injected_replayed_or_delayed_signal(start, broker, subscriber, stack):
    daemon, overheard = start(broker.toml + SIGNED_LAB), stack.enter_context(Subscriber(broker, "ecg/lab"))
    cli(
        "simulate", "--synthetic", 0, "--seed", 1, "--sensor", "lab", "--speed", 40, "--config", daemon.config
    )
    assert outcomes(daemon.events(1)) == ["alice"]
    genuine, bob = (
        [message.payload for message in overheard.messages],
        encode_array(BOB.record(visit=1).samples),
    )

    def fresh(key, counter):
        return sign(
            key,
            "ecg/lab",
            subscriber.on("/challenge", len(subscriber.on("/challenge")) + 1)[-1].payload,
            counter,
            bob,
        )

    held_back = fresh(KEY, 10**6)
    for message in (*genuine, bob, fresh(KEY[::-1], 10**6)):
        subscriber.send("ecg/lab", message)
    time.sleep(CHALLENGE_LIFE_S)
    subscriber.publish("ecg/lab", held_back)
    subscriber.sees("sensor/lab/state", dropped=len(genuine) + 3)
    assert len(daemon.events()) == 1

    before_restart = fresh(KEY, 10**6)
    daemon.stop()
    daemon.start()
    subscriber.publish("ecg/lab", before_restart)
    daemon.says("late or replayed")
    assert not daemon.events()
    subscriber.publish("ecg/lab", fresh(KEY, 0))
    assert outcomes(daemon.events(1)) == ["bob"]


@pytest.mark.usefixtures("state")
def test_a_topic_with_only_a_heart_rate_is_told_so_and_a_key_can_be_added_by_reload(
    start, broker, subscriber
):
    daemon = start(broker.toml + LAB)
    subscriber.publish("ecg/lab", json.dumps({"bpm": 72}))
    daemon.says("a heart rate but no waveform")
    assert not subscriber.on("/challenge")
    daemon.configure(broker.toml + SIGNED_LAB)
    daemon.signal(signal.SIGHUP)
    assert len({message.payload for message in subscriber.on("/challenge", 2)}) >= 2


@pytest.mark.usefixtures("state")
def test_the_manual_s_example(start, tmp_path):
    script, toml = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/replay-testing.md").read_text(), re.DOTALL)
    daemon = start(toml)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=60)
    assert outcomes(daemon.events(2)) == ["alice", "no_match"]


@pytest.mark.usefixtures("state")
def test_the_compiled_sketch_samples_at_500_hz_and_opens_a_door(start, tmp_path, stack):
    subprocess.run(["make", "-sC", ROOT / "firmware", f"BUILD={tmp_path}"], check=True, timeout=120)
    millivolts = np.append(1650 + 1100 * ALICE.record(12, 1000, visit=1).samples, np.full(1000, -1))
    printed = subprocess.run(
        [tmp_path / "bench", tmp_path / "ad8232.elf"],
        input="\n".join(map(str, millivolts.astype(int))).encode(),
        capture_output=True,
        check=True,
        timeout=120,
    ).stdout
    assert len(printed.split()) == pytest.approx(13 * 500, abs=2)
    assert printed.count(b"!") == pytest.approx(500, abs=2)
    board = stack.enter_context(Wire(tmp_path / "front.pty"))
    daemon = start(FRONT.replace("250", "500"))
    board.write(printed)
    assert outcomes(daemon.events(1)) == ["alice"]
