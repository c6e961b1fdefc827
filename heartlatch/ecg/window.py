"""The last few seconds of a stream, addressed by sample number."""

import numpy as np

from heartlatch.ecg.signal import Samples


class Window:
    """Holds the samples from `start` up to `end`: the latest `length`, in blocks of up to `block`."""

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
        """Add the next samples."""
        used = self.end - self._origin
        if used + len(block) > len(self._buffer):
            self._buffer[: self._length] = self._buffer[used - self._length : used]
            self._origin, used = self.start, self._length
        self._buffer[used : used + len(block)] = block
        self.end += len(block)

    def between(self, start: int, stop: int) -> Samples:
        """A view of these samples, valid until the next `extend`."""
        return self._buffer[start - self._origin : stop - self._origin]
