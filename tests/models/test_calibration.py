import json
import math
from dataclasses import asdict
from itertools import permutations

import numpy as np
import pytest

from heartlatch.errors import HeartlatchError
from heartlatch.models.learned.calibration import DECADES, MIN_PEOPLE, TERMS, Calibration, Evidence
from heartlatch.models.learned.model import shipped_model

SHIPPED = shipped_model().calibration
TOO_LOOSE = Calibration([0.0] * len(TERMS), [math.log(10) * decades - 3 for decades in DECADES])


def fitted(people, seed=0, attempts=1):
    """Strangers' ratios are exponential, so a threshold's true rate is known."""
    pairs = list(permutations(map(str, range(people)), 2))
    ratios = np.random.default_rng(seed).exponential(1, len(pairs))
    return TOO_LOOSE.refitted(np.tile(ratios, attempts).tolist(), pairs * attempts)


def true_rate(threshold):
    return math.exp(-threshold)


def ratio(score, **rest):
    return SHIPPED.ratios(Evidence(np.float32(score), **rest))


def test_a_high_score_is_worth_less_from_few_beats_and_with_a_large_error():
    assert ratio(9, beats=3) < ratio(9, beats=6) < ratio(9, beats=15) < ratio(10, beats=15)
    assert ratio(9, errors=10) < ratio(9, errors=1)


def test_a_low_score_counts_more_heavily_against_a_tree_of_several_days():
    assert ratio(0, days=3) < ratio(0, days=1)


def test_thresholds_are_the_measured_ones_and_go_on_rising_beyond_them():
    assert [SHIPPED.threshold(10**-decades) for decades in DECADES] == pytest.approx(SHIPPED.thresholds)
    assert SHIPPED.threshold(1e-7) == pytest.approx(SHIPPED.threshold(1e-5) + math.log(100))
    assert SHIPPED.threshold(0) == math.inf


@pytest.mark.parametrize("rate", [1e-2, 1e-3, 1e-7])
def test_thresholds_hold_their_rate_on_nearly_every_site(rate):
    assert sum(true_rate(fitted(45, seed).threshold(rate)) <= rate for seed in range(20)) >= 18


def test_many_people_waste_little_of_the_rate():
    assert 0.007 < true_rate(fitted(200).threshold(0.01)) <= 0.01


def test_repeated_attempts_by_the_same_people_add_no_certainty():
    assert fitted(30, attempts=5).thresholds == pytest.approx(fitted(30).thresholds)


@pytest.mark.parametrize("people", [0, 1, MIN_PEOPLE - 1])
def test_too_few_people_are_refused(people):
    with pytest.raises(HeartlatchError, match=f"needs {MIN_PEOPLE} people"):
        fitted(people)


def test_it_survives_json():
    calibration = fitted(30)
    assert Calibration(**json.loads(json.dumps(asdict(calibration)))) == calibration


@pytest.mark.parametrize(
    "damage",
    [{"weights": [math.nan] * len(TERMS)}, {"thresholds": [1.0] * len(DECADES)}, {"thresholds": [1.0]}],
)
def test_a_damaged_one_is_refused(damage):
    with pytest.raises(HeartlatchError, match="damaged"):
        Calibration(**asdict(SHIPPED) | damage)
