"""The replay guard: a heart never repeats itself, and a recording always does.

Two witnesses say that a frame was seen before: its RR interval is that of a remembered frame, and its
outline is much nearer to that frame's than to any other beat's. Either happens by chance among thousands
of frames, so the evidence, in nats, is summed along runs of frames that come in the same order.
That is done twice: as the attempt was heard, and at the speed at which it fits the memory best.

Which way up a beat is taken, and at which of its waves it is cut, depends on the beats that came before it.
A replay that starts elsewhere may therefore be framed differently. So each frame is also compared upside down
and cut at the opposite wave, and each half of an outline is compared alone, since it needs only one cut to agree.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import SLOTS, Frame

Trace = NDArray[np.float32]
"""One row a frame: its RR interval in seconds, then its outline."""

_Table = NDArray[np.float32]  # by frame of the attempt, then by row of the memory
_Doubles = NDArray[np.float64]

# Traces are stored, and those made with other values here would no longer match.
_BINS = 12  # in each of two stretches, so that a row takes 100 bytes
_BIN_S = 0.028  # long enough to average noise away, and to look the same at 100 Hz
_QRS_S = 0.03  # left out on either side of an R-peak, where resampling changes the shape
_R_PEAK_SLOTS = np.repeat([0.0, SLOTS], _BINS + 1)
# The bins' edges, counted from each of those.
_EDGES_S = (np.array([[_QRS_S], [-_QRS_S - _BINS * _BIN_S]]) + _BIN_S * np.arange(_BINS + 1)).ravel()
# From the areas up to those edges to the level in each bin, less the mean level of its stretch.
_LEVELS = np.kron(np.eye(2), np.diff(np.eye(_BINS + 1)) @ (np.eye(_BINS) - 1 / _BINS)) / _BIN_S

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

# The other way up, the detector would cut at the deepest trough of the smoothed QRS. Times count from the R-peak.
_SEARCH_STEP_S = 0.002
_SEARCH_S = np.arange(-42, 43) * _SEARCH_STEP_S  # as far apart as two waves of one QRS lie
_AROUND_S = np.arange(-28, 29) * 0.004  # the same, and the reach of the smoothing
_SMOOTHING = np.exp(-0.5 * ((_AROUND_S[:, None] - _SEARCH_S) / 0.008) ** 2)  # as wide as the detector's
_SMOOTHING /= _SMOOTHING.sum(axis=0)
_NEIGHBOURS = np.arange(3)[:, None]
_PR_SEGMENT_S = np.linspace(-0.1, -0.05, 6)  # through which a frame's baseline runs
_PHASES = np.arange(SLOTS) / SLOTS
_TURN_NATS = 1.5  # for each frame that only fits upside down, which few replays do

# Half an outline is compared by its shape, free of size and slope: both depend on the cut at the other end.
_HALVES = np.eye(1 + 2 * _BINS, dtype=np.float32)[1:].reshape(2, _BINS, -1).sum(axis=1)  # as masks on a row
_SLOPES = _HALVES * np.float32((np.arange(1 + 2 * _BINS) - 1) % _BINS - (_BINS - 1) / 2)
_SLOPES /= np.linalg.norm(_SLOPES, axis=1, keepdims=True)
_SHAPES = np.array(
    [np.diag(half) - np.outer(slope, slope) for half, slope in zip(_HALVES, _SLOPES, strict=True)]
)
_HALF_FRAMES = 4  # the latest ones; halves matter in the first looks, before whole frames have agreed
_HALF_RATIO = 0.1  # of a twin's distance to its rival's, which chance seldom gets under
_HALF_NATS = 4.0  # the most that one half proves beyond chance: enough to wait for, but never to deny
_LEAST_HALF_CHANGE = 1e-5  # in the cosine; rounding alone makes a tenth of this
_COPY_S = 0.001  # rows whose intervals are this close may be copies of one beat
_COPY_RATIO = 0.05  # and they are, if their distance is this share of that between successive beats

_SKIP_NATS = 3.0  # as if one frame in twenty went missing

_FEWEST_ROWS = 100  # a memory smaller than this is no reason to be more suspicious

# Log odds of a replay. Real attempts pass 0 about once in a hundred, and stayed under 5 in tuning.
_SUSPECT, _LIKELY, _SURE = 0.0, 8.0, 14.0
# One exact twin reaches these odds. It is worth waiting past the two frames that one bad R-peak spoils.
_STRIKING, _STRIKING_FRAMES = 3.0, 3


def trace(frames: Sequence[Frame]) -> Trace:
    """What is remembered of one touch or one sitting."""
    if not frames:
        return np.empty((0, 1 + 2 * _BINS), np.float32)
    return _rows(*_stacked(frames))


def replayed(frames: Sequence[Frame], seen: Trace, *, final: bool) -> bool | None:
    """Whether an attempt repeats any of the traces joined in `seen`, or None to wait for another beat."""
    if not len(seen):
        return False
    if len(frames) < 2:
        return False if final else None
    odds = _odds(frames, seen)
    if odds.max() >= _SURE:
        return True
    if final:
        return bool(odds.max() >= _LIKELY)
    return None if odds[-1] >= _SUSPECT or odds[-_STRIKING_FRAMES:].max() >= _STRIKING else False


def unheard(heard: Trace, seen: Trace) -> Trace:
    """The rows of `heard` that `seen` lacks. Only two or more close copies in a row count as known."""
    if len(heard) < 2 or len(seen) < 2:
        return heard
    changes = np.sort(np.square(np.diff(heard[:, 1:], axis=0)).sum(axis=1))
    limit = _COPY_RATIO * max(changes[len(changes) // 4], _LEAST_CHANGE)
    distances = heard[:, :1] - np.ascontiguousarray(seen[:, 0])
    same = np.abs(distances) < _COPY_S
    _compare(heard, seen.T, np.square(seen) @ _HALVES.sum(axis=0), out=distances)
    same &= distances < limit
    pairs = (same[:-1, :-1] & same[1:, 1:]).any(axis=1)
    return heard.compress(np.convolve(pairs, [1, 1]) == 0, axis=0)


def _odds(frames: Sequence[Frame], seen: Trace) -> _Doubles:
    """The log odds of a replay after each frame."""
    count, chance = len(frames), math.log(max(len(seen), _FEWEST_ROWS))  # a run could start at any row
    slots, rr = _stacked(frames)
    columns = np.ascontiguousarray(seen.T)  # products with this layout are five times faster
    intervals, half_powers = columns[0], _HALVES @ np.square(columns)
    powers, attempt = half_powers[0] + half_powers[1], _rows(slots, rr)

    # Up to three ways to take the attempt: as it was heard, turned over, and at another speed.
    tables = np.empty((3, count, len(seen)), np.float32)
    ways = [attempt]
    if _compare(attempt, columns, powers, out=tables[0]):
        ways.append(_rows(*_turned(slots, rr)))
        _compare(ways[1], columns, powers, out=tables[1])
    at_speed = len(ways)
    if stretch := _stretch(attempt[:, :1] / intervals, tables[0]):
        ways.append(_rows(slots, rr / stretch))
        _compare(ways[-1], columns, powers, out=tables[at_speed])
    rows, tables = np.array(ways), tables[: len(ways)]
    _weigh_twins(rows, intervals, tables)

    if at_speed > 1:  # one run may hold frames of either kind
        np.maximum(tables[0], tables[1] - _TURN_NATS, out=tables[1])
    nats = tables[at_speed - 1 :]
    latest = nats[0, -_HALF_FRAMES:]
    for frame, row, beyond in _half_twins(rows[:at_speed, -_HALF_FRAMES:], columns, half_powers):
        latest[frame, row] = max(latest[frame, row], chance + beyond)
    runs = _best_runs(nats)
    runs[:, 1:] -= _STRETCH_NATS
    return np.asarray(runs.max(axis=1) - chance)


def _stacked(frames: Sequence[Frame]) -> tuple[_Doubles, _Doubles]:
    """The frames' slots, a row for each, and their RR intervals in seconds as a column."""
    return np.array([frame.slots for frame in frames], np.float64), np.array([[frame.rr] for frame in frames])


def _rows(slots: _Doubles, rr: _Doubles) -> Trace:
    return np.concatenate([rr, _outlines(slots, rr)], axis=1, dtype=np.float32)


def _outlines(slots: _Doubles, rr: _Doubles) -> _Doubles:
    """The mean level in each bin after the first QRS and before the second, free of unit and wander.

    Bins are fixed in time. Slots stretch with the RR interval, and would only repeat what it says.
    """
    pace, sums = SLOTS / rr, slots.cumsum(axis=1)
    edges = np.minimum(np.maximum(_EDGES_S * pace + _R_PEAK_SLOTS, 0), SLOTS - 1)
    edges += np.arange(0, slots.size, SLOTS)[:, None]
    variance = np.square(slots - sums[:, -1:] / SLOTS).sum(axis=1, keepdims=True) / SLOTS
    areas = np.interp(edges, np.arange(float(slots.size)), sums.ravel())
    return np.asarray(areas @ _LEVELS / (pace * np.sqrt(variance + (variance == 0))))


def _turned(slots: _Doubles, rr: _Doubles) -> tuple[_Doubles, _Doubles]:
    """The slots and intervals that the same signal would have given, had it been taken the other way up.

    The first frame stands in for the signal before it, and the last for the signal after it.
    """
    spans = np.concatenate([rr[:1], rr, rr[-1:]])
    starts = spans.cumsum(axis=0) - spans
    times, wave = (starts + spans * _PHASES).ravel(), -np.concatenate([slots[0], slots.ravel(), slots[-1]])
    around = np.interp(starts[1:] + _AROUND_S, times, wave) @ _SMOOTHING
    inner = around[:, 1:-1]
    crests = (inner > around[:, :-2]) & (inner >= around[:, 2:])
    top = np.where(crests, inner, -np.inf).argmax(axis=1)
    left, middle, right = around[np.arange(len(top)), top + _NEIGHBOURS]
    vertex = (right - left) / (np.abs(2 * middle - left - right) + 1e-300) * (_SEARCH_STEP_S / 2)
    cuts = starts[1:] + np.where(crests.any(axis=1), _SEARCH_S[top + 1] + vertex, 0)[:, None]
    turned_rr = np.maximum(cuts[1:] - cuts[:-1], rr / 2)
    levels = np.interp(cuts + _PR_SEGMENT_S, times, wave).sum(axis=1, keepdims=True) / len(_PR_SEGMENT_S)
    baselines = (levels[1:] - levels[:-1]) * _PHASES
    return np.interp(cuts[:-1] + turned_rr * _PHASES, times, wave) - baselines, turned_rr


def _stretch(ratios: _Table, distances: _Table) -> float | None:
    """How much slower than remembered the attempt may be playing, given the ratios of the intervals.

    That is read off the three successive frames and rows that agree best, in their rhythm and their outlines.
    """
    before, here, after = ratios[:-2, :-2], ratios[1:-1, 1:-1], ratios[2:, 2:]
    spread = np.maximum(np.maximum(before, here), after) - np.minimum(np.minimum(before, here), after)
    steady = ((spread < _STRETCH_REACH) & (np.abs(here - 1) < _MOST_STRETCH)).ravel().nonzero()[0]
    if not len(steady):
        return None
    firsts = steady + steady // spread.shape[1] * 2  # the same places in the tables, which are two rows wider
    threes = firsts + _NEIGHBOURS * (ratios.shape[1] + 1)
    apart = np.maximum(distances.take(threes).sum(axis=0), _LEAST_CHANGE)
    best = np.argmin((spread.take(steady) + _STRETCH_ERROR) ** 2 * apart)
    return float(ratios.take(threes[:, best]).sum() / 3)


def _compare(attempt: Trace, columns: _Table, powers: NDArray[np.float32], out: _Table) -> bool:
    """Fill `out` with the distances between outlines, and say whether any row is upside down to a frame.

    A row counts whichever way up it is nearer. `powers` holds the sum of squares of each remembered outline.
    """
    outlines = attempt[:, 1:]
    opposed = np.matmul(2 * outlines, columns[1:], out=out).min() < 0
    np.subtract(powers, np.abs(out, out=out) if opposed else out, out=out)
    out += np.square(outlines).sum(axis=1, keepdims=True)
    return bool(opposed)


def _best_runs(nats: NDArray[np.float32]) -> _Doubles:
    """After each frame, the evidence of the best run that is still going in each table: a local alignment.

    A run goes on from up to three rows back, so it survives the two frames that one bad R-peak spoils.
    """
    runs = np.zeros((len(nats), 3 + nats.shape[2]), np.float32)  # by their last row, after three zeros
    best, zeros = [], runs[:, 3:].copy()
    for frame in range(nats.shape[1]):
        stale = runs - _SKIP_NATS
        extended = np.maximum(stale[:, 1:-2], stale[:, :-3])
        np.maximum(extended, runs[:, 2:-1], out=extended)
        extended += nats[:, frame]
        np.maximum(np.maximum(stale[:, 3:], zeros), extended, out=runs[:, 3:])
        best.append(runs.max(axis=1))
    return np.array(best, np.float64)


def _weigh_twins(ways: Trace, intervals: NDArray[np.float32], tables: NDArray[np.float32]) -> None:
    """Turn each distance in the tables into the evidence that its frame and its row are the same beat."""
    rr, distances = ways[..., :1].reshape(-1, 1), tables.reshape(-1, len(intervals))
    near = ((intervals > rr - _RR_REACH_S) & (intervals < rr + _RR_REACH_S)).ravel().nonzero()[0]
    frames = near // len(intervals)
    steps = [abs(later - earlier) for earlier, later in pairwise(ways[0, :, 0].tolist())]
    step = min(max(median(steps), _RR_STEP_S[0]), _RR_STEP_S[1])
    errors = (rr.take(frames) - intervals.take(near - frames * len(intervals))) / _RR_ERROR_S
    timing = math.log(step / _RR_ERROR_S) - 1.5 * np.log1p(errors**2 / 2)  # Student's t, for its tails

    twins, outlines = distances.take(near), ways[..., 1:]
    distances.put(near, np.inf)  # the rival must be another beat, however many copies of this one there are
    siblings = np.square(outlines[:, :, None] - outlines[:, None]).sum(axis=-1)
    siblings.reshape(len(ways), -1)[:, :: ways.shape[1] + 1] = np.inf  # no frame is its own rival
    rivals = np.minimum(siblings.min(axis=2).ravel(), _CROWD * distances.min(axis=1))
    ratios = twins / np.maximum(rivals, _LEAST_CHANGE).take(frames)
    ratios = np.minimum(np.maximum(ratios, _DISTANCE_RATIO[0]), _DISTANCE_RATIO[1])
    distances.fill(-np.inf)
    distances.put(near, timing - _NEARNESS_NATS * np.log(ratios))


def _half_twins(ways: Trace, columns: _Table, half_powers: _Table) -> Iterator[tuple[int, int, float]]:
    """Each frame and row that share half an outline, with the evidence of that beyond chance."""
    count, intervals = ways.shape[1], columns[0]
    shapes = (ways.reshape(-1, ways.shape[2]) @ _SHAPES).reshape(-1, ways.shape[2])  # by half, way and frame
    shapes /= np.sqrt(np.square(shapes).sum(axis=1, keepdims=True)) + 1e-20
    cosines = np.abs(cosines := shapes @ columns, out=cosines)
    sizes = np.sqrt(np.maximum(half_powers - np.square(_SLOPES @ columns), _LEAST_CHANGE))
    cosines.reshape(2, -1, len(intervals))[:] /= sizes[:, None]
    twins = np.maximum(1 - cosines.max(axis=1), _LEAST_HALF_CHANGE)

    # The attempt's own other beats are rivals too. Few halves get past them, and need a rival from the memory.
    shapes = shapes.reshape(-1, *ways.shape[1:])
    siblings = np.abs(shapes @ shapes.transpose(0, 2, 1))
    siblings.reshape(len(shapes), -1)[:, :: count + 1] = 0
    rivals = 1 - siblings.max(axis=2).ravel()
    for half in (twins < _HALF_RATIO * rivals).nonzero()[0].tolist():
        nearest = int(cosines[half].argmax())
        others = np.abs(intervals - intervals[nearest]) > _COPY_S
        ratio = twins[half] / max(min(rivals[half], 1 - (cosines[half] * others).max()), _LEAST_HALF_CHANGE)
        if ratio < _HALF_RATIO:
            nats = min(_NEARNESS_NATS * math.log(_HALF_RATIO / ratio), _HALF_NATS)
            yield half % count, nearest, nats
