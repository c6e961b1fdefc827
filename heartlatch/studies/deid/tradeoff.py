"""Measure privacy against utility, for every method at several strengths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.access.playback import TrackedRecording, track_recording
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
from heartlatch.studies.deid.attacks import RHYTHM, LabelClassifier, describe, door_openings, retrained_rank_1
from heartlatch.studies.deid.ptbxl import RATE_HZ, TEST_FOLDS, Mask, PtbxlRecords
from heartlatch.workers import Workers

type Statistic = Callable[[Numbers], float]


class MethodSetting(NamedTuple):
    """A method and its strength. A method of None leaves the signal raw."""

    method: Method | None = None
    strength: float = 0.0

    def apply(self, ecgs: Sequence[Ecg]) -> list[Waves]:
        """Return each altered signal (leads, samples). A recording that the method refuses becomes a flat line."""
        rng = np.random.default_rng(0)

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
    Method.PROTOTYPES: (0, 0.5, 0.75, 1),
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
    "age_change": 0.05,
    "sex_change": 0.05,
}


def auc(chances: Numbers, labels: Mask) -> Statistic:
    """Return the macro-AUC as a function of the records' weights. Both arguments are (records, labels)."""
    curves = [ErrorCurve(*pair) for pair in zip(chances.T, labels.T, strict=True)]
    return lambda weights: float(np.mean([curve.auc(weights) for curve in curves]))


@dataclass(frozen=True, slots=True, eq=False)
class PtbxlSource:
    """PTB-XL in some of its leads, for measuring what is left of diagnosis, age, sex and identity."""

    records: PtbxlRecords
    ecgs: Sequence[Ecg]
    raw: Numbers  # the descriptions of the raw signals, (records, features)

    @classmethod
    def of(cls, records: PtbxlRecords, leads: int, *, calibrated: bool = True) -> Self:
        """Take the first `leads` leads. One that is not `calibrated` has no name or unit, like a door's."""
        names = list(range(leads)) if calibrated else [None]
        ecgs = [Ecg(signals[:leads], RATE_HZ, [*names], calibrated) for signals in records.signals]
        return cls(records, ecgs, RAW.describe(ecgs))

    def figures(self, setting: MethodSetting) -> Figures:
        """Measure one method at one strength."""
        records, shared = self.records, setting.describe(self.ecgs)
        tested, repeated = records.tested, records.repeated
        figures: Figures = {}

        def compare(name: str, found: Statistic, baseline: Statistic) -> None:
            patients = records.patient[tested].tolist()
            figures[name] = Estimate(found(np.ones(len(patients))))
            figures[f"{name}_change"] = estimate(lambda weights: found(weights) - baseline(weights), patients)

        classifier = LabelClassifier.fit(self.raw[~tested], records.diagnoses[~tested])
        compare(
            "diagnosis",
            *(auc(classifier.chances(x[tested]), records.diagnoses[tested]) for x in (shared, self.raw)),
        )
        compare("diagnosis_apart", *self._independent_aucs(shared))
        given = self._age_and_sex(records.diagnoses)
        for name, found, baseline in zip(("age", "sex"), self._age_and_sex(shared), given, strict=True):
            compare(name, found, baseline)
        if setting == RAW:
            both = self._age_and_sex(np.hstack([records.diagnoses, shared[:, RHYTHM]]))
            for name, found, baseline in zip(("age_rhythm", "sex_rhythm"), both, given, strict=True):
                compare(name, found, baseline)
        people = records.patient[repeated]
        first = np.isin(range(len(people)), np.unique(people, return_index=True)[1])
        return figures | {"repeat_patients": retrained_rank_1(shared[repeated], people, first)}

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

    @classmethod
    def of(cls, protocol: Protocol, folds: Folds | None, workers: Workers) -> Self:
        """Read everyone and enrol their raw recordings, with models that never saw them if `folds` is given."""
        participants, shares = protocol.people, matchers_for(protocol, folds)
        enrolled = {
            one.name: one for one in enrol_people([replace(p, probes=[]) for p in participants], workers)
        }
        cohorts = [Cohort.of(matcher, [enrolled[one.name] for one in some]) for matcher, some in shares]
        excerpts = [(one, excerpt) for one in participants for excerpt in one.excerpts]
        return cls(
            [Ecg.of([excerpt.read()]) for _, excerpt in excerpts],
            np.array([one.name for one, _ in excerpts]),
            np.array([excerpt not in one.probes for one, excerpt in excerpts]),
            cohorts,
        )

    def as_clinical(self) -> Self:
        """Relabel the signals as lead I in mV, so that the default method keeps more of their findings."""
        size = np.median([np.ptp(np.percentile(ecg.signals, (1, 99))) for ecg in self.ecgs]) / USUAL_SWING_MV
        return replace(self, ecgs=[Ecg(ecg.signals / size, ecg.rate, [0]) for ecg in self.ecgs])

    def figures(self, setting: MethodSetting) -> Figures:
        """Measure how well the visits are linked. Doors are tried only with raw signals and the default method."""
        shared = setting.apply(self.ecgs)
        descriptions = np.array([describe(signals, HEARTPRINT_RATE_HZ) for signals in shared])
        probes: dict[str, list[TrackedRecording]] = {name: [] for name in self.people.tolist()}
        for place in np.flatnonzero(~self.known):
            probes[self.people[place]].append(track_recording(shared[place][0], HEARTPRINT_RATE_HZ))
        cohorts = [replace(cohort, probes=probes) for cohort in self.cohorts]
        figures = {
            "retrained": retrained_rank_1(descriptions, self.people, self.known),
            "matcher": rank_1(scores_of(cohorts, Workers(1))),
        }
        if setting == RAW:
            figures["rhythm"] = retrained_rank_1(descriptions, self.people, self.known, components=[0])
        return figures | (door_openings(cohorts) if setting in {RAW, DEFAULT} else {})
