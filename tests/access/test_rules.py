from datetime import UTC, datetime

import pytest

from heartlatch.access.admission import Admission
from heartlatch.access.attempts import Decision
from heartlatch.access.events import Moment, Reason
from heartlatch.access.lockout import FORGET_S, Lockouts, Subject, badge_subject
from heartlatch.access.people import Person, badge_number
from heartlatch.access.rules import Calendar, Policy, Rules
from heartlatch.errors import ConfigError
from heartlatch.models.matcher import Verdict

CALENDAR = Calendar.parse(
    {
        "timezone": "Europe/Berlin",
        "holidays": ["2027-05-06"],
        "schedules": {"day": ["Mon-Fri 8:00-18:00"], "night": ["sat-sun, holiday 22:00-03:00"]},
    }
)
POLICY = Policy.parse(
    {
        "sensor": "s",
        "allow": ["ann", {"who": "staff", "schedule": "day"}, {"who": "guards", "schedule": "night"}],
    }
)
ANN, BOB = Person(name="ann", badge="1"), Person(name="bob", badge="2")
RULES = Rules({ANN.id: ANN, BOB.id: BOB}, {"1": ANN, "2": BOB}, calendar=CALENDAR)
STAFF, GUARD = BOB.changed({"groups": ["staff"]}), BOB.changed({"groups": ["guards"]})


def at(tick):
    return Moment(tick, datetime.fromtimestamp(1_800_000_000 + tick, UTC))


@pytest.mark.parametrize(
    ("person", "utc", "reason"),
    [
        (ANN, "2027-01-03T03:00", None),
        (BOB, "2027-01-04T12:00", "not_allowed"),
        (ANN.changed({"suspended": True}), "2027-01-04T12:00", "suspended"),
        (STAFF, "2027-03-26T06:59", "schedule"),  # 07:59 in winter
        (STAFF, "2027-03-26T07:00", None),
        (STAFF, "2027-03-29T06:00", None),  # 08:00 in summer
        (STAFF, "2027-03-29T16:00", "schedule"),
        (STAFF, "2027-05-06T10:00", "schedule"),  # a holiday
        (GUARD, "2027-05-07T00:30", None),  # the night that began on it
        (GUARD, "2027-03-28T00:59", None),  # 01:59, before the clocks jump
        (GUARD, "2027-03-28T01:00", "schedule"),  # 03:00, a minute later
        (GUARD, "2027-10-31T01:30", None),  # 02:30, for the second time
        (GUARD, "2027-01-02T01:00", "schedule"),  # Friday's night
        (ANN.changed({"valid_until": "2027-01-04"}), "2027-01-04T22:59", None),
        (ANN.changed({"valid_until": "2027-01-04"}), "2027-01-04T23:00", "expired"),
        (ANN.changed({"valid_until": "2027-01-04T17:30"}), "2027-01-04T16:29:59", None),
        (ANN.changed({"valid_until": "2027-01-04T17:30"}), "2027-01-04T16:30", "expired"),
        (ANN.changed({"valid_until": "2027-10-31T02:30"}), "2027-10-31T01:10", "expired"),  # 02:10 again
        (ANN.changed({"valid_until": "9999-12-31"}), "2027-01-04T16:30", None),
        (ANN.changed({"valid_from": "2027-01-05"}), "2027-01-04T22:59", "not_yet_valid"),
    ],
)
def test_rules_go_by_the_site_s_own_clock(person, utc, reason):
    assert RULES.refusal(person, POLICY, Moment(0, datetime.fromisoformat(f"{utc}Z"))) == reason


def test_a_door_searches_only_the_people_whom_it_would_admit_at_that_moment():
    staff, leaver = STAFF, Person(name="cy", groups=["staff"], valid_until="2027-01-04T14:30")
    everyone = ANN, staff, leaver, Person(name="di", groups=["staff"], suspended=True), Person(name="ed")
    rules = Rules({person.id: person for person in everyone}, calendar=CALENDAR)

    def admissible(utc, trusted=True):
        ids = rules.admissible(POLICY, Moment(0, datetime.fromisoformat(f"{utc}Z"), trusted))
        return sorted(rules.people[one].name for one in ids)

    assert admissible("2027-01-04T12:00") == admissible("2027-01-04T13:00") == ["ann", "bob", "cy"]
    assert admissible("2027-01-04T12:00", trusted=False) == admissible("2027-01-04T20:00") == ["ann"]
    assert admissible("2027-01-04T13:30") == admissible("2027-01-05T12:00") == ["ann", "bob"]


def test_a_doubtful_clock_keeps_out_only_those_who_depend_on_it():
    now = Moment(0, datetime.fromisoformat("2027-01-04T12:00Z"), trusted=False)
    people = ANN, STAFF, ANN.changed({"valid_until": "2030-01-01"})
    assert [RULES.refusal(person, POLICY, now) for person in people] == [None, "clock", "clock"]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (" 0042", "42"),
        ("123:45678", "8106606"),
        ("04:a2:ff", "04:A2:FF"),
        *((text, "0D0BA996") for text in ("0D:0B:A9:96", "0d-0b-a9-96", "0D 0B A9 96", "0d0ba996")),
        ("04:a2:ff:01:02:03:80", "04A2FF01020380"),
        ("00:34:56:78", "345678"),
        ("0D:0B-A9:96", "0D:0B-A9:96"),
        ("AB-1234-CD", "AB-1234-CD"),
    ],
)
def test_a_badge_has_one_spelling(text, number):
    assert badge_number(text) == number


def door(name="front", lockouts=None, mode="verify"):
    policy = Policy.parse({"sensor": "s", "allow": ["everyone"], "mode": mode})
    return Admission(name, policy, lockouts or Lockouts())


def attempt(admission, tick, verdict, holder=ANN, *, beats=9, stopped=None):
    if not admission.listening and (
        denial := admission.badge(holder.badge if holder else "9", at(tick), RULES)
    ):
        return denial
    return admission.decide(Decision(verdict, beats_judged=beats, stopped=stopped), at(tick), RULES)


MATCH, MISS = Verdict("match", ANN.id), Verdict("no_match")


def test_a_verify_door_grants_only_the_holder_of_the_badge():
    assert attempt(door(), 0, MATCH).event_type == "grant"
    denial = attempt(door(), 0, MATCH, holder=BOB)
    assert (denial.reason, denial.person, denial.claim) == ("no_match", None, BOB)
    assert door().decide(Decision(MATCH), at(0), RULES).event_type == "deny"
    assert attempt(door(), 0, MATCH, holder=None).reason == "unknown_badge"


def test_a_badge_that_is_withdrawn_between_its_showing_and_the_touch_opens_nothing():
    front = door()
    for now, reason in (
        (ANN, "match"),
        (ANN.changed({"badge": None}), "unknown_badge"),
        (ANN.changed({"badge": "8"}), "unknown_badge"),
    ):
        assert front.badge("1", at(0), RULES) is None
        assert front.decide(Decision(MATCH), at(1), Rules({ANN.id: now})).reason == reason


def test_an_allow_list_ignores_case_and_form_unless_a_name_is_ambiguous():
    policy, jose = Policy.parse({"sensor": "s", "allow": ["JOSE\u0301\u00a0 Ruiz"]}), Person(name="José Ruiz")
    assert RULES.refusal(jose, policy, at(0)) is None
    assert Rules(ambiguous={"josé ruiz"}).refusal(jose, policy, at(0)) == "not_allowed"


def test_no_event_gives_away_a_heart_rate():
    frames = (None,) * 4
    slow, fast = (
        door(mode="identify").decide(Decision(MATCH, frames, 4 * rr), at(0), RULES) for rr in (1.1, 0.5)
    )
    assert slow.payload() | {"id": 0} == fast.payload() | {"id": 0}
    assert (slow.payload()["beats"], slow.payload()["seconds"]) == (None, 5)


def test_five_failures_start_a_delay_that_tells_nothing_and_does_not_grow_by_trying():
    front = door(mode="identify")
    assert [attempt(front, 0, MISS).reason for _ in range(6)] == ["no_match"] * 5 + ["locked_out"]
    assert {
        (event.reason, event.person) for event in (attempt(front, 19, MATCH), attempt(front, 19, MISS))
    } == {("locked_out", None)}
    assert attempt(front, 20, MATCH).event_type == "grant"
    assert attempt(front, 20, MISS).reason == attempt(front, 20, MISS).reason == "no_match"


def test_breaking_off_counts_but_a_brief_touch_does_not():
    brief, broken = door(), door()
    for _ in range(5):
        attempt(brief, 0, Verdict("poor_signal"), beats=2)
        attempt(broken, 0, MISS, beats=3, stopped=Reason.INTERRUPTED)
    assert (attempt(brief, 1, MATCH).reason, attempt(broken, 1, MATCH).reason) == ("match", "locked_out")


def test_a_badge_s_delay_follows_it_and_grows_while_the_door_stays_free_for_others():
    lockouts = Lockouts()
    front, back, tick, delays = door("front", lockouts), door("back", lockouts), 0, []
    for _ in range(9):
        assert attempt(front, tick, MISS).reason == "no_match"
        assert attempt(front, tick, Verdict("match", BOB.id), BOB).reason == "match"
        delays.append(lockouts.remaining(badge_subject(ANN, "1"), at(tick)))
        tick += delays[-1]
    assert delays[3:] == [0, 20, 40, 80, 160, 320]
    assert [attempt(back, tick + late, MATCH).reason for late in (-1, 0)] == ["locked_out", "match"]
    assert lockouts.saved(at(tick)) == {}


def test_a_door_s_delay_stays_short_and_is_forgotten():
    lockouts, tick = Lockouts(), 0
    front = door("front", lockouts, "identify")
    for _ in range(12):
        attempt(front, tick, MISS)
        tick += (delay := lockouts.remaining(Subject("door", "front"), at(tick)))
    assert delay == 120
    assert [attempt(front, tick + FORGET_S, MISS).reason for _ in range(2)] == ["no_match"] * 2


@pytest.mark.parametrize(("wall_step", "left"), [(5, 15), (-(10**8), 20), (60, -40)])
def test_a_delay_survives_a_restart_whatever_the_clock_does(wall_step, left):
    before, after, front = Lockouts(), Lockouts(), Subject("door", "a/b")
    for _ in range(5):
        before.fail(front, at(500))
    rebooted = Moment(3, at(500 + wall_step).wall)
    after.restore(before.saved(at(501)), rebooted)
    assert after.remaining(front, rebooted) == left


@pytest.mark.parametrize(
    ("span", "message"), [("weekdays", "write hours like"), ("mon 8:00-8:00", "a whole day")]
)
def test_bad_hours_say_how_to_write_them(span, message):
    with pytest.raises(ConfigError, match=message):
        Calendar.parse({"schedules": {"day": [span]}})
