"""The UCL gate: keep the frames that look like the rest, and leave out ectopic and corrupted ones.

Heads and tails are judged apart and in real time. An irregular rhythm then costs nothing, and the normal
beats are found even in bigeminy, where every frame holds half of an ectopic one.
"""

from collections.abc import Sequence
from typing import NamedTuple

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


class Weights(NamedTuple):
    """How much each half beat counts in a mean. Both have the shape (groups, frames), and 0 leaves one out."""

    heads: Wave
    tails: Wave


def accepted(frames: Sequence[Frame]) -> NDArray[np.bool_]:
    """Mark the frames under the UCL, as (frames,). If there are few, add some that have one sound half."""
    if not frames:
        return np.zeros(0, bool)
    heads, tails = (weight.ravel() > 0 for weight in weights(HalfBeats.of(frames)))
    whole = heads & tails
    if whole.sum() >= min(ENOUGH_WHOLE, 0.8 * len(whole)):
        return whole
    heads[np.flatnonzero(tails & ~heads)[::2]] = True  # a minority, so that the tree has one shape to follow
    return heads


def weights(half_beats: HalfBeats) -> Weights:
    """Weigh the heads and the tails. A weight falls with the error, to 0 past the UCL.

    An ectopic beat comes early and is followed by a pause. So the shorter frames start with a normal beat,
    the longer ones end with one, and these set the reference and the limit.
    """
    present = half_beats.rr > 0
    by_length = np.argsort(np.where(present, half_beats.rr.round(4), np.inf), kind="stable")
    counts = present.sum(axis=1, keepdims=True)
    trusted = np.where(counts < 5, counts, (counts + 1) // 2)
    groups, ranks = np.arange(len(counts))[:, None], np.arange(trusted.max())
    padding = np.where(ranks < trusted, np.float32(0), np.float32(np.inf))[..., None]  # is sorted to the end
    middle = np.hstack([(trusted - 1) // 2, trusted // 2])

    def median(values: Wave) -> Wave:
        """Reduce (groups, ranks, n) to (groups, 1, n), much faster than `np.nanmedian` would."""
        pairs = np.sort(values + padding, axis=1)[groups, middle]
        return np.asarray((pairs[:, :1] + pairs[:, 1:]) / 2)

    def weigh(rows: Wave, normal: NDArray[np.intp]) -> Wave:
        rows = rows - rows.sum(axis=-1, keepdims=True) / rows.shape[-1]
        reference = median(rows[groups, normal])
        rows -= reference
        power = _sum_of_squares(reference)
        errors = _sum_of_squares(rows) / np.where(power > 0, power, 1)
        centre = median(usual := errors[groups, normal])
        limit = np.maximum(centre + SIGMAS * median(np.abs(usual - centre)), MIN_LIMIT_RATIO * centre)
        within = (errors <= limit.clip(MIN_LIMIT, MAX_LIMIT)) & (power > 0)
        return np.asarray((within / (errors + centre + FAINT_ERROR))[..., 0] * present)

    shortest, longest = by_length[groups, ranks], by_length[groups, counts - 1 - ranks]
    return Weights(
        weigh(half_beats.heads[..., _HEAD], shortest), weigh(half_beats.tails[..., _TAIL], longest)
    )


def _sum_of_squares(rows: Wave) -> Wave:
    return np.asarray(np.einsum("gft,gft->gf", rows, rows)[..., None])
