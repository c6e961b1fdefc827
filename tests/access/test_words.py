from datetime import UTC, datetime
from typing import get_args
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest

from heartlatch.access import words
from heartlatch.access.changes import described
from heartlatch.access.events import AdminAct, Alarm, Event, EventType, Reason, changes_between
from heartlatch.access.people import Person
from heartlatch.access.words import alarm_label, in_words

TIME, TOKYO = datetime(2027, 3, 1, 20, 30, tzinfo=UTC), ZoneInfo("Asia/Tokyo")
ZOE = Person(name="Zoë")


def worded(kind, reason, failures=(), **fields):
    return in_words(Event(kind, reason, TIME, **fields).payload(), TOKYO, failures)


def act(reason, detail=None, old=None, new=None):
    """An act as the trail gives it, with its changes after its detail."""
    changes = changes_between(old or {}, new or {})
    detail = ": ".join(filter(None, [detail, described(changes)]))
    return worded("admin", reason, detail=detail, changes=changes)


def test_every_code_has_words_of_its_own():
    tables = words.KINDS, words._REASONS, words._ALARMS, words._ACTS  # noqa: SLF001
    for codes, table in zip((EventType, Reason, Alarm, get_args(AdminAct)), tables, strict=True):
        assert {*codes} <= table.keys()


def test_a_denial_has_the_site_s_time_and_claims_only_the_badge():
    assert worded("deny", "no_match", door="lab", claim=ZOE, seconds=10) == {
        "time": "2027-03-02 05:30:00",
        "zone": "UTC+09:00",
        "event": "Denied",
        "reason": "No match",
        "door": "lab",
        "person": "Zoë's badge",
        "operator": "",
        "details": "Decided within 10 s.",
        "tone": "bad",
    }


def test_a_reason_means_something_else_for_a_hold():
    hold = worded("hold", "schedule", detail="Until 2027-03-01T23:00:00.000Z.")
    assert (hold["reason"], hold["details"]) == ("Opening hours", "Until 2027-03-02 08:00.")
    assert worded("deny", "schedule")["reason"] == "Outside their hours"


@pytest.mark.parametrize(
    ("code", "label"),
    [
        ("audit_failed", "Audit trail not saving"),
        ("gpio_failed", "Lock relay failed"),
        ("wireless2_failed", "Wireless device 2 failed"),
        ("from_the_future", "From the future"),
    ],
)
def test_alarm_labels(code, label):
    assert alarm_label(code) == label


def test_an_unlock_that_failed_is_not_shown_as_one():
    unlock, grant = worded("unlock", "operator", ["webhook_failed"]), worded("grant", "match", ["not_opened"])
    assert (unlock["event"], unlock["tone"]) == ("Unlock requested, but lock failed", "warn")
    assert unlock["details"] == "Web lock failed. The door may not have opened."
    assert (grant["event"], grant["tone"]) == ("Granted, but door stayed locked", "warn")


def test_an_alarm_does_not_show_the_id_of_its_event():
    failed = worded("alarm", "gpio_failed", detail=f"Event {uuid4()} did not get through. It is gone.")
    late = worded("alarm", "not_opened", detail=f"Event {uuid4()} came too late, or met a lockdown.")
    assert (failed["details"], late["details"]) == (
        "It is gone.",
        "The unlock came too late, or met a lockdown.",
    )


@pytest.mark.parametrize(
    ("found", "door", "details"),
    [
        (act("lockdown", "lab"), "lab", ""),
        (act("lockdown_ended", "*"), "All doors", ""),
        (act("acknowledge", "lost_badge at door lab"), "lab", "A lost badge had been tried."),
        (act("hold", "door lab", new={"until": "2027-03-01T23:00:00.000Z"}), "lab", "Until: 2027-03-02 08:00."),
        (act("login", "10.0.0.7"), "", "From 10.0.0.7."),
        (act("change", "valid_until=2027-03-01"), "", "Valid until: 2027-03-01."),
        (act("drop", uuid4().hex), "", ""),
        (act("trial", "sensor desk"), "", "Sensor desk."),
        (act("set_account", "lab", new={"role": "guard"}), "", "Account: lab. Role: guard."),
        (act("forget_host", "north", {"doors.a.sensor": "s"}), "", "Host: north. Doors: none (was a)."),
        (act("export_audit", '{"event_type":"deny,exit","door":"lab"}'), "", "Denied or Exit, at lab."),
        (
            act("change", None, {"suspended": True}, {"valid_until": "2027-03-01T17:30", "groups": ["a", "b"]}),
            "",
            "Suspended: no (was yes). Valid until: 2027-03-01 17:30. Groups: a, b.",
        ),
        (
            act("rules", "door lab", {"doors.lab.unlock_seconds": 9}, {"doors.lab.mode": "identify"}),
            "lab",
            "Seconds unlocked: not set (was 9). Opens to: a touch.",
        ),
        (act("rules", new={"schedules.day": ["Mon 09:00-17:00"]}), "", "Schedule day: Mon 09:00-17:00."),
    ],
)  # fmt: skip
def test_an_admin_act_names_its_door_and_its_changes(found, door, details):
    assert (found["door"], found["details"]) == (door, details)


@pytest.mark.parametrize(
    ("actor", "shown"),
    [
        ("hr hal", "hal (HR)"),
        ("operator olga", "olga"),
        ("root for maria", "maria (as root)"),
        ("signal", "the system"),
        ("uid 7", "uid 7"),
    ],
)
def test_an_operator_s_name_comes_first(actor, shown):
    assert worded("admin", "reload", actor=actor)["operator"] == shown
