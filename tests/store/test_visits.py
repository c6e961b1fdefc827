import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from heartlatch.access.events import Event
from heartlatch.access.visits import Weeks
from heartlatch.store import Store, schema, visits
from heartlatch.store.records import Records
from heartlatch.store.visits import VisitCounter

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)  # of a Sunday
WEEKS = Weeks.up_to(NOON + timedelta(7), UTC)


@pytest.fixture
def store(state):
    with Store.open(state) as opened:
        yield opened


@pytest.fixture
def counter(store):
    return VisitCounter(store)


def event(reason, days=0, second=0, door="front", **who):
    kind = "grant" if reason in {"match", "pin"} else "deny"
    return Event(kind, reason, NOON + timedelta(days, second), door, seconds=5, **who)


def by(field, counter, weeks=WEEKS):
    counts, progress = counter.tally(weeks)
    assert progress == 1
    return Counter(getattr(visit, field) for visit, count in counts for _ in range(count))


def test_only_judged_heartbeats_within_the_weeks_count(store, counter):
    others = ("pin", "schedule", "locked_out", "no_badge", "timeout", "replay", "not_enrolled")
    store.audit.record([*map(event, others), event("match", days=-84), event("match", days=8)])
    assert by("outcome", counter) == {}
    store.audit.record([event("no_match"), event("poor_signal", second=60), event("match", second=120)])
    assert by("outcome", counter) == {"nameless": 2, "first_try": 1}


def test_a_visit_is_followed_from_turn_to_turn(store, counter, monkeypatch):
    monkeypatch.setattr(visits, "TURN_RECORDS", 1)
    store.audit.record([event("no_match"), event("match", second=10)])
    records = store.audit.count()
    progress = [counter.tally(WEEKS).progress for _ in range(records - 1)]
    assert progress == pytest.approx([read / records for read in range(1, records)])
    assert counter.advance(WEEKS)
    assert by("seconds", counter) == {15: 1}


def test_late_records_of_another_host_go_to_their_own_week(store, counter):
    store.audit.record([event("match", days=7)])
    assert by("week", counter) == {date(2026, 3, 2): 1}
    Records(store.database, "south").audit.record([event("match", days=-7, door="south")])
    assert by("week", counter) == {date(2026, 3, 2): 1, date(2026, 2, 16): 1}


def test_another_time_zone_moves_a_visit(store, counter):
    store.audit.record([event("match")])
    assert by("week", counter) == {date(2026, 2, 23): 1}
    auckland = Weeks.up_to(NOON + timedelta(7), ZoneInfo("Pacific/Auckland"))
    assert by("week", counter, auckland) == {date(2026, 3, 2): 1}


def test_an_erasure_changes_no_count(store, counter):
    store.audit.record([event("no_match", claim=store.people.get("bob").person)])
    assert by("outcome", counter) == {"refused": 1}
    store.people.erase("bob", "test")
    assert by("outcome", counter) == by("outcome", VisitCounter(store)) == {"refused": 1}


def test_what_is_pruned_is_no_longer_counted(store, counter, monkeypatch):
    south = Records(store.database, "south").audit
    south.record([event("match", days=days) for days in (-200, -7, 0)])
    assert by("door", counter) == {"front": 2}
    assert store.audit.prune(NOON - timedelta(100), "test") == 1
    with monkeypatch.context() as patch:
        patch.setattr(visits, "TURN_RECORDS", 1)  # enough for the record of the pruning, but for no recount
        assert by("door", counter) == {"front": 2}
    assert store.audit.prune(NOON, "test") == 1
    assert by("door", counter) == {"front": 1}


def test_an_older_copy_of_the_database_is_counted_afresh(store, counter):
    south = Records(store.database, "south").audit
    with closing(sqlite3.connect(store.database.name)) as live, closing(sqlite3.connect(":memory:")) as copy:
        south.record([event("match", days=-7, door="old"), event("match", door="kept")])
        live.backup(copy)

        south.record([event("match", door="lost")])
        Records(store.database, "east").audit.record([event("match", door="east")])
        assert by("door", counter) == {"old": 1, "kept": 1, "lost": 1, "east": 1}
        copy.backup(live)
        south.record([event("match", door="new")])  # which has the number of the lost one
        assert by("door", counter) == {"old": 1, "kept": 1, "new": 1}

        live.backup(copy)
        store.audit.prune(NOON, "test")
        assert by("door", counter) == {"kept": 1, "new": 1}
        copy.backup(live)
        assert by("door", counter) == {"old": 1, "kept": 1, "new": 1}


def test_a_ruined_record_is_passed_over(store, counter):
    first, _ = store.audit.record([event("match"), event("match")])
    with store.database.writing() as connection:
        connection.execute(schema.audit.update().filter_by(number=first.number).values(payload="{"))
    assert by("door", counter) == {"front": 1}
