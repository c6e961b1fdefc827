"""A portrait: the mean of the beats that the gate accepts, on a time axis corrected for heart rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from heartlatch.ecg.frames import Frame
from heartlatch.models import gate
from heartlatch.models.halves import HEAD_S, STEP_S, TAIL_S, Halves, Wave, between

TIMES_S = np.concatenate([np.arange(-260, -60, 8), np.arange(-60, 80, 4), np.arange(80, 465, 8)]) / 1000
"""Where a portrait is sampled, from its R-peak and at the usual heart rate: finest across the QRS."""

USUAL_RR_S = 0.8
RR_RANGE_S = (0.4, 1.3)  # past these the QT interval no longer follows
QRS_END_S = 0.05
QT_EXPONENT = 0.45  # between Fridericia's third and Bazett's half

# The detector takes the earlier of two opposite waves for the R unless the later is three times larger.
# Within a factor of two of that boundary, another day may tip it the other way.
_RIVAL_BEFORE, _RIVAL_AFTER = 1 / 6, 3 / 2
_RIVAL_STEPS = 17  # a rival wave lies within the QRS

_PEAK = len(TAIL_S) - 1
_SEAM = np.exp(-np.square(np.concatenate([TAIL_S[:-1], HEAD_S]) / 0.02)) / 2
_SEAM[_PEAK:] *= -1
_PR_SEGMENT = slice(_PEAK - 25, _PEAK - 14)


@dataclass(frozen=True, slots=True, eq=False)
class Portrait:
    """One mean beat."""

    wave: Wave  # in real time, around its R-peak
    rr: float
    beats: int  # how many went into it

    @classmethod
    def of(cls, frames: Sequence[Frame]) -> Self | None:
        """Gate and average some frames; None if the gate accepts no beat."""
        if not frames:
            return None
        halves = Halves.of(frames)
        heads, tails = gate.weights(halves)
        if not (beats := min(np.count_nonzero(heads), np.count_nonzero(tails))):
            return None
        head, tail = heads @ halves.heads / heads.sum(), tails @ halves.tails / tails.sum()
        # The halves come from different beats, whose R waves differ in height.
        wave = np.concatenate([tail[:-1], head]) + (head[0] - tail[-1]) * _SEAM
        return cls(wave, float((heads + tails) @ halves.rr / (heads + tails).sum()), int(beats))

    def view(self) -> Wave:
        """What the encoder sees: the beat at `TIMES_S` with zero mean and unit power, then its log RR."""
        return self._view(self.wave, _PEAK)

    def views(self) -> Wave:
        """That view and, for a biphasic QRS, the upside-down ones that the detector might have chosen."""
        wave = self.wave - self.wave[_PR_SEGMENT].mean()
        views = [self.view()]
        for start, size in ((_PEAK - _RIVAL_STEPS, _RIVAL_BEFORE), (_PEAK + 1, _RIVAL_AFTER)):
            trough = start + int(wave[start : start + _RIVAL_STEPS].argmin())
            left, middle, right = -wave[trough - 1 : trough + 2]
            if middle > max(size * wave[_PEAK], left, right):
                views.append(self._view(-wave, trough + (right - left) / (2 * middle - left - right) / 2))
        return np.array(views)

    def _view(self, wave: Wave, peak: float) -> Wave:
        pace = min(max(self.rr, RR_RANGE_S[0]), RR_RANGE_S[1]) / USUAL_RR_S
        times = TIMES_S + np.maximum(TIMES_S - QRS_END_S, 0) * (pace**QT_EXPONENT - 1)
        return np.append(standardised(between(wave[None], peak + times[None] / STEP_S)), np.log(pace))


def standardised(rows: Wave) -> Wave:
    """Each row with zero mean and unit power."""
    rows = rows - rows.mean(axis=-1, keepdims=True)
    return np.asarray(rows / np.sqrt(np.square(rows).mean(axis=-1, keepdims=True) + 1e-30))
