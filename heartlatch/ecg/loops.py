"""Tell one beat played over and over from a steady heart.

No heart holds both its timing and its height: a pacemaker fixes the first, but breathing still moves
the second. This catches a stuck sensor or a patient simulator. It does not catch a longer recording.
"""

import math
from collections import deque
from itertools import accumulate
from statistics import fmean, median
from typing import NamedTuple

from heartlatch.ecg.frames import Frame
from heartlatch.ecg.signal import Samples

WINDOW_BEATS = 24  # several breaths

# Copies vary by no more than a floor plus what noise and drift explain. Sizes are shares of the QRS height.
RR_FLOOR_S, RR_PER_NOISE_S, RR_CEILING_S = 0.0006, 0.1, 0.004
HEIGHT_FLOOR, HEIGHT_PER_NOISE, HEIGHT_PER_DRIFT = 0.01, 6.0, 6.0

# An exact copy differs only by where the samples fall. Two in a row condemn the rest of the touch.
EXACT_RR_S, EXACT_CHANGE = 0.0003, 0.002


class _Beat(NamedTuple):
    rr: float
    top: float
    drift: float  # how far its slow waves moved from those of the beat before
    noise: float  # and its fast ones


def _spread(values: tuple[float, ...]) -> float:
    """The range of the middle half, or of all when there are few."""
    ordered, outer = sorted(values), (len(values) - 1) // 4
    return ordered[-1 - outer] - ordered[outer]


def _wander(rrs: tuple[float, ...]) -> float:
    """How far the beats stray from a metronome. A heart's small changes add up; those of noise do not."""
    usual = median(rrs)
    regular = [rr for rr in rrs if abs(rr - usual) <= 2 * RR_CEILING_S]
    period = fmean(regular)
    lateness = list(accumulate(rr - period for rr in regular))
    return max(lateness) - min(lateness)


def _distance(one: Samples, other: Samples) -> float:
    difference = one - other
    return math.sqrt(difference.dot(difference))


class LoopWatch:
    """Watches the beats of one touch."""

    def __init__(self) -> None:
        self._beats: deque[_Beat] = deque(maxlen=WINDOW_BEATS)
        self._waves: tuple[Samples, Samples] | None = None
        self._exact_copies = 0

    def repeats(self, frame: Frame, height: float, slow: Samples, fast: Samples) -> bool:
        """Whether this beat is a copy, given the slow and fast parts of what follows its QRS."""
        last_slow, last_fast = self._waves or (slow, fast)
        self._waves = slow, fast
        beat = _Beat(frame.rr, float(frame.slots[0]), _distance(slow, last_slow), _distance(fast, last_fast))
        if self._beats and self._exact_copies < 2:
            last = self._beats[-1]
            change = max(beat.drift, beat.noise, abs(beat.top - last.top) / height)
            exact = change < EXACT_CHANGE and abs(beat.rr - last.rr) < EXACT_RR_S
            self._exact_copies = self._exact_copies + 1 if exact else 0
        self._beats.append(beat)
        return self._exact_copies > 0 or (len(self._beats) > 2 and self._is_too_steady(height))

    def _is_too_steady(self, height: float) -> bool:
        rrs, tops, drifts, noises = zip(*self._beats, strict=True)
        if _spread(rrs) > RR_CEILING_S:
            return False
        timing, drift, noise = _wander(rrs), median(drifts[1:]), median(noises[1:])
        leeway = HEIGHT_FLOOR + HEIGHT_PER_NOISE * noise + HEIGHT_PER_DRIFT * drift * (timing < RR_FLOOR_S)
        return (
            timing < min(RR_FLOOR_S + RR_PER_NOISE_S * noise, RR_CEILING_S)
            and _spread(tops) < leeway * height
        )
