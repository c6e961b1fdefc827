"""All that is taken from a recording: when its beats fall, which are ectopic, and what the usual one is like."""

import math
from collections.abc import Sized
from dataclasses import dataclass
from functools import lru_cache
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import percentile_filter
from scipy.signal import butter, resample_poly, sosfiltfilt

from heartlatch.ecg.contact import SURE_ODDS
from heartlatch.ecg.peaks import Detector, Peak
from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError
from heartlatch.models.mean_beat import QRS_END_S, QT_EXPONENT, RR_RANGE_S, USUAL_RR_S

Waves = NDArray[np.float64]
"""Signals or beats, with time along the last axis and leads along the first."""

TIMES_S = np.arange(-300, 521, 4) / 1000
"""Where a beat is sampled, from the middle of its QRS and at the usual heart rate."""

BAND_HZ = (0.5, 40.0)  # above breathing and below mains; a 100 Hz record holds no more
FINE_HZ = 200.0  # from this rate on, straight lines between samples keep an R wave's height
FEWEST_BEATS = 2  # for one interval
MOST_BEATS = 200  # in a median; more do not steady it
LEADS_TRIED = 2  # by the detector, which is most of the cost
HEART_ODDS = 2.0  # of the median peak: noise stays below, and must not be drawn as a healthy heart
PREMATURE = 0.87  # of the longer intervals nearby
UNLIKE = 0.2  # of the usual QRS's power: an ectopic one differs from it by more
STANDS_OUT = 8.0  # and by this many times more than the punctual beats do, or it is only noise
PUNCTUAL = 6.0  # a beat that is not early must differ by so many times more again
EDGE_S = 0.15  # nearer to a recording's end, a QRS is cut off and only seems unlike

_Peaks = TypeVar("_Peaks", bound=Sized)

_QRS_S = np.arange(-80, 121, 10) / 1000
_PR_SEGMENT = (TIMES_S > -0.09) & (TIMES_S < -0.06)


@dataclass(frozen=True, slots=True, eq=False)
class Beats:
    """The beats of a recording."""

    times: Samples  # in seconds
    ectopic: NDArray[np.bool_]
    usual: Waves  # each lead's median beat at `TIMES_S`; zero for a dead lead
    odd: Waves  # and its median ectopic beat; zero if there is none
    sign: int  # -1 if the R waves of the clearest lead point down

    @classmethod
    def of(cls, signals: Waves, rate: float) -> Self:
        """Find them in some leads."""
        clean, fine_rate = _cleaned(signals, rate)
        peaks = enough(_peaks(signals, rate, clean))
        sign = 1 if sum(peak.sign for peak in peaks) >= 0 else -1
        times = np.array([peak.facing(sign) for peak in peaks]) / rate

        def median(chosen: NDArray[np.bool_], offsets: Samples) -> Waves:
            some = times[chosen][:: chosen.sum() // MOST_BEATS + 1]
            return np.asarray(np.median(between(clean, (some[:, None] + offsets) * fine_rate), axis=1))

        early = _premature(times)
        qrs = median(~early, _QRS_S)
        ectopic = _ectopic(between(clean, (times[:, None] + _QRS_S) * fine_rate), qrs, early)
        ectopic &= (times > EDGE_S) & (times < signals.shape[1] / rate - EDGE_S)
        middle = _middle(qrs)
        usual = _levelled(median(~early, middle + paced(times)))
        odd = np.zeros_like(usual)
        if ectopic.any():
            odd = _levelled(median(ectopic, _middle(median(ectopic, _QRS_S)) + paced(times)))
        # Each of several leads peaks at its own moment, so there the middle of the QRS marks the beat.
        return cls(times + middle * (len(signals) > 1), ectopic, usual, odd, sign)

    @property
    def rhythm(self) -> Samples:
        """The log of the median interval, and two measures of how much intervals vary."""
        intervals = np.log(np.clip(np.diff(self.times), 0.25, 2.5))
        steps = np.abs(np.diff(intervals, append=intervals[0]))
        return np.array([np.median(intervals), *np.log(np.quantile(steps, (0.3, 0.7)) + 0.02)])


def enough(peaks: _Peaks) -> _Peaks:
    """The peaks, unless they are too few for a rhythm."""
    if len(peaks) < FEWEST_BEATS:
        raise RecordingError("no heartbeat was found in it. Check the electrodes, the lead and the rate.")
    return peaks


def bridged(signals: Waves) -> Waves:
    """The leads from a level of zero, and flat wherever one was off."""
    return np.nan_to_num(np.diff(signals, prepend=signals[:, :1]), copy=False).cumsum(axis=1)


def paced(times: Samples) -> Samples:
    """`TIMES_S` at the heart rate of these beats: the T wave moves, and the rest stays."""
    pace = np.clip(np.median(np.diff(times)), *RR_RANGE_S) / USUAL_RR_S
    return np.asarray(TIMES_S + np.maximum(TIMES_S - QRS_END_S, 0) * (pace**QT_EXPONENT - 1))


def between(waves: Waves, positions: Samples) -> Waves:
    """Every lead's values at fractional sample numbers."""
    positions = positions.clip(0, waves.shape[-1] - 1.000001)
    before = positions.astype(int)
    left = waves.take(before, axis=-1)
    return np.asarray(left + (waves.take(before + 1, axis=-1) - left) * (positions - before))


@lru_cache(maxsize=32)
def _band(rate: float) -> Waves:
    low, high = BAND_HZ
    return np.vstack([butter(1, low, "high", fs=rate, output="sos"), butter(4, high, fs=rate, output="sos")])


def _cleaned(signals: Waves, rate: float) -> tuple[Waves, float]:
    """The leads with their gaps bridged and their band limited, and the rate that they then have."""
    factor = math.ceil(FINE_HZ / rate)
    fine = resample_poly(bridged(signals), factor, 1, axis=1, padtype="edge")
    padding = min(round(rate * factor), fine.shape[1] - 1)
    return sosfiltfilt(_band(rate * factor), fine, padtype="even", padlen=padding), rate * factor


def _peaks(signals: Waves, rate: float, clean: Waves) -> list[Peak]:
    """The R-peaks of whichever lead the detector is surest of, among those where most slopes stand out."""
    slopes = np.abs(np.diff(clean[:, :: clean.shape[1] // 50_000 + 1], prepend=0))
    steep, common = np.quantile(slopes, (0.98, 0.7), axis=1)
    clarity = steep / (common + 1e-30) * np.isfinite(signals).mean(axis=1) ** 4 * (common > steep / 1000)
    found = []
    for lead in np.argsort(-clarity)[:LEADS_TRIED]:
        detector = Detector(rate)
        found.append(detector.push(signals[lead]) + detector.flush())
    hearts = [peaks for peaks in found if peaks and np.median([peak.odds for peak in peaks]) > HEART_ODDS]
    return max(hearts, key=lambda peaks: sum(min(peak.odds, SURE_ODDS) - 1 for peak in peaks), default=[])


def _premature(times: Samples) -> NDArray[np.bool_]:
    """Which beats come early. The measure is the longer intervals, since every other beat may be early."""
    intervals = np.diff(times)
    return np.append(arr=False, values=intervals < PREMATURE * percentile_filter(intervals, 65, size=15))


def _ectopic(complexes: Waves, usual: Waves, early: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which QRS complexes have another shape than the usual one."""
    errors = (complexes - usual[:, None]).var(axis=2).sum(axis=0)
    limit = max(UNLIKE * usual.var(axis=1).sum(), STANDS_OUT * np.median(errors[~early]))
    return np.asarray(errors > limit * np.where(early, 1, PUNCTUAL))


def _middle(qrs: Waves) -> float:
    """The centre of a QRS's slopes, which depends little on the lead that found it."""
    return float(np.average(_QRS_S, weights=np.square(np.gradient(qrs, axis=1)).sum(axis=0) + 1e-30))


def _levelled(beat: Waves) -> Waves:
    return np.asarray(beat - beat[:, _PR_SEGMENT].mean(axis=1, keepdims=True))
