"""The watermark by which a door knows a de-identified signal from a heart's.

It is a faint chirp between each two beats. No heart makes one, and neither does hum or noise, so it can be found
whatever the gain, the polarity and the rate, and through a sensor's filters.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.ecg.signal import Samples

WATERMARKED = "This is a de-identified recording, and no living heartbeat."
BAND_HZ = 11.0, 31.0
SURE, SUSPECT = 10.0, 6.0
"""Levels of `evidence_of_watermark`. docs/privacy.md says how often real recordings reach them."""
WATERMARK_HEIGHT = 0.022
"""As a share of a beat's. From 0.03 on, a door takes it for noise, and a test door cannot replay it."""

_MIDDLE_HZ, _SWEEP_HZ = 21.0, 7.0  # above a T wave, and under what a door passes of a 100 Hz signal
_CLEAR_S = 0.08  # on either side of an R-peak, so that the QRS keeps its shape
_SHORTEST_S, _LONGEST_S = 0.25, 2.5  # of the intervals that have a chirp; a longer one is a pause
_LAGS_S = np.linspace(-0.04, 0.04, 5)  # since each lead's R-peak has its own place in the QRS
_RUNS = 1, 3, 8  # frames judged together; one will do beside ectopic beats, and eight see through noise
_SHORTEST_RUN = 3  # a shorter one is trusted no more than this, since noise has so many tries at it


def watermark(times: Samples, rate: float, length: int) -> Samples:
    """Return the chirps, of height 1, that go between R-peaks at these `times` in seconds. The shape is (length,)."""
    signal = np.zeros(length)
    for first, second in pairwise(times.tolist()):
        if _SHORTEST_S < second - first < _LONGEST_S:
            start, stop = max(math.ceil(first * rate), 0), min(math.ceil(second * rate), length)
            offsets = np.arange(start, stop) / rate - (first + second) / 2
            signal[start:stop] = _chirp(offsets, second - first).real
    return signal


def is_watermarked(frames: Sequence[Frame]) -> bool:
    """Whether these frames, or any few of them in a row, carry the watermark."""
    return evidence_of_watermark(frames) > SURE


def evidence_of_watermark(frames: Sequence[Frame]) -> float:
    """Return how surely some run of these frames follows the chirp, roughly as minus the log of a chance."""
    if not frames:
        return 0.0
    rr = np.array([max(frame.rr, _SHORTEST_S) for frame in frames])[:, None]
    chirps = _chirp((np.arange(SLOTS) / SLOTS - 0.5) * rr, rr)
    hertz = np.arange(SLOTS // 2 + 1) / rr
    in_band = (hertz > BAND_HZ[0]) & (hertz < BAND_HZ[1])
    # Differences keep the slow waves, which are far larger than the chirp, from leaking into its band.
    heard, wanted = (
        np.fft.fft(np.gradient(waves, axis=1) * np.abs(chirps))[:, : SLOTS // 2 + 1] * in_band
        for waves in (np.array([frame.slots for frame in frames]), chirps)
    )
    heard, wanted = (one / (np.linalg.norm(one, axis=1, keepdims=True) + 1e-300) for one in (heard, wanted))
    shifts = np.exp(2j * np.pi * hertz[:, :, None] * _LAGS_S)
    likeness = np.einsum("fk,fkl->fl", heard * wanted.conj(), shifts)
    freedom = np.diff(BAND_HZ) * np.square(np.abs(chirps)).mean(axis=1, keepdims=True) * rr
    return max(_surprise(likeness, freedom, min(run, len(frames))) for run in _RUNS)


def _chirp(offsets: Samples, rr: Samples | float) -> NDArray[np.complex128]:
    """Return the chirp at `offsets` seconds from the middle of an interval of `rr` seconds."""
    reach = rr / 2 - _CLEAR_S
    fade = np.sin(np.pi / 2 * np.clip(2 * (1 - np.abs(offsets) / reach), 0, 1)) ** 2
    return np.asarray(fade * np.exp(2j * np.pi * offsets * (_MIDDLE_HZ + _SWEEP_HZ * offsets / (2 * reach))))


def _surprise(likeness: NDArray[np.complex128], freedom: Samples, run: int) -> float:
    """Pool each frame's correlations (frames, lags) by its degrees of freedom (frames, 1), over the best run.

    A heart's beats repeat each other's chance likeness to the chirp, so a run counts only as its square root.
    """
    sums = np.pad(np.hstack([likeness * freedom, freedom]).cumsum(axis=0), ((1, 0), (0, 0)))
    pooled = sums[run:] - sums[:-run]
    total = pooled[:, -1].real
    share = np.square(np.abs(pooled[:, :-1]).max(axis=1) / total)
    return float((-total / math.sqrt(max(run, _SHORTEST_RUN)) * np.log1p(-np.minimum(share, 0.999))).max())
