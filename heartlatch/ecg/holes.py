"""Holes: short stretches of known length that a link has lost. They are filled in, so that time stays right.

Between two QRS an ECG is so slow that a straight line can stand in for a few samples. On a QRS it cannot.
"""

from collections import deque
from functools import lru_cache

import numpy as np

from heartlatch.ecg.signal import MAINS_HZ, Samples

HISTORY_S = 0.4  # before a hole, from which the mains hum is measured
BRIEF_S = 0.045  # a longer hole could hide a P wave or a QRS, and spoils its beat wherever it lies
# Nobody can take another's place in so short a time, which one of Polar's messages fits. More than this within
# `_WINDOW_S` is a gap, so that a row of holes cannot hide a change of hands either.
MOST_LOST_S = 0.6
_WINDOW_S = 2.0
_KEPT_S = 5.0  # no frame that is still to come reaches further back
_QRS_S = 0.04  # to each side of an R-peak
_MOST_OF_QRS_S = 0.006  # that may be missing; a straight line is that close to any wave
_MOST_OF_FRAME = 0.15


class Holes:
    """The latest holes of one signal. Positions are sample numbers."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._spans: deque[tuple[int, int]] = deque()

    def admits(self, start: int, count: int) -> bool:
        """Whether so many more samples may be filled in from here."""
        stop = start + count
        return count + sum(self._within(stop - _WINDOW_S * self._rate, stop)) <= MOST_LOST_S * self._rate

    def add(self, start: int, count: int) -> None:
        """Note that these samples were filled in."""
        self._spans.append((start, start + count))
        while self._spans[0][1] < start - _KEPT_S * self._rate:
            self._spans.popleft()

    def spoil(self, first: float, second: float) -> bool:
        """Whether too much is missing of the frame between these two R-peaks."""
        if not self._spans:
            return False
        rate, reach = self._rate, _QRS_S * self._rate
        return (
            any(sum(self._within(r - reach, r + reach)) > _MOST_OF_QRS_S * rate for r in (first, second))
            or max(self._within(first - 2.5 * reach, second), default=0) > BRIEF_S * rate
            or self.fill_much_of(first, second)
        )

    def fill_much_of(self, start: float, stop: float) -> bool:
        """Whether they make up much of this stretch."""
        return sum(self._within(start, stop)) > _MOST_OF_FRAME * (stop - start)

    def _within(self, start: float, stop: float) -> list[float]:
        """The lengths of the holes' parts that lie in this stretch."""
        return [
            min(end, stop) - max(begin, start) for begin, end in self._spans if begin < stop and end > start
        ]


def filling(before: Samples, count: int, after: float, rate: float) -> Samples:
    """Make `count` samples that lead from the last of `before` to `after`: a straight line, and the mains hum.

    The filters cancel only a steady hum, so a pause in it would come through them as a wave.
    """
    hum = np.zeros(count + 2)
    if len(before) >= (history := round(HISTORY_S * rate)):
        hum = _mains(np.arange(count + 2.0), rate) @ (_hum_fit(rate) @ np.diff(before[-history:]))
    return np.asarray(np.linspace(before[-1] - hum[0], after - hum[-1], count + 2) + hum)[1:-1]


def _mains(positions: Samples, rate: float) -> Samples:
    """Return the cosine and the sine of each mains frequency, as (positions, 4)."""
    phases = 2 * np.pi * np.outer(positions, MAINS_HZ) / rate
    return np.hstack([np.cos(phases), np.sin(phases)])


@lru_cache(maxsize=32)
def _hum_fit(rate: float) -> Samples:
    """Build the matrix that takes the differences of the last `HISTORY_S` to the weights of `_mains`."""
    steps = np.diff(_mains(np.arange(1.0 - round(HISTORY_S * rate), 1), rate), axis=0)
    taper = np.hanning(len(steps) + 2)[1:-1] ** 0.5  # so that a QRS at either end is not taken for hum
    return np.asarray(np.linalg.pinv(steps * taper[:, None], rcond=0.05) * taper)
