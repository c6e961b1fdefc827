"""Converts a false-accept rate into a threshold on scores, from how strangers scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.errors import HeartlatchError

MIN_PEOPLE = 20  # fewer make too few close pairs to show a tail
CONFIDENCE = 0.9  # that the 1 % point is high enough, over other draws of as many people
SLOPE_CONFIDENCE = 0.75  # lower: the slope rests on single pairs, whose variance resampling people triples
RESAMPLES = 300
LIKENESS_SLACK = 0.08  # galleries of a few dozen people on one sensor differ by this much


@dataclass(frozen=True, slots=True)
class Calibration:
    """The tail of strangers' scores, which falls tenfold for each `per_decade`.

    It belongs to one encoder. `dataclasses.asdict` makes it JSON and `Calibration(**values)` reads it back.
    `LearnedMatcher.calibrated` fits one to a site's own people.
    """

    one_in_100: float  # the score that 1 % of whole attempts by a stranger reach against one person
    per_decade: float
    likeness: float  # a `LearnedGallery.likeness` above this raises the thresholds by as much
    people: int

    def __post_init__(self) -> None:
        if not (math.isfinite(self.one_in_100 + self.likeness + self.per_decade) and self.per_decade > 0):
            raise HeartlatchError("The calibration is damaged. Run `heartlatch calibrate` again.")

    def threshold(self, rate: float) -> float:
        """Return the score that this share of strangers' attempts reach against one person."""
        return self.one_in_100 + self.per_decade * math.log10(0.01 / rate) if rate > 0 else math.inf

    @classmethod
    def fit(cls, scores: Sequence[float], pairs: Sequence[tuple[str, str]], likeness: float) -> Self:
        """Fit to the best score of each attempt. Its pair names who made the attempt, and against whom.

        Scores that share a person are not independent, so the confidence limits come from resampling people.
        """
        names, people = np.unique(np.array(pairs, str).reshape(-1, 2), return_inverse=True)
        people = people.reshape(-1, 2)
        if (count := min(len(set(column)) for column in people.T)) < MIN_PEOPLE:
            raise HeartlatchError(
                f"Calibration needs {MIN_PEOPLE} people with usable recordings, and there are {count}. "
                "Names that share a heartbeat count as one. The present thresholds stay in force."
            )
        order = np.argsort(scores)[::-1]
        ranked, people = np.asarray(scores, float)[order], people[order]
        draws = np.random.default_rng(0).multinomial(len(names), [1 / len(names)] * len(names), RESAMPLES)
        points, slopes = np.transpose([_tail(ranked, draw[people].prod(axis=1)) for draw in draws])
        one_in_100, per_decade = np.quantile(points, CONFIDENCE), np.quantile(slopes, SLOPE_CONFIDENCE)
        return cls(float(one_in_100), float(per_decade), likeness + LIKENESS_SLACK, count)


def _tail(ranked: NDArray[np.float64], counts: NDArray[np.int64]) -> tuple[float, float]:
    """Return the 1 % point and the tail's slope, given descending scores and how often each occurs."""
    edge = np.searchsorted(np.cumsum(counts), counts.sum() / 100)
    excess = counts[:edge] @ (ranked[:edge] - ranked[edge]) / max(counts[:edge].sum(), 1)
    return float(ranked[edge]), float(excess * math.log(10))
