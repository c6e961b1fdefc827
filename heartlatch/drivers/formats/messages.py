"""MQTT messages in text: a JSON array or object, one number, or delimited numbers."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Annotated

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from heartlatch.drivers.formats import Channel, Codec, Drop, Piece, without_nul
from heartlatch.drivers.formats.reorder import ReorderBuffer
from heartlatch.drivers.formats.text import LEAD_OFF, NUMBER, Text, fields, value_of
from heartlatch.ecg.signal import MAX_AMPLITUDE, Samples

MAX_MESSAGE_BYTES = 256 * 1024  # some 15 s at the highest rate
OVERSIZED = Drop(f"a message over {MAX_MESSAGE_BYTES >> 10} KiB")
NO_WAVEFORM = "a message with a heart rate but no waveform (a door needs the ECG's samples)"
_NOT_NUMBERS = "a message whose samples are not a flat list of finite numbers"
_USUAL_PATHS = ("samples", "ecg")
_HEART_RATE = re.compile(r"(.*[._])?(bpm|hr|heart[ _-]?rate|pulse)(\..*)?", re.IGNORECASE)
_SAMPLE = re.compile(rf"{NUMBER}|{LEAD_OFF}", re.ASCII)
_Sample = Annotated[float, Field(strict=True, ge=-MAX_AMPLITUDE, le=MAX_AMPLITUDE, allow_inf_nan=False)]
_ARRAY: TypeAdapter[list[float | None]] = TypeAdapter(Annotated[list[_Sample | None], Field(fail_fast=True)])
_MAX_DEPTH = 8


@dataclass(frozen=True, slots=True)
class Paths:
    """Where a JSON object has its samples, and perhaps its number or its time. A dot goes one level down."""

    samples: str | None = None
    sequence: str | None = None
    time: str | None = None
    ticks_per_sample: float = 1.0  # of that time


class _UnreadableError(Exception):
    """The message is dropped, for this cause."""


class Messages(Codec):
    """Tells the shapes apart by their first byte. A message is taken whole or not at all."""

    def __init__(self, paths: Paths = Paths(), channel: Channel = None) -> None:
        self._paths, self._channel = paths, channel
        self._reorder = ReorderBuffer(None if paths.sequence else paths.ticks_per_sample)
        self._sent_messages = self._sent_samples = 0

    def decode(self, data: bytes) -> list[Piece]:
        """Take one message."""
        if len(data) > MAX_MESSAGE_BYTES:
            return [OVERSIZED]
        data = without_nul(data)
        try:
            first = data.lstrip()[:1]
            if first == b"{":
                return self._object(data)
            values = _ARRAY.validate_json(data) if first == b"[" else self._delimited(data.decode("latin-1"))
        except ValidationError:
            return [Drop(_NOT_NUMBERS)]
        except _UnreadableError as error:
            return [Drop(str(error))]
        return [np.array(values, np.float64)] if values else []

    def encode(self, samples: Samples) -> bytes:
        """Make an object if a path is set, lines if a channel is set, and otherwise an array."""
        paths = self._paths
        if not (paths.samples or paths.sequence or paths.time):
            return encode_array(samples) if self._channel is None else Text(self._channel).encode(samples)
        message: dict[str, object] = {}
        _put(message, paths.samples or _USUAL_PATHS[0], json.loads(encode_array(samples)))
        _put(message, paths.sequence, self._sent_messages)
        _put(message, paths.time, round(self._sent_samples * paths.ticks_per_sample, 3))
        self._sent_messages, self._sent_samples = self._sent_messages + 1, self._sent_samples + len(samples)
        return json.dumps(message, separators=(",", ":")).encode()

    def pause(self, samples: int) -> None:
        """Advance the clock."""
        self._sent_samples += samples

    def _object(self, data: bytes) -> list[Piece]:
        message, paths = parse_object(data), self._paths
        places = [paths.samples] if paths.samples else _USUAL_PATHS
        found = next((value for path in places if (value := _at(message, path)) is not None), None)
        if found is None:
            raise _UnreadableError(_what_lacks(message))
        if isinstance(found, str):
            values = self._delimited(found)
        else:
            values = _ARRAY.validate_python(found if isinstance(found, list) else [found])
        if not values:
            return []
        samples = np.array(values, np.float64)
        if not (path := paths.sequence or paths.time):
            return [samples]
        if (position := _position(message, path)) is None:
            raise _UnreadableError("a message without its sequence or time")
        self.position = _position(message, paths.time) if paths.sequence and paths.time else position
        return self._reorder.take(position, samples)

    def _delimited(self, text: str) -> list[float | None]:
        """A row of samples with one kind of separator, or a sample a line."""
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        if len(lines) == 1 and self._channel is None:
            cells = re.split(";" if ";" in text else "," if "," in text else r"\s+", lines[0].rstrip(",;"))
            if all(_SAMPLE.fullmatch(cell.strip()) for cell in cells):
                return _ARRAY.validate_python([None if LEAD_OFF in cell else float(cell) for cell in cells])
        values = [math.nan if line == LEAD_OFF else value_of(fields(line), self._channel) for line in lines]
        if values and None not in values:
            return values
        if found := fields(lines[0] if lines else ""):
            heart_rate = all(is_heart_rate(str(label)) for label in found)
            raise _UnreadableError(
                NO_WAVEFORM if heart_rate else "text without the wanted column (set channel)"
            )
        raise _UnreadableError("a message that is neither JSON nor numbers")


def encode_array(samples: Samples) -> bytes:
    """Write samples, shape (n,), as a JSON array with `null` for NaN."""
    values = ("null" if math.isnan(value) else f"{value:.10g}" for value in samples.tolist())
    return f"[{','.join(values)}]".encode()


def parse_object(data: bytes) -> object:
    """A message as JSON, or None if it is not."""
    try:
        return from_json(data, allow_inf_nan=False)
    except ValueError:
        return None


def leaves(message: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, object]]:
    """Everything in an object that is not itself an object, with its path."""
    if not isinstance(message, dict):
        yield ".".join(path), message
    elif len(path) < _MAX_DEPTH:
        for key, value in message.items():
            yield from leaves(value, (*path, key))


def is_heart_rate(path: str) -> bool:
    """Whether a field is named like a pulse."""
    return len(path) < 100 and bool(_HEART_RATE.fullmatch(path))


def _what_lacks(message: object) -> str:
    if message is None:
        return "a message that is not valid JSON"
    found = dict(leaves(message))
    if any(map(is_heart_rate, found)) and not any(isinstance(v, list) and len(v) > 4 for v in found.values()):
        return NO_WAVEFORM  # a shorter list is one of RR intervals
    return "a JSON object with no samples at its path (set path)"


def _at(message: object, path: str) -> object:
    return reduce(
        lambda part, key: part.get(key) if isinstance(part, dict) else None, path.split("."), message
    )


def _position(message: object, path: str) -> float | None:
    value = _at(message, path)
    return value if isinstance(value, int | float) and abs(value) < 2**64 else None


def _put(message: dict[str, object], path: str | None, value: object) -> None:
    if not path:
        return
    key, _, rest = path.partition(".")
    if not rest:
        message[key] = value
    elif isinstance(inner := message.setdefault(key, {}), dict):
        _put(inner, rest, value)
