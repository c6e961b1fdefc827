"""What a time column says: the rate, and where the recording has holes."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.signal import MAX_RATE_HZ, MIN_RATE_HZ, Samples

_UNITS = {
    1.0: "s|secs?|seconds?",
    1e3: r"ms|msec|millis\w*",
    1e6: r"[uµμ]s|usec|micros\w*",
    1e9: r"ns|nanos\w*",
}
TIME_NAME = re.compile(r"time|zeit|temps|tiempo|tempo|tijd|elapsed|^ts?\b", re.IGNORECASE)
_HOLE_STEPS = 3.5  # times the longest usual step
_LATE_SAMPLES = 250  # by which a time that was noted on arrival can lag, with nothing lost


@dataclass(frozen=True, slots=True, eq=False)
class TimeColumn:
    """The rate in Hz, a mask of shape (rows,) for the rows after a hole, and how uneven the steps are."""

    rate: float
    holes: NDArray[np.bool_]
    jitter: float


def is_counter(column: Samples) -> bool:
    """Whether a column is a clock or a counter: it moves on, and goes back only to wrap or to be set."""
    steps = np.diff(column[~np.isnan(column)])
    return int(np.sum(steps > 0)) >= max(2, 10 * int(np.sum(steps < 0)))


def read_time_column(name: str, column: Samples, signal: NDArray[np.bool_]) -> TimeColumn | None:
    """Time the rows that `signal` marks, or return None for a mere counter. Arrays have shape (rows,)."""
    steps = np.diff(column)
    units = [
        per_s for per_s, unit in _UNITS.items() if re.search(rf"(?<![a-z])({unit})(?![a-z])", name.lower())
    ]
    if not (np.any(steps > 0) and (units or TIME_NAME.search(name) or np.mean(steps > 0) > 0.4)):
        return None
    longest = np.quantile(steps[steps > 0], 0.99, method="lower")
    mean = steps[(steps >= 0) & (steps <= longest)].mean()
    uneven = longest > _HOLE_STEPS * mean
    holes = (steps < -longest * uneven) | (steps > max(_HOLE_STEPS * longest, uneven * _LATE_SAMPLES * mean))
    timed = steps[~holes & ~np.isnan(steps) & signal[1:]]
    if len(ticks := np.flatnonzero(timed)) < 2:
        return None
    step = timed[ticks[0] + 1 : ticks[-1] + 1].mean()  # from tick to tick, where rows share a time
    if step <= 0 or (round(step, 2) == 1 and not units):
        return None  # a row counter looks just like milliseconds at 1,000 Hz
    rates = [round(float(per_s / step), 3) for per_s in units[-1:] or _UNITS]
    usable = [rate for rate in rates if units or MIN_RATE_HZ <= rate <= MAX_RATE_HZ]  # one unit at most fits
    return TimeColumn(usable[0], np.concatenate([[False], holes]), float(longest / mean)) if usable else None
