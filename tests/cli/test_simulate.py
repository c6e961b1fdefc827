import asyncio
import subprocess

import pytest

from heartlatch.errors import LinkError
from heartlatch.simulator import mqtt_sensor
from heartlatch.testing.programs import Mosquitto
from rig.programs import BADGE_LAB, FRONT, ROOT, cli, outcomes

PLAY = "simulate", "--synthetic", 0, "--synthetic", 0, "--seconds", 8, "--speed", 20, "--seed", 1


def test_a_badge_is_shown_before_each_touch_on_a_port(state, start, broker):
    daemon = start(broker.toml + FRONT.replace("identify", "verify"))
    done = cli(*PLAY, "--sensor", "front", "--badge", "1002", "--badge", "1001", "--config", daemon.config)
    assert done.returncode == 0, done.stderr
    assert outcomes(daemon.events(2)) == ["no_match", "alice"]


def test_each_device_uses_its_own_login_under_the_shipped_acl(state, start, stack, tmp_path):
    (tmp_path / "passwords").write_text("heartlatch:one\nsensor-lab:two\nreader-front:three\n")
    subprocess.run(["mosquitto_passwd", "-U", tmp_path / "passwords"], check=True, capture_output=True)
    for password in ("one", "two", "three"):
        (tmp_path / password).write_text(password)
    settings = f"password_file {tmp_path}/passwords\nacl_file {ROOT}/systemd/mosquitto.acl"
    broker = stack.enter_context(Mosquitto(tmp_path, settings)).start()
    login = 'mqtt.username = "heartlatch"\nmqtt.password_file = "one"'
    daemon = start(broker.toml + login + BADGE_LAB.replace("doors.lab", "doors.front"))
    sensor = "--sensor", "lab", "--username", "sensor-lab", "--password-file", "two"
    reader = "--badge", "1001", "--reader-username", "reader-front", "--reader-password-file", "three"
    done = cli(*PLAY, *sensor, *reader, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert outcomes(daemon.events(2)) == ["alice", "alice"]

    refused = cli(
        *PLAY, "--sensor", "lab", "--username", "reader-front", "--password-file", "three", cwd=tmp_path
    )
    assert (refused.returncode, "Played" in refused.stdout) == (2, False)
    assert "refuses messages on ecg/lab" in refused.stderr
    assert cli(*PLAY, "--sensor", "lab", "--badge", "1002", cwd=tmp_path).returncode == 0  # as the daemon
    assert outcomes(daemon.events(3))[2] == "no_match"


def test_a_signing_sensor_says_that_no_challenge_comes(broker, tmp_path, monkeypatch):
    monkeypatch.setattr("heartlatch.simulator.sensors.CHALLENGE_WAIT_S", 0.05)
    (key := tmp_path / "lab.key").write_text("ab" * 16)

    async def play():
        async with mqtt_sensor("ecg/lab", 250, broker=broker.settings, key_file=key) as sensor:
            await sensor.release()

    with pytest.raises(LinkError, match="No challenge came on heartlatch/challenge"):
        asyncio.run(play())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--badge", "1"], "at which door"),
        (["--door", "front"], "are for --badge"),
        (["--door", "front", *["--badge", "1"] * 3], "one for each"),
    ],
)
def test_a_badge_that_could_reach_no_door_is_refused(broker, options, cause):
    done = cli(*PLAY, "--port", broker.port, *options)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
