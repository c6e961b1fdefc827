"""Converts a score into a log likelihood ratio, and a false-accept rate into a threshold on that ratio.

The ratio says, in nats, how much likelier some beats are if they are the enrolled person's than if they are a
stranger's. `training.matcher` fits both conversions on people whom the encoder never saw.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.errors import HeartlatchError

DECADES = (0.5, 1, 2, 3, 4, 5)  # the false-accept rates that are measured, from 1 in 3 down to 1 in 100,000
NATS_PER_DECADE = math.log(10)  # by which the threshold rises beyond them, as it does for any true ratio
TERMS = ("constant", "score", "1/beats", "1/days", "score/days", "excess error")
MOST_DAYS = 3  # in a tree on which the ratio was measured; more count as this many

MIN_PEOPLE = 20  # fewer make too few close pairs to show a tail
CONFIDENCE = 0.9  # that a site's 1 % point is high enough, over other draws of as many people
RESAMPLES = 300

type Numbers = NDArray[np.floating]


class Evidence(NamedTuple):
    """What a ratio rests on. The fields are arrays that broadcast, or single numbers."""

    scores: Numbers  # of the encoder
    errors: Numbers | float = 0.0  # against the tree's reference beat, in units of its UCL
    beats: Numbers | int = 15  # in the probe
    days: Numbers | float = 1.0  # in the tree

    def terms(self) -> tuple[Numbers | float, ...]:
        """List the `TERMS` of the ratio."""
        scores, errors, beats, days = self
        days = np.minimum(days, MOST_DAYS)
        return 1, scores, 1 / beats, 1 / days, scores / days, np.log(np.maximum(errors, 1))


@dataclass(frozen=True, slots=True)
class Calibration:
    """It belongs to one encoder. `dataclasses.asdict` makes it JSON, and `Calibration(**values)` reads it back."""

    weights: Sequence[float]  # one for each of the `TERMS`
    thresholds: Sequence[
        float
    ]  # for each of the `DECADES`, the ratio that so few of strangers' attempts reach
    people: int = 0  # on whom a site has refitted the thresholds

    def __post_init__(self) -> None:
        whole = len(self.weights) == len(TERMS) and len(self.thresholds) == len(DECADES)
        if not (
            whole
            and np.isfinite([*self.weights, *self.thresholds]).all()
            and min(np.diff(self.thresholds)) > 0
        ):
            raise HeartlatchError("The calibration is damaged. Run `heartlatch calibrate` again.")

    def ratios(self, evidence: Evidence) -> Numbers:
        """Return the log likelihood ratios. Given only scores, it assumes a whole attempt, one day, and no error."""
        return np.asarray(sum(map(operator.mul, self.weights, evidence.terms(), strict=True)))

    def threshold(self, rate: float) -> float:
        """Return the ratio that at most this share of strangers' whole attempts reach against one person."""
        if rate <= 0:
            return math.inf
        decades = -math.log10(rate)
        return float(np.interp(decades, DECADES, self.thresholds)) + NATS_PER_DECADE * max(
            decades - DECADES[-1], 0
        )

    def refitted(self, ratios: Sequence[float], pairs: Sequence[tuple[str, str]]) -> Self:
        """Move all thresholds alike, so that the one for 1 % holds for the best ratios of some strangers' attempts.

        The pair of an attempt names who made it, and against whom. Ratios that share a person are not
        independent, so the confidence limit comes from resampling people.
        """
        names, people = np.unique(np.array(pairs, str).reshape(-1, 2), return_inverse=True)
        people = people.reshape(-1, 2)
        if (count := min(len(set(column)) for column in people.T)) < MIN_PEOPLE:
            raise HeartlatchError(
                f"Calibration needs {MIN_PEOPLE} people with usable recordings, and there are {count}. "
                "Names that share a heartbeat count as one. The present thresholds stay in force."
            )
        order = np.argsort(ratios)[::-1]
        ranked, people = np.asarray(ratios, float)[order], people[order]
        draws = np.random.default_rng(0).multinomial(len(names), [1 / len(names)] * len(names), RESAMPLES)
        tallies = (draw[people].prod(axis=1).cumsum() for draw in draws)
        points = [ranked[np.searchsorted(tally, tally[-1] / 100)] for tally in tallies]
        shift = float(np.quantile(points, CONFIDENCE)) - self.threshold(0.01)
        return replace(self, thresholds=[threshold + shift for threshold in self.thresholds], people=count)
