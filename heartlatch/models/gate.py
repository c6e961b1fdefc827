"""The UCL gate: keep the frames that look like the rest, and leave out ectopic and corrupted ones.

Heads and tails are judged apart and in real time. An irregular rhythm then costs nothing, and the normal
beats are found even in bigeminy, where every frame holds half of an ectopic one.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import Frame
from heartlatch.models.half_beats import HEAD_S, TAIL_S, HalfBeats, Wave

SIGMAS = 3 * 1.4826  # the UCL is three standard deviations out, here estimated from the median deviation
MIN_LIMIT_RATIO = 5.0  # times the median error: a few frames understate their spread
MIN_LIMIT, MAX_LIMIT = 0.2, 1.0  # of the reference's power: a normal beat's worst, and no likeness at all
FAINT_ERROR = 0.005  # errors below this are all worth the same
ENOUGH_WHOLE = 6  # frames; with fewer, and most of them broken, the sound halves are needed too

# Further out than these, a short RR interval brings in the other beat.
_HEAD, _TAIL = slice(np.sum(HEAD_S <= 0.36)), slice(np.sum(TAIL_S < -0.14), None)


def accepted(frames: Sequence[Frame]) -> NDArray[np.bool_]:
    """Which frames lie under the upper control limit; if few do, enough with one sound half to make up beats."""
    if not frames:
        return np.zeros(0, bool)
    heads, tails = (weight.ravel() > 0 for weight in weights(HalfBeats.of(frames)))
    whole = heads & tails
    if whole.sum() >= min(ENOUGH_WHOLE, 0.8 * len(whole)):
        return whole
    heads[np.flatnonzero(tails & ~heads)[::2]] = True  # a minority, so that the tree has one shape to follow
    return heads


def weights(halves: HalfBeats) -> tuple[Wave, Wave]:
    """How far to trust each head and each tail: the less the larger its error, and not at all past the UCL.

    An ectopic beat comes early and is followed by a pause. So the shorter frames start with a normal beat,
    the longer ones end with one, and these set the reference and the limit.
    """
    by_length, count = np.argsort(halves.rr.round(4), kind="stable"), halves.rr.shape[1]
    trusted = count if count < 5 else (count + 1) // 2
    return (
        _weights(halves.heads[..., _HEAD], by_length[:, :trusted]),
        _weights(halves.tails[..., _TAIL], by_length[:, -trusted:]),
    )


def _weights(rows: Wave, frames: NDArray[np.intp]) -> Wave:
    trusted = np.arange(len(rows))[:, None], frames
    rows = rows - rows.mean(axis=-1, keepdims=True)
    reference = _median(rows[trusted])
    power = np.square(reference).sum(axis=-1)
    errors = np.square(rows - reference).sum(axis=-1) / np.where(power > 0, power, 1)
    centre = _median(errors[trusted])
    limit = np.maximum(centre + SIGMAS * _median(np.abs(errors[trusted] - centre)), MIN_LIMIT_RATIO * centre)
    within = (errors <= np.minimum(np.maximum(limit, MIN_LIMIT), MAX_LIMIT)) & (power > 0)
    return np.asarray(within / (errors + centre + FAINT_ERROR))


def _median(values: Wave) -> Wave:
    """Over each take's frames, in a fraction of the time that numpy's takes on a few."""
    ordered, count = np.sort(values, axis=1), values.shape[1]
    return np.asarray((ordered[:, count // 2, None] + ordered[:, (count - 1) // 2, None]) / 2)
