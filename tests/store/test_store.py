import os
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from heartlatch.access.people import Person
from heartlatch.errors import FieldError, NoSuchPersonError, StoreError
from heartlatch.models.enrolment import enrol
from heartlatch.models.rrif import RrifMatcher
from heartlatch.store import Store, schema
from heartlatch.store.people import MAX_ADAPTED, MAX_ENROLMENTS
from heartlatch.store.roster import Roster
from rig.programs import ALICE, BOB, ROOT, cli, enrolment_of


@pytest.fixture
def store(state):
    with Store.open(state) as opened:
        yield opened


def sql(state, statement):
    with closing(sqlite3.connect(state / "store.db")) as connection, connection:
        return connection.execute(statement).fetchall()


def everything_in(state):
    return b"".join(file.read_bytes() for file in state.iterdir())


def test_the_migrations_build_the_declared_schema(store):
    with store.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_an_enrolment_comes_back_as_it_went_in(store):
    (loaded,), saved = store.people.enrolments("alice"), enrolment_of(ALICE)
    assert loaded.reference == pytest.approx(
        saved.reference, abs=0.005
    )  # frames are stored at half precision
    assert (loaded.limit, loaded.sensor, loaded.adapted) == (
        pytest.approx(saved.limit, rel=0.01),
        "file",
        False,
    )
    for ours, theirs in zip(loaded.frames, saved.frames, strict=True):
        assert ours.rr == theirs.rr
        assert np.allclose(ours.slots, theirs.slots, atol=0.01)


def test_files_are_private_and_hold_no_plain_enrolment(store, state):
    assert {stat.S_IMODE(file.stat().st_mode) for file in state.iterdir()} == {0o600}
    assert stat.S_IMODE(state.stat().st_mode) == 0o700
    assert enrolment_of(ALICE).frames[0].slots.astype(np.float16).tobytes()[:32] not in everything_in(state)


def test_erasing_leaves_none_of_the_bytes_even_with_the_store_open_elsewhere(store, state):
    store.people.enrol(Person(name="alice"), enrolment_of(ALICE), "test")
    Roster(store, RrifMatcher())
    blobs = [
        blob
        for table in ("enrolments", "templates", "traces")
        for (blob,) in sql(
            state, f"SELECT t.sealed FROM {table} t JOIN people p ON p.id = person WHERE name = 'alice'"
        )
    ]
    pieces = [blob[start : start + 24] for blob in blobs for start in range(0, len(blob) - 24, 400)]
    before = everything_in(state)
    assert sum(piece in before for piece in pieces) > 0.9 * len(pieces)
    assert cli("people", "erase", "alice", "--state", state).returncode == 0
    after = everything_in(state)
    assert not any(piece in after for piece in pieces)
    assert [listing.person.name for listing in store.people.search()] == ["bob"]


KILLED = """
import os, signal, sys, sqlalchemy
from pathlib import Path
from heartlatch.access.people import Person
from heartlatch.store import Store
store = Store.open(Path(sys.argv[1]))
enrolment, = store.people.enrolments("bob")
sqlalchemy.event.listen(store.database.engine, "commit", lambda _: os.kill(os.getpid(), signal.SIGKILL))
store.people.enrol(Person(name="alice", badge="7"), enrolment, "test", replace=True, force=True)
"""


def test_kill_in_mid_enrolment_leaves_the_old_state_whole(state):
    assert (
        subprocess.run([sys.executable, "-c", KILLED, state], cwd=ROOT, check=False).returncode
        == -signal.SIGKILL
    )
    with Store.open(state) as store:
        store.database.examine()
        assert store.people.get("alice").person.badge == "1001"
        assert [enrolment.limit for enrolment in store.people.enrolments("alice")] == [
            pytest.approx(enrolment_of(ALICE).limit, rel=0.01)
        ]


def test_a_crash_while_making_a_store_is_recovered(tmp_path, state):
    (state / "store.key").rename(state / "store.key.new")
    (early := tmp_path / "early").mkdir()
    (early / "store.key.new").write_text("ab")
    (early / "store.db.new").write_text("half")
    with Store.open(state) as whole, Store.open(early) as new:
        assert (len(whole.people.search()), len(new.people.search())) == (2, 0)


def flip_a_bit_of_an_enrolment(state):
    data = bytearray((state / "store.db").read_bytes())
    data[data.index(sql(state, "SELECT sealed FROM enrolments")[0][0][8000:8020])] ^= 1
    (state / "store.db").write_bytes(data)


DAMAGE = {
    "wrong key": (lambda state: (state / "store.key").write_text("00" * 32), "key is wrong"),
    "no key": (lambda state: (state / "store.key").unlink(), "Cannot read the key"),
    "junk key": (lambda state: (state / "store.key").write_bytes(b"\xff" * 32), "is not a key"),
    "no database": (lambda state: (state / "store.db").unlink(), "is missing"),
    "emptied": (lambda state: os.truncate(state / "store.db", 0), "empty or damaged"),
    "halved": (lambda state: os.truncate(state / "store.db", 50_000), "malformed"),
    "junk": (lambda state: (state / "store.db").write_bytes(b"x" * 9999), "not a database"),
    "one bit": (flip_a_bit_of_an_enrolment, "damaged"),
    "swapped": (
        lambda state: sql(state, "UPDATE enrolments SET person = (SELECT id FROM people WHERE name = 'bob')"),
        "damaged",
    ),
    "newer": (
        lambda state: sql(state, "UPDATE alembic_version SET version_num = '9999'"),
        "later heartlatch",
    ),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_store_refuses_to_start(state, tmp_path, kind):
    damage, message = DAMAGE[kind]
    damage(state)
    (config := tmp_path / "c.toml").write_text('state = "state"\nsensors.a = { serial = "none", rate = 250 }')
    refused = cli("run", "--config", config)
    assert refused.returncode == 2
    assert message in refused.stderr


@pytest.mark.parametrize(("index", "quick"), [("ix_enrolments_person", True), ("ix_audit_time", False)])
def test_an_index_that_does_not_fit_its_table_is_damage(state, index, quick):
    with closing(sqlite3.connect(state / "store.db")) as connection, connection:
        connection.execute("PRAGMA writable_schema = ON")
        wrong = "replace(replace(sql, '(person)', '(sensor)'), '(time)', '(door)')"
        connection.execute(f"UPDATE sqlite_schema SET sql = {wrong} WHERE name = ?", [index])
    with Store.open(state) as store, pytest.raises(StoreError, match="is damaged"):
        store.database.examine(quick=quick)


def test_a_roster_follows_changes_and_caches_templates(store, monkeypatch):
    roster = Roster(store, RrifMatcher())
    before = roster.snapshot
    assert roster.refresh() is before
    store.people.change("alice", {"name": "alicia", "badge": "007"}, "test")
    assert {badge: person.name for badge, person in roster.refresh().badges.items()} == {
        "7": "alicia",
        "1002": "bob",
    }
    monkeypatch.delattr(type(store.people), "read_enrolments")
    scores = Roster(store, RrifMatcher()).snapshot.gallery.scores(enrolment_of(ALICE).frames)
    assert max(scores, key=scores.get) == store.people.get("alicia").person.id


def test_enrolling_again_keeps_the_profile_up_to_a_limit(store):
    for _ in range(MAX_ENROLMENTS - 1):
        store.people.enrol(Person(name="alice"), enrolment_of(ALICE), "test")
    with pytest.raises(StoreError, match="the limit"):
        store.people.enrol(Person(name="alice"), enrolment_of(ALICE), "test")
    store.people.enrol(Person(name="alice"), enrolment_of(ALICE), "test", replace=True)
    listing = store.people.get("alice")
    assert (listing.person.badge, listing.person.groups, len(listing.entries)) == ("1001", ("staff",), 1)


def test_adapted_enrolments_are_bounded_and_can_be_dropped(store):
    for _ in range(MAX_ADAPTED + 2):
        store.people.adapt("bob", enrol(enrolment_of(BOB).frames[:8], "front", adapted=True), "front", [])
    with pytest.raises(StoreError, match="last supervised"):
        store.people.drop("bob", store.people.get("bob").entries[0].id, "test")
    assert store.people.drop("bob", None, "test") == MAX_ADAPTED
    assert [entry.adapted for entry in store.people.get("bob").entries] == [False]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"badge": "01001"}, "belongs to alice"),
        ({"name": "alice"}, "already called"),
        ({"name": "staff"}, "both a person and a group"),
        ({"groups": ["alice"]}, "both a person and a group"),
    ],
)
def test_a_change_that_would_confuse_a_door_is_refused_whole(store, changes, message):
    before = store.people.search()
    with pytest.raises(FieldError, match=message):
        store.people.change("bob", changes, "test")
    assert store.people.search() == before


def test_search_ignores_case_beyond_ascii(store):
    store.people.change("bob", {"name": "Émile"}, "test")
    assert [hit.person.name for hit in store.people.search("émi")] == ["Émile"]


def test_search_takes_text_as_text(store):
    found = {
        text: [hit.person.name for hit in store.people.search(text)]
        for text in ("LI", "staff", "1002", "%", "' OR 1")
    }
    assert found == {"LI": ["alice"], "staff": ["alice"], "1002": ["bob"], "%": [], "' OR 1": []}
    with pytest.raises(NoSuchPersonError):
        store.people.erase("%", "test")
