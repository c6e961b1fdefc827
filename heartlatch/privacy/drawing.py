"""Drawing a signal from nothing but beat times and shared beats."""

import math

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.signal import Samples
from heartlatch.privacy.beats import TIMES_S, Waves, between, paced

_FADE = np.interp(TIMES_S, (TIMES_S[0], -0.23, 0.42, TIMES_S[-1]), (0, 1, 1, 0))  # neighbours lie beyond


def draw(
    times: Samples, ectopic: NDArray[np.bool_], shapes: tuple[Waves, Waves], rate: float, length: int
) -> Waves:
    """A flat line with the usual shape, or else the ectopic one, at each of these times."""
    signals = np.zeros((len(shapes[0]), length))
    offsets, steps = paced(times), np.arange(len(TIMES_S))
    faded = [shape * _FADE for shape in shapes]
    for time, odd in zip(times.tolist(), ectopic.tolist(), strict=True):
        start = max(math.ceil((time + offsets[0]) * rate), 0)
        stop = min(math.ceil((time + offsets[-1]) * rate), length)
        places = np.interp(np.arange(start, stop) / rate - time, offsets, steps)
        signals[:, start:stop] += between(faded[odd], places)
    return signals
