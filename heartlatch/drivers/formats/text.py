"""One number a line, or `!` while a lead is off."""

import math
import re

import numpy as np

from heartlatch.drivers.formats import Drop, Piece
from heartlatch.ecg.signal import MAX_AMPLITUDE, Samples

MAX_LINE_BYTES = 256
_GAP_LINES = 4  # a stray line costs three samples, which a beat survives
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class TextDecoder:
    """A line counts only between two sound lines: next to noise, `51` may be what is left of `512`."""

    def __init__(self) -> None:
        self._unfinished = b""
        self._sound_lines = 0  # in a row, up to the held one
        self._held = math.nan
        self._lost = 0  # lines since the last sample

    def decode(self, data: bytes) -> list[Piece]:
        """Take the next bytes, however they are split."""
        *lines, unfinished = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        self._unfinished = unfinished[: MAX_LINE_BYTES + 1]
        pieces: list[Piece] = []
        values: list[float] = []
        for line in filter(None, lines):
            value = _value(line)
            if value is None:
                self._lost += 1 + (len(line) > MAX_LINE_BYTES) * _GAP_LINES
                pieces += [np.array(values)] if values else []
                pieces.append(Drop("a line that is not a number", gap=self._lost >= _GAP_LINES))
                values, self._sound_lines = [], 0
                continue
            if self._sound_lines >= 2:
                values.append(self._held)
                self._lost = 0
            self._held, self._sound_lines = value, self._sound_lines + 1
        return [*pieces, np.array(values)] if values else pieces


def _value(line: bytes) -> float | None:
    if len(line) > MAX_LINE_BYTES:
        return None
    if (line := line.strip()) == b"!":
        return math.nan
    return value if _NUMBER.fullmatch(line) and abs(value := float(line)) <= MAX_AMPLITUDE else None


def encode_text(samples: Samples) -> bytes:
    """The lines that a sensor would print."""
    return "".join(
        "!\r\n" if math.isnan(value) else f"{value:.10g}\r\n" for value in samples.tolist()
    ).encode()
