"""One heart under several names harms nobody else."""

from functools import cache

import pytest

from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.drivers.recordings import read
from heartlatch.errors import HeartlatchError
from heartlatch.evaluation.datasets import HEARTPRINT_RATE_HZ, heartprint
from heartlatch.models.learned.calibration import MIN_PEOPLE
from heartlatch.models.learned.cohort import distinct_hearts
from heartlatch.models.learned.tree import Leaves
from heartlatch.models.matcher import Question
from tests.models.test_learned import MATCHER, enrolment, gallery, verdict


@cache
def template(seed, visit=0):
    return MATCHER.template([enrolment(seed, visit)])


def door(members, copied, names):
    """The members under their seeds, and each copied heart under many names from up to three recordings."""
    copies = {f"{seed}-{n}": template(seed, 2 * (n % 3)) for seed in copied for n in range(names)}
    return MATCHER.gallery(copies | {str(seed): template(seed) for seed in members})


@pytest.mark.parametrize("names", [3, 10, 50, 1000])
@pytest.mark.parametrize("copied", [[7], [7, 8, 10]])
def test_members_face_the_threshold_that_they_would_with_one_name_for_each_heart(copied, names):
    once, often = door(range(4), copied, 1), door(range(4), copied, names)
    for seed in range(4):
        for question in (Question(), Question(str(seed))):
            outcome = verdict(often, seed, question)
            assert outcome.person == str(seed)
            assert outcome.threshold <= verdict(once, seed, question).threshold + 0.01


@pytest.mark.parametrize("names", [3, 50, 5000])
def test_copies_never_lower_the_threshold_below_that_of_the_members_alone(names):
    often = door(range(4), [7], names)
    assert verdict(often, 0).threshold >= verdict(gallery(a=0, b=1, c=2, d=3), 0).threshold
    assert verdict(often, 7).reason == "no_match"
    assert verdict(often, 7, Question("7-1")).person == "7-1"


def test_each_heart_is_found_under_its_first_name():
    signatures = Leaves.of([template(0), template(1), template(0, 2), template(1, 2), template(4)]).signatures
    assert distinct_hearts(signatures, MATCHER.model.calibration) == [0, 1, 4]
    assert distinct_hearts(signatures[:0], MATCHER.model.calibration) == []


def test_a_real_heart_from_several_days_costs_the_others_nothing(data):
    def heard(path):
        return MATCHER.template(
            [enrol_on([track_recording(read(path, HEARTPRINT_RATE_HZ).samples, 250)], "")]
        )

    first, second = (heartprint(data / "heartprint", visit) for visit in "12")
    members = {name: heard(first[name][0]) for name in list(first)[:4]}
    member = next(iter(members))
    frames = track_recording(read(second[member][0], HEARTPRINT_RATE_HZ).samples, 250).frames
    alone = MATCHER.gallery(members).scores(frames)[member]
    for name in list(first)[4:12]:
        copies = {str(path): heard(path) for path in first[name] + second[name]}
        assert len(copies) >= 3
        assert MATCHER.gallery(members | copies).scores(frames)[member] > alone - 0.2


def test_a_calibration_counts_each_heart_once():
    people = {f"member {seed:02}": [enrolment(seed)] for seed in range(MIN_PEOPLE + 5)}
    copies = {f"name {n}": [enrolment(n % 2, 2 * (n % 3))] for n in range(50)}
    assert MATCHER.calibrated(people | copies) == MATCHER.calibrated(people)
    with pytest.raises(HeartlatchError, match=r"there are 5\. Names that share a heartbeat count as one"):
        MATCHER.calibrated(dict(list(people.items())[:5]) | copies)
