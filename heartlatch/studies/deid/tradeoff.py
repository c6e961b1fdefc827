"""Privacy against utility, for every method at several strengths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.access.playback import TrackedRecording, track_recording
from heartlatch.errors import RecordingError
from heartlatch.evaluation.cohort import Cohort, hear_people, scores_of
from heartlatch.evaluation.datasets import HEARTPRINT_RATE_HZ
from heartlatch.evaluation.folds import Folds, matchers_for
from heartlatch.evaluation.metrics import Estimate, Numbers, Tradeoff, estimate
from heartlatch.evaluation.outcome import Figures
from heartlatch.evaluation.protocols import Protocol
from heartlatch.evaluation.scoring import rank_1
from heartlatch.privacy import DEFAULT_STRENGTH, Method
from heartlatch.privacy.beats import Waves
from heartlatch.privacy.leads import Ecg
from heartlatch.privacy.methods import USUAL_SWING_MV, alter
from heartlatch.studies.deid.attacks import RHYTHM, Judge, describe, door_openings, retrained
from heartlatch.studies.deid.ptbxl import RATE_HZ, TEST_FOLDS, Mask, Records
from heartlatch.workers import Workers

Statistic = Callable[[Numbers], float]


class Setting(NamedTuple):
    """A method at a strength. No method stands for the raw signal."""

    method: Method | None = None
    strength: float = 0.0

    def apply(self, ecgs: Sequence[Ecg]) -> list[Waves]:
        """What would be shared. A recording that the method refuses counts as a flat line."""
        rng = np.random.default_rng(0)

        def shared(ecg: Ecg) -> Waves:
            try:
                return alter(ecg, self.method, self.strength, rng) if self.method else ecg.signals
            except RecordingError:
                return np.zeros_like(ecg.signals)

        return list(map(shared, ecgs))

    def describe(self, ecgs: Sequence[Ecg]) -> Numbers:
        """The same, as the judges see it."""
        return np.array([describe(signals, ecgs[0].rate) for signals in self.apply(ecgs)])


RAW, DEFAULT = Setting(), Setting(Method.PROTOTYPES, DEFAULT_STRENGTH)
STRENGTHS = {
    Method.PROTOTYPES: (0, 0.5, 0.75, 1),
    Method.SINUSOIDS_10: (0, 0.25),
    Method.SINUSOIDS_20: (0, 0.25),
    Method.LOW_PASS: (0.32, 0.65, 1),  # 10, 3.3 and 1 Hz
    Method.CENTROID: (0.5,),
    Method.SELECTION: (0.5,),
}
SETTINGS = [RAW, *(Setting(method, one) for method, strengths in STRENGTHS.items() for one in strengths)]
LIMITS = {
    "retrained": 0.08,
    "matcher": 0.08,
    "diagnosis_change": -0.03,
    "age_change": 0.05,
    "sex_change": 0.05,
}


def auc(chances: Numbers, labels: Mask) -> Statistic:
    """The mean area under each label's ROC curve, given a weight for each record."""
    curves = [Tradeoff(*pair) for pair in zip(chances.T, labels.T, strict=True)]
    return lambda weights: float(np.mean([curve.auc(weights) for curve in curves]))


@dataclass(frozen=True, slots=True, eq=False)
class Patients:
    """PTB-XL in some of its leads, with the classifiers that were trained on it raw."""

    records: Records
    ecgs: Sequence[Ecg]
    raw: Numbers  # descriptions

    @classmethod
    def of(cls, records: Records, leads: int, *, calibrated: bool = True) -> Self:
        """The first so many leads. One that is not `calibrated` has neither name nor unit, like a door's."""
        names = list(range(leads)) if calibrated else [None]
        ecgs = [Ecg(signals[:leads], RATE_HZ, [*names], calibrated) for signals in records.signals]
        return cls(records, ecgs, RAW.describe(ecgs))

    def figures(self, setting: Setting) -> Figures:
        """What is left of the diagnosis, the age, the sex and the identity."""
        records, shared = self.records, setting.describe(self.ecgs)
        tested, repeated = records.tested, records.repeated
        figures: Figures = {}

        def compare(name: str, found: Statistic, baseline: Statistic) -> None:
            patients = records.patient[tested].tolist()
            figures[name] = Estimate(found(np.ones(len(patients))))
            figures[f"{name}_change"] = estimate(lambda weights: found(weights) - baseline(weights), patients)

        judge = Judge.fit(self.raw[~tested], records.diagnoses[~tested])
        compare(
            "diagnosis",
            *(auc(judge.chances(x[tested]), records.diagnoses[tested]) for x in (shared, self.raw)),
        )
        compare("diagnosis_apart", *self._apart(shared))
        given = self._secrets(records.diagnoses)
        for name, found, baseline in zip(("age", "sex"), self._secrets(shared), given, strict=True):
            compare(name, found, baseline)
        if setting == RAW:
            both = self._secrets(np.hstack([records.diagnoses, shared[:, RHYTHM]]))
            for name, found, baseline in zip(("age_rhythm", "sex_rhythm"), both, given, strict=True):
                compare(name, found, baseline)
        people = records.patient[repeated]
        first = np.isin(range(len(people)), np.unique(people, return_index=True)[1])
        return figures | {"repeat_patients": retrained(shared[repeated], people, first)}

    def _apart(self, shared: Numbers) -> tuple[Statistic, Statistic]:
        """By classifiers that share no patient with the method: each test fold's learned on the other."""
        records, chances = self.records, np.zeros((2, *self.records.diagnoses.shape))
        for fold in TEST_FOLDS:
            own = records.fold == fold
            judge = Judge.fit(self.raw[records.tested & ~own], records.diagnoses[records.tested & ~own])
            chances[:, own] = judge.chances(shared[own]), judge.chances(self.raw[own])
        after, before = (auc(one[records.tested], records.diagnoses[records.tested]) for one in chances)
        return after, before

    def _secrets(self, clues: Numbers | Mask) -> list[Statistic]:
        """The AUC of age and of sex, for an attacker who was trained on such clues."""
        tested, labels = self.records.tested, np.column_stack([self.records.old, self.records.female])
        rows = clues.astype(float)
        chances = Judge.fit(rows[~tested], labels[~tested]).chances(rows[tested])
        return [auc(chances[:, [secret]], labels[tested][:, [secret]]) for secret in range(2)]


@dataclass(frozen=True, slots=True, eq=False)
class Visitors:
    """Heartprint's people: a first visit that the attacker knows, and a second one to link to it."""

    ecgs: Sequence[Ecg]
    people: NDArray[np.str_]
    known: Mask
    cohorts: Sequence[Cohort]  # enrolled on their raw recordings

    @classmethod
    def of(cls, protocol: Protocol, folds: Folds | None, workers: Workers) -> Self:
        """Read everyone, and enrol them raw: with models that never saw them, if there are any."""
        participants, shares = protocol.people, matchers_for(protocol, folds)
        heard = {one.name: one for one in hear_people([replace(p, probes=[]) for p in participants], workers)}
        cohorts = [Cohort.of(matcher, [heard[one.name] for one in some]) for matcher, some in shares]
        excerpts = [(one, excerpt) for one in participants for excerpt in one.excerpts]
        return cls(
            [Ecg.of([excerpt.read()]) for _, excerpt in excerpts],
            np.array([one.name for one, _ in excerpts]),
            np.array([excerpt not in one.probes for one, excerpt in excerpts]),
            cohorts,
        )

    def as_clinical(self) -> Self:
        """The same signals as if their headers said lead I in mV, which earns them a fuller reading."""
        size = np.median([np.ptp(np.percentile(ecg.signals, (1, 99))) for ecg in self.ecgs]) / USUAL_SWING_MV
        return replace(self, ecgs=[Ecg(ecg.signals / size, ecg.rate, [0]) for ecg in self.ecgs])

    def figures(self, setting: Setting) -> Figures:
        """How well the visits are linked. What opens a door is measured raw and for the default."""
        shared = setting.apply(self.ecgs)
        descriptions = np.array([describe(signals, HEARTPRINT_RATE_HZ) for signals in shared])
        probes: dict[str, list[TrackedRecording]] = {name: [] for name in self.people.tolist()}
        for place in np.flatnonzero(~self.known):
            probes[self.people[place]].append(track_recording(shared[place][0], HEARTPRINT_RATE_HZ))
        cohorts = [replace(cohort, probes=probes) for cohort in self.cohorts]
        figures = {
            "retrained": retrained(descriptions, self.people, self.known),
            "matcher": rank_1(scores_of(cohorts, Workers(1))),
        }
        if setting == RAW:
            figures["rhythm"] = retrained(descriptions, self.people, self.known, components=[0])
        return figures | (door_openings(cohorts) if setting in {RAW, DEFAULT} else {})
