"""Sensors' wire formats. Each has a decoder and an encoder, and does no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from heartlatch.ecg.signal import Samples

GAP_SAMPLES = 4  # a beat survives the loss of fewer

Channel = int | str | None
"""One of the signals that a sensor sends, by number from 0 or by name; None is the usual one."""


@dataclass(frozen=True, slots=True)
class Drop:
    """Input that was thrown away, or never came. The cause never quotes it, since it may be health data."""

    cause: str
    gap: bool = True  # whether enough signal went with it to spoil a beat
    lost: int = 0  # samples, where the format tells
    messages: int = 0  # that are missing, where the link tells only that


Piece = Samples | Drop  # a block has shape (n,), in the sensor's units, with NaN while a lead is off


class Codec(ABC):
    """The decoder and encoder of one connection. Decoding never raises, and its memory is bounded."""

    baud: ClassVar[int] = 115200
    other_bauds: ClassVar[tuple[int, ...]] = ()  # that some boards use, and are tried if none is set
    rate: float | None = None  # the usual one, if the format is a board's
    limits: tuple[int, int] | None = None  # of a sample, if the format carries whole numbers only
    ask_name = b""  # the command to which the board answers with its name, if there is one
    start: tuple[bytes, ...] = ()  # the commands without which the board stays silent
    stop: tuple[bytes, ...] = ()
    position: float | None = None  # the time in the latest message, or else its number, if it has either

    @abstractmethod
    def decode(self, data: bytes) -> list[Piece]:
        """Take the next bytes from a port, however they are split, or the next message from a broker."""

    @abstractmethod
    def encode(self, samples: Samples) -> bytes:
        """Return the bytes for these samples, shape (n,). NaN is a lead-off, or else sent as a flat line."""

    def pause(self, samples: int) -> None:  # noqa: B027
        """Let the encoder's clock run on for as long as so many samples take, if the format has a clock."""


def without_nul(text: bytes) -> bytes:
    """Take off the NUL that ends a C string, and any that pad its buffer. Arduino clients often send them."""
    return text.rstrip(b"\0")


def into_blocks(items: Iterable[float | Drop]) -> list[Piece]:
    """Join each run of single samples into a block, and keep the drops between them."""
    pieces: list[Piece] = []
    run: list[float] = []
    for item in items:
        if isinstance(item, Drop):
            pieces += [np.array(run, np.float64), item] if run else [item]
            run = []
        else:
            run.append(item)
    return [*pieces, np.array(run, np.float64)] if run else pieces
