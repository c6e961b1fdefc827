"""Splits frames into half beats on a real time axis.

Stretching a frame to its RR interval distorts the QRS, which hardly changes with heart rate, so the stretch
is undone before frames are compared. A frame holds halves of two beats: its head is the RS-T of the first,
and its tail the P-QR of the second.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import SLOTS, Frame

type Wave = NDArray[np.floating]

STEP_S = 0.004
HEAD_S = np.arange(0, 150) * STEP_S  # from an R-peak to the end of a slow heart's T wave
TAIL_S = np.arange(-80, 1) * STEP_S  # from before the P wave to the next R-peak

_BEFORE_QRS_S, _AFTER_QRS_S = 0.08, 0.2  # a fast heart's half stops short of the other QRS
_STEP_STENCIL = np.array([1, -5, 10, -10, 5, -1]) / 6  # a fifth difference: blind to a smooth wave

# An attempt is judged again at every beat, so each frame's head and tail are kept for as long as the frame is.
_UNSTRETCHED = WeakKeyDictionary[Frame, Wave]()


class HalfBeats(NamedTuple):
    """The heads and tails of several groups of frames. Shorter groups are padded with zeros at the end."""

    heads: Wave  # (groups, frames, len(HEAD_S)), scaled to at most 1 in each group
    tails: Wave  # (groups, frames, len(TAIL_S)), on the same scale
    rr: Wave  # (groups, frames), in seconds

    @classmethod
    def of(cls, *groups: Sequence[Frame]) -> Self:
        """Split each group of frames, which is one attempt or one enrolment and must not be empty."""
        frames = [frame for group in groups for frame in group]
        if new := [frame for frame in frames if frame not in _UNSTRETCHED]:
            _UNSTRETCHED.update(zip(new, map(np.copy, _unstretched(new)), strict=True))
        present = np.arange(max(lengths := [len(group) for group in groups])) < np.array(lengths)[:, None]
        rows, rr = np.zeros((*present.shape, len(HEAD_S) + len(TAIL_S)), np.float32), np.zeros(present.shape)
        rows[present], rr[present] = [_UNSTRETCHED[frame] for frame in frames], [frame.rr for frame in frames]
        size = np.abs(rows).max(axis=(1, 2), keepdims=True)
        rows /= np.where(size > 0, size, 1)
        return cls(rows[..., : len(HEAD_S)], rows[..., len(HEAD_S) :], rr)


def _unstretched(frames: Sequence[Frame]) -> Wave:
    """Return a row for each frame, holding its head and then its tail, in the sensor's unit."""
    slots, rr = np.array([frame.slots for frame in frames]), np.array([[frame.rr] for frame in frames])
    heads = np.minimum(HEAD_S, rr - _BEFORE_QRS_S)
    tails = np.maximum(rr + TAIL_S, np.minimum(_AFTER_QRS_S, rr / 2))
    return interpolate(_continued(slots), np.hstack([heads, tails]) * (SLOTS / rr) + 1).astype(np.float32)


def _continued(slots: Wave) -> Wave:
    """Extend (frames, SLOTS) by one slot before and two after, so that both its R-peaks can be interpolated.

    They are borrowed from its other end, and raised by the step that makes the joint smoothest.
    """
    step = slots[:, -3:] @ _STEP_STENCIL[:3] + slots[:, :3] @ _STEP_STENCIL[3:]
    return np.hstack([slots[:, -1:] - step[:, None], slots, slots[:, :2] + step[:, None]])


def interpolate(rows: Wave, places: Wave) -> Wave:
    """Sample (rows, length) at fractional (rows, places) by cubic interpolation, giving (rows, places)."""
    length = rows.shape[1]
    places = places.clip(0, length - 1)
    first = (places.astype(np.intp) - 1).clip(0, length - 4)
    past = places - first
    first += length * np.arange(len(rows))[:, None]
    a, b, c, d = (rows.ravel()[offset:].take(first) for offset in range(4))
    bend, twist = a - 2 * b + c, d - a + 3 * (b - c)
    return np.asarray(a + past * (b - a + (past - 1) * (bend / 2 + (past - 2) * twist / 6)))
