"""The R-peak detector's filters, which turn a signal at any rate into a slope and a QRS envelope.

Both outputs have one value for each tick of about 10 ms. Work is done a hop at a time: a hop is about 0.2 s, a whole
number of samples and exactly 20 ticks, so one matrix filters and resamples it. A swing is forgotten after 50 ms.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.signal import MAINS_HZ, Samples, windows

HOP_S = 0.2  # longer hops cost less and answer later
TICKS_PER_S = 100  # within 2.5 %, as a hop is rounded to whole samples
TICKS_PER_HOP = round(HOP_S * TICKS_PER_S)
REACH_S = 0.05  # of every filter, to each side
SMOOTHING_S = 0.008  # Gaussian width for the slope: passes the QRS, and little that could alias
QRS_WIDTH_S = 0.018  # Gaussian width of the wavelet behind the envelope
QRS_HZ = 8.0  # of that wavelet: low enough for a wide ectopic beat, above T waves and most motion


def _filters(lag: Samples) -> tuple[Samples, NDArray[np.complex128]]:
    """Design the slope's and the wavelet's taps, for differences that lie `lag` seconds from the tick."""
    near = np.where(np.abs(lag) <= REACH_S, 1.0, 0.0)
    taper = near * np.exp(-0.5 * (lag / QRS_WIDTH_S) ** 2)
    hum = [wave(2 * np.pi * hertz * lag) for hertz in MAINS_HZ for wave in (np.cos, np.sin)]

    def nulled(taps: Samples, unwanted: Samples) -> Samples:
        """Change the taps as little as possible, so that they ignore each row of `unwanted`."""
        shaped = unwanted * taper
        shares = np.linalg.lstsq(shaped @ unwanted.T, unwanted @ taps, rcond=1e-9)[0]
        return np.asarray(taps - shares @ shaped)

    slope = nulled(near * np.exp(-0.5 * (lag / SMOOTHING_S) ** 2), np.array(hum))
    hum_and_drift = np.array([*hum, np.ones_like(lag)])
    even, odd = (nulled(taper * wave(2 * np.pi * QRS_HZ * lag), hum_and_drift) for wave in (np.cos, np.sin))
    return slope / slope.sum(), (even + 1j * odd) * 2 / taper.sum()


@lru_cache(maxsize=32)
def _matrix(rate: float, hop: int, reach: int) -> Samples:
    """Build the matrix that takes a hop's differences to 20 slopes and then 20 complex wavelet values."""
    times = np.arange(hop + 2 * reach) + 0.5 - reach
    ticks = np.arange(1, TICKS_PER_HOP + 1) * hop / TICKS_PER_HOP
    slopes, wavelets = zip(*(_filters((times - tick) / rate) for tick in ticks), strict=True)
    pairs = np.stack(wavelets, axis=1).view(np.float64)
    return np.hstack([np.stack(slopes, axis=1), pairs], dtype=np.float64) * (hop / TICKS_PER_HOP)


class QrsFilter:
    """Filters one stream. It works on differences, so an offset vanishes and a lead-off is a flat line."""

    def __init__(self, rate: float) -> None:
        self.hop = round(HOP_S * rate)
        self.step = self.hop / TICKS_PER_HOP  # samples in a tick
        self._reach = math.ceil(REACH_S * rate)
        self._matrix = _matrix(rate, self.hop, self._reach)
        self.margin = 2 * self._reach + 1  # samples that the filters need besides a hop's own
        self.count = 0  # samples so far
        self._waiting = np.full(self.margin, np.nan)

    def sample_at[Tick: (float, Samples)](self, tick: Tick) -> Tick:
        """Convert a tick, or an array of them, to a fractional sample number."""
        return (tick + 1) * self.step - self._reach - 1

    def gather(self, block: Samples) -> Samples:
        """Return the samples of the hops that this block completes, with `margin` more for the filters."""
        samples = np.concatenate((self._waiting, block))
        whole = (len(samples) - self.margin) // self.hop * self.hop
        self.count += len(block)
        self._waiting = samples[whole:].copy()
        return samples[: whole + self.margin]

    def filter(self, gathered: Samples) -> tuple[Samples, Samples]:
        """Filter gathered (streams, samples) into a slope and an envelope, each of shape (streams, ticks)."""
        steps = gathered[:, 1:] - gathered[:, :-1]
        if not math.isfinite(np.vdot(steps, steps)):
            steps[~np.isfinite(steps)] = 0
        outputs = windows(steps, len(self._matrix), self.hop).dot(self._matrix)
        slope, envelope = outputs[:, :TICKS_PER_HOP], np.abs(outputs[:, TICKS_PER_HOP:].view(np.complex128))
        return slope.reshape(len(steps), -1), envelope.reshape(len(steps), -1)
