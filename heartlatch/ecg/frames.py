"""RR-interval framing: one R-to-R stretch, cleaned and resampled to 220 slots."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from heartlatch.ecg.signal import MAINS_HZ, Samples, windows

SLOTS = 220
BEFORE_S = 0.22  # signal needed before a frame's first R-peak
AFTER_S = 0.11  # and after its second: less than the detector waits, so framing adds no delay

_REACH_S = 0.095  # half the filter's length
_PASS_HZ = 36.0  # the fine shape of the QRS, which tells people apart, reaches this far
_STOP_HZ = 47.0
_MAINS_SKIRT_HZ = 8.0  # the steepest that a filter of this length falls from passing to a deep null
_FINE_RATE_HZ = 700.0  # from here up, straight lines between samples miss a QRS by under 0.5 %
_BASELINE_MIDDLE_S = -0.075  # the PR segment, the quietest stretch next to an R-peak
_BASELINE_S = _BASELINE_MIDDLE_S + np.linspace(-0.025, 0.025, 6)
_STRIDE = 16  # samples that one window filters, which is several times faster than `np.correlate`

_PHASES = np.arange(SLOTS) / SLOTS


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Frame:
    """One heartbeat in the sensor's unit, R wave up. Slot k lies k/220 of the way to the next R-peak."""

    slots: Samples  # (SLOTS,)
    rr: float  # seconds


@lru_cache(maxsize=32)
def _low_pass(rate: float) -> Samples:
    """Design a linear-phase filter that passes the ECG and stops 50 and 60 Hz, or their aliases.

    The result is a matrix that takes a window of samples to `_STRIDE` filtered samples. At a low rate it also
    interpolates, so that each sample becomes several steps. Hum that survived would lock onto the R-peak.
    """
    reach, steps = int(_REACH_S * rate), math.ceil(_FINE_RATE_HZ / rate)
    mains = np.concatenate([np.linspace(hz - 0.5, hz + 0.5, 5) for hz in MAINS_HZ])
    edge = min(_PASS_HZ, rate - max(MAINS_HZ) - _MAINS_SKIRT_HZ)  # at 100 Hz, 60 Hz shows up as 40
    passed, stopped = np.arange(0, edge, 0.5), np.arange(_STOP_HZ, rate / 2, 0.5)
    hertz = np.concatenate([passed, stopped, mains])
    weight = np.repeat([1.0, 1.0, 30.0], [len(passed), len(stopped), len(mains)])
    weight[0] = 1e3  # an offset must come through evenly, or it would ripple
    turns = 2j * np.pi * hertz[:, None] / rate
    response = np.exp(turns * np.arange(-reach, reach + 1)) * weight[:, None]
    wanted = np.exp(turns * np.arange(steps) / steps) * weight[:, None]
    wanted[len(passed) :] = 0
    adjoint = response.conj().T
    taps = np.linalg.solve((adjoint @ response).real, (adjoint @ wanted).real)
    return np.hstack([np.pad(taps, ((shift, _STRIDE - 1 - shift), (0, 0))) for shift in range(_STRIDE)])


def frame_between(signal: Samples, first: float, second: float, rate: float) -> Frame:
    """Frame the raw signal between two R-peaks, given as fractional indices into it."""
    matrix = _low_pass(rate)
    steps, reach = matrix.shape[1] // _STRIDE, (len(matrix) - _STRIDE) // 2
    start, stop = int(first - BEFORE_S * rate) + 1, int(second + AFTER_S * rate) + 1
    raw = np.concatenate((signal[start:stop] - signal[start], np.zeros(_STRIDE)))
    clean = windows(raw[None], len(matrix), _STRIDE).dot(matrix).ravel()

    quiet = _BASELINE_S * rate
    wanted = np.concatenate([first + (second - first) * _PHASES, first + quiet, second + quiet])
    values = np.interp((wanted - (start + reach)) * steps, np.arange(float(len(clean))), clean)
    before, after = (sum(levels) / len(quiet) for levels in values[SLOTS:].reshape(2, -1).tolist())
    rr = (second - first) / rate
    return Frame(values[:SLOTS] - before - (after - before) * (_PHASES - _BASELINE_MIDDLE_S / rr), rr)
