"""PINs, holds, emergencies and roles, through the real daemon."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from heartlatch.drivers.door.lcus import command
from rig.console import Console
from rig.contract import check_message, document
from rig.programs import ALICE, BADGE_LAB, BOB, LAB, Wire, cli, lines, outcomes, until
from tests.daemon.sites import join, touch, touch_until

pytestmark = pytest.mark.usefixtures("state")


def test_a_pin_comes_from_a_wired_keypad_and_never_from_an_untrusted_broker(
    start, broker, subscriber, state, stack
):
    keypad = stack.enter_context(Wire(state.parent / "keypad"))
    readers = 'doors.lab.pin = true\ndoors.lab.readers = [{ type = "serial", serial = "keypad" }]'
    [vera] = lines(cli("people", "add", "vera", "--badge", "12:345", "--pin", "--json", "--state", state))
    daemon = start(broker.toml + BADGE_LAB + readers)
    subscriber.publish("heartlatch/door/lab/badge", "786777")
    subscriber.sees("door/lab/state", prompt="pin")
    subscriber.publish("heartlatch/door/lab/pin", "000001")
    time.sleep(0.1)
    keypad.write(f"{vera['new_pin']}#".encode())
    assert [(event["reason"], event["person"]) for event in daemon.events(1)] == [("pin", "vera")]
    subscriber.on("unlock", 1)
    assert vera["new_pin"] not in daemon.log + cli("audit", "export", "--state", state).stdout
    daemon.configure(broker.toml + BADGE_LAB + "doors.lab.pin = true")
    assert "trust_broker" in cli("doctor", "--config", daemon.config).stdout


def test_a_hold_survives_a_kill_and_still_ends_on_time(start, broker, subscriber, state, stack):
    relay = stack.enter_context(Wire(state.parent / "relay"))
    toml = broker.toml + LAB + 'doors.lab.outputs = [{ type = "lcus", serial = "relay" }]'
    daemon, end = start(toml), datetime.now(UTC) + timedelta(seconds=7)
    assert cli("doors", "hold", "lab", "--until", end.isoformat(), "--state", state).returncode == 0
    daemon.kill()
    relay.flush()
    daemon = start(toml)
    relay.hears(command(1, on=True))
    relay.hears(command(1, on=False))
    assert 0 <= (datetime.now(UTC) - end).total_seconds() < 1
    daemon.says('"hold_ended"')
    assert [event["reason"] for event in daemon.events() if "hold" in event["event_type"]] == [
        "operator",
        "expired",
    ]
    assert {check_message(message) for message in subscriber.messages} >= {"unlock", "doorState", "doorEvent"}
    assert "is held open" in cli("doors", "release", "lab", "--state", state).stderr


def test_one_emergency_input_serves_several_doors(start, broker, subscriber):
    keys = 'doors.lab.emergency = { type = "mqtt", topic = "fire" }\n'
    keys += 'doors.lab.contact = { type = "mqtt", topic = "lab" }\n'
    subscriber.publish("lab", "closed", retain=True)
    daemon = start(broker.toml + LAB + keys + (LAB + keys).replace("lab", "hall"))
    subscriber.sees("door/lab/state", open=False)
    subscriber.publish("fire", "on")
    subscriber.publish("lab", "open")
    subscriber.sees("door/lab/state", open=True, alarms=["emergency"], lock="locked")
    assert sorted((event["door"], event["reason"]) for event in daemon.events(2)) == [
        ("hall", "emergency"),
        ("lab", "emergency"),
    ]


def test_each_role_may_make_its_own_calls_and_no_other(state, broker, stack):
    console = stack.enter_context(Console(state.parent, broker.toml + LAB)).start()
    allowed = {}
    for role in ("receptionist", "guard", "auditor", "hr", "monitor"):
        [account] = lines(cli("console", "token", role, "--role", role, "--json", "--state", state))
        bearer = {"Authorization": f"Bearer {account['token']}"}
        allowed[role] = {
            operation["operationId"]
            for path, operations in document("openapi.json")["paths"].items()
            for method, operation in operations.items()
            if not path.endswith(("login", "record"))
            and console.send(
                method.upper(), path.translate({123: None, 125: None}) + "?x", None, bearer
            ).status
            != 403
        }
        if role == "hr":
            assert console.send("PATCH", "/api/people/bob", {"pin": "583920"}, bearer).status == 403
            assert console.send("PATCH", "/api/people/bob", {"suspended": True}, bearer).status == 200

    def who(*operations):
        return {role for role, own in allowed.items() if not own.isdisjoint(operations)}

    assert who("post_doors_door_unlock", "put_doors_door_hold", "put_lockdown", "delete_lockdown") == {
        "guard"
    }
    assert who("get_sensors_sensor_live", "post_sensors_sensor_enrol") == {"receptionist"}
    assert who("get_denials_id") == {"receptionist", "guard", "auditor"}
    assert who("patch_people_name", "post_people", "post_import") == {"receptionist", "hr"}
    assert who("put_accounts_name", "post_key_rotate", "get_people_name_export", "post_clock_trust") == set()
    assert (allowed["monitor"], all(one.startswith("get_") for one in allowed["auditor"])) == (set(), True)
    assert console.get("audit?actor=hr")["events"][0]["changes"] == {"suspended": {"old": None, "new": True}}
    assert lines(cli("console", "token", "guard", "--json", "--state", state))[0]["role"] == "guard"


def test_a_site_shares_its_list_its_report_and_a_new_key(host, broker, database, tmp_path):
    north, south = host("north"), host("south")
    key, south_key = tmp_path / "site.key", tmp_path / "south.key"
    south.configure(south.toml.replace(str(key), str(south_key)))
    join(north)
    south_key.write_text(key.read_text())
    join(south)
    north.start()
    south.start()
    (sheet := tmp_path / "list.csv").write_text("name,employee number\nalice,1\nbob,2\ncy,3\n")
    assert cli("people", "import", sheet, "--state", south.state).returncode == 0
    report = lines(
        cli("access", "--person", "alice", "--on", datetime.now(UTC).date(), "--json", "--state", south.state)
    )
    assert [(one["door"], one["allowed"]) for one in report] == [("north", True), ("south", True)]
    dump = database.dump()

    assert "Copy that file to south" in cli("key", "rotate", "--site", "--yes", "--state", north.state).stderr
    assert cli("key", "rotate", "--site", "--yes", "--state", north.state).returncode == 0
    assert "copy its file" in cli("people", "--state", south.state).stderr
    assert touch(broker, south, "south", ALICE.record(visit=1)) == "alice"
    south_key.write_text(key.read_text())
    cli("people", "suspend", "bob", "--state", north.state)
    touch_until(broker, south, "south", BOB, "suspended", within_s=10)
    until(
        lambda: "alice" in outcomes(lines(cli("audit", "--door", "south", "--json", "--state", north.state)))
    )
    assert cli("audit", "verify", "--state", south.state).returncode == 0

    database.load(dump)
    assert "site recover" in cli("people", "--state", north.state).stderr
    assert cli("site", "recover", "--state", north.state).returncode == 0
    assert json.loads(cli("people", "list", "2", "--json", "--state", south.state).stdout)["suspended"]
    assert "Traceback" not in north.log + south.log
