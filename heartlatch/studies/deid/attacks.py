"""Read a diagnosis, age, sex or identity from a shared signal. No feature here is used by a method."""

from collections.abc import Sequence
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
HEART_RATE = RHYTHM.start

_BEAT_S = np.concatenate([np.arange(-24, -6, 2), np.arange(-6, 10), np.arange(10, 46, 3)]) / 100
_BANDS_HZ = (0.5, 3, 6, 10, 16, 25, 40)


COMPONENTS = (0, 2, 8, 32)  # how many principal components of shape to use; the attacker keeps the best


type Galleries = Sequence[NDArray[np.str_]]
"""Groups of people. The attacker links among each group in turn, and learns on everyone outside it."""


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


def best_hits(
    descriptions: Numbers,
    people: NDArray[np.str_],
    known: Mask,
    galleries: Galleries,
    components: Sequence[int] = COMPONENTS,
) -> Numbers:
    """`hits_among` for descriptions (recordings, features), with as much of their shape as serves the attacker best."""
    descriptions = np.random.default_rng(0).normal(descriptions, 1e-6)  # a method may leave them all equal
    shapes = PCA(max(COMPONENTS), random_state=0).fit_transform(scale(descriptions[:, : RHYTHM.start]))
    views = (np.hstack([shapes[:, :count], descriptions[:, RHYTHM]]) for count in components)
    return max((hits_among(view, people, known, galleries) for view in views), key=np.nanmean)


def hits_among(rows: Numbers, people: NDArray[np.str_], known: Mask, galleries: Galleries) -> Numbers:
    """Return whether each later recording is linked to its owner's `known` ones, or NaN if it is in no gallery.

    `rows` is (recordings, features), and `people` and `known` are (recordings,).
    """
    rows, hits = scale(rows), np.full(len(rows), np.nan)
    for names in galleries:
        inside = np.isin(people, names)
        lda = LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.05).fit(rows[~inside], people[~inside])
        points = lda.transform(rows)
        gallery = [points[known & (people == person)].mean(axis=0) for person in names]
        hits[inside] = names[cdist(points[inside], gallery).argmin(axis=1)] == people[inside]
    return hits[~known]


def hit_rate(hits: Numbers, people: NDArray[np.str_]) -> Estimate:
    """Estimate the mean of some recordings' hits, given their owners."""
    tried = ~np.isnan(hits)
    return estimate(lambda weights: float(np.average(hits[tried], weights=weights)), people[tried].tolist())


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
