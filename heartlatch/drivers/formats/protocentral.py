"""Protocentral's OpenView frames. Their length does not name the board, so each has a format of its own."""

import math
import struct
from typing import ClassVar

from heartlatch.drivers.formats.framed import Framed, Packet, take

_START, _END = b"\x0a\xfa", b"\x00\x0b"
_HEAD = struct.Struct("<2sHB")  # the start, the payload's length, and the frame's type
_DATA, _ECG_BATCH, _PULSE_BATCH = 2, 3, 4  # the types
_SHORT, _LONG = (-(2**15), 2**15 - 1), (-(2**31), 2**31 - 1)
_LEAD_OFF_ZEROS = 12  # 0.1 s; a live signal passes through zero, but does not stay there


class _OpenView(Framed):
    """The ECG comes first in every board's payload."""

    payload_bytes: ClassVar[int]
    other_frames: ClassVar[dict[tuple[int, int], int]] = {}  # the ECG samples, by length and type

    def __init__(self) -> None:
        super().__init__()
        code = "h" if self.limits == _SHORT else "i"
        self._layouts = {
            _HEAD.pack(_START, length, kind): (length, struct.Struct(f"<{samples}{code}"))
            for (length, kind), samples in ({(self.payload_bytes, _DATA): 1} | self.other_frames).items()
        }
        self._head = _HEAD.pack(_START, self.payload_bytes, _DATA)

    def frame_at(self, data: bytes, at: int) -> Packet | None:
        """Read a head with the payload's length, the payload, and an end."""
        if not (layout := self._layouts.get(take(data, at, _HEAD.size))):
            return None
        length, samples = layout
        rest = take(data, at + _HEAD.size, length + len(_END))
        return Packet(_HEAD.size + len(rest), samples.unpack_from(rest)) if rest.endswith(_END) else None

    def pack(self, value: int | None, counter: int) -> bytes:  # noqa: ARG002
        """Pack a sample with the other vital signs at zero."""
        sample = self._layouts[self._head][1].pack(value or 0)
        return self._head + sample.ljust(self.payload_bytes, b"\0") + _END


class Max30003(_OpenView):
    """The MAX30003 breakout."""

    baud, rate, limits, payload_bytes = 57600, 128.0, _LONG, 12


class HealthyPi4(_OpenView):
    """HealthyPi v4."""

    rate, limits, payload_bytes = 125.0, _SHORT, 20


class HealthyPi5(_OpenView):
    """HealthyPi 5. Its 1.x firmware sends eight samples to a frame, and the finger's pulse in frames between."""

    rate, limits, payload_bytes = 128.0, _LONG, 22
    other_frames: ClassVar = {(50, _ECG_BATCH): 8, (19, _PULSE_BATCH): 0}


class Ads1292r(_OpenView):
    """The ADS1292R breakout, which sends zeros while a lead is off."""

    baud, rate, limits, payload_bytes = 57600, 125.0, _SHORT, 9
    _zeros = 0

    def frame_at(self, data: bytes, at: int) -> Packet | None:
        """Read a frame, and take a run of zeros for a lead-off."""
        if not (frame := super().frame_at(data, at)):
            return None
        self._zeros = 0 if any(frame.samples) else self._zeros + 1
        return frame._replace(samples=(math.nan,)) if self._zeros >= _LEAD_OFF_ZEROS else frame
