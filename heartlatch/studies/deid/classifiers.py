"""The thesis's seven classifiers, its feature selection and its gain ratio."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from heartlatch.evaluation.metrics import Estimate, Numbers, estimate
from heartlatch.studies.deid.ptbxl import Mask

type Classes = NDArray[np.intp]

CLASSIFIERS: dict[str, Callable[[], Any]] = {
    "KNN": KNeighborsClassifier,
    "GNB": GaussianNB,
    "Decision tree": partial(DecisionTreeClassifier, max_depth=5, random_state=0),
    "Random forest": partial(RandomForestClassifier, 50, random_state=0),
    "AdaBoost": partial(AdaBoostClassifier, n_estimators=25, random_state=0),
    "QDA": partial(QuadraticDiscriminantAnalysis, solver="eigen", shrinkage=0.3),
    "Neural net": partial(MLPClassifier, 32, alpha=1, max_iter=60, learning_rate_init=0.005, random_state=0),
}
TRAINING_RECORDS = 600  # drawn for each fit, equally from each class


@dataclass(frozen=True, slots=True, eq=False)
class Classification:
    """The class of each record, and masks of the records to train and to test on. All are (records,)."""

    classes: Classes
    learning: Mask
    tested: Mask

    @property
    def training(self) -> Classes:
        """The indices of records to train on, shuffled and with the classes balanced."""
        rng, kinds = np.random.default_rng(0), np.unique(self.classes[self.learning])
        groups = [rng.permutation(np.flatnonzero(self.learning & (self.classes == kind))) for kind in kinds]
        return rng.permutation(
            np.concatenate([np.resize(group, TRAINING_RECORDS // len(kinds)) for group in groups])
        )

    def hits(self, classifier: str, rows: Numbers) -> Mask:
        """Train a classifier on features (records, features), and mark the tested records it gets right."""
        model, training = make_pipeline(StandardScaler(), CLASSIFIERS[classifier]()), self.training
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(rows[training], self.classes[training])
        return np.asarray(model.predict(rows[self.tested]) == self.classes[self.tested])

    def accuracy(self, hits: Mask, weights: Numbers | float = 1.0) -> float:
        """Return the balanced accuracy of `hits`, shape (tested,), which is the mean over classes."""
        classes = self.classes[self.tested]
        return float(np.mean(np.bincount(classes, hits * weights) / np.bincount(classes, hits * 0 + weights)))

    def inner(self) -> Classification:
        """Split the training records in two, for choices that must not see the tested ones."""
        held = np.zeros_like(self.learning)
        for kind in np.unique(self.classes[self.learning]):
            held[np.flatnonzero(self.learning & (self.classes == kind))[::2]] = True
        return Classification(self.classes, self.learning & ~held, held)


def select(task: Classification, classifier: str, rows: Numbers) -> tuple[list[int], list[int], list[int]]:
    """Return all features in the order of forward selection, its best prefix, and that after backward selection."""
    inner = task.inner()

    def accuracy(chosen: list[int]) -> float:
        return inner.accuracy(inner.hits(classifier, rows[:, chosen]))

    order: list[int] = []
    while left := [feature for feature in range(rows.shape[1]) if feature not in order]:
        order = max(([*order, feature] for feature in left), key=accuracy)
    best = forward = max((order[: count + 1] for count in range(len(order))), key=accuracy)
    while len(best) > 1:
        fewer = max(([other for other in best if other != feature] for feature in best), key=accuracy)
        if accuracy(fewer) < accuracy(best):
            break
        best = fewer
    return order, forward, best


@dataclass(frozen=True, slots=True)
class AccuracyFall:
    """An accuracy before and after a method."""

    before: float
    after: float
    by: Estimate

    @classmethod
    def of(cls, task: Classification, before: Mask, after: Mask, patients: NDArray[np.str_]) -> Self:
        """Compare the hits (tested,) before and after. The interval resamples `patients`, shape (records,)."""
        by = estimate(
            lambda w: task.accuracy(before, w) - task.accuracy(after, w), patients[task.tested].tolist()
        )
        return cls(task.accuracy(before), task.accuracy(after), by)


@dataclass(frozen=True, slots=True)
class GainRatio:
    """The accuracy that an attacker loses, divided by the accuracy that the diagnosis loses."""

    private: AccuracyFall
    diagnosis: AccuracyFall
    ratio: float | None

    @classmethod
    def of(cls, private: AccuracyFall, diagnosis: AccuracyFall) -> Self:
        """The ratio is None unless the interval of the diagnosis's fall lies above zero."""
        fell = diagnosis.by.interval is not None and diagnosis.by.interval[0] > 0
        return cls(private, diagnosis, private.by.value / diagnosis.by.value if fell else None)
