"""The replay guard: a heart never repeats itself, and a recording always does.

A frame is remembered as a row, which holds its RR interval and a coarse outline. Two things suggest that a frame is
a copy of a row: the intervals agree, and the outline is much nearer to that row than to its rival, the nearest other
beat. Either can happen by chance, so the evidence is summed, in nats, along runs of frames and rows in the same
order. That is done at the speed at which the attempt was heard, and at the speed that fits the memory best.

A beat's polarity, and the wave at which it is cut, depend on the beats before it, so a replay that starts elsewhere
may be framed differently. Each frame is therefore also compared inverted and cut at the opposite wave. Each half of
an outline is compared alone too, since it needs only one cut to agree.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import SLOTS, Frame

type Trace = NDArray[np.float32]
"""Shape (frames, 25). Each row is an RR interval in seconds, then 24 bins of outline without a unit."""

type _Table = NDArray[np.float32]  # its last axis runs over the rows of the memory
type _Doubles = NDArray[np.float64]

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
_NEAREST_FACTOR = 2.0  # the nearest of many beats is about this much nearer than an ordinary one
_DISTANCE_RATIO = (0.02, 2.7)  # limits on a copy's distance over its rival's, so that no one frame decides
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
_INVERSION_NATS = 1.5  # for each frame that only fits upside down, which few replays do

# Half an outline is compared by its shape, free of size and slope: both depend on the cut at the other end.
_HALVES = np.eye(1 + 2 * _BINS, dtype=np.float32)[1:].reshape(2, _BINS, -1).sum(axis=1)  # as masks on a row
_SLOPES = _HALVES * np.float32((np.arange(1 + 2 * _BINS) - 1) % _BINS - (_BINS - 1) / 2)
_SLOPES /= np.linalg.norm(_SLOPES, axis=1, keepdims=True)
_SHAPES = np.array(
    [np.diag(half) - np.outer(slope, slope) for half, slope in zip(_HALVES, _SLOPES, strict=True)]
)
_HALF_FRAMES = 4  # the latest ones; halves matter early in an attempt, before whole frames have agreed
_HALF_RATIO = 0.1  # a copy's distance over its rival's, which chance seldom gets under
_HALF_NATS = 4.0  # the most that one half proves beyond chance: enough to wait for, but never to deny
_LEAST_HALF_CHANGE = 1e-5  # in the cosine; rounding alone makes a tenth of this
_COPY_S = 0.001  # rows whose intervals are this close may be copies of one beat
_COPY_RATIO = 0.05  # and they are, if their distance is this share of that between successive beats

_SKIP_NATS = 3.0  # as if one frame in twenty went missing

_FEWEST_ROWS = 100  # a memory smaller than this is no reason to be more suspicious

# Log odds of a replay. Real attempts pass 0 about once in a hundred, and stayed under 5 in tuning.
_SUSPECT, _LIKELY, _SURE = 0.0, 8.0, 14.0
# One exact copy reaches these odds. It is worth waiting past the two frames that one bad R-peak spoils.
_ONE_COPY, _ONE_COPY_FRAMES = 3.0, 3


def trace(frames: Sequence[Frame]) -> Trace:
    """Reduce the frames of one touch or one sitting to the rows that are remembered."""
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
    return None if odds[-1] >= _SUSPECT or odds[-_ONE_COPY_FRAMES:].max() >= _ONE_COPY else False


def unheard(heard: Trace, seen: Trace) -> Trace:
    """Return the rows of `heard` that `seen` lacks. Only two or more close copies in a row count as known."""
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
    """Return the log-odds of a replay after each frame, as (frames,)."""
    count, chance = len(frames), math.log(max(len(seen), _FEWEST_ROWS))  # a run could start at any row
    slots, rr = _stacked(frames)
    columns = np.ascontiguousarray(seen.T)  # products with this layout are five times faster
    intervals, half_powers = columns[0], _HALVES @ np.square(columns)
    powers, attempt = half_powers[0] + half_powers[1], _rows(slots, rr)

    # There are up to three variants of the attempt: as it was heard, inverted, and at another speed.
    tables = np.empty((3, count, len(seen)), np.float32)
    variants = [attempt]
    if _compare(attempt, columns, powers, out=tables[0]):
        variants.append(_rows(*_inverted(slots, rr)))
        _compare(variants[1], columns, powers, out=tables[1])
    unstretched = len(variants)
    if stretch := _stretch(attempt[:, :1] / intervals, tables[0]):
        variants.append(_rows(slots, rr / stretch))
        _compare(variants[-1], columns, powers, out=tables[unstretched])
    rows, tables = np.array(variants), tables[: len(variants)]
    _weigh_copies(rows, intervals, tables)

    if unstretched > 1:  # one run may hold frames of either kind
        np.maximum(tables[0], tables[1] - _INVERSION_NATS, out=tables[1])
    nats = tables[unstretched - 1 :]
    latest = nats[0, -_HALF_FRAMES:]
    for frame, row, beyond in _half_copies(rows[:unstretched, -_HALF_FRAMES:], columns, half_powers):
        latest[frame, row] = max(float(latest[frame, row]), chance + beyond)
    runs = _best_runs(nats)
    runs[:, 1:] -= _STRETCH_NATS
    return np.asarray(runs.max(axis=1) - chance)


def _stacked(frames: Sequence[Frame]) -> tuple[_Doubles, _Doubles]:
    """Return the slots as (frames, SLOTS), and the RR intervals in seconds as (frames, 1)."""
    return np.array([frame.slots for frame in frames], np.float64), np.array([[frame.rr] for frame in frames])


def _rows(slots: _Doubles, rr: _Doubles) -> Trace:
    return np.concatenate([rr, _outlines(slots, rr)], axis=1, dtype=np.float32)


def _outlines(slots: _Doubles, rr: _Doubles) -> _Doubles:
    """Return (frames, 24) mean levels after the first QRS and before the second, free of unit and wander.

    Bins are fixed in time. Slots stretch with the RR interval, and would only repeat what it says.
    """
    pace, sums = SLOTS / rr, slots.cumsum(axis=1)
    edges = (_EDGES_S * pace + _R_PEAK_SLOTS).clip(0, SLOTS - 1)
    edges += np.arange(0, slots.size, SLOTS)[:, None]
    variance = np.square(slots - sums[:, -1:] / SLOTS).sum(axis=1, keepdims=True) / SLOTS
    areas = np.interp(edges, np.arange(float(slots.size)), sums.ravel())
    return np.asarray(areas @ _LEVELS / (pace * np.sqrt(variance + (variance == 0))))


def _inverted(slots: _Doubles, rr: _Doubles) -> tuple[_Doubles, _Doubles]:
    """Return the slots and intervals that the same signal would have given under the opposite polarity.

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
    inverted_rr = np.maximum(cuts[1:] - cuts[:-1], rr / 2)
    levels = np.interp(cuts + _PR_SEGMENT_S, times, wave).sum(axis=1, keepdims=True) / len(_PR_SEGMENT_S)
    baselines = (levels[1:] - levels[:-1]) * _PHASES
    return np.interp(cuts[:-1] + inverted_rr * _PHASES, times, wave) - baselines, inverted_rr


def _stretch(ratios: _Table, distances: _Table) -> float | None:
    """Estimate how much slower the attempt is playing, from (frames, rows) ratios of intervals and distances.

    That is read off the three successive frames and rows that agree best, in their rhythm and their outlines.
    """
    before, here, after = ratios[:-2, :-2], ratios[1:-1, 1:-1], ratios[2:, 2:]
    highest, lowest = np.maximum(before, here), np.minimum(before, here)
    spread = np.maximum(highest, after) - np.minimum(lowest, after)
    steady = ((spread < _STRETCH_REACH) & (np.abs(here - 1) < _MOST_STRETCH)).ravel().nonzero()[0]
    if not len(steady):
        return None
    firsts = steady + steady // spread.shape[1] * 2  # the same places in the tables, which are two rows wider
    threes = firsts + _NEIGHBOURS * (ratios.shape[1] + 1)
    apart = np.maximum(distances.take(threes).sum(axis=0), _LEAST_CHANGE)
    best = np.argmin((spread.take(steady) + _STRETCH_ERROR) ** 2 * apart)
    return float(ratios.take(threes[:, best]).sum() / 3)


def _compare(attempt: Trace, columns: _Table, powers: NDArray[np.float32], out: _Table) -> bool:
    """Fill `out` with (frames, rows) squared distances, and say whether any row is upside down to a frame.

    A row counts whichever way up it is nearer. `columns` is the memory transposed, and `powers` holds the sum of
    squares of each of its outlines.
    """
    outlines = attempt[:, 1:]
    opposed = np.matmul(2 * outlines, columns[1:], out=out).min() < 0
    np.subtract(powers, np.abs(out, out=out) if opposed else out, out=out)
    out += np.square(outlines).sum(axis=1, keepdims=True)
    return bool(opposed)


def _best_runs(nats: NDArray[np.float32]) -> _Doubles:
    """Align (variants, frames, rows) evidence locally, giving the best open run's as (frames, variants).

    A run goes on from up to three rows back, so it survives the two frames that one bad R-peak spoils.
    """
    runs = np.zeros((len(nats), 3 + nats.shape[2]), np.float32)  # by their last row, after three zeros
    best = []
    for frame in range(nats.shape[1]):
        stale: _Table = runs - _SKIP_NATS
        extended: _Table = np.maximum(stale[:, 1:-2], stale[:, :-3])
        np.maximum(extended, runs[:, 2:-1], out=extended)
        extended += nats[:, frame]
        np.maximum(extended, stale[:, 3:], out=extended)
        runs[:, 3:] = extended.clip(min=0)
        best.append(runs.max(axis=1))
    return np.array(best, np.float64)


def _weigh_copies(variants: Trace, intervals: NDArray[np.float32], tables: NDArray[np.float32]) -> None:
    """Turn (variants, frames, rows) distances, in place, into evidence that the frame is a copy of the row."""
    rr, distances = variants[..., :1].reshape(-1, 1), tables.reshape(-1, len(intervals))
    near = ((intervals > rr - _RR_REACH_S) & (intervals < rr + _RR_REACH_S)).ravel().nonzero()[0]
    frames = near // len(intervals)
    steps = [abs(later - earlier) for earlier, later in pairwise(variants[0, :, 0].tolist())]
    step = min(max(median(steps), _RR_STEP_S[0]), _RR_STEP_S[1])
    errors = (rr.take(frames) - intervals.take(near - frames * len(intervals))) / _RR_ERROR_S
    timing = math.log(step / _RR_ERROR_S) - 1.5 * np.log1p(errors**2 / 2)  # Student's t, for its tails

    nearest, outlines = distances.take(near), variants[..., 1:]
    distances.put(near, np.inf)  # the rival must be another beat, however many copies of this one there are
    siblings = np.square(outlines[:, :, None] - outlines[:, None]).sum(axis=-1)
    siblings.reshape(len(variants), -1)[:, :: variants.shape[1] + 1] = np.inf  # no frame is its own rival
    rivals = np.minimum(siblings.min(axis=2).ravel(), _NEAREST_FACTOR * distances.min(axis=1))
    ratios = nearest / np.maximum(rivals, _LEAST_CHANGE).take(frames)
    ratios = ratios.clip(*_DISTANCE_RATIO)
    distances.fill(-np.inf)
    distances.put(near, timing - _NEARNESS_NATS * np.log(ratios))


def _half_copies(variants: Trace, columns: _Table, half_powers: _Table) -> Iterator[tuple[int, int, float]]:
    """Yield each frame and row that share half an outline, with the evidence beyond chance in nats."""
    count, intervals = variants.shape[1], columns[0]
    width = len(columns)
    shapes = (variants.reshape(-1, width) @ _SHAPES).reshape(-1, width)  # by half, variant and frame
    shapes /= np.sqrt(np.square(shapes).sum(axis=1, keepdims=True)) + 1e-20
    cosines = np.abs(cosines := shapes @ columns, out=cosines)
    sizes = np.sqrt(np.maximum(half_powers - np.square(_SLOPES @ columns), _LEAST_CHANGE))
    cosines.reshape(2, -1, len(intervals))[:] /= sizes[:, None]
    nearest = np.maximum(1 - cosines.max(axis=1), _LEAST_HALF_CHANGE)

    # The attempt's own other beats are rivals too. Few halves get past them, and need a rival from the memory.
    shapes = shapes.reshape(-1, *variants.shape[1:])
    siblings = np.abs(shapes @ shapes.transpose(0, 2, 1))
    siblings.reshape(len(shapes), -1)[:, :: count + 1] = 0
    rivals = 1 - siblings.max(axis=2).ravel()
    for half in (nearest < _HALF_RATIO * rivals).nonzero()[0].tolist():
        row = int(cosines[half].argmax())
        others = np.abs(intervals - intervals[row]) > _COPY_S
        ratio = nearest[half] / max(min(rivals[half], 1 - (cosines[half] * others).max()), _LEAST_HALF_CHANGE)
        if ratio < _HALF_RATIO:
            nats = min(_NEARNESS_NATS * math.log(_HALF_RATIO / ratio), _HALF_NATS)
            yield half % count, row, nats
