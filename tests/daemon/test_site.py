import signal
import time
from collections import Counter

import psutil
import psycopg
import pytest

from heartlatch.simulator import SyntheticPerson
from heartlatch.store import Store
from rig.contract import check_message
from rig.programs import ALICE, BOB, cli, lines, until
from tests.daemon.sites import enrol, join, site_trail, touch, touch_until

CAROL = SyntheticPerson(2)
PROMISED_S = 1.8  # after a change at another host, so that the touch is decided at about the promised 2 s
MAX_AGE_S = 2.16


@pytest.mark.usefixtures("state")
def test_changes_at_one_host_reach_the_other_within_two_seconds(host, broker, subscriber, database):
    north, south = host("north"), host("south")
    assert "site join" in cli("run", "--config", north.config).stderr
    enrol(south, "carol", CAROL)
    assert "with 2 people" in join(north).stdout
    assert "with 1 people" in join(south).stdout
    north.start()
    south.start()
    assert {message.topic for message in subscriber.on("status", 2)} == {
        f"heartlatch/host/{n}/status" for n in ("north", "south")
    }
    assert touch(broker, south, "south", ALICE.record(visit=1)) == "alice"
    assert touch(broker, north, "north", CAROL.record(visit=1)) == "carol"
    with Store.open(north.state) as store:
        alice = store.people.get("alice").person.id
        until(lambda: store.traces.of([alice], "site")[alice], 3)  # within which other hosts learn of a touch
    assert touch(broker, north, "north", ALICE.record(visit=1)) == "replay"

    steps = [
        (("people", "suspend", "alice"), ALICE, "suspended"),
        (("people", "erase", "alice"), ALICE, "no_match"),
        (("doors", "lockdown"), BOB, "lockdown"),
        (("doors", "lockdown", "--end"), BOB, "bob"),
    ]
    for visit, (command, person, outcome) in enumerate(steps, 2):
        assert cli(*command, "--state", north.state).returncode == 0
        time.sleep(PROMISED_S)
        assert touch(broker, south, "south", person.record(visit=visit)) == outcome
    acts = [(one["id"], one["reason"]) for one in subscriber.json("admin/event") if one["person_id"] == alice]
    assert [(reason, hosts) for (_, reason), hosts in Counter(acts).items()] == [("change", 2), ("erase", 2)]
    assert "hostStatus" in {check_message(message) for message in subscriber.messages}
    with psycopg.connect(database.url) as connection:
        sealed = b"".join(blob for (blob,) in connection.execute("SELECT sealed FROM enrolments"))
    assert len(sealed) > 10_000
    assert b"NUMPY" not in sealed
    assert cli("audit", "verify", "--state", south.state).returncode == 0


@pytest.mark.usefixtures("state")
def test_doors_outlast_the_database_and_their_audit_arrives_exactly_once(host, broker, database):
    north = host("north")
    join(north)
    north.start().says("site: connected")
    database.kill()
    assert touch(broker, north, "north", ALICE.record(visit=1)) == "alice"
    north.kill()
    north.start()
    assert touch(broker, north, "north", BOB.record(visit=1)) == "bob"
    refused = cli("people", "suspend", "bob", "--state", north.state)
    assert (refused.returncode, "Check the server" in refused.stderr) == (2, True)
    assert "Only this host" in cli("doors", "lockdown", "--state", north.state).stderr
    north.says('reason="lockdown"')
    assert touch(broker, north, "north", BOB.record(visit=2)) == "lockdown"
    own = site_trail(north, "--local", "--door", "north")

    database.start()
    until(lambda: site_trail(north, "--door", "north") == own)
    north.kill()
    north.start().says("site: connected")
    assert site_trail(north, "--type", "grant") == own[:2]
    assert cli("audit", "verify", "--state", north.state).returncode == 0


@pytest.mark.usefixtures("state")
def test_a_copy_past_its_age_denies_until_the_database_returns(host, broker, database):
    north = host("north", f"site.max_age_hours = {MAX_AGE_S / 3600}\n")
    join(north)
    database.kill()
    time.sleep(MAX_AGE_S)
    north.start()
    assert touch(broker, north, "north", ALICE.record(visit=1)) == "store_error"
    database.start()
    north.says("site: connected")
    north.says('alarm_cleared door="north" reason="rules_too_old"')
    assert touch(broker, north, "north", ALICE.record(visit=2)) == "alice"


@pytest.mark.usefixtures("state")
def test_a_frozen_or_emptied_database_harms_no_door(host, broker, database):
    north = host("north")
    join(north)
    north.start().says("site: connected")
    server = psutil.Process(database.process.pid)
    frozen = [server, *server.children()]
    try:
        for process in frozen:
            process.send_signal(signal.SIGSTOP)
        assert touch(broker, north, "north", ALICE.record(visit=1)) == "alice"
        assert north.stop() == 0
    finally:
        for process in frozen:
            process.send_signal(signal.SIGCONT)
    with psycopg.connect(database.url) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    north.start().says("not the site that this host joined")
    assert touch(broker, north, "north", BOB.record(visit=1)) == "bob"


@pytest.mark.usefixtures("state")
def test_clashes_are_refused_and_rules_are_shared(host, broker):
    north, south = host("north", 'schedules.open = ["mon-sun 00:00-24:00"]\n'), host("south")
    join(north)
    enrol(south, "carol", CAROL, badge="1001")
    assert "name or the badge of: carol" in join(south).stderr
    cli("people", "erase", "carol", "--state", south.state)
    join(south)
    north.start()
    toml = south.toml.replace('"everyone"', '{ who = "staff", schedule = "open" }')
    south.configure(toml.replace("doors.south", "doors.north"))
    assert "Host north already has door north" in cli("run", "--config", south.config).stderr
    south.configure(toml)
    south.start()
    assert touch(broker, south, "south", ALICE.record(visit=1)) == "alice"
    north.configure(north.toml.replace("mon-sun", "holiday"))
    assert cli("site", "publish-rules", "--config", north.config).returncode == 0
    touch_until(broker, south, "south", ALICE, "schedule", within_s=PROMISED_S)
    assert [row["host"] for row in lines(cli("site", "--json", "--state", south.state))] == ["north", "south"]
    south.stop()
    cli("backup", file := south.state / "backup.db", "--state", south.state)
    assert "other hosts" in cli("restore", file, "--state", south.state).stderr
    cli("site", "leave", "--state", south.state)
    cli("people", "erase", "bob", "--state", south.state)
    assert len(lines(cli("people", "--json", "--state", north.state))) == 2
