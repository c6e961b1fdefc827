"""The replay guard: a heart never repeats itself, and a recording always does."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import SLOTS, Frame

Trace = NDArray[np.float32]
"""One row a frame: its RR interval in seconds, then its outline."""

_PARTS = 20
_RR_TOLERANCE_S = 0.002
_LIKENESS = 0.9


def trace(frames: Sequence[Frame]) -> Trace:
    """What is remembered of these frames."""
    slots = np.array([frame.slots for frame in frames]).reshape(-1, SLOTS)
    outlines = (slots / slots.std(axis=1, keepdims=True)).reshape(-1, _PARTS, SLOTS // _PARTS).mean(axis=2)
    return np.column_stack([[frame.rr for frame in frames], outlines]).astype(np.float32)


def replayed(frames: Sequence[Frame], seen: Trace, *, final: bool) -> bool | None:  # noqa: ARG001
    """Whether these frames were seen before, or None to wait for another beat."""
    now = trace(frames[-3:])
    if len(seen) < len(now) or len(now) < 2:
        return False
    runs = np.lib.stride_tricks.sliding_window_view(seen, len(now), axis=0).transpose(0, 2, 1)
    runs = runs[(np.abs(runs[:, :, 0] - now[:, 0]) < _RR_TOLERANCE_S).all(axis=1)]
    ours, theirs = np.diff(now[:, 1:], axis=0), np.diff(runs[:, :, 1:], axis=1)
    sizes = np.sqrt((ours**2).sum() * (theirs**2).sum(axis=(1, 2)))
    return bool(((ours * theirs).sum(axis=(1, 2)) > _LIKENESS * sizes).any())
