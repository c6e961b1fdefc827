"""A JSON array of samples in each message, with `null` while a lead is off."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from heartlatch.drivers.formats import Drop, Piece
from heartlatch.ecg.signal import MAX_AMPLITUDE, Samples

MAX_MESSAGE_BYTES = 256 * 1024  # some 15 s at the highest rate

_Sample = Annotated[float, Field(strict=True, ge=-MAX_AMPLITUDE, le=MAX_AMPLITUDE, allow_inf_nan=False)]
_ARRAY: TypeAdapter[list[float | None]] = TypeAdapter(Annotated[list[_Sample | None], Field(fail_fast=True)])


class ArrayDecoder:
    """A message is taken whole or not at all."""

    def decode(self, data: bytes) -> list[Piece]:
        """Take one message."""
        if len(data) > MAX_MESSAGE_BYTES:
            return [Drop(f"a message over {MAX_MESSAGE_BYTES >> 10} KiB")]
        try:
            values = _ARRAY.validate_json(data)
        except ValidationError:
            return [Drop("a message that is not a flat JSON array of finite numbers")]
        return [np.array(values, np.float64)] if values else []


def encode_array(samples: Samples) -> bytes:
    """The message that a sensor would publish."""
    values = ("null" if math.isnan(value) else f"{value:.10g}" for value in samples.tolist())
    return f"[{','.join(values)}]".encode()
