"""A sample a line: a bare number, columns, or the Arduino plotter's `label:value`; `!` while a lead is off."""

import math
import re
from collections.abc import Iterator, Mapping

from heartlatch.drivers.formats import GAP_SAMPLES, Channel, Codec, Drop, Piece, into_blocks
from heartlatch.ecg.signal import MAX_AMPLITUDE, Samples

MAX_LINE_BYTES = 256
NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
LEAD_OFF = "!"
_FIELD = re.compile(rf"(?:>?([A-Za-z][ -+\--9A-~]*?) *[:=] *)?({NUMBER})(?:\s*[,;]\s*|\s+|$)", re.ASCII)
_ECG_LABELS = ("ecg", "ekg")
_MAX_OTHER_LINES = (
    16  # lines in a row about other things, such as `BPM:72`, that may stand between two samples
)

type Fields = Mapping[int | str, float]


def fields(line: str) -> Fields:
    """Return a line's values by lower-case label, or else by column. A bad value leaves it empty."""
    found: dict[int | str, float] = {}
    at = 0
    while at < len(line) <= MAX_LINE_BYTES:
        field = _FIELD.match(line, at)
        if not field or abs(value := float(field[2])) > MAX_AMPLITUDE:
            return {}
        found[field[1].lower() if field[1] else len(found)] = value
        at = field.end()
    return found


def value_of(found: Fields, channel: Channel) -> float | None:
    """The wanted field. With no channel, that is a number on its own or the one labelled ECG."""
    if channel is not None:
        return found.get(channel.lower() if isinstance(channel, str) else channel)
    if len(found) == 1 and 0 in found:
        return found[0]
    return next((found[label] for label in _ECG_LABELS if label in found), None)


class Text(Codec):
    """A line counts only between two sound lines: next to noise, `51` may be what is left of `512`."""

    def __init__(self, channel: Channel = None) -> None:
        self._channel = channel
        self._unfinished = b""
        self._sound_lines = 0  # in a row, up to the held one
        self._held = math.nan
        self._width: int | None = None  # of the last sound line
        self._lost = self._other_lines = 0  # lines since the last sample

    def decode(self, data: bytes) -> list[Piece]:
        """Take the next bytes."""
        *lines, unfinished = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        self._unfinished = unfinished[: MAX_LINE_BYTES + 1]
        return into_blocks(item for line in lines if line for item in self._take(line))

    def encode(self, samples: Samples) -> bytes:
        """The lines that a sensor would print."""
        channel = self._channel
        return encode_text(samples, f"{channel}:" if isinstance(channel, str) else "0," * (channel or 0))

    def _take(self, raw: bytes) -> Iterator[float | Drop]:
        if len(raw) > MAX_LINE_BYTES:
            yield self._drop(f"a line over {MAX_LINE_BYTES} bytes", GAP_SAMPLES)
            return
        line = raw.strip().decode("latin-1")
        found = fields(line)
        value = math.nan if line == LEAD_OFF else value_of(found, self._channel)
        if value is not None and (not found or self._width in {None, len(found)}):
            if self._sound_lines >= 2:
                yield self._held
                self._lost = 0
            self._held, self._sound_lines, self._other_lines = value, self._sound_lines + 1, 0
            self._width = len(found) or None
        elif not found:
            yield self._drop("a line that is not a number")
        elif value is not None:
            yield self._drop("a line with more or fewer columns than the last")
        elif 0 in found or self._other_lines >= _MAX_OTHER_LINES:
            yield self._drop("a line without the wanted column or label (set channel)")
        else:
            self._other_lines += 1

    def _drop(self, cause: str, lines: int = 1) -> Drop:
        self._lost, self._sound_lines, self._width = self._lost + lines, 0, None
        return Drop(cause, gap=self._lost >= GAP_SAMPLES)


def encode_text(samples: Samples, prefix: str = "") -> bytes:
    """Write samples, shape (n,), one to a line."""
    lines = (LEAD_OFF if math.isnan(value) else f"{prefix}{value:.10g}" for value in samples.tolist())
    return "".join(f"{line}\r\n" for line in lines).encode()
