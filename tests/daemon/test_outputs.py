import hmac
import json
import signal
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import osdp
import pytest

from heartlatch.drivers.door.osdp import encode_wiegand
from rig.programs import ALICE, BADGE_LAB, BOB, FRONT, LAB, Wire, cli, lines, outcomes, play, until

ON, OFF, ON_2, OFF_2 = map(bytes.fromhex, ("a00101a2", "a00100a1", "a00201a3", "a00200a2"))
RELAY = 'doors.front.outputs = [{ type = "lcus", serial = "relay" }]\n'
KEY = bytes(range(16))

pytestmark = pytest.mark.usefixtures("state")


@pytest.fixture
def wire(tmp_path, stack):
    (tmp_path / "key").write_text(KEY.hex())
    return lambda name: stack.enter_context(Wire(tmp_path / name))


def test_a_relay_pulses_once_and_is_off_at_start_replug_and_stop(start, wire, tmp_path):
    relay = wire("relay")
    daemon = start(FRONT + RELAY + "doors.front.unlock_seconds = 2")
    assert relay.hears(OFF) == OFF
    play(tmp_path / "front.pty", ALICE.record(visit=1))
    assert relay.hears(OFF) == ON + OFF
    relay.__exit__()
    daemon.says("relay. Was it unplugged")
    play(tmp_path / "front.pty", BOB.record(visit=1))
    assert outcomes(daemon.events(3)) == ["alice", "bob", "lcus_failed"]
    relay = wire("relay")
    assert ON not in relay.hears(OFF)
    until(lambda: lines(cli("doors", "--json", "--config", daemon.config))[0]["lock"] == "locked")
    assert cli("doors", "unlock", "front", "--config", daemon.config).returncode == 0
    assert daemon.stop() == 0
    assert relay.hears(OFF).count(ON) == 1


def test_relock_switches_off_after_a_kill_in_mid_pulse_and_a_restart_opens_nothing(start, wire, state):
    relay = wire("relay")
    daemon = start(FRONT + RELAY)
    cli("doors", "unlock", "front", "--state", state)
    assert relay.hears(ON) == OFF + ON
    daemon.kill()
    daemon.configure("broken since")
    assert cli("doors", "relock", "--state", state).returncode == 0
    assert relay.hears(OFF) == OFF
    daemon = start(FRONT + RELAY)
    assert relay.hears(OFF) == OFF
    assert cli("doors", "unlock", "front", "--state", state).returncode == 0
    assert daemon.stop() == 0
    assert relay.hears(OFF).count(ON) == 1  # the operator's, and none before it


def test_two_doors_share_a_board_and_one_outlives_the_other(start, wire, broker, state):
    relay, lab = (
        wire("relay"),
        LAB + 'doors.lab.outputs = [{ type = "lcus", serial = "relay", channel = 2 }]\n',
    )
    daemon = start(broker.toml + FRONT + RELAY + lab)
    assert relay.hears(OFF_2) == OFF + OFF_2
    cli("doors", "unlock", "lab", "--state", state)
    daemon.configure(broker.toml + lab)
    daemon.signal(signal.SIGHUP)
    daemon.says("reloaded")
    assert relay.hears(OFF) == ON_2 + OFF
    assert relay.hears(OFF_2) == OFF_2


def osdp_end(bus, key=KEY):
    return osdp.PDInfo(1, bus, key, flags=[osdp.LibFlag.EnforceSecure])


@contextmanager
def panel_on(bus, key=KEY):
    panel = osdp.ControlPanel([osdp_end(bus, key)], osdp.LogLevel.Emergency)
    panel.start()
    try:
        yield panel
    finally:
        panel.stop()


def test_a_panel_gets_the_credential_at_once_or_never(start, wire, broker):
    bus = wire("bus")
    daemon = start(
        broker.toml
        + LAB
        + 'doors.lab.outputs = [{ type = "osdp", serial = "bus", address = 1, key_file = "key" }]'
    )
    with panel_on(bus) as panel:
        assert panel.sc_wait(1, 20)
        play((broker, "ecg/lab"), ALICE.record(visit=1))
        card = panel.get_event(1, 10)
        assert (card.bits, card.data) == (26, encode_wiegand(1001, 26))
        assert outcomes(daemon.events(2)) == ["alice", "credential_sent"]

        with panel.lock:  # which freezes it
            play((broker, "ecg/lab"), BOB.record(visit=1))
            assert outcomes(daemon.events(4))[2:] == ["bob", "osdp_failed"]
        assert panel.get_event(1, 4) is None  # it is slow to reconnect, so no later card can be waited for

    with panel_on(bus) as panel:
        assert panel.sc_wait(1, 20)
        play((broker, "ecg/lab"), ALICE.record(visit=2))
        assert panel.get_event(1, 10).data == encode_wiegand(1001, 26)  # Bob's would have come first


def test_a_panel_with_another_key_gets_nothing(start, wire, broker, stack):
    bus = wire("bus")
    daemon = start(
        broker.toml
        + LAB
        + 'doors.lab.outputs = [{ type = "osdp", serial = "bus", address = 1, key_file = "key" }]'
    )
    panel = stack.enter_context(panel_on(bus, KEY[::-1]))
    assert not panel.sc_wait(1, 2)
    play((broker, "ecg/lab"), ALICE.record(visit=1))
    assert outcomes(daemon.events(2)) == ["alice", "osdp_failed"]
    assert panel.get_event(1, 0.5) is None


def test_badges_come_from_serial_and_osdp_readers(start, wire, broker, subscriber, stack):
    rfid, bus = wire("rfid"), wire("bus")
    readers = '[{ type = "serial", serial = "rfid" }, { type = "osdp", serial = "bus", address = 1, key_file = "key" }]'
    daemon = start(broker.toml + BADGE_LAB + f"doors.lab.readers = {readers}")
    abilities = osdp.PDCapabilities([(osdp.Capability.LEDControl, 1, 1)])
    reader = osdp.PeripheralDevice(osdp_end(bus), abilities, osdp.LogLevel.Emergency)
    reader.start()
    stack.callback(reader.stop)
    assert reader.sc_wait(20)
    assert reader.get_command(10).permanent.on_color == osdp.LEDColor.Red
    ways = [
        (ALICE, lambda: rfid.write(b"\x020001001\r\n\x03")),
        (BOB, lambda: reader.submit_event(osdp.events.CardRead(data=encode_wiegand(1002, 34), bits=34))),
        (ALICE, lambda: reader.submit_event(osdp.events.KeyPress(data=b"1001\r"))),
    ]
    time.sleep(0.6)  # keys that come as soon as the link is up are taken for old ones
    for visit, (person, show) in enumerate(ways, 1):
        show()
        subscriber.sees("door/lab/state", prompt="touch")
        play((broker, "ecg/lab"), person.record(visit=visit))
        subscriber.sees("door/lab/state", prompt="granted")
    assert outcomes(daemon.events(3)) == ["alice", "bob", "alice"]
    until(lambda: reader.get_command(10).permanent.on_color == osdp.LEDColor.Green)


def test_a_reader_s_alarm_stands_until_every_reader_is_back(start, wire, tmp_path):
    readers = '[{ type = "serial", serial = "one" }, { type = "serial", serial = "two" }]'
    daemon = start(FRONT.replace("identify", "verify") + f"doors.front.readers = {readers}")
    assert "it is not there" in daemon.events(1)[0]["detail"]
    one = wire("one")
    until(lambda: one.write(b"9\n") and len(daemon.events()) > 1)
    assert "alarm_cleared" not in daemon.log
    wire("two")
    daemon.says('"alarm_cleared"')
    one.__exit__()
    daemon.says("one. Was it unplugged", 2)  # in the event and in the log
    alarms = [event["event_type"] for event in daemon.events() if event["reason"] == "reader_failed"]
    assert alarms == ["alarm", "alarm_cleared", "alarm"]


@pytest.mark.parametrize("relay", [False, True])
def test_an_operator_opens_nothing_through_a_panel_and_leaves_its_alarm(start, wire, state, tmp_path, relay):
    wire("bus"), wire("relay")
    outputs = (
        '{ type = "osdp", serial = "bus", key_file = "key" }'
        + ', { type = "lcus", serial = "relay" }' * relay
    )
    daemon = start(FRONT + f"doors.front.outputs = [{outputs}]")
    play(tmp_path / "front.pty", ALICE.record(visit=1))
    assert outcomes(daemon.events(2)) == ["alice", "osdp_failed"]
    for command in (
        ["unlock"],
        ["hold", "--until", f"{datetime.now(UTC) + timedelta(days=2):%Y-%m-%dT%H:%M}"],
    ):
        done = cli("doors", *command, "front", "--state", state)
        assert (done.returncode, "Open the door at the panel" in done.stderr) == (
            (0, False) if relay else (2, True)
        )
    (door,) = lines(cli("doors", "--json", "--state", state))
    assert (door["alarms"], bool(door["held_until"])) == (["osdp_failed"], relay)
    assert ("unlock" in [event["event_type"] for event in daemon.events()]) == relay


@pytest.mark.usefixtures("wire")
def test_a_webhook_is_signed_and_never_redirected_or_repeated(start, state, stack):
    requests = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(
                (self.headers["X-Heartlatch-Signature"], self.rfile.read(int(self.headers["Content-Length"])))
            )
            self.send_response(204 if len(requests) == 1 else 307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Receiver))
    threading.Thread(target=server.serve_forever).start()
    stack.callback(server.shutdown)
    url = f"http://127.0.0.1:{server.server_port}/token"
    daemon = start(FRONT + f'doors.front.outputs = [{{ type = "webhook", url = "{url}", key_file = "key" }}]')
    cli("doors", "unlock", "front", "--state", state)
    ((signature, body),) = until(lambda: requests)
    assert signature == f"sha256={hmac.new(KEY, body, 'sha256').hexdigest()}"
    assert json.loads(body)["id"] == daemon.events(1)[0]["id"]
    cli("doors", "unlock", "front", "--state", state)
    assert (outcomes(daemon.events(3))[-1], len(requests)) == ("webhook_failed", 2)
    assert "token" not in daemon.log
