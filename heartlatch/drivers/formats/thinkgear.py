"""NeuroSky's ThinkGear packets, as the BMD101 sends them."""

import math
from collections.abc import Iterator

from heartlatch.drivers.formats.framed import Framed, Packet, take

_START = b"\xaa\xaa"
_MAX_PAYLOAD = 169
_EXTENDED, _CONTACT, _SAMPLE = 0x55, 0x02, 0x80  # codes; from _SAMPLE on, a length comes before the value
_ON_BODY = 200


def _checksum(payload: bytes) -> int:
    return ~sum(payload) & 0xFF


def _packet(payload: bytes) -> bytes:
    return _START + bytes([len(payload), *payload, _checksum(payload)])


def _rows(payload: bytes) -> Iterator[tuple[int, bytes]]:
    """Each plain row's code and value, as far as they are whole."""
    at, extended = 0, False
    while at + 1 < len(payload):
        code = payload[at]
        if code == _EXTENDED:
            at, extended = at + 1, True
            continue
        start, size = (at + 2, payload[at + 1]) if code >= _SAMPLE else (at + 1, 1)
        if not extended and start + size <= len(payload):
            yield code, payload[start : start + size]
        at, extended = start + size, False


class Bmd101(Framed):
    """Samples count as a lead-off for as long as the chip says that it is off the body."""

    baud, rate, limits, modulus = 57600, 512.0, (-(2**15), 2**15 - 1), 512  # a status comes once a second
    _on_body = _reported_on_body = True

    def frame_at(self, data: bytes, at: int) -> Packet | None:
        """Read a start, a length, rows, and a checksum."""
        head = take(data, at, 3)
        if not head.startswith(_START) or head[2] > _MAX_PAYLOAD:
            return None
        rest = take(data, at + 3, head[2] + 1)
        if rest[-1] != _checksum(rest[:-1]):
            return None
        samples: list[float] = []
        for code, value in _rows(rest[:-1]):
            if code == _CONTACT:
                self._on_body = value[0] == _ON_BODY
            elif code == _SAMPLE and len(value) == 2:
                samples.append(int.from_bytes(value, signed=True) if self._on_body else math.nan)
        return Packet(len(head) + len(rest), tuple(samples))

    def pack(self, value: int | None, counter: int) -> bytes:
        """Pack a sample, after a status if one is due or the contact has changed."""
        on_body, status = value is not None, b""
        if not counter or on_body != self._reported_on_body:
            self._reported_on_body, status = on_body, _packet(bytes([_CONTACT, _ON_BODY * on_body]))
        return status + _packet(bytes([_SAMPLE, 2]) + (value or 0).to_bytes(2, signed=True))
