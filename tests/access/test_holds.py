"""Holding a door open, and a hard-wired release."""

from dataclasses import replace

import pytest

from heartlatch.access import messages
from heartlatch.access.events import Reason
from heartlatch.access.latch import failed_event
from heartlatch.access.rules import Calendar, Hold, Policy
from tests.access.driven_door import RULES, DrivenDoor, at

OPEN, SHUT = messages.DoorContact(is_open=True), messages.DoorContact(is_open=False)
CALENDAR = Calendar.parse({"timezone": "UTC", "schedules": {"day": ["mon-sun 08:00-08:10"]}})  # from tick 0


def held(seconds=60, *, scheduled=False, **policy):
    holds = {"front": Hold("h", at(seconds).wall, scheduled)}
    return DrivenDoor(replace(RULES, holds=holds, calendar=CALENDAR), **policy).tell(SHUT)


def run(front, seconds):
    for _ in range(seconds * 2):
        front.wait(0.5)
    return front


def test_a_hold_is_a_chain_of_short_unlocks_of_which_none_outlasts_it():
    front = run(held(61).wait(1).tell(OPEN).wait(1).tell(SHUT).wait(1).tell(OPEN), 57)
    assert (front.did(messages.Relock), front.prompts[-1]) == ([], "open")
    assert run(front, 1).events == ["hold operator", "hold_ended expired"]
    assert len(front.did(messages.Relock)) == 1
    assert len({unlock.id for unlock in front.unlocks}) == len(front.unlocks) >= 30
    assert max(unlock.deadline - 2 + unlock.seconds for unlock in front.unlocks) == 61
    assert run(front, 30).events[-1] == "alarm held_open"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"lockdowns": frozenset("*")}, "lockdown"),
        ({"holds": {}}, "operator"),
        ({"current": False}, "store_error"),
    ],
)
def test_a_hold_ends_at_once_and_says_why(change, reason):
    front = held().change(**change)
    unlocks = len(front.unlocks)
    assert (front.events[1], len(front.did(messages.Relock))) == (f"hold_ended {reason}", 1)
    assert len(run(front, 9).unlocks) == unlocks


def test_a_door_that_stops_is_locked_whatever_its_hold():
    front = run(held().tell(messages.Abort(Reason.STOPPING)), 5)
    assert (front.events[-1], len(front.unlocks), front.door.latch.unlocked) == (
        "hold_ended stopping",
        1,
        False,
    )


def test_a_hold_waits_while_the_clock_is_in_doubt():
    front = held()
    assert messages.Relock() in front.door.handle(messages.Tick(), replace(at(1), trusted=False), front.rules)
    assert front.wait(3).door.latch.unlocked


def test_an_output_that_fails_during_a_hold_raises_one_alarm():
    front = run(held(), 9)
    assert front.tell(*(messages.OutputResult("gpio", one, failure="gone") for one in front.unlocks)).events[
        1:
    ] == ["alarm gpio_failed"]


def test_a_hold_at_an_output_that_has_already_failed_is_named_by_another_alarm():
    front = run(held(), 9)
    front.tell(messages.OutputResult("gpio", messages.Relock(), failure="Gone."))
    front.tell(*(messages.OutputResult("gpio", one, failure="Gone.") for one in front.unlocks))
    hold, *alarms = (record.event for record in front.did(messages.Record))
    assert [failed_event(alarm.detail) for alarm in alarms] == [(None, "Gone."), (hold.id, "Gone.")]


@pytest.mark.parametrize(("who", "tick", "asked"), [("everyone", 5, [600]), ("bob", 5, []), ("ann", 601, [])])
def test_the_first_person_of_its_hours_asks_for_a_hold_to_their_end(who, tick, asked):
    front = DrivenDoor(replace(RULES, calendar=CALENDAR), hold_open={"schedule": "day", "who": who})
    requests = front.wait(tick).enter().did(messages.RequestHold)
    assert [request.until for request in requests] == [at(end).wall for end in asked]


def test_a_scheduled_hold_is_void_once_the_door_no_longer_has_those_hours():
    assert held(scheduled=True, hold_open={"schedule": "day"}).events == ["hold schedule"]
    assert held(scheduled=True).events == []


def test_those_who_start_a_hold_are_among_the_names_that_a_door_lists():
    policy = Policy.parse({"sensor": "s", "allow": ["staff"], "hold_open": {"schedule": "day", "who": "ann"}})
    assert [entry.who for entry in policy.entries] == ["staff", "ann"]


def test_a_hard_wired_release_is_recorded_and_raises_no_other_alarm_and_moves_no_lock():
    front = DrivenDoor().tell(messages.Emergency(active=False), SHUT, messages.Emergency(active=True))
    assert run(front.wait(1).tell(OPEN), 99).tell(messages.Emergency(active=False)).wait(29).events == [
        "alarm emergency",
        "alarm_cleared emergency",
    ]
    assert front.wait(1).tell(SHUT).wait(2).tell(OPEN).events[-1] == "alarm forced"
    assert front.unlocks == []
