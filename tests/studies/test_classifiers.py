import numpy as np
import pytest

from heartlatch.errors import HeartlatchError
from heartlatch.studies.deid.alexnet import AlexNet, convolutions, images
from heartlatch.studies.deid.classifiers import AccuracyFall, Classification, GainRatio, select


def task_of(classes):
    learning = np.arange(len(classes)) < len(classes) / 2
    return Classification(classes, learning, ~learning)


def test_selection_finds_the_features_that_tell():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1200, 5))
    order, forward, best = select(task_of((2 * rows[:, 3] + rows[:, 1] > 0).astype(int)), "GNB", rows)
    assert order[:2] == [3, 1]
    assert {1, 3} <= set(best) <= set(forward)


def test_the_gain_is_undefined_when_the_diagnosis_may_not_have_fallen():
    task, patients = task_of(np.arange(400) % 2), np.arange(400).astype(str)

    def fall(misses):
        return AccuracyFall.of(task, np.ones(200, bool), np.arange(200) >= misses, patients)

    assert GainRatio.of(fall(80), fall(20)).ratio == pytest.approx(4)
    assert GainRatio.of(fall(80), fall(1)).ratio is None


def test_an_image_is_three_leads_row_by_row():
    signals = np.zeros((1, 12, 1000))
    signals[0, :3, 32] = 3, -2, 1
    [image] = images(signals)
    assert image[:, 1, 0].tolist() == [255, 0, 191]
    assert (image[:, 0] == 128).all()
    assert not image[:, -1, 8:].any()


def test_alexnet_learns_from_scratch_and_from_given_weights(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch", reason="AlexNet needs the train extra")
    monkeypatch.setattr("heartlatch.studies.deid.classifiers.TRAINING_RECORDS", 16)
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
