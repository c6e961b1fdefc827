"""Repeat the thesis's experiments. As it does, they train and test on signals that were altered alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from heartlatch.evaluation.metrics import Numbers
from heartlatch.privacy import thesis
from heartlatch.privacy.beats import Waves
from heartlatch.privacy.findings import SUPERCLASSES
from heartlatch.privacy.methods import SINUSOIDS_HZ
from heartlatch.studies.deid.alexnet import AlexNet
from heartlatch.studies.deid.classifiers import (
    CLASSIFIERS,
    AccuracyFall,
    Classes,
    Classification,
    GainRatio,
    select,
)
from heartlatch.studies.deid.ptbxl import RATE_HZ, Mask, PtbxlRecords
from heartlatch.workers import Progress

COUNTS = (0, 1, 3, 10, 30, 100, 1000, 10_000)  # of sinusoids
GAIN_COUNT = 100  # what `deid` adds at its default strength
CUT_OFFS_HZ = (None, 30, 25, 20, 15, 10, 5, 4, 3, 2, 1)
SELECTORS = ("KNN", "AdaBoost", "GNB")
BINS = 24

type Results = dict[str, Any]


class Hits(NamedTuple):
    """Which tested records were classified rightly, for the private attribute and for the diagnosis."""

    private: Mask
    diagnosis: Mask


@dataclass(frozen=True, slots=True, eq=False)
class TaskPair:
    """A private attribute to hide, and a diagnosis to keep."""

    records: PtbxlRecords
    private: Classification
    diagnosis: Classification

    def hits(self, classifier: str, rows: Numbers) -> Hits:
        """Run one classifier on both tasks, with features of shape (records, features)."""
        return Hits(self.private.hits(classifier, rows), self.diagnosis.hits(classifier, rows))

    def accuracies(self, hits: Hits) -> tuple[float, float]:
        """Return the accuracy for the private attribute and for the diagnosis."""
        return self.private.accuracy(hits.private), self.diagnosis.accuracy(hits.diagnosis)

    def gain(self, before: Hits, after: Hits) -> GainRatio:
        """Return the gain ratio of the method that turned `before` into `after`."""
        pairs = zip((self.private, self.diagnosis), before, after, strict=True)
        return GainRatio.of(*(AccuracyFall.of(*pair, self.records.patient) for pair in pairs))


def replicate(records: PtbxlRecords, alexnet: AlexNet | None, progress: Progress) -> Results:
    """Run every experiment on the records with one diagnosis. Odd folds train and even folds test."""
    records = records[records.diagnoses.sum(axis=1) == 1]
    learning, classes = records.fold % 2 == 1, records.diagnoses.argmax(axis=1)
    age, sex, diagnosis = (
        Classification(y.astype(np.intp), learning, ~learning) for y in (records.old, records.female, classes)
    )
    pair = classes <= SUPERCLASSES.index("MI")
    infarction = Classification(classes, learning & pair, ~learning & pair)
    rows = _features(records.signals)
    by_age = TaskPair(records, age, diagnosis)
    return {
        "ages": {
            name: np.bincount(records.old[classes == n], minlength=2).tolist()
            for n, name in enumerate(SUPERCLASSES)
        },
        "sinusoids": {
            method: _sinusoids(TaskPair(records, sex, diagnosis), hertz, progress)
            for method, hertz in SINUSOIDS_HZ.items()
        },
        "low_pass": alexnet and _low_pass(TaskPair(records, age, infarction), alexnet, progress),
        "centroid": _centroid(by_age, rows),
        "selection": {
            name: _selection(by_age, name, rows) for name in progress(SELECTORS, "selection", len(SELECTORS))
        },
        "histograms": {
            name: _histogram(values, classes) for name, values in zip(thesis.FEATURES, rows.T, strict=True)
        },
    }


def _features(signals: Waves | Sequence[Waves]) -> Numbers:
    return np.array([thesis.features(leads[0], RATE_HZ) for leads in signals])


def _sinusoids(tasks: TaskPair, hertz: tuple[float, float], progress: Progress) -> Results:
    """The features are lead I's spectrum, in bands of 1 Hz."""
    lead, rng, hits = tasks.records.signals[:, 0], np.random.default_rng(0), {}
    for count in progress(COUNTS, "sinusoids", len(COUNTS)):
        spectra = np.abs(np.fft.rfft(thesis.add_sinusoids(lead, RATE_HZ, count, hertz, rng)))[:, 1:]
        bands = np.log(spectra.reshape(len(lead), round(RATE_HZ / 2), -1).mean(axis=2))
        hits[count] = {name: tasks.hits(name, bands) for name in CLASSIFIERS}
    return {
        name: {
            "sweep": {count: tasks.accuracies(found[name]) for count, found in hits.items()},
            "gain": tasks.gain(hits[0][name], hits[GAIN_COUNT][name]),
        }
        for name in CLASSIFIERS
    }


def _low_pass(tasks: TaskPair, alexnet: AlexNet, progress: Progress) -> Results:
    leads, hits = tasks.records.signals[:, :3], {}
    for hertz in progress(CUT_OFFS_HZ, "AlexNet", len(CUT_OFFS_HZ)):
        signals = thesis.low_pass(leads, RATE_HZ, hertz) if hertz else leads
        hits[hertz] = Hits(alexnet.hits(tasks.private, signals), alexnet.hits(tasks.diagnosis, signals))
    return {
        "network": alexnet.label,
        "sweep": {hertz or "all": tasks.accuracies(found) for hertz, found in hits.items()},
        "gain": tasks.gain(hits[None], hits[CUT_OFFS_HZ[-1]]),
    }


def _centroid(tasks: TaskPair, rows: Numbers) -> dict[str, GainRatio]:
    """Move features toward the predicted diagnosis and, to show the thesis's flaw, toward the true one."""
    task, signals = tasks.diagnosis, tasks.records.signals[:, :1]
    centroids = thesis.Centroids.fit(
        rows[task.learning], task.classes[task.learning], np.ones(rows.shape[1], bool)
    )
    moved = np.array([centroids.toward_diagnosis(row) for row in rows])
    after = {
        "moved": moved,
        "rebuilt": _features(
            [thesis.rebuild(one, RATE_HZ, 0, row) for one, row in zip(signals, moved, strict=True)]
        ),
        "true_diagnosis": rows + thesis.PULL * (centroids.means[task.classes] - rows),
    }
    return {name: tasks.gain(tasks.hits("GNB", rows), tasks.hits("GNB", one)) for name, one in after.items()}


def _selection(tasks: TaskPair, classifier: str, rows: Numbers) -> Results:
    order, forward, diagnosis = select(tasks.diagnosis, classifier, rows)
    *_, age = select(tasks.private, classifier, rows)
    starts = [order[: count + 1] for count in range(len(order))]
    return {
        "order": order,
        "steps": [tasks.accuracies(tasks.hits(classifier, rows[:, start])) for start in starts],
        "forward": forward,
        "diagnosis": diagnosis,
        "age": age,
        "hamming": len(set(age) ^ set(diagnosis)),
        "gain": tasks.gain(tasks.hits(classifier, rows), tasks.hits(classifier, rows[:, diagnosis])),
    }


def _histogram(values: Numbers, classes: Classes) -> Results:
    lowest, highest = np.percentile(values, (1, 99)).tolist()
    edges = np.histogram_bin_edges(values, BINS, (lowest, highest))
    groups = {name: values[classes == number] for number, name in enumerate(SUPERCLASSES)}
    shares = {name: (np.histogram(group, edges)[0] / len(group)).tolist() for name, group in groups.items()}
    return {"edges": edges.tolist(), "shares": shares}
