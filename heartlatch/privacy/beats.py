"""Extract all that the default method uses of a recording: beat times, ectopy and the median beat."""

import math
from collections.abc import Sized
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import percentile_filter
from scipy.signal import butter, resample_poly, sosfiltfilt

from heartlatch.ecg.contact import SURE_ODDS
from heartlatch.ecg.peaks import Detector, Peak
from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError
from heartlatch.models.mean_beat import QRS_END_S, QT_EXPONENT, RR_RANGE_S, USUAL_RR_S

type Waves = NDArray[np.float64]
"""Signals or beats, with time along the last axis and leads along the first."""

TIMES_S = np.arange(-300, 521, 4) / 1000
"""The 206 times at which a beat is sampled, from the middle of its QRS and at the usual heart rate."""

BAND_HZ = (0.5, 40.0)  # above breathing and below mains; a 100 Hz record holds no more
FINE_HZ = 200.0  # from this rate on, straight lines between samples keep an R wave's height
FEWEST_BEATS = 2  # for one interval
MOST_BEATS = 200  # more would not make a median beat steadier
LEADS_TRIED = 2  # detection takes most of the time
MIN_MEDIAN_ODDS = 2.0  # noise stays below this, and must not be drawn as a healthy heart
PREMATURE = 0.87  # an early beat comes within this share of the longer intervals nearby
ECTOPIC_DIFFERENCE = 0.2  # an ectopic QRS differs from the usual one by over this share of its power
NOISE_FACTOR = 8.0  # it also differs this many times more than the beats that are on time
ON_TIME_FACTOR = 6.0  # both limits are this many times higher for a beat that is not early
EDGE_S = 0.15  # nearer to a recording's end, a QRS is cut off and may seem ectopic


_QRS_S = np.arange(-80, 121, 10) / 1000
_PR_SEGMENT = (TIMES_S > -0.09) & (TIMES_S < -0.06)


@dataclass(frozen=True, slots=True, eq=False)
class RecordingBeats:
    """The beats of one recording. Its waves are in the recording's own unit."""

    times: Samples  # (beats,), in seconds
    ectopic: NDArray[np.bool_]  # (beats,)
    usual: Waves  # (leads, 206): the median beat at `TIMES_S`, or zero for a dead lead
    usual_ectopic: Waves  # (leads, 206): the median ectopic beat, or zero if there is none
    sign: int  # -1 if the R waves of the clearest lead point down

    @classmethod
    def of(cls, signals: Waves, rate: float) -> Self:
        """Find the beats in `signals`, shape (leads, samples), which are sampled at `rate` Hz."""
        clean, fine_rate = _cleaned(signals, rate)
        peaks = require_beats(_peaks(signals, rate, clean))
        sign = 1 if sum(peak.sign for peak in peaks) >= 0 else -1
        times = np.array([peak.facing(sign) for peak in peaks]) / rate

        def median(chosen: NDArray[np.bool_], offsets: Samples) -> Waves:
            some = times[chosen][:: chosen.sum() // MOST_BEATS + 1]
            return np.asarray(np.median(interpolate(clean, (some[:, None] + offsets) * fine_rate), axis=1))

        early = _premature(times)
        qrs = median(~early, _QRS_S)
        ectopic = _ectopic(interpolate(clean, (times[:, None] + _QRS_S) * fine_rate), qrs, early)
        ectopic &= (times > EDGE_S) & (times < signals.shape[1] / rate - EDGE_S)
        middle = _middle(qrs)
        usual = _levelled(median(~early, middle + beat_offsets(times)))
        usual_ectopic = np.zeros_like(usual)
        if ectopic.any():
            usual_ectopic = _levelled(median(ectopic, _middle(median(ectopic, _QRS_S)) + beat_offsets(times)))
        # Each of several leads peaks at its own moment, so there the middle of the QRS marks the beat.
        return cls(times + middle * (len(signals) > 1), ectopic, usual, usual_ectopic, sign)

    @property
    def rhythm(self) -> Samples:
        """The log of the median RR interval in seconds and two measures of its variation, shape (3,)."""
        intervals = np.log(np.clip(np.diff(self.times), 0.25, 2.5))
        steps = np.abs(np.diff(intervals, append=intervals[0]))
        return np.array([np.median(intervals), *np.log(np.quantile(steps, (0.3, 0.7)) + 0.02)])


def require_beats[Peaks: Sized](peaks: Peaks) -> Peaks:
    """Return the peaks, or raise an error if they are too few to give a rhythm."""
    if len(peaks) < FEWEST_BEATS:
        raise RecordingError("no heartbeat was found in it. Check the electrodes, the lead and the rate.")
    return peaks


def bridge_gaps(signals: Waves) -> Waves:
    """Shift each lead of (leads, samples) to start at zero, and hold its level wherever it is NaN."""
    return np.nan_to_num(np.diff(signals, prepend=signals[:, :1]), copy=False).cumsum(axis=1)


def beat_offsets(times: Samples) -> Samples:
    """Stretch the part of `TIMES_S` after the QRS to suit the heart rate of these beat times, in seconds."""
    pace = np.clip(np.median(np.diff(times)), *RR_RANGE_S) / USUAL_RR_S
    return np.asarray(TIMES_S + np.maximum(TIMES_S - QRS_END_S, 0) * (pace**QT_EXPONENT - 1))


def interpolate(waves: Waves, positions: Samples) -> Waves:
    """Sample waves (leads, samples) at fractional sample numbers. The result is (leads, *positions.shape)."""
    positions = positions.clip(0, waves.shape[-1] - 1.000001)
    before = positions.astype(int)
    left = waves.take(before, axis=-1)
    return np.asarray(left + (waves.take(before + 1, axis=-1) - left) * (positions - before))


@lru_cache(maxsize=32)
def _band(rate: float) -> Waves:
    low, high = BAND_HZ
    return np.vstack([butter(1, low, "high", fs=rate, output="sos"), butter(4, high, fs=rate, output="sos")])


def _cleaned(signals: Waves, rate: float) -> tuple[Waves, float]:
    """Bridge gaps, upsample and band-pass the leads. Return them with their new rate."""
    factor = math.ceil(FINE_HZ / rate)
    fine = resample_poly(bridge_gaps(signals), factor, 1, axis=1, padtype="edge")
    padding = min(round(rate * factor), fine.shape[1] - 1)
    return sosfiltfilt(_band(rate * factor), fine, padtype="even", padlen=padding), rate * factor


def _peaks(signals: Waves, rate: float, clean: Waves) -> list[Peak]:
    """Run the detector on the clearest leads, and return the R-peaks of the one it is surest of."""
    slopes = np.abs(np.diff(clean[:, :: clean.shape[1] // 50_000 + 1], prepend=0))
    steep, common = np.quantile(slopes, (0.98, 0.7), axis=1)
    clarity = steep / (common + 1e-30) * np.isfinite(signals).mean(axis=1) ** 4 * (common > steep / 1000)
    found = []
    for lead in np.argsort(-clarity)[:LEADS_TRIED]:
        detector = Detector(rate)
        found.append(detector.push(signals[lead]) + detector.flush())
    hearts = [
        peaks for peaks in found if peaks and np.median([peak.odds for peak in peaks]) > MIN_MEDIAN_ODDS
    ]
    return max(hearts, key=lambda peaks: sum(min(peak.odds, SURE_ODDS) - 1 for peak in peaks), default=[])


def _premature(times: Samples) -> NDArray[np.bool_]:
    """Mark the early beats. They are compared with the longer intervals, since every other beat may be early."""
    intervals = np.diff(times)
    return np.append(arr=False, values=intervals < PREMATURE * percentile_filter(intervals, 65, size=15))


def _ectopic(complexes: Waves, usual: Waves, early: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the complexes (leads, beats, points) whose shape differs from the usual one (leads, points)."""
    errors = (complexes - usual[:, None]).var(axis=2).sum(axis=0)
    limit = max(ECTOPIC_DIFFERENCE * usual.var(axis=1).sum(), NOISE_FACTOR * np.median(errors[~early]))
    return np.asarray(errors > limit * np.where(early, 1, ON_TIME_FACTOR))


def _middle(qrs: Waves) -> float:
    """Return the centre of the QRS's slopes in seconds, which depends little on the detector's lead."""
    return float(np.average(_QRS_S, weights=np.square(np.gradient(qrs, axis=1)).sum(axis=0) + 1e-30))


def _levelled(beat: Waves) -> Waves:
    return np.asarray(beat - beat[:, _PR_SEGMENT].mean(axis=1, keepdims=True))
