"""Repeat the paper's comparison of a tree with an SVM (Table I), and its mutual-information ranking."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import iqr
from sklearn.metrics import mutual_info_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from heartlatch.access.playback import track_recording
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.errors import RecordingError
from heartlatch.evaluation.metrics import Numbers
from heartlatch.evaluation.protocols import Participant
from heartlatch.models import gate
from heartlatch.models.enrolment import standardised
from heartlatch.workers import Workers

TRAINING_BEATS = 10  # for each person; the SVM's time grows with their square, and was 12 hours in the paper
MIN_LEAF = 4  # the paper's "fine tree"
KERNEL_SCALE = 0.35  # MATLAB's "fine Gaussian"
BINS = 16  # of equal counts, for the histograms behind mutual information


@dataclass(frozen=True, slots=True)
class Regression:
    """A row of the paper's Table I."""

    model: str
    rmse_mv: float
    mae_mv: float
    training_s: float


@dataclass(frozen=True, slots=True)
class Information:
    """Mutual information, in bits."""

    inputs: dict[str, float]  # of each input of the regression with the amplitude, the best first
    slots: list[float]  # of each slot's amplitude with who the person is
    mean_beat: list[float]


def study_regression(people: Sequence[Participant], workers: Workers) -> tuple[list[Regression], Information]:
    """Run both experiments on the accepted frames of each person's enrolment, in mV."""
    beats = [frames for frames in workers.map("framing", _frames, people) if len(frames) > TRAINING_BEATS]
    fits = workers.map("tree against SVM", _fit_both, beats)
    table = []
    for model, results in zip(("Fine tree", "Fine Gaussian SVM"), zip(*fits, strict=True), strict=True):
        errors, seconds = np.concatenate([fit[0] for fit in results]), sum(fit[1] for fit in results)
        table.append(
            Regression(model, float(np.mean(errors**2) ** 0.5), float(np.abs(errors).mean()), seconds)
        )
    return table, information(beats)


def information(people: Sequence[Sequence[Frame]]) -> Information:
    """Rank the regression's possible inputs, and find the slots that say most about who a person is."""
    frames = [frame for person in people for frame in person]
    counts = [len(person) for person in people]
    who = np.repeat(np.arange(len(people)), counts)
    mean_rr = np.repeat([np.mean([frame.rr for frame in person]) for person in people], counts)
    inputs = {
        "slot": np.tile(np.arange(SLOTS), len(frames)),
        "the recording's mean RR": np.repeat(mean_rr, SLOTS),
        "the beat's RR": np.repeat([frame.rr for frame in frames], SLOTS),
        "the beat's number": np.repeat(np.concatenate([np.arange(count) for count in counts]), SLOTS),
    }
    amplitude, beats = _binned(np.ravel([frame.slots for frame in frames])), standardised(frames)
    ranked = {name: bits(_binned(values), amplitude) for name, values in inputs.items()}
    return Information(
        dict(sorted(ranked.items(), key=lambda item: -item[1])),
        [bits(_binned(slot), who) for slot in beats.T],
        beats.mean(axis=0).tolist(),
    )


def bits(labels: ArrayLike, others: ArrayLike) -> float:
    """Return the mutual information of two arrays of labels, each (observations,), in bits."""
    return float(mutual_info_score(labels, others) / np.log(2))


def _binned(values: NDArray[np.float64] | NDArray[np.int_]) -> NDArray[np.intp]:
    return np.digitize(values, np.quantile(values, np.arange(1, BINS) / BINS))


def _frames(person: Participant) -> list[Frame]:
    try:
        recording = person.visits[0][0].read()
    except RecordingError:  # already counted as a failure to enrol
        return []
    frames = track_recording(recording.samples, recording.rate).frames
    return list(compress(frames, gate.accepted(frames)))


def _fit_both(frames: Sequence[Frame]) -> list[tuple[Numbers, float]]:
    """Return each model's errors in mV on a person's later beats, and the seconds it took to fit."""
    training, later = np.split(np.array([frame.slots for frame in frames]), [TRAINING_BEATS])
    slots = np.arange(SLOTS, dtype=float)[:, None]  # within one recording, the mean RR is a constant
    features, targets = np.tile(slots, (TRAINING_BEATS, 1)), training.ravel()
    spread = iqr(targets, scale="normal")  # from which MATLAB takes both of its defaults
    svm = make_pipeline(StandardScaler(), SVR(gamma=KERNEL_SCALE**-2, C=spread, epsilon=spread / 10))
    tree = DecisionTreeRegressor(min_samples_leaf=MIN_LEAF, random_state=0)
    tree.fit(features, targets)  # untimed, because the first fit in a process also loads code
    results = []
    for fit in (tree.fit, svm.fit):
        start = time.process_time()
        model = fit(features, targets)
        seconds = time.process_time() - start
        results.append(((later - model.predict(slots)).ravel(), seconds))
    return results
