from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from heartlatch.access.events import timestamp
from heartlatch.access.visits import Try, Visit, Visits, Weeks, figures

MONDAY = date(2027, 1, 4)
MIDNIGHT = datetime(2027, 1, 4, tzinfo=UTC)


def at(second, reason, person=None, seconds=5, door="front"):
    return Try(timestamp(MIDNIGHT + timedelta(seconds=second)), door, person, reason, seconds)


def counted(*tries):
    visits = Visits(Weeks.up_to(MIDNIGHT, UTC))
    for one in tries:
        visits.add(one)
    return list(visits.counts.elements())


CASES = {
    "a grant alone": ([at(0, "match", "ann", seconds=10)], [("first_try", 10)]),
    "two grants in a row": ([at(0, "match", "ann"), at(3, "match", "ann")], [("first_try", 5)] * 2),
    "a retry is timed from the first touch": (  # 10 s of the first try and 21 s more, rounded up
        [at(0, "no_match", "ann", seconds=10), at(9, "poor_signal", "ann"), at(21, "match", "ann")],
        [("retried", 35)],
    ),
    "the 30 s count from the last denial": (
        [at(0, "no_match", "ann"), at(30, "no_match", "ann"), at(60, "match", "ann")],
        [("retried", 65)],
    ),
    "a longer pause begins another visit": (
        [at(0, "no_match", "ann"), at(30.001, "match", "ann")],
        [("first_try", 5), ("refused", None)],
    ),
    "giving up is one visit": ([at(0, "no_match", "ann"), at(10, "no_match", "ann")], [("refused", None)]),
    "someone goes in between": (
        [at(0, "no_match", "ann"), at(8, "match", "bob"), at(20, "match", "ann")],
        [("first_try", 5), ("retried", 25)],
    ),
    "a denial without a badge goes to whoever is next": (
        [at(0, "no_match"), at(10, "match", "bob"), at(15, "match", "ann")],
        [("first_try", 5), ("retried", 15)],
    ),
    "a badge then names them": ([at(0, "poor_signal"), at(10, "no_match", "ann")], [("refused", None)]),
    "nobody is next": ([at(0, "no_match"), at(10, "no_match")], [("nameless", None)]),
    "one's own visit goes before a nameless one": (
        [at(0, "no_match", "ann"), at(5, "no_match"), at(10, "match", "ann")],
        [("nameless", None), ("retried", 15)],
    ),
    "another door is another visit": (
        [at(0, "no_match", "ann"), at(10, "match", "ann", door="back")],
        [("first_try", 5), ("refused", None)],
    ),
    "the clock was set back": (
        [at(100, "no_match", "ann"), at(10, "match", "ann")],
        [("first_try", 5), ("refused", None)],
    ),
}


@pytest.mark.parametrize(("tries", "expected"), CASES.values(), ids=CASES)
def test_tries_are_joined_into_visits(tries, expected):
    assert sorted((visit.outcome, visit.seconds) for visit in counted(*tries)) == expected


def test_a_visit_belongs_to_the_week_of_its_first_try():
    assert counted(at(-1, "no_match", "ann"), at(0, "match", "bob"), at(9, "match", "ann")) == [
        Visit(MONDAY, "front", "first_try", 5),
        Visit(date(2026, 12, 28), "front", "retried", 15),
    ]


def test_weeks_begin_at_the_sites_midnight_also_when_its_clocks_change():
    # This is a Sunday in UTC, and already Monday in Sydney, where summer time ended the day before.
    weeks = Weeks.up_to(datetime(2027, 4, 4, 14, tzinfo=UTC), ZoneInfo("Australia/Sydney"))
    assert (weeks.mondays[0], weeks.mondays[-1]) == (date(2027, 1, 18), date(2027, 4, 5))
    assert weeks.bounds[-3:] == (
        "2027-03-28T13:00:00.000Z",
        "2027-04-04T14:00:00.000Z",
        "2027-04-11T14:00:00.000Z",
    )
    assert weeks.of("2027-04-04T13:59:59.999Z") == date(2027, 3, 29)


def test_the_times_are_those_of_the_admitted():
    counts = {
        ("retried", 40): 1,
        ("first_try", 10): 3,
        ("retried", 10): 1,
        ("first_try", 5): 5,
        ("refused", None): 7,
        ("nameless", None): 2,
    }
    assert figures((Visit(MONDAY, "front", *key), count) for key, count in counts.items()) == {
        "visits": 19,
        "first_try": 8,
        "retried": 2,
        "refused": 7,
        "nameless": 2,
        "opened_within": {5: 5, 10: 4, 40: 1},
        "median_seconds": 5,  # five of ten
        "p90_seconds": 10,  # nine of ten
    }


def test_there_is_no_time_if_nobody_was_admitted():
    found = figures([(Visit(MONDAY, "front", "refused"), 1)])
    assert (found["visits"], found["median_seconds"], found["p90_seconds"]) == (1, None, None)
