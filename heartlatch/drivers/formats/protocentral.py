"""Protocentral's OpenView frames. Their length does not name the board, so each has a format of its own."""

import math
from typing import ClassVar

from heartlatch.drivers.formats.framed import Framed, Packet, take

_START, _DATA, _END = b"\x0a\xfa", b"\x02", b"\x00\x0b"
_SHORT, _LONG = (-(2**15), 2**15 - 1), (-(2**31), 2**31 - 1)
_LEAD_OFF_ZEROS = 12  # 0.1 s; a live signal passes through zero, but does not stay there


class _OpenView(Framed):
    """The ECG comes first in every board's payload."""

    payload_bytes: ClassVar[int]

    def __init__(self) -> None:
        super().__init__()
        self._head = _START + self.payload_bytes.to_bytes(2, "little") + _DATA
        self._sample_bytes = 2 if self.limits == _SHORT else 4

    def frame_at(self, data: bytes, at: int) -> Packet | None:
        """Read a head with the payload's length, the payload, and an end."""
        if take(data, at, len(self._head)) != self._head:
            return None
        rest = take(data, at + len(self._head), self.payload_bytes + len(_END))
        value = int.from_bytes(rest[: self._sample_bytes], "little", signed=True)
        return Packet(len(self._head) + len(rest), (value,)) if rest.endswith(_END) else None

    def pack(self, value: int | None, counter: int) -> bytes:  # noqa: ARG002
        """Pack a sample with the other vital signs at zero."""
        sample = (value or 0).to_bytes(self._sample_bytes, "little", signed=True)
        return self._head + sample.ljust(self.payload_bytes, b"\0") + _END


class Max30003(_OpenView):
    """The MAX30003 breakout."""

    baud, rate, limits, payload_bytes = 57600, 128.0, _LONG, 12


class HealthyPi4(_OpenView):
    """HealthyPi v4."""

    rate, limits, payload_bytes = 125.0, _SHORT, 20


class HealthyPi5(_OpenView):
    """HealthyPi 5."""

    rate, limits, payload_bytes = 128.0, _LONG, 22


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
