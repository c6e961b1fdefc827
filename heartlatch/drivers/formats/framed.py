"""What binary serial formats share: finding frames among damaged bytes, and counting the lost ones."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from heartlatch.drivers.formats import GAP_SAMPLES, Codec, Drop, Piece, into_blocks
from heartlatch.ecg.signal import Samples

_JUNK_BYTES = 256  # so many in a row are reported without waiting for a frame, which may never come


class Packet(NamedTuple):
    """An undamaged frame, with its size in bytes and its samples in the board's counts."""

    size: int
    samples: tuple[float, ...]
    counter: int | None = None


class IncompleteError(Exception):
    """More bytes must arrive before the frame can be read."""


def take(data: bytes, at: int, size: int) -> bytes:
    """Return `size` bytes from `at`, or raise `IncompleteError`."""
    if at + size > len(data):
        raise IncompleteError
    return data[at : at + size]


class Framed(Codec):
    """Looks for a frame at each byte, so it is back in step at the first undamaged one."""

    modulus: ClassVar[int] = 256  # of the frame counter
    limits: tuple[int, int]

    def __init__(self) -> None:
        self._unread = b""
        self._skipped = 0  # bytes since the last frame or report
        self._began = False
        self._next_counter: int | None = None
        self._sent = 0

    @abstractmethod
    def frame_at(self, data: bytes, at: int) -> Packet | None:
        """The frame that starts at this byte, if one does. May raise `IncompleteError`."""

    @abstractmethod
    def pack(self, value: int | None, counter: int) -> bytes:
        """The frame for a sample, or for a lead-off."""

    def decode(self, data: bytes) -> list[Piece]:
        """Take the next bytes."""
        return into_blocks(self._scan(self._unread + data))

    def encode(self, samples: Samples) -> bytes:
        """The frames that a board would send next."""
        values = (
            None if math.isnan(value) else round(value) for value in samples.clip(*self.limits).tolist()
        )
        first, self._sent = self._sent, self._sent + len(samples)
        return b"".join(self.pack(value, n % self.modulus) for n, value in enumerate(values, first))

    def _scan(self, data: bytes) -> Iterator[float | Drop]:
        at = 0
        try:
            while at < len(data):
                if frame := self.frame_at(data, at):
                    yield from self._accept(frame)
                    at += frame.size
                    continue
                at, self._skipped = at + 1, self._skipped + 1
                if self._skipped == _JUNK_BYTES:
                    self._skipped, self._began, self._next_counter = 0, False, None
                    yield Drop("bytes that are no frame (check format and baud)")
        except IncompleteError:
            pass
        self._unread = data[at:]

    def _accept(self, frame: Packet) -> Iterator[float | Drop]:
        if not frame.samples:  # so its size says nothing of how many were lost
            return
        lost = math.ceil(self._skipped / frame.size) * len(frame.samples) if self._began else 0
        if frame.counter is not None:
            if self._next_counter is not None:
                lost = max(lost, (frame.counter - self._next_counter) % self.modulus)
            self._next_counter = (frame.counter + 1) % self.modulus
        self._skipped, self._began = 0, True
        if lost:
            yield Drop("damaged or missing frames", gap=lost >= GAP_SAMPLES, lost=lost)
        yield from frame.samples
