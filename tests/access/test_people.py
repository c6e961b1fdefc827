"""People, and what revocations leave of them."""

from dataclasses import replace
from datetime import date

import pytest

from heartlatch.access.events import admin_act
from heartlatch.access.names import printable
from heartlatch.access.people import Entry, Listing, Person, decimal_number
from heartlatch.access.revocations import Kind, Revocation, defies, enforce, limits, taken_away
from heartlatch.errors import ConfigError, NotFoundError

ANN = Person(name="Ann", badge="7", groups=["lab", "staff"]).changed({"pin": "583920"})
ENTRIES = [
    Entry(id_, "2027-01-04", "front", 20, adapted=id_ == "learned") for id_ in ("first", "second", "learned")
]
LISTING = Listing(ANN, ENTRIES)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "a\nb"}, "printable"),
        ({"name": "Everyone"}, "kept for a door"),
        ({"badge": "70000:1"}, "below 65536"),
        ({"groups": ["a,b"]}, "no comma"),
        ({"valid_from": "2027-02-01", "valid_until": "2027-01-01"}, "end before it begins"),
        ({"valid_from": 20270301}, "write a day"),
        ({"valid_from": "2027-03-01T09:00Z"}, "local time"),
        ({"lost_badges": ["07"]}, "reported lost"),
        ({"badge": "1", "badges": []}, "either badge or badges"),
        ({"pin_hash": "x"}, "cannot be changed"),
        ({"id": "0" * 32}, "cannot be changed"),
    ],
)
def test_a_bad_change_names_its_cause(change, message):
    with pytest.raises(ConfigError, match=message):
        ANN.changed(change)


@pytest.mark.parametrize(
    ("dropped", "left"),
    [("first", ["second"]), ("learned", ["first", "second"]), ("other", ["first", "second", "learned"])],
)
def test_what_was_learned_goes_with_any_supervised_enrolment(dropped, left):
    assert [entry["id"] for entry in LISTING.without(dropped).payload()["enrolments"]] == left


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        ({"suspended": True}, [Kind.SUSPENDED]),
        ({"badge": None}, [Kind.BADGE]),
        ({"badges": [], "lost_badges": ["7"]}, [Kind.LOST_BADGE]),
        ({"pin": None}, [Kind.PIN]),
        ({"valid_until": "2027-02-01T17:30"}, [Kind.VALID_UNTIL]),
        ({"groups": ["lab"]}, [Kind.GROUP]),
        ({"valid_from": "2027-01-01", "valid_until": "2027-02-01"}, [Kind.VALID_FROM, Kind.VALID_UNTIL]),
        ({"name": "Ann (renamed)"}, [Kind.NAME]),
    ],
)
def test_the_revocations_of_a_change_repeat_it_on_an_older_copy(change, kinds):
    after = replace(LISTING, person=ANN.changed(change))
    revocations = taken_away(LISTING, after)
    assert ([one.kind for one in revocations], enforce(LISTING, revocations)) == (kinds, after)
    assert all(defies(LISTING, one) and not defies(after, one) for one in revocations)
    assert {*limits(after.person)} <= {*revocations}


def test_a_dropped_enrolment_is_dropped_from_an_older_copy_too():
    assert enforce(LISTING, taken_away(LISTING, LISTING.without("first"))) == LISTING.without("first")
    assert enforce(LISTING, [Revocation(Kind.HOLD, value="of a door")]) == LISTING


def test_a_gain_revokes_nothing_and_an_erasure_everything():
    assert taken_away(LISTING, replace(LISTING, person=ANN.changed({"groups": ["lab", "staff", "x"]}))) == []
    assert enforce(LISTING, taken_away(LISTING, None)) is None


def test_only_a_badge_of_theirs_can_be_lost_and_it_keeps_its_spelling():
    found = ANN.with_badge("0:8", "held").with_badge("8", "lost").with_badge("008", "held")
    assert (found.badges, found.lost_badges) == (("7", "0:8"), ())
    with pytest.raises(NotFoundError, match="no badge 9"):
        ANN.with_badge("9", "lost")


def test_dates_that_leave_no_day_suspend():
    days = [
        Revocation(Kind.VALID_FROM, ANN.id, "2027-03-01"),
        Revocation(Kind.VALID_UNTIL, ANN.id, "2027-02-01"),
    ]
    person = enforce(LISTING, days).person
    assert (person.suspended, person.valid_from) == (True, date(2027, 2, 1))


def test_an_admin_act_names_the_person_and_who_did_it():
    payload = admin_act("erase", "olga", person=ANN).payload()
    assert (payload["event_type"], payload["person_id"], payload["actor"]) == ("admin", ANN.id, "olga")


def test_a_name_is_shown_without_what_a_terminal_would_obey():
    assert printable("Zoë\x1b[2J\n") == printable("Zoë") + "\\x1b[2J\n"


def test_an_admin_act_says_who_did_it_and_what():
    payload = admin_act("lockdown", "maria", detail="front").payload()
    assert (payload["actor"], payload["detail"]) == ("maria", "front")


def test_a_badge_is_shown_as_it_was_typed_and_a_uid_is_no_decimal_number():
    person = Person(name="Ann", badges=["12:1000", "12:34:56:78", "AB"])
    assert [*map(person.spelling_of, (None, "787432", "12345678", "9"))] == [
        "12:1000",
        "12:1000",
        "12:34:56:78",
        None,
    ]
    assert [*map(decimal_number, person.badges)] == [787432, None, None]
