"""Tells a finger's pulse wave (a photoplethysmogram, PPG) from an ECG.

A QRS is electrical: it has corners, and it falls about as fast as it rises. A pulse is blood filling a
finger: the arteries round off its corners and, however fast it rises, it drains slowly. A wave that lacks
either mark of a QRS is a pulse. Both measures are ratios, so gain and polarity change nothing.
"""

import math
from collections import deque
from functools import lru_cache

import numpy as np

from heartlatch.ecg.frames import BEFORE_S
from heartlatch.ecg.signal import Samples

# The limits lie between the sharpest pulses and the widest QRS, which are paced or have a bundle branch block.
ROUND_HZ = 4.8  # the typical frequency of the slope: about 3.5 for a pulse, 6 for a wide QRS and 11 for most
SLOW_RETURN_PER_S = 8.0  # in heights of the wave: 4 for a pulse that rises sharply, 14 for a wide QRS

MEMORY_BEATS = 8  # averaged, so that noise lends a pulse no corners and one ectopic beat does not count
PERIODS_S = (0.3, 1.6)  # from 200 beats a minute down to 38
MIN_CORRELATION = (
    0.3  # correlation between the slopes of successive pulses, which drift and noise seldom reach
)
MIN_SKEWNESS = 0.2  # skewness of a pulse's slope; a sine or a triangle has none

_STEP_S = 0.01
_SMOOTHING_S = 0.01  # a Gaussian this wide keeps a QRS, and passes under 1 % of mains hum
_MARGIN_S = 3.5 * _SMOOTHING_S
_SPAN_STEPS = 2  # a difference over 20 ms, which also cancels 50 Hz
_BEAT_S = BEFORE_S + 0.3  # holds the widest QRS, and the rise and the top of a pulse


@lru_cache(maxsize=32)
def _smoothing(rate: float) -> Samples:
    """Build the (steps, samples) matrix that smooths and resamples the signal around an R-peak."""
    times = np.arange(_MARGIN_S, _BEAT_S - _MARGIN_S, _STEP_S)
    weights = np.exp(-0.5 * ((times[:, None] - np.arange(int(_BEAT_S * rate)) / rate) / _SMOOTHING_S) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _changes(wave: Samples) -> Samples:
    return wave[_SPAN_STEPS:] - wave[:-_SPAN_STEPS]


def _is_round(slope: Samples) -> bool:
    """Whether the slope changes too gently for a QRS."""
    bend = _changes(slope)
    limit = 2 * math.sin(math.pi * ROUND_HZ * _SPAN_STEPS * _STEP_S)  # the ratio that such a sine would give
    return bool(bend.dot(bend) < limit**2 * slope.dot(slope))


def _return_speed(wave: Samples, slope: Samples) -> float:
    """Measure the steepest slope of the slower flank, in heights of the wave a second."""
    flank = max(0.0, min(float(slope.max()), -float(slope.min())))
    return flank / (_SPAN_STEPS * _STEP_S * float(wave.max() - wave.min()) + 1e-300)


class PulseWatch:
    """Checks whether the beats of one touch are pulse waves."""

    def __init__(self, rate: float) -> None:
        self._smoothing = _smoothing(rate)
        self._slope = np.zeros(len(self._smoothing) - _SPAN_STEPS)  # a running mean, in which noise cancels
        self._return_speeds: deque[float] = deque(maxlen=MEMORY_BEATS)

    def is_pulse(self, samples: Samples) -> bool:
        """Whether the latest beats are pulses, given the raw samples of one more, from `BEFORE_S` before its peak."""
        if len(samples) >= (count := self._smoothing.shape[1]):  # fewer mean that the next peak is no beat
            wave = self._smoothing.dot(samples[:count])
            slope = _changes(wave)
            self._return_speeds.append(_return_speed(wave, slope))
            slope /= math.sqrt(slope.dot(slope)) + 1e-300  # a jolt then weighs no more than a beat
            self._slope += (slope - self._slope) / MEMORY_BEATS
        speeds = self._return_speeds
        return sum(speeds) < SLOW_RETURN_PER_S * len(speeds) or _is_round(self._slope)


def is_pulse_train(samples: Samples, rate: float) -> bool:
    """Whether a few seconds of signal are a run of pulses. Many are too round for any peak to be found."""
    if len(samples) < 2 * rate * PERIODS_S[0] + rate:
        return False
    reach = round(_MARGIN_S * rate)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / rate / _SMOOTHING_S) ** 2)
    smooth = np.convolve(samples - samples[0], kernel, "valid")
    slope = _changes(np.interp(np.arange(0, len(smooth) - 1, _STEP_S * rate), np.arange(len(smooth)), smooth))
    slope -= slope.mean()
    if not _is_round(slope):
        return False
    slope /= slope.std()
    correlation = np.correlate(slope, slope, "full")[len(slope) - 1 :] / np.arange(len(slope), 0, -1)
    shortest, longest = (min(round(period / _STEP_S), len(slope) * 2 // 3) for period in PERIODS_S)
    period = shortest + int(correlation[shortest:longest].argmax())
    rhythmic = correlation[period] > MIN_CORRELATION and correlation[:period].min() < 0
    return bool(rhythmic and abs(np.mean(slope**3)) > MIN_SKEWNESS)
