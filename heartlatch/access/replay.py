"""The replay guard: a heart never repeats itself, and a recording always does.

Two witnesses say that a frame was seen before: its RR interval is that of a remembered frame, and its
outline is much nearer to that frame's than to any other beat's. Either happens by chance among thousands
of frames, so the evidence, in nats, is summed along runs of frames that come in the same order.
That is done twice: as the attempt was heard, and at the speed at which it fits the memory best.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import SLOTS, Frame

Trace = NDArray[np.float32]
"""One row a frame: its RR interval in seconds, then its outline."""

# Traces are stored, and those made with other values here would no longer match.
_BINS = 12  # in each of two stretches, so that a row takes 100 bytes
_BIN_S = 0.028  # long enough to average noise away, and to look the same at 100 Hz
_QRS_S = 0.03  # left out on either side of an R-peak, where resampling changes the shape
_R_PEAK_SLOTS = np.array([[0], [SLOTS]])
# The bins' edges, counted from each of those.
_EDGES_S = np.array([[_QRS_S], [-_QRS_S - _BINS * _BIN_S]]) + _BIN_S * np.arange(_BINS + 1)

_RR_ERROR_S = 0.0003  # what resampling or light noise does to an interval
_RR_REACH_S = 0.004  # intervals further apart belong to different beats
# From one interval to the next, paced to lively. Ectopic beats jump further, but to a pattern.
_RR_STEP_S = (0.0005, 0.015)

# Outlines are compared by squared distance.
_LEAST_CHANGE = 1e-4  # even the cleanest beats differ by more
_CROWD = 2.0  # the nearest of many beats is about this much nearer than an ordinary one
_DISTANCE_RATIO = (0.02, 2.7)  # limits on a twin's over its rival's, so that no one frame decides
_NEARNESS_NATS = 2.0  # far fewer than 24 bins suggest, since the bins move together

# A recording may be played at another speed, if only because no two clocks agree. These are shares of a time.
_MOST_STRETCH = 0.3
_STRETCH_ERROR = 0.0005  # by which the beats of one replay disagree on it
_STRETCH_REACH = 0.004  # and the most that they do
_STRETCH_NATS = 6.0  # the price of being free to choose a speed: about the log of how many can be told apart

_SKIP_NATS = 3.0  # as if one frame in twenty went missing

_FEWEST_ROWS = 100  # a memory smaller than this is no reason to be more suspicious

# Log odds of a replay. Real attempts pass 0 about once in a hundred, and stayed under 5 in tuning.
_SUSPECT, _LIKELY, _SURE = 0.0, 8.0, 14.0


def trace(frames: Sequence[Frame]) -> Trace:
    """What is remembered of one touch or one sitting."""
    if not frames:
        return np.empty((0, 1 + 2 * _BINS), np.float32)
    rr, slots = np.array([[frame.rr] for frame in frames]), np.array([frame.slots for frame in frames])
    return np.concatenate([rr, _outlines(slots, rr)], axis=1, dtype=np.float32)


def replayed(frames: Sequence[Frame], seen: Trace, *, final: bool) -> bool | None:
    """Whether an attempt repeats any of the traces joined in `seen`, or None to wait for another beat."""
    if not len(seen):
        return False
    if len(frames) < 2:
        return False if final else None
    chance = math.log(max(len(seen), _FEWEST_ROWS))  # a run could start at any row
    attempt = trace(frames)
    odds = _best_runs(attempt, seen) - chance
    if stretch := _stretch(attempt, seen):
        unstretched = trace([Frame(frame.slots, frame.rr / stretch) for frame in frames])
        odds = np.maximum(odds, _best_runs(unstretched, seen) - chance - _STRETCH_NATS)
    if odds.max() >= _SURE:
        return True
    if final:
        return bool(odds.max() >= _LIKELY)
    return None if odds[-1] >= _SUSPECT else False


def _outlines(slots: NDArray[np.float64], rr: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean level in each bin after the first QRS and before the second, free of unit and wander.

    Bins are fixed in time. Slots stretch with the RR interval, and would only repeat what it says.
    """
    pace, firsts = SLOTS / rr[..., None], np.arange(0, slots.size, SLOTS)[:, None, None]
    edges = np.minimum(np.maximum(_EDGES_S * pace + _R_PEAK_SLOTS, 0), SLOTS - 1)
    areas = np.interp(firsts + edges, np.arange(slots.size), slots.cumsum(axis=1).ravel())
    levels = (areas[..., 1:] - areas[..., :-1]) / (_BIN_S * pace)
    levels -= levels.sum(axis=-1, keepdims=True) / _BINS
    spread = slots.std(axis=1, keepdims=True)
    return np.asarray(levels.reshape(len(slots), -1) / np.where(spread > 0, spread, 1))


def _stretch(attempt: Trace, seen: Trace) -> float | None:
    """How much slower than remembered the attempt may be playing.

    That is read off the three successive frames and rows that agree best, in their rhythm and their outlines.
    """
    ratios = attempt[:, :1] / np.ascontiguousarray(seen[:, 0])
    before, here, after = ratios[:-2, :-2], ratios[1:-1, 1:-1], ratios[2:, 2:]
    spread = np.maximum(np.maximum(before, here), after) - np.minimum(np.minimum(before, here), after)
    frames, rows = ((spread < _STRETCH_REACH) & (np.abs(here - 1) < _MOST_STRETCH)).nonzero()
    if not len(frames):
        return None
    threes = frames[:, None] + np.arange(3), rows[:, None] + np.arange(3)
    distances = np.maximum(_distances(attempt, seen)[threes].sum(axis=1), _LEAST_CHANGE)
    return float(ratios[threes][np.argmin((spread[frames, rows] + _STRETCH_ERROR) ** 2 * distances)].mean())


def _distances(attempt: Trace, seen: Trace) -> NDArray[np.float32]:
    """Between the outlines of each frame and each remembered row."""
    outlines, remembered = attempt[:, 1:], seen[:, 1:]
    squares = np.einsum("ij,ij->i", remembered, remembered) + np.square(outlines).sum(axis=1, keepdims=True)
    return np.asarray(squares - 2 * outlines @ remembered.T)


def _best_runs(attempt: Trace, seen: Trace) -> NDArray[np.float64]:
    """After each frame, the evidence of the best run that is still going: a local alignment.

    A run goes on from up to three rows back, so it survives the two frames that one bad R-peak spoils.
    """
    runs = np.zeros(3 + len(seen), np.float32)  # by their last row; a look before the first finds zeros
    best = []
    for nats in _twinship(attempt, seen):
        stale = runs - _SKIP_NATS
        extended = np.maximum(runs[2:-1], np.maximum(stale[1:-2], stale[:-3])) + nats
        runs[3:] = np.maximum(np.maximum(stale[3:], 0), extended)
        best.append(runs.max())
    return np.array(best, np.float64)


def _twinship(attempt: Trace, seen: Trace) -> NDArray[np.float32]:
    """For each frame and each remembered row, the evidence that they are the same beat."""
    lateness = attempt[:, :1] - np.ascontiguousarray(seen[:, 0])
    near = np.abs(lateness) < _RR_REACH_S
    steps = [abs(later - earlier) for earlier, later in pairwise(attempt[:, 0].tolist())]
    step = min(max(median(steps), _RR_STEP_S[0]), _RR_STEP_S[1])
    errors = lateness[near] / _RR_ERROR_S
    timing = math.log(step / _RR_ERROR_S) - 1.5 * np.log1p(errors**2 / 2)  # Student's t, for its tails

    outlines, distances = attempt[:, 1:], _distances(attempt, seen)
    twins = distances[near]
    distances[near] = np.inf  # the rival must be another beat, however many copies of this one there are
    siblings = np.square(outlines[:, None] - outlines).sum(axis=-1)
    np.fill_diagonal(siblings, np.inf)
    rivals = np.maximum(np.minimum(siblings.min(axis=1), _CROWD * distances.min(axis=1)), _LEAST_CHANGE)

    nats = np.full(near.shape, -np.inf, np.float32)
    nats[near] = timing - _NEARNESS_NATS * np.log(
        (twins / rivals.repeat(near.sum(axis=1))).clip(*_DISTANCE_RATIO)
    )
    return nats
