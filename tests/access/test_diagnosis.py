from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest

from heartlatch.access.attempts import Decision
from heartlatch.access.conclusions import conclude
from heartlatch.access.diagnosis import Diagnosis, diagnose
from heartlatch.access.events import Event, EventType, Reason
from heartlatch.access.messages import Decided
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.tracker import Beat
from heartlatch.models.matcher import Verdict
from tests.access.driven_door import ANN, BOB, FRAMES, TOUCH, DrivenDoor, at

NAMES = {ANN.id: "ann", BOB.id: "bob"}.get
NO_DENIALS = {Reason.MATCH, Reason.PIN, Reason.BUTTON, Reason.OPERATOR}


@dataclass
class Scored:
    """A gallery whose answers are given."""

    by_id: dict
    alike: list = field(default_factory=list)

    def scores(self, _frames):
        return self.by_id

    def lookalikes(self, _name):
        return self.alike


def denial(reason, **fields):
    return Event(EventType.DENY, reason, at(0).wall, "front", **fields)


def refused(score, threshold=3.0, frames=FRAMES, **fields):
    return Decision(Verdict("no_match", score=score, threshold=threshold), tuple(frames), **fields)


def summary(conclusion):
    return conclusion["cause"], *(person["name"] for person in conclusion["people"])


@pytest.mark.parametrize("reason", sorted(set(Reason) - NO_DENIALS))
@pytest.mark.parametrize("claim", [ANN, None])
def test_every_reason_has_a_conclusion_a_step_and_a_page_that_can_be_opened(reason, claim):
    found = conclude(denial(reason, claim=claim).payload(), NAMES)
    assert all([found["title"], found["story"], found["step"], found["pages"]])
    assert ("had a fault" in found["title"]) == (reason is Reason.ERROR)
    assert ("enrol" in found["pages"]) == (reason is Reason.NOT_ENROLLED and claim is ANN)
    assert ("person" in found["pages"]) == (claim is ANN)


def test_a_rule_says_where_it_is_changed_and_an_erased_person_is_not_named():
    event = denial(Reason.NOT_ALLOWED, person=BOB).payload()
    found = conclude(event, NAMES)
    assert summary(found) == ("rule", "bob")
    assert (found["pages"], found["setting"]) == (["access", "person"], "doors.front.allow")
    assert "bob" in found["story"]
    assert "bob" not in str(conclude(event, {}.get))


def test_a_name_is_only_text():
    found = conclude(denial(Reason.SUSPENDED, claim=ANN).payload(), lambda _: "{door} {0}")
    assert "{door} {0}" in found["story"]


@pytest.mark.parametrize("flaw", Flaw)
def test_a_flaw_is_the_grips_or_the_sensors_and_comes_with_its_advice(flaw):
    found = conclude(denial(Reason.POOR_SIGNAL, detail=flaw.advice).payload(), NAMES)
    of_the_sensor = flaw in {Flaw.ARTIFICIAL, Flaw.LOOPED, Flaw.PULSE_WAVE, Flaw.LOST_SAMPLES}
    assert (found["cause"], found["step"]) == ("fault" if of_the_sensor else "poor_grip", flaw.advice)


@pytest.mark.parametrize(
    ("ann", "bob", "cause"),
    [
        (2, -4, "just_short"),
        (0.5, -4, "unknown"),
        (-3, -4, "someone_else"),
        (2, 8, "unknown"),
        (4, -4, "unknown"),
    ],
)
def test_after_a_badge_an_enrolment_is_advised_only_if_the_beats_point_to_its_holder(ann, bob, cause):
    gallery = Scored({ANN.id: ann, BOB.id: bob})
    found, compared = diagnose(denial(Reason.NO_MATCH, claim=ANN), refused(ann), gallery, NAMES)
    assert (summary(found), compared) == ((cause, "ann"), ANN.id)
    assert ("enrol" in found["pages"]) == ("photo ID" in found["step"]) == (cause == "just_short")


@pytest.mark.parametrize(
    ("ann", "bob", "alike", "expected"),
    [
        (5, -4, [], ("just_short", "ann")),
        (1.2, -4, [], ("unknown",)),
        (5, 4, [], ("unknown",)),
        (-1, -4, [], ("someone_else",)),
        (9, 8, [], ("too_alike", "ann", "bob")),
        (5, 1, [BOB.id], ("too_alike", "ann", "bob")),
        (-1, -2, [BOB.id], ("someone_else",)),
    ],
)
def test_without_a_badge_someone_is_named_only_if_the_beats_point_to_them(ann, bob, alike, expected):
    gallery = Scored({ANN.id: ann, BOB.id: bob}, alike)
    found, _ = diagnose(denial(Reason.NO_MATCH), refused(ann, 8.0), gallery, NAMES)
    assert summary(found) == expected


def test_the_more_people_are_searched_the_more_it_takes_to_name_one():
    crowd = Scored({ANN.id: 5} | {str(number): -4 for number in range(1000)})
    assert summary(diagnose(denial(Reason.NO_MATCH), refused(5, 12.0), crowd, NAMES)[0]) == ("unknown",)


NOISY = [
    Frame(one.slots + np.random.default_rng(n).normal(0, one.slots.std(), SLOTS), one.rr)
    for n, one in enumerate(FRAMES)
]


@pytest.mark.parametrize(
    ("decision", "words"),
    [
        (refused(5, 8.0, FRAMES[:4]), "too few"),
        (refused(5, 8.0, NOISY), "noise"),
        (refused(5, 8.0, flaws=Counter({Flaw.HUM: len(FRAMES), Flaw.DRIFT: 1})), "mains hum"),
        (Decision(Verdict("poor_signal", detail=Flaw.DRIFT.advice), tuple(FRAMES[:1])), "movement"),
    ],
)
def test_a_poor_touch_names_its_flaw_and_no_closest_person(decision, words):
    found, compared = diagnose(denial(decision.reason), decision, Scored({ANN.id: 5}), NAMES)
    assert (summary(found), compared) == (("poor_grip",), None)
    assert words in found["title"]


def test_a_decision_keeps_count_of_the_spoilt_beats():
    beat = next(one for one in TOUCH if isinstance(one, Beat))
    touch = [TOUCH[0], Beat(beat.at, beat.peak, beat.frame, Flaw.HUM), *TOUCH[1:]]
    assert DrivenDoor(mode="identify").touch(None, touch).did(Decided)[0].decision.flaws == {Flaw.HUM: 1}


@pytest.mark.parametrize(("reason", "cause"), [(Reason.LOCKDOWN, "rule"), (Reason.NO_BADGE, "unfinished")])
def test_beats_that_no_matcher_refused_name_nobody(reason, cause):
    found, compared = diagnose(denial(reason), refused(5, stopped=reason), Scored({ANN.id: 5}), NAMES)
    assert (summary(found), compared) == ((cause,), None)


def test_a_door_that_takes_either_also_advises_a_badge():
    found, _ = diagnose(denial(Reason.NO_BADGE), refused(5, 8.0), Scored({ANN.id: 5}), NAMES)
    assert summary(found) == ("just_short", "ann")
    assert "badge" in found["step"]


@pytest.mark.parametrize("scores", [{}, {ANN.id: 5}])
def test_without_a_score_there_is_no_telling(scores):
    found, _ = diagnose(denial(Reason.NO_MATCH), refused(None, None), Scored(scores), NAMES)
    assert summary(found) == ("unknown",)


@pytest.mark.parametrize(("ann", "cause"), [(8, "too_alike"), (-3, "someone_else")])
def test_a_trial_that_is_taken_for_another_person_names_both(ann, cause):
    decision = Decision(Verdict("match", BOB.id, score=9, threshold=8), tuple(FRAMES))
    diagnosis = Diagnosis(decision, Scored({ANN.id: ann, BOB.id: 9}), ANN.id, alone=True)
    assert summary(diagnosis.conclusion(NAMES, "front")) == (cause, "ann", "bob")


def test_a_trial_that_is_closest_to_another_person_advises_no_enrolment():
    diagnosis = Diagnosis(refused(5, 8.0), Scored({ANN.id: -3, BOB.id: 5}), ANN.id, alone=True)
    assert summary(diagnosis.conclusion(NAMES, "front")) == ("unknown", "ann")
