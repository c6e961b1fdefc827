from functools import cache
from itertools import product

import numpy as np
import pytest

from heartlatch.access.playback import track_recording
from heartlatch.drivers.recordings import read
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.models.learned.same_person import is_another_heart
from heartlatch.simulator.synthetic import SyntheticPerson


@cache
def frames(seed, visit=0, seconds=15, rate=250):
    return track_recording(SyntheticPerson(seed).record(seconds, rate, visit).samples, rate).frames


@pytest.mark.parametrize(("seconds", "rate"), [(15, 250), (50, 500)])
def test_synthetic_people_are_told_apart_and_their_other_visits_pass(seconds, rate):
    for owner, visitor in product(range(10), repeat=2):
        refused = is_another_heart([frames(owner)], frames(visitor, 1, seconds, rate))
        assert refused == (owner != visitor), (owner, visitor)


def test_one_known_sitting_that_matches_is_enough():
    assert not is_another_heart([frames(0), [], frames(1)], frames(1, 1))
    assert is_another_heart([frames(0), [], frames(1)], frames(2, 1))


@pytest.mark.parametrize("count", [0, 1, 2])
def test_too_few_beats_on_either_side_show_nothing(count):
    assert not is_another_heart([frames(0)], frames(1)[:count])
    assert not is_another_heart([frames(0)[:count]], frames(1))


def test_nothing_usable_to_compare_shows_nothing():
    assert not is_another_heart([], frames(1))
    assert not is_another_heart([frames(0)], [Frame(np.zeros(SLOTS), 0.8)] * 9)


def test_unseen_people_pass_after_exercise_and_most_others_are_refused(data):
    folders = sorted((data / "exercise").glob("[0-9]*"))
    rest, after = (
        [track_recording(read(folder / name).samples, 500).frames for folder in folders]
        for name in ("1-rest.hea", "2-after.hea")
    )
    own = [is_another_heart([first], second) for first, second in zip(rest, after, strict=True)]
    others = [is_another_heart([rest[n]], rest[n - step]) for n in range(len(rest)) for step in (1, 2)]
    assert np.mean(own) <= 0.05
    assert np.mean(others) >= 0.75
