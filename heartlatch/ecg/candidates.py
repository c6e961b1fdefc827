"""Candidates for a QRS, and what the two networks get to see of each.

Every crest of the envelope is a candidate. It first gets a glance, 100 ms later. If that leaves a doubt
it gets a review, which waits for the next beat and weighs the rhythm. All that either sees is relative
to the candidate's own height and sign, so gain and polarity cannot matter. Times are in ticks of 10 ms.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.signal import Samples

Ticks = NDArray[np.intp]
Features = NDArray[np.float32]

SPAN = 8  # a candidate tops the envelope for this long, to each side
GLANCE_WAIT = 10
REVIEW_WAIT = 90
MEMORY = 400  # nothing older bears on a candidate, so no artefact can blind the detector for long

# The glance's log-odds settle a candidate outside this range; inside it they are reviewed.
DISMISSED = -3.5
CERTAIN = 3.5
NOTHING = -99.0  # the log-odds of a tick that is no candidate

_SHAPE = np.arange(-8, 9)
_LAGS = np.arange(-1, 2)


class Tracks(NamedTuple):
    """What is known about each tick of a stretch of signal."""

    slope: Samples
    crest: Samples  # the highest envelope in the SPAN ticks that end here
    odds: Samples  # log-odds from the glance


class _View(NamedTuple):
    """Where a network looks, counted from the candidate."""

    slope: Ticks
    crest: Ticks


_GLANCE = _View(np.arange(-40, GLANCE_WAIT + 1), np.array([*range(-240, -SPAN + 1, SPAN), GLANCE_WAIT]))
_REVIEW = _View(np.arange(-30, 41), np.array([*range(-160, -SPAN + 1, SPAN), *range(16, REVIEW_WAIT, SPAN)]))


def crests(envelope: Samples) -> Samples:
    """The running maximum over SPAN ticks, so SPAN - 1 ticks shorter than the envelope."""
    for width in (1, 2, 4):
        envelope = np.maximum(envelope[..., width:], envelope[..., :-width])
    return envelope


def find(crest: Samples, start: int, stop: int) -> Ticks:
    """The candidates in this range: ticks that top all before them, and that none after them tops.

    The ticks of several rows are counted on from one row to the next.
    """
    here, found = crest[..., start:stop], np.zeros(crest.shape, bool)
    rises = here > crest[..., start - 1 : stop - 1]
    holds = here >= crest[..., start + SPAN - 1 : stop + SPAN - 1]
    np.logical_and(rises, holds, out=found[..., start:stop])
    return found.ravel().nonzero()[0]


def _look(tracks: Tracks, ticks: Ticks, view: _View) -> Features:
    column = ticks[:, None]
    slope = tracks.slope.take(column + view.slope)
    centre = -view.slope[0]
    slope *= np.sign(slope[:, centre - 1] - slope[:, centre + 1])[:, None]
    seen = np.concatenate((slope, tracks.crest.take(column + view.crest)), axis=1)
    return (seen / (np.abs(seen) + tracks.crest.take(column))).astype(np.float32)


def glance(tracks: Tracks, ticks: Ticks) -> Features:
    """The wave around each candidate, and the envelope of the 2.4 s before it."""
    return _look(tracks, ticks, _GLANCE)


def _nearest(among: Ticks, ticks: Ticks, before: int, after: int) -> Ticks:
    """For each tick, its nearest others on each side; itself where there is none within sight."""
    column = ticks[:, None]
    padded = np.concatenate(([-2 * MEMORY] * before, among, [-2 * MEMORY] * after))
    earlier = np.searchsorted(among, column) + np.arange(before)
    later = np.searchsorted(among, column, "right") + np.arange(before, before + after)
    others = padded[np.concatenate((earlier, later), axis=1)]
    return np.where((others >= column - MEMORY) & (others <= column + REVIEW_WAIT), others, column)


def _likeness(slope: Samples, ticks: Ticks, others: Ticks) -> Samples:
    """The correlation of each candidate's shape with each of its others', at the best lag."""
    own = slope.take(ticks[:, None, None] + _SHAPE[:, None] + _LAGS)
    theirs = slope.take(others[:, :, None] + _SHAPE)
    norms = np.einsum("nkt,nkt->nk", theirs, theirs)[:, :, None] * np.einsum("ntl,ntl->nl", own, own)[:, None]
    return np.asarray(((theirs @ own) / np.sqrt(norms + np.finfo(norms.dtype).tiny)).max(axis=2))


def review(tracks: Tracks, ticks: Ticks) -> Features:
    """A longer look, and how each candidate compares with the likely beats and the rivals around it."""
    column = ticks[:, None]
    beats = _nearest((tracks.odds > 0.5).nonzero()[0], ticks, before=5, after=2)
    rivals = _nearest((tracks.odds > DISMISSED).nonzero()[0], ticks, before=2, after=2)
    others = np.concatenate((beats, rivals), axis=1)
    present = others != column
    distance = np.abs(others - column)
    rr = np.maximum(np.diff(beats[:, :5]), 1)
    height = tracks.crest[others]
    parts = (
        _look(tracks, ticks, _REVIEW),
        tracks.odds[column] / CERTAIN,
        present,
        present * np.log(distance / 80 + 0.01),
        present[:, :4] * np.log(rr / 80),
        present * np.tanh(tracks.odds[others] / 6),
        present * _likeness(tracks.slope, ticks, others),
        2 * (height - tracks.crest[column]) / (height + tracks.crest[column]),
    )
    return np.concatenate(parts, axis=1, dtype=np.float32)
