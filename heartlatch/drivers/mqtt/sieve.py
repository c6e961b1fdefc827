"""A short cut for MQTT messages at QoS 0, on which paho would spend more time than the detector does."""

import socket
import ssl
import time
from collections.abc import Callable

MAX_PACKET_BYTES = 2**20  # the rest is dropped unread; nothing that listens takes a payload so long
_GULP_BYTES = 2**14  # in one turn of the loop; a whole TLS record, so that none is left half read
_PUBLISH, _RETAINED = 0x30, 0x01
AT_SPEED = ("heartlatch", "at-speed")  # the MQTT 5 user property with which the simulator marks a message
_AT_SPEED_BYTES = b"\x26" + b"".join(len(text).to_bytes(2) + text.encode() for text in AT_SPEED)

Deliver = Callable[[bytes, bytes, bool], None]
"""Takes a topic, a payload, and whether the broker had retained it."""


class AtSpeed(bytes):
    """The payload of a message whose sender says that it is playing a recording, and not in real time."""

    __slots__ = ()


class Sieve:
    """Takes the QoS 0 messages out of an MQTT stream, however it is split. In MQTT 5 they have `properties`."""

    def __init__(self, deliver: Deliver, *, properties: bool = False) -> None:
        self._deliver, self._properties = deliver, properties
        self._begun = b""  # a packet that is not whole yet
        self._excess = 0

    def sift(self, data: bytes) -> bytes:
        """Deliver the messages that these bytes complete, and return the other packets."""
        skipped = min(self._excess, len(data))
        data, others, start = self._begun + data[skipped:], b"", 0
        self._excess -= skipped
        while head := _length_at(data, start + 1):
            body, length = head
            if (kept := body + min(length, MAX_PACKET_BYTES)) > len(data):
                break
            if data[start] & ~_RETAINED == _PUBLISH:
                rest = body + 2 + int.from_bytes(data[body : body + 2])
                payload = _after_properties(data[rest:kept]) if self._properties else data[rest:kept]
                self._deliver(data[body + 2 : rest], payload, data[start] != _PUBLISH)
            elif length > MAX_PACKET_BYTES:
                raise ConnectionAbortedError("The broker sent an oversized packet.")
            else:
                others += data[start:kept]
            start = body + length
        self._begun, self._excess = data[start:], self._excess + max(start - len(data), 0)
        return others


def _after_properties(data: bytes) -> bytes:
    """The payload, out of what follows the topic in an MQTT 5 message."""
    if data.startswith(b"\0"):
        return data[1:]
    if not (head := _length_at(data, 0)):
        raise ConnectionAbortedError("The broker does not speak MQTT.")
    end = sum(head)
    return AtSpeed(data[end:]) if _AT_SPEED_BYTES in data[:end] else data[end:]


def _length_at(data: bytes, start: int) -> tuple[int, int] | None:
    """Where a length of one to four bytes ends, and its value; None until all of it has come."""
    length = 0
    for place, byte in enumerate(data[start : start + 4]):
        length |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return start + place + 1, length
    if len(data) >= start + 4:
        raise ConnectionAbortedError("The broker does not speak MQTT.")
    return None


class SievedSocket:
    """What paho reads from in place of its socket."""

    def __init__(self, real: socket.socket, sieve: Sieve) -> None:
        self._socket, self._sieve, self._others = real, sieve, bytearray()
        self.drained = time.monotonic()  # when there was last nothing more to read

    def recv(self, most: int) -> bytes:
        """The next bytes that are paho's."""
        if not self._others:
            self._others += self._sieve.sift(self._gulp())
        if not (data := bytes(self._others[:most])):
            raise BlockingIOError  # lets the loop turn, even if more is waiting
        del self._others[:most]
        return data

    def pending(self) -> int:
        """After each read aiomqtt asks this, and reads on for as long as it is not zero."""
        return len(self._others)

    def _gulp(self) -> bytes:
        gulp = b""
        try:
            while len(gulp) < _GULP_BYTES and (more := self._socket.recv(_GULP_BYTES)):
                gulp += more
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            self.drained = time.monotonic()
        else:
            if not gulp:
                raise ConnectionResetError("The broker has closed the connection.")
        return gulp

    def __getattr__(self, name: str) -> object:
        return getattr(self._socket, name)
