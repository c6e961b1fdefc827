from datetime import UTC, datetime, timedelta

import pytest

from heartlatch.access.denial_stats import denial_stats, denials_by_person
from heartlatch.access.events import Event
from heartlatch.access.people import Person

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
ALICE, BOB = Person(name="alice"), Person(name="bob")


def at(seconds, reason="no_match", **who):
    kind = "grant" if reason == "match" else "deny"
    return Event(kind, reason, NOON + timedelta(seconds=seconds), "front", **who).payload()


def tally(*events):
    """How many denials are put down to each person, of one door's events in order."""
    pairs = reversed(list(zip(events, [*events[1:], None], strict=True)))
    found = denials_by_person(pair for pair in pairs if pair[0]["event_type"] == "deny")
    return {name: len(times) for name, times in found.items()}


def test_a_badge_names_whose_denial_it_is():
    assert tally(at(0, claim=ALICE), at(10, "match", person=BOB)) == {ALICE.id: 1}


def test_nameless_denials_belong_to_whoever_then_gets_in():
    assert tally(at(0), at(100), at(120, "poor_signal"), at(140, "match", person=BOB), at(150)) == {BOB.id: 2}


def test_a_denial_by_the_rules_is_no_struggle():
    assert tally(at(0, "schedule", claim=ALICE), at(5, "lockdown"), at(10, "match", person=BOB)) == {}


@pytest.mark.parametrize(("denials", "grants", "often"), [(2, 0, False), (3, 9, True), (3, 10, False)])
def test_a_struggle_takes_three_denials_and_a_quarter_of_the_attempts(denials, grants, often):
    times = [at(seconds)["time"] for seconds in (-60, *range(denials))]
    events = [at(9, "match", person=ALICE)] * grants
    assert bool(denial_stats(times, events, since=at(0)["time"])) == often
