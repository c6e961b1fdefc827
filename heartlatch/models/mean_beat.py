"""Averages the beats that the gate accepts, and resamples the mean beat into a view: the input of the encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import Frame
from heartlatch.models import gate
from heartlatch.models.half_beats import HEAD_S, STEP_S, TAIL_S, HalfBeats, Wave, interpolate

TIMES_S = np.concatenate([np.arange(-260, -60, 8), np.arange(-60, 80, 4), np.arange(80, 465, 8)]) / 1000
"""The times of a view's samples, from the R-peak and at the usual heart rate. They are densest in the QRS."""

USUAL_RR_S = 0.8
RR_RANGE_S = (0.4, 1.3)  # past these the QT interval no longer follows
QRS_END_S = 0.05
QT_EXPONENT = 0.45  # interpolate Fridericia's third and Bazett's half

# The detector takes the earlier of two opposite waves for the R unless the later is three times larger.
# Within a factor of two of that boundary, another day may tip it the other way.
_OPPOSITE_BEFORE, _OPPOSITE_AFTER = 1 / 6, 3 / 2
_QRS_STEPS = 17  # from the R-peak, within which an opposite wave must lie

_PEAK = len(TAIL_S) - 1
_SEAM = np.exp(-np.square(np.concatenate([TAIL_S[:-1], HEAD_S]) / 0.02)) / 2
_SEAM[_PEAK:] *= -1
_PR_LEVEL = np.zeros_like(_SEAM)  # weights that average the PR segment
_PR_LEVEL[_PEAK - 25 : _PEAK - 14] = 1 / 11


class Orientation(NamedTuple):
    """A mean beat's wave, upright or inverted, with the fractional index that is taken for its R-peak."""

    wave: Wave
    peak: float
    rr: float


@dataclass(frozen=True, slots=True, eq=False)
class MeanBeat:
    """The weighted mean of the half beats that the gate accepts."""

    wave: Wave  # a value every `STEP_S`, over `TAIL_S` and then `HEAD_S`, on an arbitrary scale
    rr: float  # seconds
    beats: int  # how many went into it

    @classmethod
    def of(cls, frames: Sequence[Frame]) -> Self | None:
        """Gate and average some frames. Return None if the gate accepts no beat."""
        return cls.of_each([frames])[0]

    @classmethod
    def of_each(cls, groups: Sequence[Sequence[Frame]]) -> list[Self | None]:
        """Do the same for many groups of frames, in far less time than one by one."""
        mean_beats = cls._average(HalfBeats.of(*filter(None, groups))) if any(groups) else iter(())
        return [next(mean_beats) if group else None for group in groups]

    @classmethod
    def _average(cls, half_beats: HalfBeats) -> Iterator[Self | None]:
        heads, tails = gate.weights(half_beats)
        beats = np.minimum((heads > 0).sum(axis=1), (tails > 0).sum(axis=1))
        head, tail = _mean(half_beats.heads, heads), _mean(half_beats.tails, tails)
        # Head and tail come from different beats, whose R waves differ in height.
        waves = np.hstack([tail[:, :-1], head]) + (head[:, :1] - tail[:, -1:]) * _SEAM
        rrs = _mean(half_beats.rr[..., None], heads + tails).ravel().tolist()
        for wave, rr, count in zip(waves, rrs, beats.tolist(), strict=True):
            yield cls(wave, rr, count) if count else None

    def view(self) -> Wave:
        """Return the view of the upright beat, of shape (len(TIMES_S) + 1,)."""
        return np.asarray(views([Orientation(self.wave, _PEAK, self.rr)])[0])

    def orientations(self) -> list[Orientation]:
        """List the upright beat and, for a biphasic QRS, the inverted ones that the detector might have chosen."""
        wave = self.wave - self.wave.dot(_PR_LEVEL)
        orientations = [Orientation(self.wave, _PEAK, self.rr)]
        for start, size in ((_PEAK - _QRS_STEPS, _OPPOSITE_BEFORE), (_PEAK + 1, _OPPOSITE_AFTER)):
            trough = start + int(wave[start : start + _QRS_STEPS].argmin())
            left, middle, right = (-wave[trough - 1 : trough + 2]).tolist()
            if middle > max(size * wave[_PEAK], left, right):
                orientations.append(
                    Orientation(-wave, trough + (right - left) / (2 * middle - left - right) / 2, self.rr)
                )
        return orientations


def views(orientations: Sequence[Orientation]) -> Wave:
    """Return (orientations, len(TIMES_S) + 1): each beat at zero mean and unit power, then its log RR."""
    waves, peaks, rrs = map(np.array, zip(*orientations, strict=True))
    pace = rrs[:, None].clip(*RR_RANGE_S) / USUAL_RR_S
    times = TIMES_S + np.maximum(TIMES_S - QRS_END_S, 0) * (pace**QT_EXPONENT - 1)
    return np.hstack([unit_power(interpolate(waves, peaks[:, None] + times / STEP_S)), np.log(pace)])


def _mean(rows: Wave, weights: Wave) -> Wave:
    return np.asarray(
        (weights[:, None] @ rows)[:, 0] / (weights.sum(axis=1, keepdims=True, dtype=float) + 1e-300)
    )


def unit_power(rows: Wave) -> NDArray[np.float64]:
    """Scale each row to zero mean and unit power."""
    rows = rows - rows.mean(axis=-1, keepdims=True)
    return np.asarray(rows / np.sqrt(np.square(rows).mean(axis=-1, keepdims=True) + 1e-30))
