"""The classifiers that read a diagnosis, an age or a sex from a signal. They share no feature with a method."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from heartlatch.ecg.peaks import find_peaks
from heartlatch.evaluation.metrics import Numbers
from heartlatch.privacy.beats import Waves
from heartlatch.studies.deid.ptbxl import Mask

RHYTHM = slice(-4, None)  # of a description

_BEAT_S = np.concatenate([np.arange(-24, -6, 2), np.arange(-6, 10), np.arange(10, 46, 3)]) / 100
_BANDS_HZ = (0.5, 3, 6, 10, 16, 25, 40)


def describe(signals: Waves, rate: float) -> Numbers:
    """Each lead's median beat, range and spectrum, and then the rhythm."""
    peaks = find_peaks(signals[min(1, len(signals) - 1)], rate)
    if len(peaks) < 3:  # lost in noise: a guess at one beat a second
        peaks = np.arange(rate / 2, signals.shape[1], rate)
    around = signals.take(np.rint(peaks[:, None] + _BEAT_S * rate).astype(int), axis=1, mode="clip")
    beat = np.median(around - np.median(around, axis=2, keepdims=True), axis=1)
    edges = np.searchsorted(np.fft.rfftfreq(signals.shape[1], 1 / rate), _BANDS_HZ)
    bands = np.add.reduceat(np.abs(np.fft.rfft(signals, norm="forward")) ** 2, edges, axis=1)[:, :-1]
    shape = np.column_stack([beat, beat.min(axis=1), beat.max(axis=1), np.log(bands + 1e-9)])
    intervals = np.diff(peaks) / rate
    spreads = (intervals.std(), np.median(np.abs(np.diff(intervals))), np.ptp(intervals))
    return np.append(shape, np.log(np.array([np.median(intervals), *spreads]) + 0.005))


@dataclass(frozen=True, slots=True)
class Judge:
    """Extremely randomised trees beside logistic regressions, for several labels at once."""

    trees: ExtraTreesRegressor
    lines: list[Pipeline]

    @classmethod
    def fit(cls, descriptions: Numbers, labels: Mask) -> Self:
        """Learn from some records."""
        trees = ExtraTreesRegressor(80, min_samples_leaf=4, max_features="sqrt", random_state=0)
        shrinking = min(1.0, 5 / descriptions.shape[1])
        lines = [
            make_pipeline(StandardScaler(), LogisticRegression(C=shrinking, max_iter=300)).fit(
                descriptions, y
            )
            for y in labels.T
        ]
        return cls(trees.fit(descriptions, labels), lines)

    def chances(self, descriptions: Numbers) -> Numbers:
        """Of each label, for each record."""
        lines = expit(np.column_stack([line.decision_function(descriptions) for line in self.lines]))
        return np.asarray((lines + self.trees.predict(descriptions)) / 2)
