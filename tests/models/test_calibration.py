import json
import math
from dataclasses import asdict
from itertools import permutations

import numpy as np
import pytest

from heartlatch.errors import HeartlatchError
from heartlatch.models.calibration import MIN_PEOPLE, Calibration

SCALE = 0.25


def fitted(people, seed=0, attempts=1):
    """Strangers' scores are exponential, so a threshold's true rate is known."""
    pairs = list(permutations(map(str, range(people)), 2))
    scores = np.random.default_rng(seed).exponential(SCALE, len(pairs))
    return Calibration.fit(np.tile(scores, attempts).tolist(), pairs * attempts, likeness=0.1)


def true_rate(threshold):
    return math.exp(-threshold / SCALE)


@pytest.mark.parametrize("rate", [1e-2, 1e-3, 1e-7])
def test_thresholds_hold_their_rate_on_nearly_every_site(rate):
    assert sum(true_rate(fitted(45, seed).threshold(rate)) <= rate for seed in range(20)) >= 18


def test_many_people_waste_little_of_the_rate():
    assert 0.007 < true_rate(fitted(200).threshold(0.01)) <= 0.01


def test_repeated_attempts_by_the_same_people_add_no_certainty():
    assert fitted(30, attempts=5).one_in_100 == pytest.approx(fitted(30).one_in_100)


@pytest.mark.parametrize("people", [0, 1, MIN_PEOPLE - 1])
def test_too_few_people_are_refused(people):
    with pytest.raises(HeartlatchError, match=f"needs {MIN_PEOPLE} people"):
        fitted(people)


def test_a_rate_of_nothing_admits_nobody():
    assert fitted(30).threshold(0) == math.inf


def test_it_survives_json():
    calibration = fitted(30)
    assert Calibration(**json.loads(json.dumps(asdict(calibration)))) == calibration


@pytest.mark.parametrize("damage", [{"one_in_100": math.nan}, {"per_decade": 0}, {"likeness": math.inf}])
def test_a_damaged_one_is_refused(damage):
    with pytest.raises(HeartlatchError, match="damaged"):
        Calibration(**asdict(fitted(30)) | damage)
