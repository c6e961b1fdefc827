"""Measure what a single lead gives away and keeps, on people whom the model was not trained on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.evaluation.metrics import Estimate, Numbers
from heartlatch.evaluation.outcome import Figures
from heartlatch.privacy import Method
from heartlatch.privacy.leads import LEADS
from heartlatch.studies.deid.attacks import (
    HEART_RATE,
    Galleries,
    LabelClassifier,
    best_hits,
    hit_rate,
    hits_among,
)
from heartlatch.studies.deid.ptbxl import Mask, PtbxlRecords
from heartlatch.studies.deid.tradeoff import DEFAULT, RAW, HeartprintSource, MethodSetting, PtbxlSource, auc
from heartlatch.workers import Workers

SEEDS = 10
NAMES = ("I", "II", "V1")  # under which Heartprint's lead is passed off
SMALL_GALLERY = 67  # as many as half of Heartprint has


@dataclass(frozen=True, slots=True, eq=False)
class LeadISource:
    """PTB-XL's lead I, in mV, with a classifier that has learned the diagnosis from its raw training folds."""

    source: PtbxlSource
    classifier: LabelClassifier

    @classmethod
    def of(cls, records: PtbxlRecords) -> Self:
        """Describe the raw signals, and train the classifier."""
        source = PtbxlSource.of(records)
        return cls(
            source, LabelClassifier.fit(source.raw[~records.tested], records.diagnoses[~records.tested])
        )

    def figures(self, setting: MethodSetting) -> Figures:
        """Measure the diagnosis. For the default method, also measure age, sex and the linking of patients."""
        records = self.source.records
        tested = records.tested
        wanted = tested | (setting == DEFAULT) | (self._came_again & (setting.method is Method.PROTOTYPES))
        shared = self.source.raw.copy()
        if setting != RAW:
            shared[wanted] = setting.describe([*compress(self.source.ecgs, wanted)])
        after, before = (
            auc(self.classifier.chances(rows[tested]), records.diagnoses[tested])
            for rows in (shared, self.source.raw)
        )
        figures = self.source.compared("diagnosis", after, before)
        if setting in {RAW, DEFAULT}:
            figures |= self.source.age_and_sex(shared)
        return figures | (
            self._linking(shared, setting) if setting.method in {None, Method.PROTOTYPES} else {}
        )

    @property
    def _came_again(self) -> Mask:
        """The records of the patients who came on several days."""
        records = self.source.records
        return np.isin(records.patient, records.patient[~records.first_day])

    def _linking(self, shared: Numbers, setting: MethodSetting) -> Figures:
        """Link later days to the first, beside an attacker who has only the true superclasses and the heart rate."""
        chosen = self._came_again
        records = self.source.records[chosen]
        people, known, figures = records.patient, records.first_day, dict[str, Estimate | None]()
        given = np.column_stack([records.diagnoses, self.source.raw[chosen, HEART_RATE]])
        for name, galleries in _galleries(people):
            hits, floor = (
                best_hits(shared[chosen], people, known, galleries),
                hits_among(given, people, known, galleries),
            )
            figures[name] = hit_rate(hits, people[~known])
            figures[f"{name}_change"] = hit_rate(hits - floor, people[~known])
            if setting == RAW:
                figures[f"{name}_floor"] = hit_rate(floor, people[~known])
        return figures


def _galleries(people: NDArray[np.str_]) -> Iterator[tuple[str, Galleries]]:
    names = np.random.default_rng(0).permutation(np.unique(people))
    yield "patients", np.array_split(names, 2)
    yield "few_patients", np.array_split(names, max(len(names) // SMALL_GALLERY, 2))


def over_seeds(visitors: HeartprintSource, workers: Workers) -> dict[str, dict[str, list[float]]]:
    """For each name of the lead, how often the two attackers link the held-out people, seed by seed."""
    cases = [(name, seed) for name in NAMES for seed in range(SEEDS)]
    found = dict(zip(cases, workers.map("seeds", partial(_linked, visitors), cases), strict=True))
    return {
        name: {key: [found[name, seed][key] for seed in range(SEEDS)] for key in ("retrained", "matcher")}
        for name in NAMES
    }


def _linked(visitors: HeartprintSource, case: tuple[str, int]) -> dict[str, float]:
    name, seed = case
    renamed = replace(visitors, ecgs=[replace(one, leads=[LEADS.index(name)]) for one in visitors.ecgs])
    figures = renamed.figures(DEFAULT, seed=seed, with_doors=False)
    return {key: figure.value for key, figure in figures.items() if figure}
