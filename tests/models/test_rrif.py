import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from heartlatch.access.playback import track_recording
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.errors import EnrolmentError
from heartlatch.models.enrolment import MAX_FRAMES, enrol, standardised
from heartlatch.models.matcher import Question, Verdict
from heartlatch.models.rrif import RrifMatcher
from rig.programs import ALICE, BOB, STRANGER, enrolment_of


def frames_of(person, gain=1, seconds=15):
    return track_recording(gain * person.record(seconds, visit=1).samples, 250).frames


def gallery(matcher=None, **people):
    matcher = matcher or RrifMatcher()
    return matcher.gallery(
        {name: matcher.template([enrolment_of(person)]) for name, person in people.items()}
    )


def test_the_reference_is_what_the_papers_regression_tree_predicts():
    enrolment = enrolment_of(ALICE)
    features = np.column_stack(
        [np.full(SLOTS, np.mean([frame.rr for frame in enrolment.frames])), np.arange(SLOTS)]
    )
    tree = DecisionTreeRegressor(min_samples_leaf=4)
    tree.fit(np.tile(features, (len(enrolment.frames), 1)), standardised(enrolment.frames).ravel())
    assert enrolment.reference == pytest.approx(tree.predict(features))


def test_the_limit_is_three_deviations_above_the_mean_training_error():
    enrolment = enrolment_of(ALICE)
    errors = np.mean((standardised(enrolment.frames) - enrolment.reference) ** 2, axis=1)
    assert enrolment.limit == pytest.approx(errors.mean() + 3 * errors.std())


def test_enrolment_refuses_too_little_and_noise_and_caps_too_much():
    with pytest.raises(EnrolmentError, match="at least 15 s"):
        enrol(frames_of(ALICE)[:4], "file")
    with pytest.raises(EnrolmentError):
        enrol([Frame(slots, 0.8) for slots in np.random.default_rng(0).normal(size=(40, SLOTS))], "file")
    assert len(enrol(frames_of(ALICE, seconds=200), "file").frames) == MAX_FRAMES


@pytest.mark.parametrize("gain", [1, 1e-3, -400])
def test_the_vote_names_a_member_in_any_unit_and_leaves_a_stranger_unknown(gain):
    both = gallery(alice=ALICE, bob=BOB)
    assert both.judge(frames_of(BOB, gain), Question(), final=True) == Verdict("match", "bob")
    assert both.judge(frames_of(BOB, gain), Question("alice"), final=True) == Verdict("no_match")
    assert both.judge(frames_of(STRANGER, gain), Question(), final=True) == Verdict("no_match")
    assert gallery().judge(frames_of(BOB, gain), Question(), final=True) == Verdict("no_match")


@pytest.mark.parametrize(("votes", "reason"), [(13, "poor_signal"), (14, "match")])
def test_a_share_of_052_or_less_is_rejected_for_quality(votes, reason):
    frames = [*enrolment_of(ALICE).frames[:votes], *enrolment_of(BOB).frames[: 25 - votes]]
    assert (
        gallery(RrifMatcher(ucl=9), alice=ALICE, bob=BOB).judge(frames, Question(), final=True).reason
        == reason
    )


def test_one_heart_under_two_names_is_flagged():
    assert gallery(alice=ALICE, twin=ALICE, bob=BOB).lookalikes("twin") == ["alice"]
