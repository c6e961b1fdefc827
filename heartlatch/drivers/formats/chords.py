"""Upside Down Labs' Chords firmware."""

import struct

from heartlatch.drivers.formats import Channel
from heartlatch.drivers.formats.framed import Framed, Packet, take

CHANNELS = 16  # on the largest board
_START, _END = b"\xc7\x7c", b"\x01"


class Chords(Framed):
    """A frame does not say how many channels it has, so that is learnt from where the next one starts."""

    baud, rate, limits = 230400, 500.0, (0, 2**14 - 1)  # an UNO R4
    other_bauds = (115200,)  # an Uno R3, a Nano or a Mega
    ask_name, start, stop = b"WHORU\n", (b"START\n",), (b"STOP\n",)

    def __init__(self, channel: Channel = None) -> None:
        super().__init__()
        if isinstance(channel, str) or (channel or 0) >= CHANNELS:
            raise ValueError(f"a Chords channel is a number from 0 to {CHANNELS - 1}")
        self._channel = channel or 0
        self._size: int | None = None

    def frame_at(self, data: bytes, at: int) -> Packet | None:
        """Read a start, a counter, two bytes for each channel, and an end."""
        if take(data, at, len(_START)) != _START:
            return None
        if not self._began:
            self._size = self._size_at(data, at)
        if not self._size or not (frame := take(data, at, self._size)).endswith(_END):
            return None
        return Packet(self._size, struct.unpack_from(">H", frame, 3 + 2 * self._channel), frame[2])

    def pack(self, value: int | None, counter: int) -> bytes:
        """Pack at least six channels, with the unused ones at mid-scale."""
        values = [2**13] * max(6, self._channel + 1)
        if value is not None:
            values[self._channel] = value
        return _START + struct.pack(f">B{len(values)}H", counter, *values) + _END

    def _size_at(self, data: bytes, at: int) -> int | None:
        """The size at which three frames follow one another; two could have lost the same bytes."""
        counter = take(data, at, 3)[2]
        for size in range(4 + 2 * (self._channel + 1), 4 + 2 * CHANNELS + 1, 2):
            seams = ((n * size - 1, _END + _START + bytes([(counter + n) % self.modulus])) for n in (1, 2))
            if all(take(data, at + offset, len(seam)) == seam for offset, seam in seams):
                return size
        return None
