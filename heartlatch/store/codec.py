"""Enrolments and arrays as bytes, in NumPy's own formats and never as a pickle."""

from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import Frame
from heartlatch.models.enrolment import Enrolment


def encode_enrolment(enrolment: Enrolment) -> bytes:
    """An npz archive. Half precision is finer than any sensor's noise."""
    np.savez(
        buffer := BytesIO(),
        slots=np.array([frame.slots for frame in enrolment.frames], np.float16),
        rr=np.array([frame.rr for frame in enrolment.frames]),
        sensor=enrolment.sensor,
        adapted=enrolment.adapted,
    )
    return buffer.getvalue()


def decode_enrolment(data: bytes) -> Enrolment:
    """The reverse of `encode_enrolment`."""
    with np.load(BytesIO(data), allow_pickle=False) as arrays:
        frames = tuple(map(Frame, arrays["slots"].astype(np.float64), arrays["rr"].tolist(), strict=True))
        return Enrolment(frames, arrays["sensor"].item(), arrays["adapted"].item())


def encode_array(array: NDArray[Any]) -> bytes:
    """An npy file."""
    np.save(buffer := BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


def decode_array(data: bytes) -> NDArray[Any]:
    """The reverse of `encode_array`."""
    return np.asarray(np.load(BytesIO(data), allow_pickle=False))
