"""Hung connections, older copies and clashing hosts, against the running daemon."""

import shutil
import signal
import subprocess
import time
from contextlib import ExitStack

import psutil
import psycopg
import pytest

from heartlatch.access.playback import track_recording
from heartlatch.access.replay import trace
from heartlatch.simulator import SyntheticPerson
from heartlatch.store import Store
from heartlatch.store.notes import LOCKOUTS
from heartlatch.store.traces import HeardTrace
from rig.console import Console
from rig.programs import (
    ALICE,
    BADGE_LAB,
    BOB,
    HEARTLATCH,
    LAB,
    STRANGER,
    Daemon,
    Wire,
    cli,
    lines,
    outcomes,
    until,
)
from tests.daemon.sites import enrol, join, site_trail, touch, touch_until

CAROL = SyntheticPerson(2)
BETWEEN_BADGES_S = 0.1  # a door ignores a badge that follows another within 50 ms

pytestmark = pytest.mark.usefixtures("state")


def copy_of(state, to):
    return shutil.copytree(state, to, ignore=shutil.ignore_patterns("admin.sock"))


def own_people(daemon):
    with Store.open(daemon.state) as store:
        return {one.person.name: one.person for one in store.own_people.search()}


def test_what_waited_while_the_daemon_stood_still_opens_nothing(tmp_path, stack, broker, subscriber):
    reader = stack.enter_context(Wire(tmp_path / "reader.pty"))
    toml = broker.toml + BADGE_LAB + 'doors.lab.readers = [{ type = "serial", serial = "reader.pty" }]'
    console = stack.enter_context(Console(tmp_path, toml)).start()
    reader.write(b"9\n")
    assert outcomes(console.events(1)) == ["unknown_badge"]
    console.signal(signal.SIGSTOP)
    reader.write(b"1001\n")
    command = [HEARTLATCH, "doors", "unlock", "lab", "--state", console.state]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as operator:
        (program := console.connect()).request("POST", "/api/doors/lab/unlock", headers=console.bearer)
        assert "Nothing was done" in operator.stderr.read()
    console.signal(signal.SIGCONT)
    assert program.getresponse().status == 400
    console.says("dropped a badge")
    until(lambda: cli("doors", "unlock", "lab", "--state", console.state).returncode == 0)
    assert [unlock["id"] for unlock in subscriber.json("unlock", 1)] == [console.events()[-1]["id"]]


def test_a_lockout_stays_with_its_person_and_not_with_their_name(tmp_path, stack, broker, subscriber, state):
    with Store.open(state) as store:
        store.notes.put(LOCKOUTS, {f"badge/{store.people.get('bob').person.id} 0 1002": [9, time.time(), ""]})
        store.people.change("bob", {"name": "robert"}, "test")
    daemon = stack.enter_context(Console(tmp_path, broker.toml + BADGE_LAB)).start()
    enrol(daemon, "bob", STRANGER, badge="1003")
    until(lambda: daemon.get("people")["enrolled"] == 3)
    subscriber.publish("heartlatch/door/lab/badge", "1002")
    assert [(event["reason"], event["claim"]) for event in daemon.events(1)] == [("locked_out", "robert")]
    time.sleep(BETWEEN_BADGES_S)
    subscriber.publish("heartlatch/door/lab/badge", "1003")
    subscriber.sees("door/lab/state", prompt="touch")
    assert touch(broker, daemon, "lab", STRANGER.record(visit=1)) == "bob"
    assert "Traceback" not in daemon.log


def test_a_folder_that_is_replaced_under_the_daemon_is_followed_and_loses_no_record(
    start, broker, state, tmp_path
):
    copy = copy_of(state, tmp_path / "copy")
    daemon = start(broker.toml + LAB)
    assert touch(broker, daemon, "lab", BOB.record(visit=1)) == "bob"
    cli("people", "suspend", "alice", "--state", state)
    shutil.rmtree(state)
    daemon.says("store_replaced")
    assert touch(broker, daemon, "lab", BOB.record(visit=2)) == "store_error"
    assert "still running" in cli("people", "--state", state).stderr
    shutil.copytree(copy, state, dirs_exist_ok=True)
    assert cli("people", "suspend", "bob", "--state", state).returncode == 0
    daemon.says("broker: connected", 2)
    daemon.says("doors acknowledge")
    assert [touch(broker, daemon, "lab", one.record(visit=3)) for one in (ALICE, BOB)] == ["suspended"] * 2
    trail = lines(cli("audit", "--door", "lab", "--state", state, "--json"))
    decisions = [event for event in trail if event["event_type"] in {"grant", "deny"}]
    assert outcomes(decisions) == ["bob", "store_error", "suspended", "suspended"]
    assert cli("audit", "verify", "--state", state).returncode == 0
    assert "put back from an older copy" in cli("doctor", "--config", daemon.config).stdout


def test_lockdown_works_without_the_key_and_health_is_bad(tmp_path, stack, broker):
    console = stack.enter_context(Console(tmp_path, broker.toml + LAB)).start()
    key = (console.state / "store.key").rename(tmp_path / "key")
    console.says("key_missing")
    assert console.send("GET", "/health").status == 503
    assert "every door" in cli("doors", "lockdown", "--state", console.state).stdout
    assert touch(broker, console, "lab", ALICE.record(visit=1)) == "lockdown"
    key.rename(console.state / "store.key")
    until(lambda: console.send("GET", "/health").json["status"] == "ok")


def test_connections_that_hang_are_given_up_and_a_suspension_arrives(host, broker, database):
    north, south = host("north"), host("south")
    for daemon in (north, south):
        join(daemon)
    north.start().says("site: connected")
    # Its first report takes the writers' lock, which a frozen connection would keep from everyone.
    until(lambda: "running" in cli("site", "list", "--state", south.state).stdout)
    with ExitStack() as frozen:
        with psycopg.connect(database.url, autocommit=True) as connection:
            for (pid,) in connection.execute("SELECT pid FROM pg_stat_activity WHERE state LIKE 'idle%'"):
                psutil.Process(pid).suspend()
                frozen.callback(psutil.Process(pid).resume)
        assert cli("people", "suspend", "bob", "--state", south.state).returncode == 0
        until(lambda: own_people(north)["bob"].suspended, 15)
        north.says("did not answer within 5 s")
        touch_until(broker, north, "north", BOB, "suspended", within_s=1)


def test_an_older_dump_is_refused_and_the_site_gets_back_what_it_lost(host, broker, database):
    north = host("north")
    join(north)
    dump = database.dump()
    north.start().says("site: connected")
    assert touch(broker, north, "north", BOB.record(visit=1)) == "bob"
    enrol(north, "carol", CAROL)
    cli("people", "suspend", "bob", "--state", north.state)
    cli("doors", "lockdown", "--state", north.state)
    before = {event["id"] for event in site_trail(north)}
    north.stop()
    database.load(dump)
    north.start().says("heartlatch site recover")
    assert touch(broker, north, "north", ALICE.record(visit=1)) == "lockdown"
    assert cli("audit", "verify", "--state", north.state).returncode == 1
    assert "older dump" in cli("doctor", "--config", north.config).stdout
    with Store.open(north.state) as store:  # so a host that knows nothing newer is safe too
        assert (store.site.lockdowns(), store.people.get("bob").person.suspended) == (["*"], True)
    cli("doors", "lockdown", "--end", "--state", north.state)
    north.says('alarm_cleared door="north" reason="lockdown"')
    assert [touch(broker, north, "north", one.record(visit=2)) for one in (BOB, CAROL)] == [
        "suspended",
        "carol",
    ]

    assert "site recover" in cli("people", "suspend", "carol", "--state", north.state).stderr
    assert cli("site", "recover", "--state", north.state).returncode == 0
    north.says('alarm_cleared door="north" reason="site_rolled_back"')
    ids = [event["id"] for event in site_trail(north)]
    assert (before - {*ids}, len(ids)) == (set(), len({*ids}))
    assert [one["name"] for one in lines(cli("people", "--json", "--state", north.state))] == [
        "alice",
        "bob",
        "carol",
    ]
    assert cli("audit", "verify", "--state", north.state).returncode == 0


def test_a_host_that_is_put_back_distrusts_its_copy_and_each_record_reaches_the_site(
    host, broker, database, tmp_path
):
    north = host("north")
    join(north)
    copy = copy_of(north.state, tmp_path / "copy")
    north.start()
    assert [touch(broker, north, "north", ALICE.record(visit=visit)) for visit in (1, 2)] == ["alice"] * 2
    until(lambda: len(site_trail(north, "--type", "grant")) == 2)
    north.stop()
    for folder in (north.state, tmp_path / "state-ledger"):  # as when the whole disk is put back
        shutil.rmtree(folder)
    copy_of(copy, north.state)
    database.kill()
    assert touch(broker, north.start(), "north", BOB.record(visit=1)) == "store_error"
    database.start()
    north.says("site: connected")
    north.says("rolled_back")
    assert [touch(broker, north, "north", BOB.record(visit=visit)) for visit in (2, 3, 4)] == ["bob"] * 3
    until(lambda: outcomes(site_trail(north, "--type", "grant")) == ["alice"] * 2 + ["bob"] * 3)
    assert cli("audit", "verify", "--state", north.state).returncode == 0


def test_a_host_that_joins_again_undoes_nothing_and_keeps_no_erased_heart(host):
    north, south = host("north"), host("south")
    for daemon in (north, south):
        join(daemon)
    cli("people", "suspend", "alice", "--state", south.state)
    cli("site", "leave", "--state", south.state)
    cli("people", "resume", "alice", "--state", south.state)
    old = own_people(south)["bob"]
    cli("people", "erase", "bob", "--state", north.state)
    enrol(north, "bob", STRANGER)
    enrol(south, "carol", CAROL)
    assert join(south).returncode == 0
    for daemon in (north, south):
        with Store.open(daemon.state) as store:
            store.catch_up()
            assert store.traces.of([old.id]) == {old.id: []}
            assert [len(one.entries) for one in store.own_people.search()] == [1, 1, 1]
        assert (own_people(daemon)["bob"].id == old.id, own_people(daemon)["alice"].suspended) == (
            False,
            True,
        )


def test_a_host_that_joins_again_deletes_nobody_from_the_site(host, tmp_path):
    north, south = host("north"), host("south")
    for daemon in (north, south):
        join(daemon)
    cli("backup", backup := tmp_path / "south.db", "--state", south.state)
    enrol(south, "carol", CAROL)
    with Store.open(south.state) as store:
        store.catch_up()
    for command in (("site", "leave"), ("restore", backup), ("people", "erase", "bob")):
        assert cli(*command, "--state", south.state).returncode == 0
    assert "This host has erased bob" in join(south).stderr
    assert cli("site", "join", "--yes", "--config", south.config).returncode == 0
    assert {name: one.suspended for name, one in own_people(south).items()} == {
        "alice": False,
        "bob": True,
        "carol": False,
    }


def test_replay_memory_follows_a_rename_across_hosts_and_a_host_that_was_away_drops_the_erased(host, broker):
    north, south = host("north"), host("south")
    for daemon in (north, south):
        join(daemon)
    assert touch(broker, north.start(), "north", ALICE.record(visit=1)) == "alice"
    cli("people", "set", "alice", "--rename", "alicia", "--state", north.state)
    old = own_people(south)["bob"]
    cli("people", "erase", "bob", "--state", north.state)
    enrol(north, "bob", STRANGER)
    with Store.open(north.state) as store:
        alicia = store.people.get("alicia").person.id
        until(lambda: store.site.traces.of([alicia], "door")[alicia])
    south.start().says("site: connected")
    for daemon, door in ((north, "north"), (south, "south")):
        assert touch(broker, daemon, door, ALICE.record(visit=1)) == "replay"
    assert touch(broker, south, "south", BOB.record(visit=1)) == "no_match"
    with Store.open(south.state) as store:
        assert store.traces.of([old.id]) == {old.id: []}


def test_a_touch_after_an_erasure_reaches_a_host_that_was_away(host):
    north, south = host("north"), host("south")
    for daemon in (north, south):
        join(daemon)
    heard = trace(track_recording(ALICE.record(visit=1).samples, 250).heard)
    with Store.open(north.state) as near, Store.open(south.state) as away:
        alice, bob = (near.people.get(name).person.id for name in ("alice", "bob"))
        near.site.traces.add_touches([HeardTrace(bob, heard)] * 3)  # so the latest traces go with him
        away.site.pull()
        assert cli("people", "erase", "bob", "--state", north.state).returncode == 0
        near.site.traces.add_touches([HeardTrace(alice, heard)])
        away.site.pull()
        assert [*map(len, away.traces.of([alice], "site")[alice])] == [len(heard)]


def test_two_hosts_never_serve_one_door(host, broker, database, subscriber, stack):
    north, south = host("north"), host("south")
    for daemon in (north, south):
        join(daemon)
    north.start().says("site: connected")
    (folder := north.state.with_name("twin")).mkdir()
    twin = stack.enter_context(Daemon(folder, north.toml))
    assert "Another host is already called north" in join(twin).stderr
    assert "Another host is already called north" in cli("run", "--config", twin.config).stderr
    database.kill()
    south.configure(south.toml.replace("doors.south", "doors.north").replace("ecg/south", "ecg/north"))
    for daemon in (twin, south):
        daemon.start().says("does not serve door north")
    assert touch(broker, north, "north", ALICE.record(visit=1)) == "alice"
    database.start()
    south.says("Host north already has door north")
    assert touch(broker, north, "north", BOB.record(visit=1)) == "bob"
    assert len(subscriber.on("unlock", 2)) == 2
    north.stop()
    twin.stop()
    cli("site", "forget", "north", "--state", south.state)
    subscriber.sees("door/north/state", prompt="touch")
    until(lambda: lines(cli("doors", "--json", "--state", south.state)))
    assert touch(broker, south, "north", ALICE.record(visit=2)) == "alice"
