import numpy as np
import pytest

from heartlatch.drivers.recordings import Recording
from heartlatch.errors import HeartlatchError
from heartlatch.privacy import thesis
from heartlatch.privacy.choice import Method
from heartlatch.privacy.methods import deidentify
from heartlatch.privacy.study.alexnet import AlexNet, convolutions, images
from heartlatch.privacy.study.gain import Fall, Gain
from heartlatch.privacy.study.selection import Task, select
from heartlatch.simulator import SyntheticPerson

RATE = 250
ALICE, BOB = (SyntheticPerson(seed).record(20, RATE).samples for seed in (0, 1))


def task_of(classes):
    learning = np.arange(len(classes)) < len(classes) / 2
    return Task(classes, learning, ~learning)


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
    assert centroids.pulled(np.array([9.0, 8])) == pytest.approx([9.96, 9.92])
    assert centroids.pruned(np.array([9.0, 10])) == pytest.approx([9, 5.2])


@pytest.mark.parametrize("strength", [0, 1])
@pytest.mark.parametrize("method", Method)
def test_every_method_keeps_the_length_and_the_gaps(method, strength):
    raw = ALICE * 400 + 512
    raw[1000:1500] = np.nan
    [after] = deidentify([Recording(raw, RATE)], method, strength)
    assert (np.isfinite(after.samples) == np.isfinite(raw)).all()


def test_selection_finds_the_features_that_tell():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1200, 5))
    order, forward, best = select(task_of((2 * rows[:, 3] + rows[:, 1] > 0).astype(int)), "GNB", rows)
    assert order[:2] == [3, 1]
    assert {1, 3} <= set(best) <= set(forward)


def test_the_gain_is_undefined_when_the_diagnosis_may_not_have_fallen():
    task, patients = task_of(np.arange(400) % 2), np.arange(400).astype(str)

    def fall(misses):
        return Fall.of(task, np.ones(200, bool), np.arange(200) >= misses, patients)

    assert Gain.of(fall(80), fall(20)).ratio == pytest.approx(4)
    assert Gain.of(fall(80), fall(1)).ratio is None


def test_an_image_is_three_leads_row_by_row():
    signals = np.zeros((1, 12, 1000))
    signals[0, :3, 32] = 3, -2, 1
    [image] = images(signals)
    assert image[:, 1, 0].tolist() == [255, 0, 191]
    assert (image[:, 0] == 128).all()
    assert not image[:, -1, 8:].any()


def test_alexnet_learns_from_scratch_and_from_given_weights(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch", reason="AlexNet needs the train extra")
    monkeypatch.setattr("heartlatch.privacy.study.selection.LESSONS", 16)
    task = task_of(np.arange(32) % 2)
    signals = np.random.default_rng(0).normal(task.classes[:, None, None] - 0.5, 0.3, (32, 3, 1000))
    torch.manual_seed(0)
    state = {f"features.{name}": 3 * weights for name, weights in convolutions().state_dict().items()}
    assert state["features.10.weight"].shape == (256, 256, 3, 3)  # as in torchvision
    torch.save(state, tmp_path / "alexnet.pth")
    for network, label in (
        (AlexNet.load(None), "scratch"),
        (AlexNet.load(tmp_path / "alexnet.pth"), "pretrained"),
    ):
        assert network.hits(task, signals).mean() > 0.9
        assert label in network.label
    (tmp_path / "alexnet.pth").write_text("not weights")
    with pytest.raises(HeartlatchError, match="does not hold the weights"):
        AlexNet.load(tmp_path / "alexnet.pth")
