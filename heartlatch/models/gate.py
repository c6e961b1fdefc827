"""The UCL gate: keep the frames that look like the rest, and leave out ectopic and corrupted ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import Frame


def accepted(frames: Sequence[Frame]) -> NDArray[np.bool_]:
    """Which frames lie under the upper control limit of their own errors."""
    if not frames:
        return np.zeros(0, bool)
    slots = np.array([frame.slots for frame in frames])
    slots -= slots.mean(axis=1, keepdims=True)
    errors = np.mean((slots - np.median(slots, axis=0)) ** 2, axis=1)
    centre = np.median(errors)
    return np.asarray(errors <= centre + 3 * 1.4826 * np.median(np.abs(errors - centre)))
