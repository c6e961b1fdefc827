"""Matching a list to the people, describing changes, and saying who may open what."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from heartlatch.access.changes import described, person_changes
from heartlatch.access.events import admin_act, changes_between
from heartlatch.access.names import plain
from heartlatch.access.people import Listing, Person
from heartlatch.access.people_list import Row, plan_for
from heartlatch.access.permissions import Period, allow_entries, as_cells, permission
from heartlatch.access.revocations import digest
from heartlatch.access.rules import Calendar, Policy, Rules
from heartlatch.access.validity import moment_of
from heartlatch.errors import ConfigError

ANN = Person(name="Ann", employee_number="007", badges=["0042"], groups=["Staff"])
BOB = Person(name="Bob")
BERLIN = ZoneInfo("Europe/Berlin")


def planned(*rows, people=(ANN, BOB), lost=()):
    columns = {"name": "A", "employee_number": "B", "badges": "C"}
    listings = [Listing(person, []) for person in people]
    return plan_for(
        [Row(number, fields, columns) for number, fields in enumerate(rows, 2)],
        listings,
        lost,
        date(2027, 3, 1),
    )


def test_rows_match_by_number_and_else_by_name():
    plan = planned(
        {"name": "Ann Roth", "employee_number": "7"},
        {"name": "BOB", "employee_number": "8"},
        {"name": "Ann", "employee_number": "9"},
    )
    assert [
        (before and before.id, after.name) for before, after in (edit.persons for edit in plan.edits)
    ] == [
        (ANN.id, "Ann Roth"),
        (BOB.id, "BOB"),
        (None, "Ann"),
    ]


def test_another_spelling_or_a_missing_number_changes_nothing():
    assert (
        planned({"name": "Ann", "employee_number": None, "badges": ["42"], "groups": ["staff"]}).edits == []
    )


def test_a_list_brings_back_neither_a_lost_badge_nor_a_suspended_person():
    ann = ANN.with_badge("42", "lost").with_badge("43", "held").changed({"suspended": True})
    plan = planned({"name": "Ann", "badges": ["42"]}, people=[ann])
    assert (plan.edits, len(plan.warnings)) == ([], 2)


def test_a_badge_that_someone_else_has_lost_goes_to_nobody_by_a_list():
    [edit] = planned({"name": "Cy", "badges": ["05", "6"]}, lost={digest("5")}).edits
    assert edit.after.badges == ("6",)


def test_a_visitor_s_pin_does_not_outlast_the_visit_because_a_namesake_is_hired():
    visitor = Person(name="Wei Li", valid_until="2027-03-01").changed({"pin": "583920"})
    plan = planned({"name": "Wei Li", "employee_number": "9", "valid_until": None}, people=[visitor])
    [edit], [_] = plan.edits, plan.doubts
    assert planned({"name": "Wei Li"}, people=[visitor]).edits == []
    assert (edit.after.valid_until, edit.after.pin_until) == (None, visitor.valid_until)


def test_visitors_and_the_suspended_are_not_missed():
    others = [BOB.changed({"suspended": True}), Person(name="Vera", valid_until="2027-03-01")]
    leaver = Person(name="Lea", employee_number="3", valid_until="2027-03-01")
    fixed_term = Person(name="Tom", valid_until="2028-12-31")
    plan = planned({"name": "Ann"}, people=[ANN, leaver, fixed_term, *others])
    assert ([one.person for one in plan.missing], plan.expected) == ([leaver, fixed_term], 3)


def test_a_heading_and_a_wholly_new_name_under_a_known_number_are_questioned():
    assert planned({"name": "Engineering"}, {"name": "Zed", "employee_number": "7"}).warnings == [
        "row 2 has only the name 'Engineering'. Check that it is a person.",
        "cell B3: Zed takes the place of Ann. Check it.",
    ]


def test_every_problem_is_named_by_its_place():
    with pytest.raises(ConfigError) as refusal:
        planned({"name": "Ann"}, {"name": "ann"}, *[{"name": "Cy", "badges": ["?"]}] * 30)
    lines = str(refusal.value).splitlines()
    assert lines[1] == "row 3: it is the same person as row 2"
    assert (lines[2].startswith("cell C4: A badge is"), lines[-1]) == (True, "... and 11 more.")


def test_a_change_shows_old_and_new_values_but_no_credential():
    after = ANN.changed({"badges": ["70011001", "12"], "pin": "583920", "groups": [], "suspended": True})
    changes = person_changes(Listing(ANN, []), Listing(after, []))
    assert described(changes) == "badges=*01, * (was *42); groups=none (was Staff); suspended=yes; pin=yes"
    assert person_changes(None, Listing(BOB, [])) == {"name": {"old": None, "new": "Bob"}}
    assert admin_act("change", "olga", changes=changes).payload()["changes"] == changes
    allow = [{"who": "staff", "schedule": "day"}, {"who": "ann"}]
    assert described(changes_between({}, {"allow": allow})) == "allow=staff during day, ann"


RULES = Rules(
    calendar=Calendar.parse({"timezone": "Europe/Berlin", "schedules": {"day": ["mon-fri 08:00-18:00"]}})
)
POLICY = Policy.parse({"sensor": "s", "allow": [{"who": "staff", "schedule": "day"}, "Bob"]})


@pytest.mark.parametrize(
    ("person", "day", "reason"),
    [
        (ANN, "2027-03-01", "listed as staff"),
        (ANN, "2027-03-06", "outside their hours"),
        (ANN, None, "listed as staff"),
        (ANN.changed({"valid_from": "2027-03-01T17:59"}), "2027-03-01", "listed as staff"),
        (ANN.changed({"valid_until": "2027-03-01T08:00"}), "2027-03-01", "no longer valid"),
        (ANN.changed({"valid_from": "2027-03-02T09:00"}), "2027-03-01", "not yet valid"),
        (ANN.changed({"valid_from": "2027-03-06"}), "2027-03-06", "outside their hours"),
        (ANN.changed({"groups": []}), None, "not on the door's allow list"),
        (BOB, None, "has nothing that this door takes"),
    ],
)
def test_a_permission_has_its_reason(person, day, reason):
    start = datetime.fromisoformat(day or "2027-03-06").replace(tzinfo=BERLIN)
    found = permission(RULES, person, "lab", POLICY, Period(start, day and start + timedelta(days=1)))
    assert (found["reason"], as_cells(found)["allowed"]) == (reason, "yes" if "listed" in reason else "no")


def test_an_allow_list_has_its_hours_in_words():
    policy = Policy.parse({"sensor": "s", "allow": ["ann", {"who": "staff", "schedule": "gone"}]})
    assert allow_entries(RULES, policy) == [
        {"who": "ann", "hours": "always"},
        {"who": "staff", "hours": "gone (never)"},
    ]


def test_periods_overlap_only_if_they_share_some_time():
    one, two, three, four = (datetime(2027, 3, 1, hour, tzinfo=UTC) for hour in range(1, 5))
    assert Period(one, three).overlap(Period(two, four)) == (two, three)
    assert Period(one, two).overlap(Period(two, four)) is None
    assert Period(one, None).overlap(Period(one, None)) == (one, None)


def test_a_time_is_the_site_s_and_an_end_includes_its_day():
    assert moment_of("2027-03-28", BERLIN, end=True) == datetime(2027, 3, 28, 22, tzinfo=UTC)
    assert moment_of("2027-03-01T09:00Z", BERLIN, end=True) == datetime(2027, 3, 1, 9, tzinfo=UTC)
    for text in ("yesterday", "0001-01-01"):
        with pytest.raises(ConfigError, match="Write it like"):
            moment_of(text, BERLIN)


def test_a_search_ignores_accents():
    assert plain("Søren MÜLLER-Łukasz") == plain("Soren Muller-Lukasz") == "soren muller-lukasz"
