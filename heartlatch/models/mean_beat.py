"""Averages the beats that the gate accepts, and resamples the mean beat into a view: the input of the encoder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import Frame
from heartlatch.models import gate
from heartlatch.models.half_beats import HEAD_S, STEP_S, TAIL_S, HalfBeats, Wave, interpolate

TIMES_S = np.concatenate([np.arange(-260, -60, 8), np.arange(-60, 80, 4), np.arange(80, 465, 8)]) / 1000
"""The times of a view's samples, from the R-peak and at the usual heart rate. They are densest in the QRS."""

VIEW_SIZE = len(TIMES_S) + 1  # a view ends with the log of its RR interval over the usual one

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
    """Which way up a beat is seen, and the fractional index that is taken for its R-peak."""

    sign: int = 1
    peak: float = _PEAK


class Turned(NamedTuple):
    """A beat's wave and its RR interval in seconds, to be seen in one orientation."""

    wave: Wave
    rr: float
    orientation: Orientation = Orientation()


@dataclass(frozen=True, slots=True, eq=False)
class MeanBeat:
    """The weighted mean of the half beats that the gate accepts."""

    wave: Wave  # a value every `STEP_S`, over `TAIL_S` and then `HEAD_S`, on an arbitrary scale
    rr: float  # seconds
    heads: Wave  # (heads, len(HEAD_S)): those that went into it, on the same scale
    tails: Wave  # (tails, len(TAIL_S))

    @classmethod
    def of(cls, frames: Sequence[Frame]) -> Self | None:
        """Gate and average some frames. Return None if the gate accepts no beat."""
        return cls.of_each([frames])[0]

    @classmethod
    def of_each(
        cls, groups: Sequence[Sequence[Frame]], weigh: Callable[[HalfBeats], gate.Weights] = gate.weights
    ) -> list[Self | None]:
        """Do the same for many groups of frames, in far less time than one by one."""
        if not any(groups):
            return [None] * len(groups)
        half_beats = HalfBeats.of(*filter(None, groups))
        mean_beats = cls._average(half_beats, weigh(half_beats))
        return [next(mean_beats) if group else None for group in groups]

    @classmethod
    def _average(cls, half_beats: HalfBeats, weights: gate.Weights) -> Iterator[Self | None]:
        waves = _joined(_mean(half_beats.heads, weights.heads), _mean(half_beats.tails, weights.tails))
        rrs = _mean(half_beats.rr[..., None], weights.heads + weights.tails).ravel().tolist()
        used_heads, used_tails = weights.heads > 0, weights.tails > 0
        for group, (wave, rr) in enumerate(zip(waves, rrs, strict=True)):
            heads, tails = (
                half_beats.heads[group, used_heads[group]],
                half_beats.tails[group, used_tails[group]],
            )
            yield cls(wave, rr, heads, tails) if len(heads) and len(tails) else None

    @property
    def beats(self) -> int:
        """How many whole beats went into it."""
        return min(len(self.heads), len(self.tails))

    @property
    def latest(self) -> Wave:
        """The wave of the last beat that went into it."""
        return _joined(self.heads[-1], self.tails[-1])

    def view(self) -> Wave:
        """Return the view of the upright beat, of shape (VIEW_SIZE,)."""
        return np.asarray(views([Turned(self.wave, self.rr)])[0])

    def single_views(self, orientation: Orientation = Orientation()) -> Wave:  # noqa: B008
        """Return (beats, VIEW_SIZE): the view of each beat that went into it."""
        waves = _joined(self.heads[-self.beats :], self.tails[-self.beats :])
        return views([Turned(wave, self.rr, orientation) for wave in waves])

    def orientations(self) -> list[Turned]:
        """List the upright beat and, for a biphasic QRS, the inverted ones that the detector might have chosen."""
        wave, orientations = self.wave - self.wave.dot(_PR_LEVEL), [Orientation()]
        for start, size in ((_PEAK - _QRS_STEPS, _OPPOSITE_BEFORE), (_PEAK + 1, _OPPOSITE_AFTER)):
            trough = start + int(wave[start : start + _QRS_STEPS].argmin())
            left, middle, right = (-wave[trough - 1 : trough + 2]).tolist()
            if middle > max(size * wave[_PEAK], left, right):
                orientations.append(
                    Orientation(-1, trough + (right - left) / (2 * middle - left - right) / 2)
                )
        return [Turned(self.wave, self.rr, orientation) for orientation in orientations]


def views(beats: Sequence[Turned]) -> Wave:
    """Return (beats, VIEW_SIZE): each beat at zero mean and unit power, then its log RR."""
    waves, rrs, orientations = map(np.array, zip(*beats, strict=True))
    signs, peaks = orientations[:, :1], orientations[:, 1:]
    pace = rrs[:, None].clip(*RR_RANGE_S) / USUAL_RR_S
    times = TIMES_S + np.maximum(TIMES_S - QRS_END_S, 0) * (pace**QT_EXPONENT - 1)
    return np.hstack([signs * unit_power(interpolate(waves, peaks + times / STEP_S)), np.log(pace)])


def errors(views: Wave, references: Wave) -> Wave:
    """Return the mean squared error between views and references, as a share of a beat's power. They broadcast."""
    beats, expected = views[..., :-1], references[..., :-1]
    return np.asarray(
        (np.vecdot(beats, beats) + np.vecdot(expected, expected) - 2 * np.vecdot(beats, expected))
        / len(TIMES_S)
    )


def _joined(heads: Wave, tails: Wave) -> Wave:
    """Join rows of heads and tails into beats. The two come from different beats, whose R waves differ in height."""
    return np.hstack([tails[..., :-1], heads]) + (heads[..., :1] - tails[..., -1:]) * _SEAM


def _mean(rows: Wave, weights: Wave) -> Wave:
    return np.asarray(
        (weights[:, None] @ rows)[:, 0] / (weights.sum(axis=1, keepdims=True, dtype=float) + 1e-300)
    )


def unit_power(rows: Wave) -> NDArray[np.float64]:
    """Scale each row to zero mean and unit power."""
    rows = rows - rows.mean(axis=-1, keepdims=True)
    return np.asarray(rows / np.sqrt(np.square(rows).mean(axis=-1, keepdims=True) + 1e-30))
