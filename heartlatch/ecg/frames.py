"""RR-interval framing: one R-to-R stretch, cleaned and resampled to 220 slots."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from heartlatch.ecg.signal import Samples

SLOTS = 220
BEFORE_S = 0.2  # signal needed before a frame's first R-peak
AFTER_S = 0.1  # and after its second: less than the detector waits, so framing adds no delay

_PHASES = np.arange(SLOTS) / SLOTS


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One heartbeat in the sensor's unit, R wave up. Slot k lies k/220 of the way to the next R-peak."""

    slots: Samples
    rr: float  # seconds


@lru_cache(maxsize=32)
def _low_pass(rate: float) -> Samples:
    """A linear-phase filter that passes the ECG and stops 50 and 60 Hz, or their aliases."""
    half = int(0.09 * rate)
    mains = np.concatenate([np.linspace(hz - 0.5, hz + 0.5, 9) for hz in (50, 60)])
    passed, stopped = np.linspace(0, 32, 65), np.arange(45, rate / 2, 0.5)
    hertz = np.concatenate([passed, stopped, mains])
    gain = np.arange(len(hertz)) < len(passed)
    weight = np.where(np.arange(len(hertz)) >= len(hertz) - len(mains), 30, 1)
    cosines = np.cos(2 * np.pi * np.outer(hertz, np.arange(half + 1)) / rate)
    side = np.linalg.lstsq(cosines * weight[:, None], gain * weight)[0]
    kernel: Samples = np.concatenate([side[:0:-1] / 2, side[:1], side[1:] / 2])
    return kernel / kernel.sum()


def frame_between(signal: Samples, first: float, second: float, rate: float) -> Frame:
    """Frame the raw signal between two R-peaks, given as fractional indices into it."""
    kernel = _low_pass(rate)
    start, stop = int(first - BEFORE_S * rate) + 1, int(second + AFTER_S * rate)
    clean = np.convolve(signal[start:stop], kernel, "valid")
    index = np.arange(len(clean)) + (start + len(kernel) // 2)
    slots = np.interp(first + (second - first) * _PHASES, index, clean)
    before, after = np.interp([first - 0.07 * rate, second - 0.07 * rate], index, clean)
    return Frame(slots - (before + (after - before) * _PHASES), (second - first) / rate)
