import math

import numpy as np
import pytest
from scipy.signal import butter, sosfilt

from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.models.enrolment import Enrolment
from heartlatch.models.learned import tree
from heartlatch.models.learned.advice import COMMON, RACING, advice_on
from heartlatch.models.learned.tree import Leaves
from heartlatch.models.mean_beat import TIMES_S
from heartlatch.simulator import SyntheticPerson
from tests.models.test_learned import MATCHER, enrolment


def sitting(rr, t_height, seed=0, count=20):
    """A heart whose T wave has this height at this RR interval."""
    random, frames = np.random.default_rng(seed), []
    for own in rr * (1 + 0.015 * random.standard_normal(count)):
        time, qt = np.arange(SLOTS) * own / SLOTS, (rr / 0.8) ** 0.45
        waves = (0.1, -0.15, 0.02), (1, 0, 0.012), (-0.3, 0.03, 0.012), (t_height, 0.05 + 0.2 * qt, 0.04 * qt)
        slots = sum(h * np.exp(-(((time - peak - t) / w) ** 2) / 2) for peak in (0, own) for h, t, w in waves)
        frames.append(Frame(slots + 0.01 * random.standard_normal(SLOTS), own))
    return Enrolment(tuple(frames), "")


REST, HURRY = sitting(1.0, 0.45), sitting(0.6, 0.2)


def leaves(*enrolments):
    return Leaves.of([MATCHER.template(enrolments)])


def test_a_steady_heart_rate_gives_one_leaf_however_many_days_there_are():
    found = leaves(REST, sitting(1.02, 0.4, seed=1), sitting(0.97, 0.5, seed=2))
    assert (found.rr_from.tolist(), found.rr_until.tolist(), found.days.tolist()) == ([0], [math.inf], [3])


@pytest.mark.parametrize("enrolments", [(REST, HURRY), (Enrolment(HURRY.frames + REST.frames, ""),)])
def test_the_tree_branches_on_each_frames_own_interval_and_gives_the_beat_for_each_rate(enrolments):
    found = leaves(*enrolments)
    assert 0.65 < found.rr_until[0] == found.rr_from[1] < 0.95
    fast, slow = (beat[:-1][TIMES_S > 0.15].max() / beat[:-1].max() for beat in found.references)
    assert fast < 0.75 * slow


def test_a_probe_is_compared_with_the_beat_for_its_own_heart_rate(monkeypatch):
    def scores():
        door = MATCHER.gallery({"a": MATCHER.template([REST, HURRY])})
        return [door.scores(sitting(0.6, t_height, seed=3).frames)["a"] for t_height in (0.2, 0.45)]

    as_enrolled, as_at_rest = scores()
    monkeypatch.setattr(tree, "DEPTH", 0)
    assert as_enrolled > max(as_at_rest, scores()[0])


def test_the_limit_follows_how_much_the_enrolled_beats_scatter():
    random = np.random.default_rng(0)
    noisy = tuple(Frame(one.slots + 0.05 * random.standard_normal(SLOTS), one.rr) for one in REST.frames)
    assert leaves(Enrolment(noisy, "")).limits[0] > 2 * leaves(REST).limits[0]


def test_another_lead_gets_a_tree_of_its_own():
    inverted_t = tuple(
        Frame(
            np.roll(one.slots, 3) - 1.5 * one.slots.mean() - np.convolve(one.slots, np.ones(30) / 10, "same"),
            one.rr,
        )
        for one in REST.frames
    )
    assert leaves(REST, Enrolment(inverted_t, "")).rr_from.tolist() == [0, 0]


def test_a_racing_heart_and_a_blurred_one_get_advice_and_an_ordinary_one_gets_none():
    narrow = sosfilt(butter(2, (7, 25), "band", fs=250, output="sos"), SyntheticPerson(0).record().samples)
    assert advice_on(enrolment(0)) == []
    assert RACING in advice_on(sitting(0.5, 0.3))
    assert advice_on(enrol_on([track_recording(narrow, 250)], "")) == [COMMON]
