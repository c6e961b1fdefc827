"""Error rates, with confidence intervals bootstrapped over people."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000
CONFIDENCE = 0.95
FEWEST_PEOPLE = 10  # with fewer, one of them moves a figure by more than its target allows
FEWEST_EVENTS = 3  # that a rate must be expected to cause, for a count of none to show that it holds

type Numbers = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Estimate:
    """A measured figure. It has no interval if every resample gives the same value."""

    value: float
    interval: tuple[float, float] | None = None
    count: int | None = None
    of: int | None = None
    too_few: bool = False  # whether the sample is too small for the figure to mean anything

    def resolving(self, rate: float, trials: int) -> Self:
        """The same figure, marked if so many trials cannot show a rate as small as this."""
        return replace(self, too_few=self.too_few or rate * trials < FEWEST_EVENTS)


def estimate(
    statistic: Callable[[Numbers], float], people: Sequence[str], claims: Sequence[str] | None = None
) -> Estimate:
    """Compute a statistic and its interval. The statistic takes one weight for each trial, shape (trials,).

    `people` says whose each trial is, and `claims` whom it claims to be. One person's trials are alike, so people
    are resampled and not trials. A trial's weight is the number of times its person was drawn, multiplied by that
    of the claimed person if they differ.
    """
    names, indices = np.unique([people, people if claims is None else claims], return_inverse=True)
    person, claim = indices.reshape(2, -1)
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    with np.errstate(invalid="ignore"):  # a draw from few people may leave no trial of some kind
        values = [statistic(drawn[person] * np.where(person == claim, 1.0, drawn[claim])) for drawn in draws]
    low, high = np.nanquantile(values, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    value = float(statistic(np.ones(len(person))))
    return Estimate(value, (low, high) if low < high else None, too_few=len(names) < FEWEST_PEOPLE)


def share(hits: ArrayLike, people: Sequence[str], claims: Sequence[str] | None = None) -> Estimate | None:
    """Estimate the share of true values in `hits`, shape (trials,). Return None if there are no trials."""
    if not people:
        return None
    hit = np.asarray(hits, bool)
    found = estimate(lambda weights: weights[hit].sum() / weights.sum(), people, claims)
    return replace(found, count=int(hit.sum()), of=len(hit))


def median(values: ArrayLike, people: Sequence[str]) -> Estimate:
    """Estimate the median of `values`, shape (trials,)."""
    return estimate(lambda weights: float(np.median(np.repeat(values, weights.astype(int)))), people)


class ErrorCurve:
    """The two error rates at every threshold.

    Scores, `genuine` and weights have shape (trials,). A score of minus infinity is a failure to enrol or to
    acquire, and no threshold accepts it.
    """

    def __init__(self, scores: ArrayLike, genuine: ArrayLike) -> None:
        self._genuine = np.asarray(genuine, bool)
        self._levels, self._level = np.unique(np.asarray(scores, float), return_inverse=True)

    def rates(self, weights: Numbers | float = 1.0) -> tuple[Numbers, Numbers]:
        """Return FMR and FNMR, each of shape (thresholds,), from the loosest threshold to the strictest."""
        impostors, genuine = (
            np.append(0, np.bincount(self._level, weights * kind).cumsum())
            for kind in (~self._genuine, self._genuine)
        )
        first = int(np.isneginf(self._levels[0]))
        return 1 - impostors[first:] / impostors[-1], genuine[first:] / genuine[-1]

    def eer(self, weights: Numbers | float = 1.0) -> float:
        """The equal error rate, interpolated between the two thresholds that straddle it."""
        fmr, fnmr = self.rates(weights)
        return float(np.interp(0, fnmr - fmr, fnmr)) if np.isfinite(fmr[0] + fnmr[0]) else np.nan

    def fnmr_at(self, limit: float, weights: Numbers | float = 1.0) -> float:
        """The least FNMR of any threshold whose FMR is within the limit."""
        fmr, fnmr = self.rates(weights)
        return float(fnmr[np.argmax(fmr.round(12) <= limit)]) if np.isfinite(fmr[0]) else np.nan

    def auc(self, weights: Numbers | float = 1.0) -> float:
        """The area under the ROC curve."""
        fmr, fnmr = self.rates(weights)
        return float(-np.trapezoid(1 - fnmr, fmr))  # the FMR falls along the curve
