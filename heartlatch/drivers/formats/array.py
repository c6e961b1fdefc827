"""A JSON array of samples, with `null` while a lead is off."""

import math
from typing import Annotated

from pydantic import Field, TypeAdapter

from heartlatch.ecg.signal import MAX_AMPLITUDE, Samples

_Sample = Annotated[float, Field(strict=True, ge=-MAX_AMPLITUDE, le=MAX_AMPLITUDE, allow_inf_nan=False)]
ARRAY: TypeAdapter[list[float | None]] = TypeAdapter(Annotated[list[_Sample | None], Field(fail_fast=True)])


def encode_array(samples: Samples) -> bytes:
    """The message that a sensor would publish."""
    values = ("null" if math.isnan(value) else f"{value:.10g}" for value in samples.tolist())
    return f"[{','.join(values)}]".encode()
