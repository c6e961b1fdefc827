import os
import re
import signal
import socket
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from heartlatch.simulator import SyntheticPerson
from heartlatch.testing.programs import Mosquitto
from rig.programs import (
    ALICE,
    BOB,
    FRONT,
    HEARTLATCH,
    LAB,
    ROOT,
    Subscriber,
    cli,
    lines,
    outcomes,
    play,
    until,
)

pytestmark = [pytest.mark.usefixtures("state"), pytest.mark.installed]


def test_topics_and_payloads_are_as_documented(start, broker, subscriber, stack):
    daemon = start(broker.toml + LAB)
    play((broker, "ecg/lab"), ALICE.record(visit=1))
    (event,), (unlock,) = subscriber.json("door/lab/event", 1), subscriber.json("door/lab/unlock", 1)
    fixed = {
        "schema": 1,
        "event_type": "grant",
        "door": "lab",
        "sensor": "lab",
        "person": "alice",
        "reason": "match",
        "beats": None,
        "seconds": 5,
    }
    assert event == fixed | {key: event[key] for key in ("id", "time", "person_id")}
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", event["time"])
    assert unlock == {"id": event["id"], "seconds": 5, "expires": unlock["expires"]}
    assert (
        datetime.fromisoformat(unlock["expires"]) - datetime.fromisoformat(event["time"])
    ).total_seconds() == 2
    assert (subscriber.on("/event")[0].qos, subscriber.on("/unlock")[0].qos) == (1, 0)

    assert daemon.stop() == 0
    latecomer = stack.enter_context(Subscriber(broker))
    assert latecomer.on("status", 1)[0].payload == b"offline"
    assert {message.topic.rsplit("/")[-1] for message in latecomer.on("", 3)} == {"status", "state"}


def test_the_will_says_offline_after_a_kill(start, broker, subscriber):
    start(broker.toml + LAB).kill()
    assert [message.payload for message in subscriber.on("status", 2)] == [b"online", b"offline"]


def test_tls_passwords_and_the_example_acl(start, tmp_path, stack):
    key, cert, passwords = tmp_path / "key.pem", tmp_path / "cert.pem", tmp_path / "passwords"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    passwords.write_text("heartlatch:secret one\nlock-lab:two\nsensor-lab:three\n")
    subprocess.run(["mosquitto_passwd", "-U", passwords], check=True)
    acl = ROOT / "systemd/mosquitto.acl"
    settings = f"certfile {cert}\nkeyfile {key}\npassword_file {passwords}\nacl_file {acl}"
    broker = stack.enter_context(Mosquitto(tmp_path, settings)).start()
    (tmp_path / "password").write_text("wrong\n")
    login = broker.toml + 'mqtt.username = "heartlatch"\nmqtt.password_file = "password"\n'

    untrusting = start(login + "mqtt.tls = true" + LAB)
    untrusting.says("CERTIFICATE_VERIFY_FAILED")
    untrusting.stop()
    daemon = start(login + 'mqtt.ca_file = "cert.pem"' + LAB)
    daemon.says("Not authorized")
    (tmp_path / "password").write_text("secret one\n")
    daemon.says("broker: connected")
    assert "ok      topics:" in cli("doctor", "--config", daemon.config).stdout

    lock = stack.enter_context(Subscriber(broker, login=("lock-lab", "two"), ca_file=str(cert)))
    (tmp_path / "three").write_text("three")
    sensor = {"username": "sensor-lab", "password_file": tmp_path / "three", "ca_file": cert}
    broker.settings = broker.settings.model_copy(update=sensor)
    play((broker, "ecg/lab"), ALICE.record(visit=1))
    assert lock.on("", 1)[0].topic == "heartlatch/door/lab/unlock"
    assert "secret" not in daemon.log


def test_changes_to_people_are_honoured_within_a_second(start, broker, state):
    daemon = start(broker.toml + LAB)
    promised_s = 0.7  # so that the touch is decided at about the promised second
    steps = [("suspend", "suspended"), ("resume", "alice"), ("erase", "no_match")]
    for visit, (act, outcome) in enumerate(steps, 1):
        assert cli("people", act, "alice", "--state", state).returncode == 0
        time.sleep(promised_s)
        play((broker, "ecg/lab"), ALICE.record(visit=visit))
        assert outcomes(daemon.events(visit))[-1] == outcome


def test_live_enrolment_shows_progress_and_keeps_the_door_shut(start, broker, state):
    daemon, carol = start(broker.toml + LAB), SyntheticPerson(2)
    assert stat.S_IMODE((state / "admin.sock").stat().st_mode) == 0o600
    command = [HEARTLATCH, "enroll", "carol", "--sensor", "lab", "--seconds", "20", "--config", daemon.config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as enrolling:
        assert "Hold both electrodes" in enrolling.stderr.readline()
        assert "0 of 20 s" in enrolling.stderr.readline()
        assert "Someone else" in cli("enroll", "dave", "--sensor", "lab", "--state", state).stderr
        play((broker, "ecg/lab"), ALICE.record(8, visit=1), carol.record(24), speed=10)
        assert "Enrolled carol" in enrolling.stdout.read()
        assert re.search(r"1\d of 20 s: \d+ beats", enrolling.stderr.read())
    play((broker, "ecg/lab"), carol.record(visit=1), ALICE.record(visit=2))
    assert outcomes(daemon.events(2)) == ["carol", "alice"]
    assert lines(cli("people", "show", "carol", "--state", state, "--json"))[0]["sensor"] == "lab"
    assert "There is no sensor 'x/y'" in cli("enroll", "dave", "--sensor", "x/y", "--state", state).stderr


def test_reload_keeps_what_is_unchanged_and_refuses_a_bad_file(start, broker, tmp_path):
    daemon = start(broker.toml + FRONT)
    with ThreadPoolExecutor() as pool:
        held = pool.submit(play, tmp_path / "front.pty", ALICE.record(60, visit=1), speed=12)
        daemon.events(1)
        daemon.configure(broker.toml + FRONT + "doors.lab.sensr = 1")
        daemon.signal(signal.SIGHUP)
        daemon.says("the old configuration stays")
        daemon.configure(broker.toml + FRONT + LAB)
        daemon.signal(signal.SIGHUP)
        daemon.says("reloaded")
        held.result()
    play((broker, "ecg/lab"), BOB.record(visit=1))
    assert outcomes(daemon.events(2)) == ["alice", "bob"]
    assert daemon.log.count("reading") == daemon.log.count("broker: connected") == 1

    daemon.configure(broker.toml + LAB.replace("everyone", "staff"))
    daemon.signal(signal.SIGHUP)
    daemon.says("reloaded", 2)
    play((broker, "ecg/lab"), BOB.record(visit=2))
    assert outcomes(daemon.events(3))[-1] == "not_allowed"


def test_systemd_hears_ready_watchdog_reloading_and_stopping(start, stack):
    address = f"heartlatch-test-{os.getpid()}"
    systemd = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.bind(f"\0{address}")
    systemd.settimeout(20)
    daemon = start(FRONT, {"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "600000"})
    for expected, then in [
        ("READY", None),
        ("WATCHDOG", signal.SIGHUP),
        ("RELOADING", None),
        ("READY", signal.SIGTERM),
    ]:
        until(lambda word=expected: systemd.recv(999).startswith(f"{word}=1".encode()))
        if then:
            daemon.signal(then)
    until(lambda: systemd.recv(999) == b"STOPPING=1")
    assert daemon.process.wait(10) == 0


def test_a_second_daemon_on_one_state_is_refused(start):
    second = cli("run", "--config", start(FRONT).config)
    assert (second.returncode, "Another daemon" in second.stderr) == (2, True)


def test_the_unit_verifies_and_is_hardened(tmp_path):
    unit = tmp_path / "heartlatch.service"
    text = (ROOT / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/heartlatch/bin/heartlatch", str(HEARTLATCH)))
    verify = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=True)
    assert unit.name not in verify.stderr
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", unit], check=True)
