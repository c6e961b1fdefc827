"""The type of a signal, the limits on its rate and size, and windows over its samples."""

import numpy as np
from numpy.typing import NDArray

type Samples = NDArray[np.float64]
"""Usually one lead, of shape (samples,) and in any unit. NaN is a sample taken while a lead was off."""

MIN_RATE_HZ = 100.0
MAX_RATE_HZ = 2000.0
MAX_AMPLITUDE = 1e12  # far above a 32-bit converter, far below where squares overflow
MAINS_HZ = (50, 60)


def windows(rows: Samples, length: int, step: int) -> Samples:
    """Cut contiguous rows into overlapping windows, as (windows, length). `sliding_window_view` is far slower."""
    shape = len(rows), (rows.shape[1] - length) // step + 1, length
    strides = rows.strides[0], step * rows.itemsize, rows.itemsize
    return np.ndarray(shape, rows.dtype, rows, 0, strides).reshape(-1, length)


class SampleBuffer:
    """Holds the latest `length` samples of a stream, which are numbered from `start` up to `end`."""

    def __init__(self, length: int, block: int) -> None:
        self.end = 0
        self._length = length
        self._buffer = np.empty(length + block)
        self._origin = 0  # the sample number of the buffer's first place

    @property
    def start(self) -> int:
        """The number of the oldest sample that is still held."""
        return max(0, self.end - self._length)

    def extend(self, block: Samples) -> None:
        """Add the next samples, at most `block` of them."""
        used = self.end - self._origin
        if used + len(block) > len(self._buffer):
            self._buffer[: self._length] = self._buffer[used - self._length : used]
            self._origin, used = self.start, self._length
        self._buffer[used : used + len(block)] = block
        self.end += len(block)

    def between(self, start: int, stop: int) -> Samples:
        """Return a view of these samples, which is valid until the next `extend`."""
        return self._buffer[start - self._origin : stop - self._origin]
