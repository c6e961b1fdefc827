"""What the first release stored opens whole. `v0001/make.py` says what the files hold."""

import json
import signal
import sqlite3
import subprocess
import sys
import tarfile
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from heartlatch.access.lockout import badge_subject
from heartlatch.access.playback import track_recording
from heartlatch.daemon.web.console.accounts import Accounts
from heartlatch.errors import StoreError
from heartlatch.store import Store, schema
from heartlatch.store.audit import Search
from heartlatch.store.backup import restore
from heartlatch.store.chains import BrokenChainError
from heartlatch.store.database import Database, sqlite_engine
from heartlatch.store.migrations.history import Act, History
from heartlatch.store.notes import ALARMS, LOCKOUTS, PULLED, Notes
from heartlatch.store.site.postgres import SiteSettings
from heartlatch.store.vault import Vault
from rig.programs import ALICE, BOB, LAB, Daemon, Postgres, SyntheticPerson, until
from tests.daemon.sites import touch

ERASED = "an erased person"
UNCHANGED = ("id", "time", "event_type", "reason", "door", "sensor", "actor")


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("v0001") / "stores.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def as_if_just_pulled(state):
    """The files were made long ago, and a host with a copy that old would rightly admit nobody."""
    database = Database(sqlite_engine(state / "store.db"), Vault.from_file(state / "store.key"), "")
    notes = Notes(database)
    notes.put(PULLED, notes.get(PULLED) | {"time": datetime.now(UTC).timestamp()})
    database.engine.dispose()


def at_doors(records):
    """How many records at doors each person has."""
    return Counter(
        one["person"] or one["claim"]
        for one in records.audit.export(Search())
        if one["door"] and one["sensor"]
    )


def assert_whole(records, trail_file):
    assert sum(1 for _ in records.audit.verify()) == records.audit.count()
    now = {event["id"]: event for event in records.audit.export(Search())}
    for before in json.loads(trail_file.read_text()):
        assert [now[before["id"]].get(key) for key in UNCHANGED] == [before.get(key) for key in UNCHANGED]
    assert {(event["beats"], event["seconds"]) for event in now.values()} == {(None, None), (None, 5)}
    with records.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def assert_alone_is_whole(old):
    with Store.open(old / "alone") as store:
        store.database.examine()
        assert_whole(store, old / "alone.json")
        assert at_doors(store) == {"alice": 2500, "bob": 5, "dora": 10, ERASED: 50}
        alice = store.people.get("alice")
        assert (alice.person.badge, [entry.adapted for entry in alice.entries]) == ("70011001", [False, True])
        assert [one.text for one in alice.person.consents] == ["Signed by alicia"]
        assert len(store.traces.of([alice.person.id])[alice.person.id]) == 2
        assert store.people.get("bob").person.suspended
        assert store.lockdowns() == ["back"]
        dora = store.people.get("dora").person
        assert store.notes.get(LOCKOUTS)["/".join(badge_subject(dora, dora.badge))][0] == 9
        assert [one.person.name for one in store.people.search("070011001")] == ["alice"]
        assert Accounts(store).with_password("olga", "correct horse battery")
        assert Accounts(store).with_token((old / "token").read_text())
        assert not store.notes.get(ALARMS)


def test_a_store_opens_whole_and_no_longer_reveals_badges_or_the_erased(old):
    assert_alone_is_whole(old)
    files = b"".join(file.read_bytes() for file in (old / "alone").iterdir())
    assert (b"Quentin" in files, b"7001100" in files, b"4.83" in files, b"alicia" in files) == (False,) * 4
    with Store.open(old / "alone") as store:
        changes = [
            event["detail"]
            for event in store.audit.export(Search(["admin"], person="alice"))
            if "detail" in event
        ]
        assert changes == ["name=alice (was alicia)"]
        assert store.people.get("John Smith").person.id != store.people.get("john smith").person.id
        with pytest.raises(StoreError, match="could mean any of"):
            store.people.get("JOHN SMITH")


def test_its_people_are_admitted_as_before_and_its_replay_memory_holds(old, start, broker):
    (old / "alone").rename(old / "state")
    daemon = start(broker.toml + LAB.replace('"everyone"', '"staff", "bob", "John Smith"'))
    touches = [ALICE.record(visit=2), ALICE.record(visit=1), BOB.record(visit=1)]
    touches += [SyntheticPerson(seed).record(visit=1) for seed in (6, 7)]
    outcomes = [touch(broker, daemon, "lab", recording) for recording in touches]
    assert outcomes == ["alice", "replay", "suspended", "John Smith", "not_allowed"]


def test_a_backup_opens_whole_and_undoes_nothing_that_was_revoked_before_the_upgrade(old):
    restored = restore(old / "alone", old / "backup.db", None, "test", lambda _: set())
    reasons = {"Quentin Leaver": "erased", "bob": "suspended", "dora": "badge withdrawn, enrolment dropped"}
    assert (restored.kept_out, restored.removed) == (reasons, [])
    restore(old / "new", old / "backup.db", old / "alone/store.key", "test", lambda _: set())
    with Store.open(old / "new") as store:
        assert at_doors(store) == {"alice": 1500, "Quentin Leaver": 20, "dora": 10, ERASED: 30}
        assert sum(1 for _ in store.audit.verify()) > 1560
        assert (
            len(track_recording(ALICE.record().samples, 250).frames)
            >= len(store.people.enrolments("alice")[0].frames)
            > 5
        )


@pytest.mark.parametrize("how", ["restored", "copied"])
def test_an_older_copy_in_the_first_format_undoes_nothing(old, how):
    Store.open(state := old / "alone").__exit__()
    cut_short = (state / "store.db").read_bytes()[:99_000]
    (state / "store.db").write_bytes(cut_short if how == "restored" else (old / "backup.db").read_bytes())
    if how == "restored":
        kept_out = restore(state, old / "backup.db", None, "test", lambda _: set()).kept_out
        assert kept_out == {"Quentin Leaver": "erased", "bob": "suspended", "dora": "suspended"}
    with Store.open(state) as store:
        suspended = {one.person.name: one.person.suspended for one in store.people.search()}
    assert suspended == {"John Smith": False, "alice": False, "bob": True, "dora": True, "john smith": False}
    assert len(list(state.glob("damaged-*"))) == (how == "restored")


@pytest.mark.parametrize(
    ("acts", "enrolled", "theirs"),
    [
        ("backup, enrol bob, pass bob, backup, restore, enrol bob, pass bob", 5, [6]),
        ("enrol bob, backup, erase bob, enrol bob, pass bob, backup, restore, pass bob", 0, [7]),
        (
            "enrol bob, pass bob, backup, erase bob, backup, enrol bob, pass bob, backup, restore, pass bob",
            0,
            [1, 9],
        ),
        (
            "enrol bob, enrol al, backup, change bob x, change al bob, pass bob, pass x, backup, restore, pass bob",
            0,
            [6, 9],
        ),
    ],
)
def test_a_restore_by_the_first_release_gives_nobody_another_s_movements(acts, enrolled, theirs):
    events = []
    for time, act in enumerate(acts.split(", ")):
        reason, name, new, *_ = *act.split(), None, None
        events.append(
            {
                "id": act + str(time),
                "time": str(time),
                "reason": reason,
                "person": name,
                "detail": new and f"name={new}",
            }
        )
    history = History([Act("host", event) for event in events if event["reason"] != "pass"])
    bob = history.place("bob", [str(enrolled)], whole=True)
    passes = [event for event in events if event["reason"] == "pass"]
    assert [
        int(one["time"]) for one in passes if history.bearer("host", one["person"], one["time"]) in bob
    ] == theirs


KILLED = """
import os, signal, sys, sqlalchemy
from datetime import UTC, datetime
from pathlib import Path
from heartlatch.store import Store

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def kill(connection, cursor, statement, *_):
    if statement.strip().startswith(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

Store.open(Path(sys.argv[1]))
"""


def test_a_kill_in_mid_migration_loses_nothing(old):
    for statement in (
        "CREATE TABLE people",
        "INSERT INTO audit",
        "DROP TABLE old_people",
        "UPDATE alembic_version",
    ):
        killed = subprocess.run([sys.executable, "-c", KILLED, old / "alone", statement], check=False)
        assert killed.returncode == -signal.SIGKILL
    assert_alone_is_whole(old)


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE audit SET payload = replace(payload, 'front', 'back'), door = 'back' WHERE number = 99",
        "UPDATE audit SET payload = 'x' WHERE number = 99",
        "DELETE FROM audit WHERE number = 99",
        "DELETE FROM audit WHERE number > 98",
    ],
)
def test_a_trail_that_was_tampered_with_does_not_come_out_sound(old, tampering):
    with closing(sqlite3.connect(old / "alone/store.db")) as connection:
        connection.executescript(tampering)
    with Store.open(old / "alone") as store, pytest.raises(BrokenChainError, match=r"\b9[89]\b"):
        list(store.audit.verify())


@pytest.mark.parametrize("reachable", [True, False])
def test_a_site_is_upgraded_host_by_host(old, stack, broker, reachable):
    database = stack.enter_context(Postgres()).start()
    database.load((old / "site.sql").read_text())
    hosts = {}
    for name in ("north", "south"):
        (folder := old / f"{name}-host").mkdir()
        (old / name).rename(folder / "state")
        as_if_just_pulled(folder / "state")
        toml = broker.toml + database.toml(name, old / "site.key") + LAB.replace("lab", name)
        hosts[name] = stack.enter_context(Daemon(folder, toml))
    hosts["north"].start().says("site: connected")
    assert touch(broker, hosts["north"], "north", BOB.record(visit=1)) == "suspended"
    if not reachable:
        database.kill()
    assert touch(broker, hosts["south"].start(), "south", ALICE.record(visit=1)) == "alice"
    if not reachable:
        database.start()
    settings = SiteSettings(database=database.url, key_file=old / "site.key", name="south")
    with Store.open(hosts["south"].state, settings) as south:
        hosts["south"].says("site: connected")
        expected = {"alice": 2408, "bob": 1, ERASED: 6}
        until(lambda: at_doors(south.site) == expected, what=lambda: at_doors(south.site))
        assert_whole(south.site, old / "site.json")
        assert_whole(south, old / "south.json")
        assert at_doors(south)["alice"] == (1208 if reachable else 8)
        assert south.own_people.get("bob").person.suspended
        assert not south.notes.get(ALARMS)
    assert not any(text in database.dump() for text in ("Quentin", "alicia", "70011001"))
