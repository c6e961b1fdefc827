import numpy as np
import pytest

from heartlatch.drivers.recordings import Recording
from heartlatch.privacy import Method, thesis
from heartlatch.privacy.methods import deidentify
from heartlatch.simulator import SyntheticPerson

RATE = 250
ALICE, BOB = (SyntheticPerson(seed).record(20, RATE).samples for seed in (0, 1))


@pytest.mark.parametrize("hertz", [(10, 2), (20, 5)])
def test_sinusoids_have_their_amplitude_and_their_frequencies(hertz):
    rng = np.random.default_rng(0)
    assert thesis.add_sinusoids(np.zeros((1, 1000)), 100, 1, hertz, rng).max() == pytest.approx(
        0.2, abs=0.005
    )
    power = (np.abs(np.fft.rfft(thesis.add_sinusoids(np.zeros((20, 1000)), 100, 500, hertz, rng))) ** 2).sum(
        0
    )
    frequencies = np.fft.rfftfreq(1000, 0.01)
    spread = np.sqrt(np.cov(frequencies, aweights=power))
    assert (np.average(frequencies, weights=power), spread) == pytest.approx(hertz, abs=0.3)


def test_a_rebuilt_signal_comes_near_the_wanted_features():
    own, wanted = thesis.features(ALICE, RATE), thesis.features(BOB, RATE)
    reached = thesis.features(thesis.rebuild(ALICE[None], RATE, 0, wanted)[0], RATE)
    assert np.median(np.abs(reached - wanted) / np.abs(own - wanted)) < 0.25


def test_features_move_96_percent_to_the_centroid_that_they_suggest():
    centroids = thesis.Centroids(np.array([[0.0, 0], [10, 10]]), np.ones((2, 2)), np.array([True, False]))
    assert centroids.toward_diagnosis(np.array([9.0, 8])) == pytest.approx([9.96, 9.92])
    assert centroids.toward_mean(np.array([9.0, 10])) == pytest.approx([9, 5.2])


@pytest.mark.parametrize("strength", [0, 1])
@pytest.mark.parametrize("method", Method)
def test_every_method_keeps_the_length_and_the_gaps(method, strength):
    raw = ALICE * 400 + 512
    raw[1000:1500] = np.nan
    [after] = deidentify([Recording(raw, RATE)], method, strength)
    assert (np.isfinite(after.samples) == np.isfinite(raw)).all()
