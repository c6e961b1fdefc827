"""probe, record and doctor."""

import asyncio
import os
import subprocess
import time
import tomllib
from contextlib import AsyncExitStack
from pathlib import Path
from pwd import getpwuid

import numpy as np
import pytest

from heartlatch.cli.scope import drawing
from heartlatch.daemon.checkup import examine
from heartlatch.daemon.config import Config
from heartlatch.daemon.web.api import application
from heartlatch.drivers.probe import Capture, probe_port, probe_topic
from heartlatch.drivers.sensors import SensorSettings
from heartlatch.errors import LinkError
from heartlatch.simulator import mqtt_sensor, pty_sensor, read
from heartlatch.store import Store
from heartlatch.store.notes import CLOCK
from heartlatch.testing.programs import free_port
from rig.programs import ALICE, FRONT, HEARTLATCH, LAB, cli, lines, outcomes

ON_PORTS = [
    (192, {"baud": 9600, "format": "text"}),
    (250, {"baud": 115200, "format": "text", "channel": "signal"}),
    (250, {"baud": 57600, "format": "olimex", "channel": 2}),
    (1000, {"baud": 115200, "format": "bitalino"}),
    (250, {"baud": 115200, "format": "chords"}),
    (125, {"baud": 115200, "format": "healthypi4"}),
]
ON_TOPICS = [
    (250, {"format": "text"}),
    (250, {"format": "text", "channel": 1}),
    (200, {"format": "text", "path": "data.b", "sequence": "n"}),
    (250, {"format": "int16be"}),
    (250, {"format": "float32le"}),
    (130, {"format": "polar"}),
]


@pytest.fixture
def simulate(stack):
    """Starts `heartlatch simulate` as alice, and waits until it is there."""

    def started(*arguments):
        command = [HEARTLATCH, "simulate", "--synthetic", 0, "--seed", 1, "--seconds", 100, *arguments]
        process = stack.enter_context(subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE))
        stack.callback(process.kill)
        assert process.stdout.readline()

    return started


def test_baud_format_channel_and_rate_are_found(tmp_path, broker, monkeypatch):
    monkeypatch.setattr("heartlatch.simulator.sensors._WAITED_S", 1.0)  # so a busy machine slows no sensor

    def enough(captures):
        return captures[0].count > 5 * (captures[0].rate or np.inf)

    async def found(number, rate, keys):
        async with AsyncExitStack() as started:
            if "baud" in keys:
                sensor = await started.enter_async_context(
                    pty_sensor(rate, link=tmp_path / str(number), **keys)
                )
                probing = probe_port(tmp_path / str(number), enough)
            else:
                sensor = await started.enter_async_context(
                    mqtt_sensor(f"ecg/{number}", rate, broker=broker.settings, **keys)
                )
                probing = probe_topic(f"ecg/{number}", broker.settings, enough)
            started.callback(asyncio.create_task(sensor.touch(ALICE.record(90, rate))).cancel)
            return await probing

    async def all_found():
        return await asyncio.gather(*(found(n, *case) for n, case in enumerate(ON_PORTS + ON_TOPICS)))

    for capture, (rate, keys) in zip(asyncio.run(all_found()), ON_PORTS + ON_TOPICS, strict=True):
        assert (
            capture.settings.model_dump(
                include={"baud", "format", "channel", "path", "sequence"}, exclude_none=True
            )
            == keys
        )
        assert capture.rate == pytest.approx(rate, rel=0.05)


@pytest.mark.parametrize("stall_at_s", [0, 0.5, 2, 3.5, 3.9])
def test_a_stall_does_not_change_the_measured_rate(stall_at_s):
    capture, sent = Capture.from_keys(mqtt="ecg", trust_broker=True), np.arange(1, 51) / 10
    arrived = np.where((stall_at_s < sent) & (sent < stall_at_s + 1), stall_at_s + 1, sent)
    for time_s in np.sort(arrived + np.random.default_rng(0).exponential(0.005, len(sent))):
        capture.receive(b"500\n" * 25, time_s)
    assert capture.rate == 250


def test_probe_prints_a_table_to_paste(tmp_path, simulate):
    simulate("--pty", tmp_path / "board", "--format", "olimex", "--hum", 0.5)
    (found,) = lines(cli("probe", tmp_path / "board", "--seconds", 5, "--json"))
    assert (found["hum_hz"], found["quality"]) == (50, "good")
    settings = SensorSettings.parse(tomllib.loads(found["config"])["sensors"]["front"])
    assert (settings.serial, settings.format, settings.baud) == (tmp_path / "board", "olimex", 57600)
    assert settings.rate == pytest.approx(250, rel=0.02)


def test_probe_says_that_a_heart_rate_is_no_waveform(broker, subscriber):
    between_messages_s = 0.3

    async def probed():
        probing = asyncio.create_task(probe_topic("ecg/bpm", broker.settings, bool))
        while not probing.done():
            subscriber.send("ecg/bpm", '{"bpm":72,"t":5}')
            await asyncio.sleep(between_messages_s)
        await probing

    with pytest.raises(LinkError, match="no waveform"):
        asyncio.run(probed())


@pytest.mark.parametrize(("one_in", "flaw", "fewest_beats"), [(50, None, 8), (4, "lost_samples", 0)])
def test_probe_judges_a_lossy_link_as_a_door_would(one_in, flaw, fewest_beats):
    capture = Capture.from_keys(mqtt="ecg", trust_broker=True, sequence="n")
    sensor = capture.settings.codec()
    for number, block in enumerate(ALICE.record(12).samples.reshape(-1, 5), 1):
        message = sensor.encode(block)
        if number % one_in:
            capture.receive(message, number * 0.02)
    assert capture.rate == pytest.approx(250, rel=0.01)
    assert capture.sitting().flaw == flaw
    assert len(capture.sitting().frames) >= fewest_beats


def test_the_trace_is_drawn_in_braille():
    assert drawing(np.array([0, 0, 0, 1, 0, 0, np.nan]), 3, 1) == "\u28c0\u28ff\u2840"


@pytest.mark.usefixtures("state")
def test_record_through_the_daemon_is_audited_private_and_replays(start, tmp_path, simulate):
    daemon, out = start(FRONT), tmp_path / "take"
    simulate("--sensor", "front", "--speed", 10, "--loop", "--config", daemon.config)
    command = (
        "record",
        "--sensor",
        "front",
        "--seconds",
        20,
        "--out",
        out,
        "--config",
        daemon.config,
        "--json",
    )
    assert lines(cli(*command)) == [{"output": str(out), "rate": 250, "seconds": 20}]
    assert outcomes(daemon.events(1))[0] == "alice"
    assert out.with_suffix(".dat").stat().st_mode & 0o777 == 0o600
    assert np.isin(read(out).samples.round(3), ALICE.record(100, visit=1).samples.round(3)).mean() > 0.9
    assert "already exists" in cli(*command).stderr
    acts = [
        record
        for record in lines(cli("audit", "--config", daemon.config, "--json"))
        if record["reason"] == "record"
    ]
    assert [act["detail"] for act in acts] == ["sensor front for 20 s"]

    findings = {
        one["check"]: one["status"] for one in lines(cli("doctor", "--config", daemon.config, "--json"))
    }
    assert {findings[check] for check in ("configuration", "permissions", "store", "clock")} == {"ok"}


def test_the_api_that_the_console_serves_cannot_record():
    paths = [route.resource.canonical for route in application(None).router.routes()]
    assert "/api/sensors" in paths
    assert not [path for path in paths if path.endswith("/record")]


def test_record_with_no_daemon(tmp_path, broker, simulate):
    (tmp_path / "lab.key").write_text("ab" * 16)
    toml = LAB.replace("trust_broker = true", 'key_file = "lab.key"')
    (config := tmp_path / "heartlatch.toml").write_text(f'state = "state"\n{broker.toml}{toml}')
    simulate("--sensor", "lab", "--speed", 10, "--config", config)
    cli("record", "--sensor", "lab", "--seconds", 10, "--out", tmp_path / "signed", "--config", config)
    assert np.allclose(read(tmp_path / "signed").samples, ALICE.record(100, visit=1).samples[:2500])


def test_doctor_names_each_fix(tmp_path, state, simulate):
    with Store.open(state) as store, store.database.writing() as connection:
        store.notes.write(connection, CLOCK, time.time() + 9999)
    state.chmod(0o755)
    simulate("--pty", tmp_path / "front.pty", "--rate", 300)
    simulate("--pty", tmp_path / "back.pty", "--format", "bmd101")
    others = "".join(
        f'sensors.{name} = {{ serial = "{name}.pty", rate = 250 }}\n' for name in ("back", "gone")
    )
    (config := tmp_path / "heartlatch.toml").write_text(
        f'state = "state"\nmqtt.port = {free_port()}\n{FRONT}{others}'
    )
    done = cli("doctor", "--config", config, "--json")
    findings = {one["check"]: f"{one['status']} {one['detail']}" for one in lines(done)}
    for check, (status, fix) in {
        "permissions": ("warning", f"chmod o-rwx {state}"),
        "store": ("ok", "people: 2"),
        "clock": ("problem", "timedatectl"),
        "broker": ("problem", "Start the broker"),
        "sensor front": ("problem", "its rate is set to 250"),
        "sensor back": ("problem", "heartlatch probe"),
        "sensor gone": ("problem", "Plug it in"),
    }.items():
        assert findings[check].startswith(status)
        assert fix in findings[check]
    assert done.returncode == 2


def test_doctor_says_how_to_play_a_simulated_sensor_and_is_then_content(tmp_path, simulate):
    cli("init", "--simulated", "--config", config := tmp_path / "heartlatch.toml")
    advice = "`heartlatch simulate --sensor front --synthetic 0 --loop`"
    assert advice in cli("doctor", "--config", config).stdout
    simulate("--sensor", "front", "--loop", "--config", config)
    assert cli("doctor", "--config", config).returncode == 0


def test_doctor_does_not_take_a_missing_device_for_a_simulated_one(tmp_path):
    config = Config.parse({"state": tmp_path, "sensors": {"a": {"serial": "/dev/unplugged", "rate": 250}}})
    assert "is not there. Plug it in" in list(examine(config, {}))[-1].detail


def test_doctor_finds_a_door_with_no_lock_and_an_exposed_key(tmp_path):
    (key := tmp_path / "hook.key").write_text("ab" * 16)
    key.chmod(0o644)
    (config := tmp_path / "heartlatch.toml").write_text("""
        state = "state"
        sensors.a = { serial = "a.pty", rate = 250 }
        sensors.b = { serial = "b.pty", rate = 250 }
        doors.bare = { sensor = "a", mode = "identify", allow = ["everyone"] }
        [doors.wired]
        sensor = "b"
        allow = ["everyone"]
        mode = "identify"
        outputs = [{ type = "webhook", url = "http://127.0.0.1:1/", key_file = "hook.key" }]
    """)
    said = cli("doctor", "--config", config).stdout
    assert "door bare: It drives no lock" in said
    assert "door wired" not in said
    assert f"chmod o-rwx {key}" in said


def test_doctor_under_sudo_names_the_account_that_lacks_a_port(tmp_path, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "installer")
    monkeypatch.setattr(os, "access", lambda path, _mode: path != Path("/dev/null"))
    config = Config.parse({"state": tmp_path, "sensors": {"a": {"serial": "/dev/null", "rate": 250}}})
    assert f" {getpwuid(os.getuid()).pw_name}` and log in" in list(examine(config, {}))[-1].detail


def test_doctor_says_how_to_get_back_a_store_that_root_has_made(state, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, _mode: path != state / "store.key")
    assert "sudo chown -R" in next(examine(Config.parse({"state": state}), {})).detail


def test_doctor_run_by_another_user_names_the_owner(tmp_path, monkeypatch):
    owner = getpwuid(os.getuid()).pw_name
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    assert f"sudo -u {owner}" in next(examine(Config.parse({"state": tmp_path}), {})).detail
