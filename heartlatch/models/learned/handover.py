"""Finds where the electrodes changed hands within an attempt, so that all the beats of a grant are one person's.

Each R-peak is tried as the first of a new person. The half beats before it are compared with those after it, in
the directions in which people differ most, and against the scatter on each side. That is an F statistic.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heartlatch.models import gate
from heartlatch.models.half_beats import HalfBeats, Wave
from heartlatch.models.learned.encoder import Floats

CHANGE = 2.5  # the statistic from which all earlier beats are left out
# The latest tail is all that has been heard of its beat, so little can show that it is someone else's. It is left
# out on slight doubt, which delays a grant by one beat at most.
DOUBT = 1.5

_QRS_STEPS = 25  # of a head, in which the height of the QRS is measured


class Handover(NamedTuple):
    """The directions in which one half beat tells people apart. Along them, a usual beat scatters by 1 in all."""

    heads: Floats  # (len(HEAD_S), directions)
    tails: Floats  # (len(TAIL_S) + 1, directions); the last row is for the log of the RR interval

    def weights(self, half_beats: HalfBeats) -> gate.Weights:
        """Weigh the half beats as the gate does, and leave out those that may be another person's."""
        weights = gate.weights(half_beats)
        statistics = self.statistics(half_beats, weights)
        peaks, frames = np.arange(statistics.shape[1]), np.arange(weights.heads.shape[1])
        last = np.where(weights.tails > 0, frames + 1, 0).max(
            axis=1, keepdims=True
        )  # the peak of the latest tail
        earlier = statistics * (peaks < last)
        first = np.where(earlier.max(axis=1) > CHANGE, earlier.argmax(axis=1), 0)[:, None]
        end = np.where(np.take_along_axis(statistics, last, axis=1) > DOUBT, last, len(peaks))
        kept = (peaks >= first) & (peaks < end)
        return gate.Weights(weights.heads * kept[:, :-1], weights.tails * kept[:, 1:])

    def statistics(self, half_beats: HalfBeats, weights: gate.Weights) -> Wave:
        """Return (groups, frames + 1): how much the beats from each R-peak on differ from those before it."""
        heads, tails = measures(half_beats, weights)
        # A head starts at the peak with its frame's number, and a tail leads up to the next one.
        of_heads = _sums_of_squares(heads @ self.heads, weights.heads > 0, first_peak=0)
        of_tails = _sums_of_squares(tails @ self.tails, weights.tails > 0, first_peak=1)
        between, scatter = np.add(of_heads, of_tails)
        return np.asarray(between / np.maximum(scatter, 1e-9))


def measures(half_beats: HalfBeats, weights: gate.Weights) -> tuple[Wave, Wave]:
    """Return the heads and the tails in heights of their group's QRS. Each tail ends with its log RR."""
    used = weights.heads > 0
    heights = (np.ptp(half_beats.heads[..., :_QRS_STEPS], axis=2) * used).sum(axis=1) / used.sum(axis=1).clip(
        1
    )
    scale = 1 / np.maximum(heights, 1e-9).astype(np.float32)[:, None, None]
    log_rr = np.log(np.maximum(half_beats.rr, 0.1), dtype=np.float32)[..., None]
    return half_beats.heads * scale, np.concatenate([half_beats.tails * scale, log_rr], axis=2)


def _sums_of_squares(rows: Wave, used: NDArray[np.bool_], first_peak: int) -> tuple[Wave, Wave]:
    """Return the sum of squares between the two sides of each peak, and the mean square within them.

    `rows` is (groups, frames, directions), and its first frame belongs to `first_peak`. Both results are
    (groups, frames + 1), and zero where a side is empty. The usual scatter counts as one more beat.
    """
    earlier = np.tri(rows.shape[1] + 1, rows.shape[1], -1 - first_peak, np.float32)  # by peak and frame
    counts, before = used.sum(axis=1, keepdims=True), used @ earlier.T
    rows = rows * used[..., None]
    rows = (rows - rows.sum(axis=1, keepdims=True) / counts.clip(1)[..., None]) * used[..., None]
    sums, pairs = earlier @ rows, before * (counts - before)
    between = np.vecdot(sums, sums) * counts / np.where(pairs > 0, pairs, np.inf)
    within = np.vecdot(rows, rows).sum(axis=1, keepdims=True) - between
    return between, (pairs > 0) * (within + 1) / (counts - 1).clip(1)
