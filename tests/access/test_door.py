from dataclasses import replace
from math import inf

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from heartlatch.access import messages
from heartlatch.access.attempts import LIMIT_S, Resumed
from heartlatch.access.door import MAX_QUEUED
from heartlatch.access.events import Reason
from heartlatch.access.latch import FRESH_S
from heartlatch.access.learning import WORN_FRAMES
from heartlatch.access.messages import Abort, Gap, HistoryRequest, Learn, Record, SignalTime
from heartlatch.access.replay import trace
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.watermark import SUSPECT, evidence_of_watermark, watermark
from heartlatch.models.matcher import MatchRequest
from tests.access.driven_door import ANN, BOB, FRAMES, NEEDED, RULES, SUE, TOUCH, DrivenDoor

CONTACT, *BEATS, RELEASE = TOUCH


def test_a_grant_asks_for_a_verdict_then_a_history_and_unlocks_only_once_it_is_on_record():
    front = DrivenDoor(adapt=False).enter()
    steps = [type(action).__name__ for action in front.actions if not isinstance(action, messages.Show)]
    assert steps == [
        "PrefetchHistory", *["MatchRequest"] * NEEDED, "HistoryRequest", "CreditFrames", "Decided", "Record", "Unlock"
    ]  # fmt: skip
    assert (front.unlocks[0].person, front.unlocks[0].badge) == ("ann", "1")
    assert front.unlocks[0].payload()["expires"] == "2027-01-15T08:00:02.000Z"


def test_the_prompt_leads_a_person_through_and_the_door_comes_to_rest():
    front = DrivenDoor().wait(0)
    assert [front.door.due, front.enter().door.due, front.wait(3).door.due, front.wait(2).door.due] == [
        inf,
        3,
        5,
        inf,
    ]
    assert front.prompts == [
        "badge",
        "touch",
        "hold_still",
        "granted",
        "badge",
        "badge",
    ]  # the last as it locks


@pytest.mark.parametrize(
    ("badge", "heart", "events"),
    [
        ("1", ANN, ["grant match"]),
        ("1", BOB, ["deny no_match"]),
        ("1", None, ["deny no_match"]),
        ("2", BOB, ["deny not_allowed"]),
        ("3", SUE, ["deny suspended"]),
        ("9", ANN, ["deny unknown_badge"]),
        ("\x00", ANN, ["deny unknown_badge"]),
    ],
)
def test_a_badge_door_opens_for_an_allowed_badge_with_its_own_heart(badge, heart, events):
    front = DrivenDoor().badge(badge).touch(heart)
    assert (front.events, len(front.unlocks)) == (events, events == ["grant match"])


@pytest.mark.parametrize(
    ("heart", "event"), [(ANN, "grant match"), (BOB, "deny not_allowed"), (None, "deny no_match")]
)
def test_a_door_without_badges_goes_by_the_heart_and_learns_nothing(heart, event):
    front = DrivenDoor(mode="identify").touch(heart)
    assert (front.events, front.did(Learn)) == ([event], [])


def test_a_refused_badge_answers_for_one_touch_that_begins_in_time():
    front = DrivenDoor().badge("3").wait(19).touch(SUE, TOUCH[:3]).wait(5).touch(SUE, TOUCH[3:])
    assert front.events == ["deny suspended"]
    assert front.touch(ANN).events == ["deny suspended", "deny no_badge"]
    assert DrivenDoor().badge("3").wait(21).touch(SUE).events == ["deny suspended", "deny no_badge"]
    assert DrivenDoor().badge("3").wait(1).badge("1").touch(BOB).events == ["deny suspended", "deny no_match"]


def test_a_badge_and_its_touch_get_one_denial_in_a_lockdown():
    front = DrivenDoor(replace(RULES, lockdowns=frozenset({"front"}))).enter()
    assert [event for event in front.events if event.startswith("deny")] == ["deny lockdown"]


@pytest.mark.parametrize(
    ("badge", "heart", "events"),
    [
        ("3", None, ["deny suspended"]),
        ("3", SUE, ["deny suspended"]),
        ("3", BOB, ["deny suspended", "deny not_allowed"]),
        ("9", ANN, ["deny unknown_badge", "grant match"]),
    ],
)
def test_after_a_refused_badge_a_touch_alone_is_recorded_only_if_it_shows_more(badge, heart, events):
    assert DrivenDoor(mode="either").badge(badge).touch(heart).events == events


def test_a_refused_badge_buys_no_free_try_of_a_touch_alone():
    front = DrivenDoor(mode="either")
    for _ in range(5):
        front.wait(3).badge("9").touch(None)
    assert front.events == ["deny unknown_badge"] * 5 + ["alarm locked_out"]


def test_an_echo_or_a_second_showing_of_a_badge_changes_nothing_but_another_badge_takes_over():
    front = DrivenDoor(allow=["everyone"]).badge("1").wait(1).badge("01").wait(2).badge("1").badge("2")
    assert front.events == []
    assert front.wait(0.1).badge("2").touch(BOB).events == ["deny interrupted", "grant match"]


def test_a_badge_with_no_touch_and_a_touch_that_trickles_time_out():
    assert DrivenDoor(badge_seconds=10).badge("1").wait(10).events == []
    assert DrivenDoor(badge_seconds=10).badge("1").wait(10.1).events == ["deny timeout"]
    front = DrivenDoor(mode="identify").touch(ANN, TOUCH[:2])
    assert (front.wait(LIMIT_S).events, front.wait(2).events) == ([], ["deny timeout"])


def test_a_touch_with_no_beats_ends_when_its_signal_has_run_out():
    front = DrivenDoor().badge("1").touch(ANN, [CONTACT, SignalTime(LIMIT_S - 1)])
    assert front.door.attempts.progress(CONTACT.since + 4) == (4, 0)
    assert front.tell(SignalTime(LIMIT_S + 2)).events == ["deny poor_signal"]


def test_beats_before_a_gap_are_no_evidence():
    front = DrivenDoor().badge("1").touch(ANN, [Gap(0), *TOUCH[:3], Gap(BEATS[1].at), *BEATS[2:]])
    assert front.did(messages.Decided)[0].decision.frames[0] is not FRAMES[0]
    assert front.events == ["grant match"]


def test_the_matcher_is_not_asked_about_fewer_frames_than_it_can_judge():
    front = DrivenDoor(replace(RULES, fewest_frames=5)).enter()
    assert [len(request.frames) for request in front.did(MatchRequest)] == [5]


@pytest.mark.parametrize("slow", [MatchRequest, HistoryRequest])
def test_inputs_wait_in_order_for_an_answer(slow):
    front = DrivenDoor(allow=["everyone"])
    front.slow = slow
    front.enter().wait(1).badge("2")
    assert (front.door.waiting, front.door.busy, front.events) == (True, True, [])
    assert (front.release().events, front.door.waiting) == (["grant match"], False)
    assert (front.touch(BOB).events, front.door.busy) == (["grant match"] * 2, False)


@pytest.mark.parametrize("slow", [MatchRequest, HistoryRequest])
@pytest.mark.parametrize("noticed", [True, False], ids=["by a tick", "with the answer"])
def test_an_answer_that_comes_too_late_opens_nothing(slow, noticed):
    front = DrivenDoor()
    front.slow = slow
    front.enter().tick += FRESH_S + 0.1
    if noticed:
        assert front.wait(0).events == ["deny overload"]
    assert (front.release().events, front.unlocks) == (["deny overload"], [])


def test_waits_that_add_up_to_too_long_deny():
    front = DrivenDoor()
    front.slow = MatchRequest
    front.enter()
    for expected in [], ["deny overload"]:
        front.tick += 0.6 * FRESH_S
        front.answer(front.held.pop())
        assert front.events == expected


def test_a_failure_of_the_matcher_denies():
    front = DrivenDoor()
    front.slow = MatchRequest
    front.enter().tell(messages.MatchResult(front.held[0], None, failed=True))
    assert (front.events[0], front.unlocks) == ("deny error", [])


def test_too_many_waiting_inputs_deny():
    front = DrivenDoor()
    front.slow = MatchRequest
    front.badge("1").touch(ANN, TOUCH[:2]).tell(*[Gap(0)] * MAX_QUEUED)
    assert (front.events, front.tell(Gap(0)).events) == ([], ["deny overload"])


@pytest.mark.parametrize(
    ("change", "event"),
    [
        ({"people": {ANN.id: ANN.changed({"suspended": True})}}, "deny suspended"),
        ({"people": {ANN.id: ANN.changed({"badge": "7"})}}, "deny unknown_badge"),
        ({"people": {}}, "deny no_match"),
        ({"lockdowns": frozenset({"front"})}, "deny lockdown"),
        ({"current": False}, "deny store_error"),
    ],
)
@pytest.mark.parametrize("slow", [(), MatchRequest, HistoryRequest], ids=["touch", "verdict", "history"])
def test_a_change_of_the_rules_counts_up_to_the_decision(change, event, slow):
    front = DrivenDoor().badge("1")
    front.slow = slow
    front.touch(ANN, TOUCH[: 1 + NEEDED] if slow else []).change(**change).release()
    front.tell(*TOUCH[1 + NEEDED if slow else 0 :])
    assert ([one for one in front.events if one.startswith(("deny", "grant"))], front.unlocks) == (
        [event],
        [],
    )


@pytest.mark.parametrize(("history", "event"), [(trace(FRAMES), "deny replay"), (None, "deny store_error")])
def test_a_match_opens_nothing_if_it_was_heard_before_or_that_cannot_be_told(history, event):
    front, test_door = DrivenDoor(), DrivenDoor(replay_guard=False)
    front.history = test_door.history = history
    assert (front.enter().events, front.did(Learn)) == ([event], [])
    assert (test_door.enter().events, test_door.did(Learn | HistoryRequest)) == (["grant match"], [])


def test_a_touch_that_goes_on_after_a_stall_gets_no_second_grant():
    front = DrivenDoor(mode="identify").touch(ANN)
    assert front.tell(Resumed(CONTACT.at, CONTACT.since), *TOUCH[1:]).events == ["grant match"]
    assert front.touch(ANN).events == ["grant match"] * 2


def test_failures_lock_the_door_out_for_a_while():
    front = DrivenDoor(mode="identify")
    for _ in range(5):
        front.touch(None)
    assert (front.touch(ANN).events[-1], front.wait(4).prompts[-1]) == ("deny locked_out", "locked_out")
    assert front.wait(16).touch(ANN).events[-1] == "grant match"


@pytest.mark.parametrize("beats", [0, 2])
def test_a_badge_gets_its_event_when_an_enrolment_takes_the_sensor(beats):
    front = DrivenDoor().badge("1").touch(ANN, TOUCH[:beats]).tell(Abort(Reason.ENROLLING))
    assert (front.events, front.did(Record)[0].event.claim) == (["deny enrolling"], ANN)


def test_a_confirmed_touch_is_offered_for_learning_when_it_ends_and_without_its_flawed_beats():
    flawed = replace(BEATS[-1], flaw=Flaw.HUM)
    front = DrivenDoor().badge("1").touch(ANN, [*TOUCH[:-2], flawed])
    assert front.did(Learn) == []
    (learn,) = front.tell(RELEASE).did(Learn)
    assert (learn.person_id, len(learn.frames)) == (ANN.id, len(FRAMES) - 1)


def test_a_worn_sensor_is_learned_from_once_though_it_is_never_let_go():
    front = DrivenDoor().badge("1").touch(ANN, TOUCH[:-1]).tell(*[BEATS[-1]] * 3 * WORN_FRAMES)
    assert [len(learn.frames) for learn in front.did(Learn)] == [20]


class Anything(RuleBasedStateMachine):
    """Whatever happens in whatever order, the lock is open only for a fresh, rightful cause that was used once."""

    def __init__(self):
        super().__init__()
        self.front = DrivenDoor(lockout=False)
        self.rightful, self.checked, self.open_until = {}, 0, 0.0

    @rule(seconds=st.sampled_from([0.1, 1.5, 2.5, 6, 40]))
    def wait(self, seconds):
        self.front.wait(seconds)

    @rule(number=st.sampled_from("11239"))
    def show_badge(self, number):
        self.front.badge(number)

    @rule(heart=st.sampled_from([ANN, ANN, BOB, SUE, None]), length=st.sampled_from([2, 5, 99]))
    def touch(self, heart, length):
        self.front.touch(heart, TOUCH[:length])

    @rule(
        message=st.sampled_from(
            [
                messages.ExitButton(pressed=True),
                messages.ExitButton(pressed=False),
                Abort(Reason.ERROR),
                Gap(0),
            ]
        )
    )
    def other_input(self, message):
        self.front.tell(message)

    @rule(on=st.booleans())
    def lock_down(self, on):
        self.front.change(lockdowns=frozenset("*" * on))

    @rule(slow=st.sampled_from([(), MatchRequest, HistoryRequest, Record]))
    def hold_up(self, slow):
        self.front.slow = slow

    @precondition(lambda self: self.front.held)
    @rule(age=st.integers(1, 4))
    def answer(self, age):
        """Any recent request is answered: late, out of order or again."""
        self.front.answer(self.front.held[-min(age, len(self.front.held))])

    @invariant()
    def unlocked_only_for_a_cause(self):
        front = self.front
        for action in front.actions[self.checked :]:
            if isinstance(action, Record) and action.event.event_type in {"grant", "exit"}:
                assert action.event.person == (ANN if action.event.event_type == "grant" else None)
                self.rightful[action.event.id] = front.tick
            if isinstance(action, messages.Unlock):
                assert front.tick - self.rightful.pop(action.id) <= FRESH_S
                assert not (action.person and front.rules.lockdowns)
                self.open_until = front.tick + action.seconds
        self.checked = len(front.actions)
        assert not front.door.latch.unlocked or front.tick < self.open_until


TestAnything = Anything.TestCase
TestAnything.settings = settings(max_examples=200)


def watermarked(height):
    def marked(frame):
        chirp = watermark(np.array([0, frame.rr]), SLOTS / frame.rr, SLOTS)
        return Frame(frame.slots + height * np.ptp(frame.slots) * chirp, frame.rr)

    return [CONTACT, *(replace(beat, frame=marked(beat.frame)) for beat in BEATS), RELEASE]


def test_only_a_test_door_takes_a_deidentified_signal():
    front, test_door = DrivenDoor(), DrivenDoor(replay_guard=False)
    assert front.badge("1").touch(ANN, watermarked(0.1)).events == ["deny replay"]
    assert front.did(Record)[0].event.detail.startswith("This is a de-identified recording")
    assert test_door.badge("1").touch(ANN, watermarked(0.1)).events == ["grant match"]


def test_a_hint_of_the_watermark_holds_up_a_grant_until_more_beats_have_settled_it():
    touches = map(watermarked, np.geomspace(0.001, 0.1, 60))
    faint = next(one for one in touches if evidence_of_watermark([beat.frame for beat in one[1:4]]) > SUSPECT)
    front = DrivenDoor().badge("1").touch(ANN, faint)
    assert front.events == ["deny replay"]
    assert len(front.did(MatchRequest)) > NEEDED
