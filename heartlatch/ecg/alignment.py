"""Decides which wave of a QRS is its R wave, and finds that wave's peak to a fraction of a sample.

A sensor cannot know which hand is on which electrode, so "up" is defined by the QRS itself: of its two
opposite waves the earlier is the R, unless the later is far larger. That follows anatomy, in which a Q
is small and an S may well outgrow its R, and so few people sit near the boundary.
"""

import math
from typing import NamedTuple

import numpy as np

from heartlatch.ecg.candidates import GLANCE_WAIT, Ticks
from heartlatch.ecg.signal import Samples

EARLIEST, LATEST = -8, 6  # ticks from the candidate, which in a wide QRS may lie far down the flank
EARLIER_BONUS = math.log(3)  # a later wave must be this many times larger to be the R
HYSTERESIS = 0.3  # the mean vote must cross zero by this much to turn a settled polarity over
MEMORY_BEATS = 12  # outvotes a run of ectopic beats
ECTOPIC_RATIO = math.log(6)  # a beat whose opposite wave is this much larger has no R to align on

_AROUND = np.arange(-12, GLANCE_WAIT + 1)
_BASELINE = (-7, -5)  # the PR segment: after the QRS, a tall T wave would lift the level
_STEP = 0.25  # ticks between the points at which the wave is rebuilt
_FINE = np.arange(EARLIEST - _STEP, LATEST + 2 * _STEP, _STEP)


def _rebuilding() -> Samples:
    """Build the matrix that integrates the slopes around a candidate into its wave, upright and inverted."""
    grid = np.arange(_AROUND[0], _AROUND[-1], _STEP)
    lag = grid + _STEP / 2 - _AROUND[:, None]
    between = np.sinc(lag) * np.exp(-0.5 * (lag / 3) ** 2)
    between /= between.sum(axis=0)
    wave = np.cumsum(between * _STEP, axis=1)
    baseline = wave[:, (grid >= _BASELINE[0]) & (grid <= _BASELINE[1])].mean(axis=1, keepdims=True)
    wave = wave[:, np.searchsorted(grid + _STEP, _FINE)] - baseline
    return np.hstack([wave, -wave])


_REBUILD = _rebuilding()
_NEIGHBOURS = np.arange(3)[:, None]


def _extremes(slope: Samples, ticks: Ticks) -> tuple[Samples, Samples]:
    """Find each QRS's highest and lowest wave: their ticks from the candidate and their sizes, both (beats, 2)."""
    waves = slope.take(ticks[:, None] + _AROUND).dot(_REBUILD).reshape(-1, len(_FINE))
    top = waves[:, 1:-1].argmax(axis=1)
    left, middle, right = waves[np.arange(len(waves)), top + _NEIGHBOURS]
    # The parabola's vertex; on the edge of the search, where the wave still rises, half a step at most.
    shift = (right - left) / (np.abs(middle - left) + np.abs(middle - right) + 1e-300)
    offsets = _FINE[top + 1] + shift * (_STEP / 2)
    return offsets.reshape(-1, 2), middle.reshape(-1, 2)


class QrsMeasures(NamedTuple):
    """What is measured on each QRS. Every field has the shape (beats,)."""

    upright: Samples  # where the R lies if it points up, in ticks from the candidate
    inverted: Samples  # and if it points down
    height: Samples  # from top to bottom, in the signal's unit
    vote: Samples  # on the polarity, from -1 to 1


def measure(slope: Samples, ticks: Ticks) -> QrsMeasures:
    """Find the waves of the QRS at these ticks."""
    offsets, sizes = _extremes(slope, ticks)
    (crest, trough), (rise, fall) = offsets.T, sizes.T
    floor = (np.abs(rise) + np.abs(fall)) / 50 + 1e-300
    log_ratio = np.log(np.maximum(rise, floor) / np.maximum(fall, floor))
    vote = np.tanh(log_ratio + np.copysign(EARLIER_BONUS, trough - crest))

    # Where the search ends on a rise there is a flank, not a wave. Failing both waves, take the candidate.
    has_crest, has_trough = ((offsets >= EARLIEST) & (offsets <= LATEST)).T
    crest_usable = has_crest & ~(has_trough & (log_ratio < -ECTOPIC_RATIO))
    trough_usable = has_trough & ~(has_crest & (log_ratio > ECTOPIC_RATIO))
    upright = np.where(crest_usable, crest, trough * has_trough)
    inverted = np.where(trough_usable, trough, crest * has_crest)
    return QrsMeasures(upright, inverted, rise + fall, vote)


class Polarity:
    """Which way the R wave points, by a running vote of the latest beats."""

    def __init__(self) -> None:
        self._sign = 0
        self._mean = 0.0
        self._weight = 0.0  # grows from 0 to 1 as votes come in, and the hysteresis with it

    def follow(self, vote: float) -> int:
        """Count one more vote, and return 1 if R waves now point up or -1 if they point down."""
        self._mean += (vote - self._mean) / MEMORY_BEATS
        self._weight += (1 - self._weight) / MEMORY_BEATS
        if self._mean * self._sign <= -HYSTERESIS * self._weight * self._weight or not self._sign:
            self._sign = 1 if self._mean > 0 else -1
        return self._sign
