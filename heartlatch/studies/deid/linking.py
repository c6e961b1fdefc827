"""Attacks that link a person's recordings: one retrained on a method's output, and the door's own matcher."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import scale

from heartlatch.access.playback import TrackedRecording
from heartlatch.evaluation.cohort import Attempt, Cohort
from heartlatch.evaluation.doors import badge_trials, false_accepts, share_of
from heartlatch.evaluation.metrics import Estimate, Numbers, estimate
from heartlatch.evaluation.scoring import rank_1
from heartlatch.studies.deid.judges import RHYTHM
from heartlatch.studies.deid.ptbxl import Mask

SPLITS = 10  # of the people into two halves
COMPONENTS = (0, 2, 8, 32)  # of the shape, beside the rhythm: the attacker keeps whichever works best

Probes = Mapping[str, Sequence[TrackedRecording]]


def retrained(
    descriptions: Numbers, people: NDArray[np.str_], known: Mask, components: Sequence[int] = COMPONENTS
) -> Estimate:
    """Rank-1 of later recordings against `known` ones, among half of the people.

    The attacker learns from the other half what stays the same in a person.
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


@dataclass(frozen=True, slots=True)
class Doors:
    """Doors at which people are enrolled with their raw recordings."""

    cohorts: Sequence[Cohort]

    def probed_by(self, probes: Probes) -> "Doors":
        """The same doors, tried with other recordings."""
        return Doors([replace(cohort, probes=probes) for cohort in self.cohorts])

    def rank_1(self) -> Estimate | None:
        """How often the matcher's closest person is the right one."""
        trials = [cohort.trial(cohort.names, cohort.names) for cohort in self.cohorts]
        return rank_1([probe for trial in trials for probe in trial.scores()])

    def openings(self) -> dict[str, Estimate | None]:
        """How often a recording opens a door: with its owner's badge, with another's, and with none."""
        badged: list[Attempt] = []
        alone: list[Attempt] = []
        for cohort in self.cohorts:
            names = cohort.names
            for trial in badge_trials(cohort):
                badged += trial.attempts()
            for members in (names[::2], names[1::2]):
                alone += cohort.trial(members, names).attempts()
        return {
            "own_badge": share_of([one for one in badged if one.member], lambda one: one.admitted),
            "other_badge": false_accepts(badged),
            "alone_enrolled": share_of(
                [one for one in alone if one.member], lambda one: one.granted_as is not None
            ),
            "alone_not_enrolled": false_accepts(alone),
        }
