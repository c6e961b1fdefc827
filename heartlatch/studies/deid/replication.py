"""The thesis's experiments. As there, a classifier learns and is tested on signals that were altered alike."""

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
from heartlatch.studies.deid.classifiers import CLASSIFIERS, Fall, Gain, Task, select
from heartlatch.studies.deid.ptbxl import RATE_HZ, Mask, Records
from heartlatch.workers import Progress

COUNTS = (0, 1, 3, 10, 30, 100, 1000, 10_000)  # of sinusoids
GAIN_COUNT = 100  # what `deid` adds at its default strength
CUT_OFFS_HZ = (None, 30, 25, 20, 15, 10, 5, 4, 3, 2, 1)
SELECTORS = ("KNN", "AdaBoost", "GNB")
BINS = 24

Results = dict[str, Any]


class Hits(NamedTuple):
    """Which records were classified rightly, by what should be hidden and by their diagnosis."""

    private: Mask
    diagnosis: Mask


@dataclass(frozen=True, slots=True, eq=False)
class Contest:
    """Something to hide against the diagnosis to keep."""

    records: Records
    private: Task
    diagnosis: Task

    def hits(self, classifier: str, rows: Numbers) -> Hits:
        """Of one classifier on some features."""
        return Hits(self.private.hits(classifier, rows), self.diagnosis.hits(classifier, rows))

    def accuracies(self, hits: Hits) -> tuple[float, float]:
        """The private one, then the diagnosis's."""
        return self.private.accuracy(hits.private), self.diagnosis.accuracy(hits.diagnosis)

    def gain(self, before: Hits, after: Hits) -> Gain:
        """Of the method that led from one to the other."""
        pairs = zip((self.private, self.diagnosis), before, after, strict=True)
        return Gain.of(*(Fall.of(*pair, self.records.patient) for pair in pairs))


def replicate(records: Records, alexnet: AlexNet | None, progress: Progress) -> Results:
    """Every experiment, on the records with one diagnosis. Odd folds teach and even folds test."""
    records = records[records.diagnoses.sum(axis=1) == 1]
    learning, classes = records.fold % 2 == 1, records.diagnoses.argmax(axis=1)
    age, sex, diagnosis = (
        Task(y.astype(np.intp), learning, ~learning) for y in (records.old, records.female, classes)
    )
    pair = classes <= SUPERCLASSES.index("MI")
    infarction = Task(classes, learning & pair, ~learning & pair)
    rows = _features(records.signals)
    by_age = Contest(records, age, diagnosis)
    return {
        "ages": {
            name: np.bincount(records.old[classes == n], minlength=2).tolist()
            for n, name in enumerate(SUPERCLASSES)
        },
        "sinusoids": {
            method: _sinusoids(Contest(records, sex, diagnosis), hertz, progress)
            for method, hertz in SINUSOIDS_HZ.items()
        },
        "low_pass": alexnet and _low_pass(Contest(records, age, infarction), alexnet, progress),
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


def _sinusoids(contest: Contest, hertz: tuple[float, float], progress: Progress) -> Results:
    """The features are lead I's spectrum, in bands of 1 Hz."""
    lead, rng, hits = contest.records.signals[:, 0], np.random.default_rng(0), {}
    for count in progress(COUNTS, "sinusoids", len(COUNTS)):
        spectra = np.abs(np.fft.rfft(thesis.add_sinusoids(lead, RATE_HZ, count, hertz, rng)))[:, 1:]
        bands = np.log(spectra.reshape(len(lead), round(RATE_HZ / 2), -1).mean(axis=2))
        hits[count] = {name: contest.hits(name, bands) for name in CLASSIFIERS}
    return {
        name: {
            "sweep": {count: contest.accuracies(found[name]) for count, found in hits.items()},
            "gain": contest.gain(hits[0][name], hits[GAIN_COUNT][name]),
        }
        for name in CLASSIFIERS
    }


def _low_pass(contest: Contest, alexnet: AlexNet, progress: Progress) -> Results:
    leads, hits = contest.records.signals[:, :3], {}
    for hertz in progress(CUT_OFFS_HZ, "AlexNet", len(CUT_OFFS_HZ)):
        signals = thesis.low_pass(leads, RATE_HZ, hertz) if hertz else leads
        hits[hertz] = Hits(alexnet.hits(contest.private, signals), alexnet.hits(contest.diagnosis, signals))
    return {
        "network": alexnet.label,
        "sweep": {hertz or "all": contest.accuracies(found) for hertz, found in hits.items()},
        "gain": contest.gain(hits[None], hits[CUT_OFFS_HZ[-1]]),
    }


def _centroid(contest: Contest, rows: Numbers) -> dict[str, Gain]:
    """With the diagnosis that the features suggest and, to show the thesis's flaw, with the true one."""
    task, signals = contest.diagnosis, contest.records.signals[:, :1]
    centroids = thesis.Centroids.fit(
        rows[task.learning], task.classes[task.learning], np.ones(rows.shape[1], bool)
    )
    moved = np.array([centroids.pulled(row) for row in rows])
    after = {
        "moved": moved,
        "rebuilt": _features(
            [thesis.rebuild(one, RATE_HZ, 0, row) for one, row in zip(signals, moved, strict=True)]
        ),
        "true_diagnosis": rows + thesis.PULL * (centroids.means[task.classes] - rows),
    }
    return {
        name: contest.gain(contest.hits("GNB", rows), contest.hits("GNB", one)) for name, one in after.items()
    }


def _selection(contest: Contest, classifier: str, rows: Numbers) -> Results:
    order, forward, diagnosis = select(contest.diagnosis, classifier, rows)
    *_, age = select(contest.private, classifier, rows)
    starts = [order[: count + 1] for count in range(len(order))]
    return {
        "order": order,
        "steps": [contest.accuracies(contest.hits(classifier, rows[:, start])) for start in starts],
        "forward": forward,
        "diagnosis": diagnosis,
        "age": age,
        "hamming": len(set(age) ^ set(diagnosis)),
        "gain": contest.gain(contest.hits(classifier, rows), contest.hits(classifier, rows[:, diagnosis])),
    }


def _histogram(values: Numbers, classes: Numbers) -> Results:
    edges = np.histogram_bin_edges(values, BINS, tuple(np.percentile(values, (1, 99))))
    groups = {name: values[classes == number] for number, name in enumerate(SUPERCLASSES)}
    shares = {name: (np.histogram(group, edges)[0] / len(group)).tolist() for name, group in groups.items()}
    return {"edges": edges.tolist(), "shares": shares}
