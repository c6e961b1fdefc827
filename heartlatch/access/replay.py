"""The replay guard: a heart never repeats itself, and a recording always does.

Two witnesses say that a frame was seen before: its RR interval is that of a remembered frame, and its
outline is much nearer to that frame's than to any other beat's. Either happens by chance among thousands
of frames, so the evidence, in nats, is summed along runs of frames that come in the same order.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import SLOTS, Frame

Trace = NDArray[np.float32]
"""One row a frame: its RR interval in seconds, then its outline."""

# Traces are stored, and those made with other values here would no longer match.
_BINS = 12  # in each of two stretches, so that a row takes 100 bytes
_BIN_S = 0.028  # long enough to average noise away, and to look the same at 100 Hz
_QRS_S = 0.03  # left out on either side of an R-peak, where resampling changes the shape

_RR_ERROR_S = 0.0003  # what resampling or light noise does to an interval
_RR_REACH_S = 0.004  # intervals further apart belong to different beats
# From one interval to the next, paced to lively. Ectopic beats jump further, but to a pattern.
_RR_STEP_S = (0.0005, 0.015)

# Outlines are compared by squared distance.
_LEAST_CHANGE = 1e-4  # even the cleanest beats differ by more
_CROWD = 2.0  # the nearest of many beats is about this much nearer than an ordinary one
_DISTANCE_RATIO = (0.02, 2.7)  # limits on a twin's over its rival's, so that no one frame decides
_NEARNESS_NATS = 2.0  # far fewer than 24 bins suggest, since the bins move together

_SKIP_NATS = 3.0  # as if one frame in twenty went missing
_LOOK_BACK = 3  # rows, so that a run survives the two frames that one bad R-peak spoils

_FEWEST_ROWS = 100  # a memory smaller than this is no reason to be more suspicious

# Log odds of a replay. Real attempts pass 0 about once in a hundred, and stayed under 5 in tuning.
_SUSPECT, _LIKELY, _SURE = 0.0, 8.0, 14.0


def trace(frames: Sequence[Frame]) -> Trace:
    """What is remembered of one touch or one sitting."""
    rows = [(frame.rr, *_outline(frame)) for frame in frames]
    return np.array(rows, np.float32).reshape(-1, 1 + 2 * _BINS)


def replayed(frames: Sequence[Frame], seen: Trace, *, final: bool) -> bool | None:
    """Whether an attempt repeats any of the traces joined in `seen`, or None to wait for another beat."""
    if not len(seen):
        return False
    if len(frames) < 2:
        return False if final else None
    chance = math.log(max(len(seen), _FEWEST_ROWS))  # a run could start at any row
    odds = [nats - chance for nats in _best_runs(trace(frames), seen)]
    if max(odds) >= _SURE:
        return True
    if final:
        return max(odds) >= _LIKELY
    return None if odds[-1] >= _SUSPECT else False


def _outline(frame: Frame) -> NDArray[np.float64]:
    """The mean level in each bin after the first QRS and before the second, free of unit and wander.

    Bins are fixed in time. Slots stretch with the RR interval, and would only repeat what it says.
    """
    starts = np.array([[_QRS_S], [frame.rr - _QRS_S - _BINS * _BIN_S]])
    edges = (starts + _BIN_S * np.arange(_BINS + 1)) * SLOTS / frame.rr
    levels = np.diff(np.interp(edges, np.arange(SLOTS), frame.slots.cumsum())) / np.diff(edges)
    return np.ravel((levels - levels.mean(axis=1, keepdims=True)) / (frame.slots.std() or 1.0))


def _best_runs(attempt: Trace, seen: Trace) -> Iterator[float]:
    """After each frame, the evidence of the best run that is still going: a local alignment."""
    runs = np.zeros(len(seen) + _LOOK_BACK, np.float32)  # by their last row; a look before row 0 finds zeros
    for rows, nats in _twins(attempt, seen):
        skipping = np.max([runs[rows - back] for back in range(2, _LOOK_BACK + 1)], axis=0) - _SKIP_NATS
        extended = np.maximum(runs[rows - 1], skipping) + nats
        runs = np.maximum(runs - _SKIP_NATS, 0)
        runs[rows] = np.maximum(runs[rows], extended)
        yield float(runs.max())


def _twins(attempt: Trace, seen: Trace) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float32]]]:
    """For each frame, the rows that could be the same beat, and the evidence that they are."""
    intervals = np.ascontiguousarray(seen[:, 0])
    step = np.median(np.abs(np.diff(attempt[:, 0]))).clip(*_RR_STEP_S)
    outlines, remembered = attempt[:, 1:], seen[:, 1:]
    squares = np.einsum("ij,ij->i", remembered, remembered)
    for number, (rr, outline) in enumerate(zip(attempt[:, 0], outlines, strict=True)):
        rows = np.flatnonzero(np.abs(intervals - rr) < _RR_REACH_S)
        errors = (intervals[rows] - rr) / _RR_ERROR_S
        timing = math.log(step / _RR_ERROR_S) - 1.5 * np.log1p(errors**2 / 2)  # Student's t, for its tails

        distances = squares - remembered @ (2 * outline) + outline @ outline
        twins = distances[rows]
        distances[rows] = np.inf  # the rival must be another beat, however many copies of this one there are
        siblings = np.square(np.delete(outlines, number, axis=0) - outline).sum(axis=1)
        rival = max(min(siblings.min(), _CROWD * distances.min()), _LEAST_CHANGE)
        yield rows, timing - _NEARNESS_NATS * np.log((twins / rival).clip(*_DISTANCE_RATIO))
