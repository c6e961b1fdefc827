"""Sensors' wire formats. Each has a decoder and an encoder, and does no I/O."""

from dataclasses import dataclass
from typing import Protocol

from heartlatch.ecg.signal import Samples


@dataclass(frozen=True, slots=True)
class Drop:
    """Input that was thrown away. The cause never quotes it, since it may be health data."""

    cause: str
    gap: bool = True  # whether enough signal went with it to spoil a beat


Piece = Samples | Drop


class Decoder(Protocol):
    """Turns one connection's bytes into samples. It never raises, and its memory is bounded."""

    def decode(self, data: bytes) -> list[Piece]:
        """Take the next bytes from a port, or the next message from a broker."""
