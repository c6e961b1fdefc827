"""Read a diagnosis, age, sex or identity from a shared signal. No feature here is used by a method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from heartlatch.ecg.peaks import find_peaks
from heartlatch.evaluation.cohort import Cohort
from heartlatch.evaluation.doors import badge_runs, false_accepts, share_of
from heartlatch.evaluation.metrics import Estimate, Numbers, estimate
from heartlatch.evaluation.outcome import Figures
from heartlatch.models.matcher import IDENTIFY_FALSE_ACCEPT, VERIFY_FALSE_ACCEPT
from heartlatch.privacy.beats import Waves
from heartlatch.studies.deid.ptbxl import Mask

RHYTHM = slice(-4, None)  # the last features of a description

_BEAT_S = np.concatenate([np.arange(-24, -6, 2), np.arange(-6, 10), np.arange(10, 46, 3)]) / 100
_BANDS_HZ = (0.5, 3, 6, 10, 16, 25, 40)


SPLITS = 10  # how many times the people are split into two halves
COMPONENTS = (0, 2, 8, 32)  # how many principal components of shape to use; the attacker keeps the best


def describe(signals: Waves, rate: float) -> Numbers:
    """Turn signals (leads, samples) into one vector: each lead's median beat, range and spectrum, then the rhythm."""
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
class LabelClassifier:
    """The mean of extremely randomised trees and logistic regressions, for several labels at once."""

    trees: ExtraTreesRegressor
    regressions: list[Pipeline]

    @classmethod
    def fit(cls, descriptions: Numbers, labels: Mask) -> Self:
        """Fit to descriptions (records, features) and labels (records, labels)."""
        trees = ExtraTreesRegressor(80, min_samples_leaf=4, max_features="sqrt", random_state=0)
        shrinking = max(1.0, descriptions.shape[1] / 5)
        regressions = [
            make_pipeline(StandardScaler(), LogisticRegression(alpha=shrinking, max_iter=300)).fit(
                descriptions, y
            )
            for y in labels.T
        ]
        return cls(trees.fit(descriptions, labels), regressions)

    def chances(self, descriptions: Numbers) -> Numbers:
        """Return the chance of each label, shape (records, labels)."""
        regressions = expit(
            np.column_stack([line.decision_function(descriptions) for line in self.regressions])
        )
        return np.asarray((regressions + self.trees.predict(descriptions)) / 2)


def retrained_rank_1(
    descriptions: Numbers, people: NDArray[np.str_], known: Mask, components: Sequence[int] = COMPONENTS
) -> Estimate:
    """Estimate how often an attacker links a later recording to its owner's `known` ones.

    `descriptions` is (recordings, features), and `people` and `known` are (recordings,). The attacker trains on one
    half of the people and is tested on the other.
    """
    descriptions = np.random.default_rng(0).normal(descriptions, 1e-6)  # a method may leave them all equal
    shapes = PCA(max(COMPONENTS), random_state=0).fit_transform(scale(descriptions[:, : RHYTHM.start]))
    views = (scale(np.hstack([shapes[:, :count], descriptions[:, RHYTHM]])) for count in components)
    hits = max((_hits(view, people, known) for view in views), key=np.mean)
    return estimate(lambda weights: float(np.average(hits, weights=weights)), people[~known].tolist())


def _hits(rows: Numbers, people: NDArray[np.str_], known: Mask) -> Numbers:
    hits = np.zeros(len(rows))
    for half in _halves(np.unique(people)):
        inside = np.isin(people, half)
        lda = LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.05).fit(rows[~inside], people[~inside])
        points = lda.transform(rows)
        gallery = [points[known & (people == person)].mean(axis=0) for person in half]
        hits[inside] += half[cdist(points[inside], gallery).argmin(axis=1)] == people[inside]
    return hits[~known] / SPLITS


def _halves(names: NDArray[np.str_]) -> Iterator[NDArray[np.str_]]:
    rng = np.random.default_rng(0)
    for _ in range(SPLITS):
        yield from np.array_split(rng.permutation(names), 2)


def door_openings(cohorts: Sequence[Cohort]) -> Figures:
    """Measure how often a probe opens a door with its owner's badge, with another badge, and with none."""
    badged = [one for cohort in cohorts for run in badge_runs(cohort) for one in run.attempts()]
    halves = [
        cohort.probe_run(cohort.names[first::2], cohort.names) for cohort in cohorts for first in (0, 1)
    ]
    alone = [one for run in halves for one in run.attempts()]
    return {
        "own_badge": share_of([one for one in badged if one.member], lambda one: one.admitted),
        "other_badge": false_accepts(badged, VERIFY_FALSE_ACCEPT),
        "alone_enrolled": share_of(
            [one for one in alone if one.member], lambda one: one.granted_as is not None
        ),
        "alone_not_enrolled": false_accepts(alone, IDENTIFY_FALSE_ACCEPT),
    }
