"""OpenEEG's packet version 2, which Olimex's SHIELD-EKG-EMG speaks."""

import struct

from heartlatch.drivers.formats import Channel
from heartlatch.drivers.formats.framed import Framed, Packet, take

CHANNELS = 6
_START = b"\xa5\x5a\x02"
_LAYOUT = struct.Struct(f">3sB{CHANNELS}HB")  # start, counter, channels, four switches


class Olimex(Framed):
    """There is no checksum, so every bit that must be zero is checked."""

    baud, rate, limits = 57600, 250.0, (0, 1023)  # its sketch says 256 Hz, but its timer ticks every 4 ms

    def __init__(self, channel: Channel = None) -> None:
        super().__init__()
        if isinstance(channel, str) or (channel or 0) >= CHANNELS:
            raise ValueError(f"an Olimex channel is a number from 0 to {CHANNELS - 1}")
        self._channel = channel or 0

    def frame_at(self, data: bytes, at: int) -> Packet | None:
        """Read a frame of 17 bytes."""
        if take(data, at, len(_START)) != _START:
            return None
        _, counter, *values, switches = _LAYOUT.unpack(take(data, at, _LAYOUT.size))
        sound = max(values) <= self.limits[1] and switches < 16
        return Packet(_LAYOUT.size, (values[self._channel],), counter) if sound else None

    def pack(self, value: int | None, counter: int) -> bytes:
        """Pack six channels, with the unused ones at mid-scale."""
        values = [value if n == self._channel and value is not None else 512 for n in range(CHANNELS)]
        return _LAYOUT.pack(_START, counter, *values, 1)
