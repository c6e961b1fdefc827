import pytest

from heartlatch.access.events import Alarm, Reason
from heartlatch.access.latch import FRESH_S
from heartlatch.access.messages import (
    Abort,
    DoorContact,
    ExitButton,
    Fault,
    OperatorUnlock,
    OutputResult,
    Record,
    Relock,
)
from tests.access.driven_door import ANN, DrivenDoor

OPEN, SHUT = DoorContact(is_open=True), DoorContact(is_open=False)
PRESS, LET_GO = ExitButton(pressed=True), ExitButton(pressed=False)
LOCKDOWN = frozenset({"*"})


def unlocked_and_shut():
    return DrivenDoor().tell(SHUT).enter()


def test_it_relocks_after_its_time_or_as_the_door_closes():
    waited, used = unlocked_and_shut(), unlocked_and_shut()
    assert [len(waited.wait(seconds).did(Relock)) for seconds in (4.9, 0.1, 9)] == [0, 1, 1]
    assert used.wait(1).tell(OPEN).wait(1).tell(SHUT).did(Relock) == [Relock()]
    assert used.events == ["grant match"]


def test_held_open_and_forced_are_raised_once_and_cleared_by_closing():
    front = unlocked_and_shut().wait(1).tell(OPEN)
    assert front.wait(29).events[1:] == []
    assert front.wait(1).wait(1).tell(SHUT).wait(9).tell(OPEN).events[1:] == [
        "alarm held_open",
        "alarm_cleared held_open",
        "alarm forced",
    ]
    assert DrivenDoor().tell(OPEN).events == []


def test_a_chattering_contact_is_believed_ten_times_a_second():
    front = DrivenDoor().tell(SHUT).wait(1).tell(*[OPEN, SHUT] * 50)
    assert front.events == ["alarm forced"]
    assert front.wait(0.2).events == ["alarm forced", "alarm_cleared forced"]


def test_only_a_new_live_press_of_the_exit_button_opens():
    front = DrivenDoor().tell(ExitButton(pressed=True, live=False), PRESS)
    assert front.unlocks == []
    assert front.tell(LET_GO, PRESS, LET_GO, PRESS).wait(2).tell(PRESS).events == ["exit button"]
    assert len(front.tell(LET_GO, PRESS).unlocks) == 2


@pytest.mark.parametrize(("age", "opened"), [(FRESH_S, True), (FRESH_S + 0.1, False)])
def test_an_operator_s_unlock_expires_from_when_they_asked(age, opened):
    front = DrivenDoor().wait(age).tell(OperatorUnlock("olga", asked=0))
    assert front.door.latch.honoured(front.did(Record)[0].event) == bool(front.unlocks) == opened
    assert front.events == ["unlock operator", *["alarm not_opened"] * (not opened)]


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda front: front.wait(FRESH_S + 0.1),
        lambda front: front.change(lockdowns=LOCKDOWN),
        lambda front: front.tell(Abort(Reason.STOPPING)),
    ],
    ids=["time passes", "lockdown", "stopping"],
)
def test_a_grant_that_is_overtaken_on_its_way_to_the_disk_opens_nothing(meanwhile):
    front = DrivenDoor()
    front.slow = Record
    meanwhile(front.enter()).release()
    assert (front.events[0], front.events[-1], front.unlocks) == ("grant match", "alarm not_opened", [])


def test_a_permit_opens_once():
    front = DrivenDoor().enter()
    front.answer(front.did(Record)[0])
    assert len(front.unlocks) == 1


def test_a_permit_that_cannot_be_recorded_becomes_a_deny():
    front = DrivenDoor()
    front.disk_failure = "The disk is full."
    assert front.enter().events == ["grant match", "deny audit_failed", "alarm audit_failed"]
    assert front.wait(3).badge("9").events[3:] == ["deny unknown_badge"] * 2  # tried, then kept for later
    assert (front.unlocks, front.prompts[-1]) == ([], "denied")
    front.disk_failure = None
    assert front.wait(3).enter().events[-1] == "alarm_cleared audit_failed"


def test_a_lockdown_locks_at_once_and_still_lets_people_out():
    front = DrivenDoor().enter().change(lockdowns=LOCKDOWN)
    assert front.did(Relock) == [Relock()]
    assert front.wait(3).badge("1").tell(PRESS).wait(1).door.latch.unlocked
    assert front.change(lockdowns=frozenset()).events[1:] == [
        "alarm lockdown",
        "deny lockdown",
        "exit button",
        "alarm_cleared lockdown",
    ]


def test_the_host_s_alarms_are_raised_once_at_the_door():
    front = DrivenDoor().change(alarms={Alarm.KEY_MISSING: "Put it back."}).wait(1).change(alarms={})
    assert front.events == ["alarm key_missing", "alarm_cleared key_missing"]
    assert front.did(Record)[0].event.detail == "Put it back."


def test_an_output_s_failure_is_an_alarm_until_it_unlocks_again():
    front = DrivenDoor().enter()
    (unlock,) = front.unlocks
    front.tell(*[OutputResult("relay", command, failure="Gone.") for command in (unlock, Relock(), unlock)])
    assert front.tell(OutputResult("relay", Relock())).events[1:] == ["alarm relay_failed"] * 2
    front.tell(OutputResult("relay", unlock), OutputResult("panel", unlock, receipt="accepted"))
    assert front.events[3:] == ["alarm_cleared relay_failed", "output accepted"]
    assert front.did(Record)[-1].event.person == ANN


@pytest.mark.parametrize("kept", [True, False])
def test_a_reload_keeps_what_the_remaining_switches_have_shown(kept):
    old, new = DrivenDoor().tell(SHUT).wait(1).tell(OPEN, PRESS), DrivenDoor()
    new.door.latch.take_over(old.door.latch, contact=kept, button=kept, emergency=kept)
    assert new.tell(PRESS, SHUT).events == (["alarm_cleared forced"] if kept else ["exit button"])


@pytest.mark.parametrize("kept", [True, False])
def test_a_reload_keeps_the_alarm_of_a_reader_while_there_is_one(kept):
    old, new = DrivenDoor().tell(Fault("reader", "It does not answer.")), DrivenDoor()
    new.door.latch.take_over(old.door.latch, contact=True, button=True, emergency=True, readers=kept)
    assert new.tell(Fault("reader", None)).events == ["alarm_cleared reader_failed"] * kept


def test_a_part_that_fails_raises_one_alarm_until_it_works_again():
    broken = Fault("reader", "It does not answer.")
    assert DrivenDoor().tell(broken, broken, Fault("reader", None)).events == [
        "alarm reader_failed",
        "alarm_cleared reader_failed",
    ]
