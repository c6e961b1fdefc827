"""What a time column says: the rate, and where the recording has holes.

Many programs note when samples arrive, and not when they were taken. Such times run early and late, but always come
back to one line. A hole is therefore a jump that lasts.
"""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from heartlatch.drivers.recordings.rates import rate_from, units_in
from heartlatch.ecg.signal import Samples

type Mask = NDArray[np.bool_]

TIME_NAME = re.compile(r"time|zeit|temps|tiempo|tempo|tijd|elapsed|^ts?\b", re.IGNORECASE)
CATCH_UP_S = 5.0  # within which late samples have made up for their delay
_HOLE_STEPS = 3.5  # times the longest usual step
_LATE_SAMPLES = 250  # by which a time that was noted on arrival can lag, with nothing lost
_LEAST_JITTER_S = 0.1  # allowed to a clock that is seen to jitter at all: two of Bluetooth's usual intervals
_LASTING_SHARE = 0.25  # of a jump, which must remain beyond all jitter if it is a hole
_TREND_ROWS = 64  # over which even a jittered time moves on


@dataclass(frozen=True, slots=True)
class TimeColumn:
    """The rate in Hz, the mean step in the column's own unit, and how uneven the steps are."""

    rate: float
    step: float
    jitter: float

    def holes(self, column: Samples) -> Mask:
        """Mark the rows that come after a hole, in a mask of the column's shape (rows,)."""
        return np.concatenate([[False], _holes(column, self.step, self.rate)])[: len(column)]


def is_counter(column: Samples) -> bool:
    """Whether a column is a clock or a counter: it moves on, and goes back only to wrap or to be set."""
    steps = np.diff(column[~np.isnan(column)])
    return int(np.sum(steps > 0)) >= max(2, 10 * int(np.sum(steps < 0)))


def is_named_clock(name: str, column: Samples) -> bool:
    """Whether a column that is named as a time moves on, however much it jitters from row to row."""
    return bool(TIME_NAME.search(name)) and (is_counter(column) or is_counter(column[::_TREND_ROWS]))


def read_time_column(name: str, column: Samples, signal: Mask) -> TimeColumn | None:
    """Time the rows that `signal` marks, or return None for a mere counter. Arrays have shape (rows,)."""
    steps, units = np.diff(column), units_in(name)
    if not (np.any(steps > 0) and (units or TIME_NAME.search(name) or np.mean(steps > 0) > 0.4)):
        return None
    longest = _longest(steps)
    usual = steps[~np.isnan(steps) & ~_jumps(column)]
    if not len(usual) or (step := float(usual.mean())) <= 0:
        return None
    if round(step, 2) == 1 and units[-1:] in ([], [1.0]):
        return None  # a row counter looks just like milliseconds at 1,000 Hz
    for _ in range(3):  # the holes are found by the step, and the step is measured between the holes
        holes = _holes(column, step, rate_from(step, units) or _LATE_SAMPLES)
        timed = ~holes & ~np.isnan(steps) & signal[1:]
        if not (step := _fitted_step(steps[timed], holes.cumsum()[timed])) > 0:
            return None
    rate = rate_from(step, units)
    return TimeColumn(rate, step, longest / step) if rate else None


def _longest(steps: Samples) -> float:
    """The longest of the usual steps."""
    return float(np.quantile(steps[steps > 0], 0.99, method="lower"))


def _fitted_step(steps: Samples, runs: NDArray[np.intp]) -> float:
    """Fit parallel lines through the times, one for each run between holes, and return their slope.

    This averages jitter away. Rows that repeat a time do not count. Both arrays have the shape (steps,).
    """
    rows = np.flatnonzero(steps)
    runs, times = runs[rows], steps.cumsum()[rows]
    centred = rows - np.bincount(runs, rows)[runs] / np.bincount(runs)[runs]
    return float(centred @ times / (centred @ centred)) if centred.any() else 0.0


def _jumps(column: Samples) -> Mask:
    """Mark the steps that are out of the ordinary for this column, in a mask of shape (rows - 1,)."""
    steps = np.diff(column)
    if not np.any(steps > 0):
        return steps < 0
    longest = _longest(steps)
    mean = steps[(steps >= 0) & (steps <= longest)].mean()
    uneven = longest > _HOLE_STEPS * mean
    back = -steps[(steps < 0) & (steps > -_furthest(column))]
    reach = np.quantile(back, 0.9) if len(back) > 2 else 0.0  # only times of arrival keep going back
    ahead = max(_HOLE_STEPS * max(longest, reach), uneven * _LATE_SAMPLES * mean)
    return np.asarray((steps > ahead) | (steps < -max(longest * uneven, _HOLE_STEPS * reach)))


def _furthest(column: Samples) -> float:
    """The most by which a time can be early or late. A counter that wraps goes back further."""
    return float(np.nanmax(column) - np.nanmin(column)) / 8


def _holes(column: Samples, step: float, rate: float) -> Mask:
    """Mark the jumps after which the times stay off their earlier line, in a mask of shape (rows - 1,)."""
    import pandas as pd

    steps, second = np.diff(column), step * rate
    size, jumps = np.abs(steps - step), _jumps(column)
    long = size > _LEAST_JITTER_S * second
    if not (jumps | long).any():
        return jumps
    window = max(round(CATCH_UP_S * rate), 1)
    delay = pd.Series(column - step * np.arange(len(column)))
    before, after = delay.rolling(window, 1), delay[::-1].rolling(window, 1)
    later = after.min().to_numpy()[-2::-1] - before.max().to_numpy()[:-1]
    earlier = before.min().to_numpy()[:-1] - after.max().to_numpy()[-2::-1]
    lasting = np.where(steps > 0, later, earlier) > _LASTING_SHARE * size
    lasting |= jumps & (size > min(CATCH_UP_S * second, _furthest(column)))
    hurried = (
        np.sum(steps < step / 2) > 2 and jumps.sum() > len(steps) / rate
    )  # a jump a second, each made up for
    jitters = hurried or np.sum(jumps & ~lasting) > 2
    return np.asarray(lasting & (long if jitters else jumps | (long & (steps > 0))))
