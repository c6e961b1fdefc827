"""Calibration: the score that holds strangers to a stated rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.errors import HeartlatchError

MIN_PEOPLE = 20  # fewer make too few close pairs to show a tail
TAIL_SHARE = 0.05  # of strangers' scores, which the exponential is fitted to
CONFIDENCE = 0.9  # that the threshold is high enough, over other draws of as many people
RESAMPLES = 300


@dataclass(frozen=True, slots=True)
class Calibration:
    """The tail of strangers' scores, which falls tenfold for each `per_decade`.

    It belongs to one encoder. `dataclasses.asdict` makes it JSON and `Calibration(**values)` reads it back.
    `LearnedMatcher.calibrated` fits one to a site's own people.
    """

    one_in_100: float  # the score that 1 % of whole attempts by a stranger reach against one person
    per_decade: float
    likeness: float  # how alike the enrolled people were, by `heartlatch.models.learned.likeness`
    people: int

    def __post_init__(self) -> None:
        if not (math.isfinite(self.one_in_100 + self.likeness + self.per_decade) and self.per_decade > 0):
            raise HeartlatchError("The calibration is damaged. Run `heartlatch calibrate` again.")

    def threshold(self, rate: float) -> float:
        """The score that an attempt by a stranger reaches against one person at this rate."""
        return self.one_in_100 + self.per_decade * math.log10(0.01 / rate) if rate > 0 else math.inf

    @classmethod
    def fit(cls, scores: Sequence[float], pairs: Sequence[tuple[str, str]], likeness: float) -> Self:
        """Fit to the best score of each attempt by one person against another, who make its pair.

        Scores that share a person are not independent, so the confidence limits come from resampling people.
        """
        names, people = np.unique(np.array(pairs, str).reshape(-1, 2), return_inverse=True)
        people = people.reshape(-1, 2)
        if (count := min(len(set(column)) for column in people.T)) < MIN_PEOPLE:
            raise HeartlatchError(
                f"Calibration needs {MIN_PEOPLE} people with usable recordings, and there are {count}. "
                "The present thresholds stay in force."
            )
        order = np.argsort(scores)[::-1]
        ranked, people = np.asarray(scores, float)[order], people[order]
        draws = np.random.default_rng(0).multinomial(len(names), [1 / len(names)] * len(names), RESAMPLES)
        tails = [_tail(ranked, draw[people].prod(axis=1)) for draw in draws]
        one_in_100, per_decade = np.quantile(tails, CONFIDENCE, axis=0).tolist()
        return cls(one_in_100, per_decade, likeness, count)


def _tail(ranked: NDArray[np.float64], counts: NDArray[np.int64]) -> tuple[float, float]:
    """The 1 % point and the slope of falling scores, each of which occurs so many times."""
    share = np.cumsum(counts) / counts.sum()
    edge, one_in_100 = np.searchsorted(share, [TAIL_SHARE, 0.01])
    excess = np.average(ranked[: edge + 1] - ranked[edge], weights=counts[: edge + 1])
    return float(ranked[one_in_100]), float(excess * math.log(10))
