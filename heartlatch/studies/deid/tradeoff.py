"""Measure privacy against utility, for every method at several strengths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.access.playback import TrackedRecording, track_recordings
from heartlatch.errors import RecordingError
from heartlatch.evaluation.cohort import Cohort, enrol_people, scores_of
from heartlatch.evaluation.datasets import HEARTPRINT_RATE_HZ
from heartlatch.evaluation.folds import Folds, matchers_for
from heartlatch.evaluation.metrics import ErrorCurve, Estimate, Numbers, estimate
from heartlatch.evaluation.outcome import Figures
from heartlatch.evaluation.protocols import Protocol
from heartlatch.evaluation.scoring import rank_1
from heartlatch.privacy import DEFAULT_STRENGTH, Method
from heartlatch.privacy.beats import Waves
from heartlatch.privacy.leads import Ecg
from heartlatch.privacy.methods import USUAL_SWING_MV, alter
from heartlatch.studies.deid.attacks import (
    COMPONENTS,
    RHYTHM,
    LabelClassifier,
    best_hits,
    describe,
    door_openings,
    hit_rate,
)
from heartlatch.studies.deid.ptbxl import RATE_HZ, TEST_FOLDS, Mask, PtbxlRecords
from heartlatch.workers import Workers

type Statistic = Callable[[Numbers], float]


class MethodSetting(NamedTuple):
    """A method and its strength. A method of None leaves the signal raw."""

    method: Method | None = None
    strength: float = 0.0

    def apply(self, ecgs: Sequence[Ecg], seed: int = 0) -> list[Waves]:
        """Return each altered signal (leads, samples). A recording that the method refuses becomes a flat line."""
        rng = np.random.default_rng(seed)

        def shared(ecg: Ecg) -> Waves:
            try:
                return alter(ecg, self.method, self.strength, rng) if self.method else ecg.signals
            except RecordingError:
                return np.zeros_like(ecg.signals)

        return list(map(shared, ecgs))

    def describe(self, ecgs: Sequence[Ecg]) -> Numbers:
        """Describe the altered signals for the classifiers, shape (records, features)."""
        return np.array([describe(signals, ecgs[0].rate) for signals in self.apply(ecgs)])


RAW, DEFAULT = MethodSetting(), MethodSetting(Method.PROTOTYPES, DEFAULT_STRENGTH)
STRENGTHS = {
    Method.PROTOTYPES: (0, 0.25, 0.5, 0.75, 1),
    Method.SINUSOIDS_10: (0, 0.25),
    Method.SINUSOIDS_20: (0, 0.25),
    Method.LOW_PASS: (0.32, 0.65, 1),  # 10, 3.3 and 1 Hz
    Method.CENTROID: (0.5,),
    Method.SELECTION: (0.5,),
}
SETTINGS = [
    RAW,
    *(MethodSetting(method, one) for method, strengths in STRENGTHS.items() for one in strengths),
]
LIMITS = {
    "retrained": 0.08,
    "matcher": 0.08,
    "diagnosis_change": -0.03,
    "patients_change": 0.03,
    "few_patients_change": 0.03,
    "age_change": 0.05,
    "sex_change": 0.05,
}
ONE_LEAD_LIMITS = LIMITS | {"diagnosis_change": -0.04}


def auc(chances: Numbers, labels: Mask) -> Statistic:
    """Return the macro-AUC as a function of the records' weights. Both arguments are (records, labels)."""
    curves = [ErrorCurve(*pair) for pair in zip(chances.T, labels.T, strict=True)]
    return lambda weights: float(np.mean([curve.auc(weights) for curve in curves]))


@dataclass(frozen=True, slots=True, eq=False)
class PtbxlSource:
    """PTB-XL's records, for measuring what is left of diagnosis, age, sex and identity."""

    records: PtbxlRecords
    ecgs: Sequence[Ecg]
    raw: Numbers  # the descriptions of the raw signals, (records, features)

    @classmethod
    def of(cls, records: PtbxlRecords) -> Self:
        """Describe the raw signals."""
        ecgs = [Ecg(signals, RATE_HZ, range(len(signals))) for signals in records.signals]
        return cls(records, ecgs, RAW.describe(ecgs))

    def figures(self, setting: MethodSetting) -> Figures:
        """Measure one method at one strength."""
        records, shared = self.records, setting.describe(self.ecgs)
        tested, repeated = records.tested, records.repeated
        classifier = LabelClassifier.fit(self.raw[~tested], records.diagnoses[~tested])
        aucs = (auc(classifier.chances(x[tested]), records.diagnoses[tested]) for x in (shared, self.raw))
        figures = self.compared("diagnosis", *aucs) | self.age_and_sex(shared)
        figures |= self.compared("diagnosis_apart", *self._independent_aucs(shared))
        if setting == RAW:
            figures |= self.age_and_sex(np.hstack([records.diagnoses, shared[:, RHYTHM]]), "_rhythm")
        people = records.patient[repeated]
        first = np.isin(range(len(people)), np.unique(people, return_index=True)[1])
        hits = best_hits(shared[repeated], people, first, np.array_split(np.unique(people), 2))
        return figures | {"repeat_patients": hit_rate(hits, people[~first])}

    def age_and_sex(self, inputs: Numbers, suffix: str = "") -> Figures:
        """Measure what these inputs (records, features) tell of age and sex, beyond the true diagnosis."""
        age, sex = zip(self._age_and_sex(inputs), self._age_and_sex(self.records.diagnoses), strict=True)
        return self.compared(f"age{suffix}", *age) | self.compared(f"sex{suffix}", *sex)

    def compared(self, name: str, found: Statistic, baseline: Statistic) -> Figures:
        """Give a statistic of the tested records, and its change from a baseline."""
        patients = self.records.patient[self.records.tested].tolist()
        return {
            name: Estimate(found(np.ones(len(patients)))),
            f"{name}_change": estimate(lambda weights: found(weights) - baseline(weights), patients),
        }

    def _independent_aucs(self, shared: Numbers) -> tuple[Statistic, Statistic]:
        """Return the AUC after and before, by classifiers that are trained only on the other test fold."""
        records, chances = self.records, np.zeros((2, *self.records.diagnoses.shape))
        for fold in TEST_FOLDS:
            own = records.fold == fold
            classifier = LabelClassifier.fit(
                self.raw[records.tested & ~own], records.diagnoses[records.tested & ~own]
            )
            chances[:, own] = classifier.chances(shared[own]), classifier.chances(self.raw[own])
        after, before = (auc(one[records.tested], records.diagnoses[records.tested]) for one in chances)
        return after, before

    def _age_and_sex(self, inputs: Numbers | Mask) -> list[Statistic]:
        """Return the AUC of age and of sex, for an attacker trained on these inputs (records, features)."""
        tested, labels = self.records.tested, np.column_stack([self.records.old, self.records.female])
        rows = inputs.astype(float)
        chances = LabelClassifier.fit(rows[~tested], labels[~tested]).chances(rows[tested])
        return [auc(chances[:, [label]], labels[tested][:, [label]]) for label in range(2)]


@dataclass(frozen=True, slots=True, eq=False)
class HeartprintSource:
    """Heartprint's people, with a first visit that the attacker knows and a second one to link to it."""

    ecgs: Sequence[Ecg]
    people: NDArray[np.str_]
    known: Mask
    cohorts: Sequence[Cohort]  # enrolled on their raw recordings

    @property
    def held_out(self) -> NDArray[np.str_]:
        """Every second person. The attacker learns on the others, on whom most settings were chosen."""
        return np.unique(self.people)[1::2]

    @classmethod
    def of(cls, protocol: Protocol, folds: Folds | None, workers: Workers) -> Self:
        """Read everyone and enrol their raw recordings, with models that never saw them if `folds` is given."""
        participants, shares = protocol.people, matchers_for(protocol, folds)
        enrolled = {
            one.name: one for one in enrol_people([replace(p, probes=[]) for p in participants], workers)
        }
        cohorts = [Cohort.of(matcher, [enrolled[one.name] for one in some]) for matcher, some in shares]
        excerpts = [(one, excerpt) for one in participants for excerpt in one.excerpts]
        signals = [excerpt.read().samples[None] for _, excerpt in excerpts]
        size = np.median([np.ptp(np.percentile(one, (1, 99))) for one in signals]) / USUAL_SWING_MV
        return cls(
            [Ecg(one / size, HEARTPRINT_RATE_HZ, [0]) for one in signals],  # as a watch would export them
            np.array([one.name for one, _ in excerpts]),
            np.array([excerpt not in one.probes for one, excerpt in excerpts]),
            cohorts,
        )

    def figures(self, setting: MethodSetting, seed: int = 0, *, with_doors: bool = True) -> Figures:
        """Measure how well the visits are linked. Doors are tried only with raw signals and the default method."""
        shared, gallery = setting.apply(self.ecgs, seed), [self.held_out]
        descriptions = np.array([describe(signals, HEARTPRINT_RATE_HZ) for signals in shared])
        later = np.flatnonzero(~self.known)
        tracked = track_recordings([(shared[place][0], HEARTPRINT_RATE_HZ) for place in later])

        def probing(names: NDArray[np.str_]) -> list[Cohort]:
            probes: dict[str, list[TrackedRecording]] = {name: [] for name in self.people.tolist()}
            for name, recording in zip(self.people[later].tolist(), tracked, strict=True):
                probes[name] += [recording] if name in names else []
            return [replace(cohort, probes=probes) for cohort in self.cohorts]

        def retrained(components: Sequence[int]) -> Estimate:
            return hit_rate(
                best_hits(descriptions, self.people, self.known, gallery, components), self.people[later]
            )

        figures = {
            "retrained": retrained(COMPONENTS),
            "matcher": rank_1(scores_of(probing(self.held_out), Workers(1))),
        }
        if setting == RAW:
            figures["rhythm"] = retrained([0])
        doors = with_doors and setting in {RAW, DEFAULT}
        return figures | (door_openings(probing(self.people)) if doors else {})
