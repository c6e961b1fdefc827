"""Candidates for a QRS, and the two small networks that classify them. `training.detector` fits the weights.

Every local maximum of the envelope is a candidate. The first network, the glance, classifies it 100 ms later. If it
is unsure, the second, the review, waits for the next beat and also weighs the rhythm. All features are relative to
the candidate's own height and sign, so gain and polarity cannot matter. Times are in ticks of 10 ms.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.signal import Samples

type Ticks = NDArray[np.intp]
type Features = NDArray[np.float32]

WEIGHTS = Path(__file__).with_name("networks.npz")
DEPTH = 3  # layers in each network
SPAN = 8  # a candidate tops the envelope for this long, to each side
GLANCE_WAIT = 10
REVIEW_WAIT = 90
REFRACTORY_TICKS = 20  # no heart beats twice in 200 ms
MEMORY = 400  # nothing older bears on a candidate, so no artefact can blind the detector for long

# The glance's log-odds settle a candidate outside this range; inside it they are reviewed.
DISMISSED = -3.5
CERTAIN = 3.5
NOTHING = -99.0  # the log-odds of a tick that is no candidate

_SHAPE = np.arange(-8, 9)
_LAGS = np.arange(-1, 2)


class Tracks(NamedTuple):
    """Three values for each tick of a stretch of signal. Every field has the shape (ticks,)."""

    slope: Samples
    crest: Samples  # the highest envelope in the SPAN ticks that end here
    odds: Samples  # log-odds from the glance


class _Offsets(NamedTuple):
    """The ticks at which a network samples each track, counted from the candidate."""

    slope: Ticks
    crest: Ticks


_GLANCE = _Offsets(np.r_[-40 : GLANCE_WAIT + 1], np.r_[-240 : 1 - SPAN : SPAN, GLANCE_WAIT])
_REVIEW = _Offsets(np.r_[-30:41], np.r_[-160 : 1 - SPAN : SPAN, 16:REVIEW_WAIT:SPAN])


def crests(envelope: Samples) -> Samples:
    """Take the running maximum over SPAN ticks, which shortens the last axis by SPAN - 1."""
    for width in (1, 2, 4):
        envelope = np.maximum(envelope[..., width:], envelope[..., :-width])
    return envelope


def find(crest: Samples, start: int, stop: int) -> Ticks:
    """Find the ticks in this range that are higher than those before them, and no lower than those after.

    If `crest` has the shape (streams, ticks), the result indexes the flattened array.
    """
    here, found = crest[..., start:stop], np.zeros(crest.shape, bool)
    rises = here > crest[..., start - 1 : stop - 1]
    holds = here >= crest[..., start + SPAN - 1 : stop + SPAN - 1]
    np.logical_and(rises, holds, out=found[..., start:stop])
    return found.ravel().nonzero()[0]


def _features(tracks: Tracks, ticks: Ticks, offsets: _Offsets) -> Features:
    column = ticks[:, None]
    slope = tracks.slope.take(column + offsets.slope)
    centre = -offsets.slope[0]
    slope *= np.sign(slope[:, centre - 1] - slope[:, centre + 1])[:, None]
    seen = np.concatenate((slope, tracks.crest.take(column + offsets.crest)), axis=1)
    return np.asarray(seen / (np.abs(seen) + tracks.crest.take(column)), np.float32)


def glance(tracks: Tracks, ticks: Ticks) -> Features:
    """Describe the wave around each candidate and the 2.4 s of envelope before it, as (candidates, features)."""
    return _features(tracks, ticks, _GLANCE)


def _nearest(among: Ticks, ticks: Ticks, before: int, after: int) -> Ticks:
    """Find each tick's nearest neighbours, as (ticks, before + after). The tick itself fills any gap."""
    column = ticks[:, None]
    padded = np.concatenate(([-2 * MEMORY] * before, among, [-2 * MEMORY] * after))
    earlier = np.searchsorted(among, column) + np.arange(before)
    later = np.searchsorted(among, column, "right") + np.arange(before, before + after)
    others = padded[np.concatenate((earlier, later), axis=1)]
    return np.where((others >= column - MEMORY) & (others <= column + REVIEW_WAIT), others, column)


def _correlations(slope: Samples, ticks: Ticks, others: Ticks) -> Samples:
    """Correlate each candidate's shape with its `others` at the best lag, as (candidates, others)."""
    own = slope.take(ticks[:, None, None] + _SHAPE[:, None] + _LAGS)
    theirs = slope.take(others[:, :, None] + _SHAPE)
    norms = np.einsum("nkt,nkt->nk", theirs, theirs)[:, :, None] * np.einsum("ntl,ntl->nl", own, own)[:, None]
    return np.asarray(((theirs @ own) / np.sqrt(norms + np.finfo(norms.dtype).tiny)).max(axis=2))


def review(tracks: Tracks, ticks: Ticks) -> Features:
    """Describe a longer stretch and compare it with the candidates nearby, as (candidates, features)."""
    column = ticks[:, None]
    beats = _nearest((tracks.odds > 0.5).nonzero()[0], ticks, before=5, after=2)
    rivals = _nearest((tracks.odds > DISMISSED).nonzero()[0], ticks, before=2, after=2)
    others = np.concatenate((beats, rivals), axis=1)
    present = others != column
    distance = np.abs(others - column)
    rr = np.maximum(np.diff(beats[:, :5]), 1)
    height = tracks.crest[others]
    parts = (
        _features(tracks, ticks, _REVIEW),
        tracks.odds[column] / CERTAIN,
        present,
        present * np.log(distance / 80 + 0.01),
        present[:, :4] * np.log(rr / 80),
        present * np.tanh(tracks.odds[others] / 6),
        present * _correlations(tracks.slope, ticks, others),
        2 * (height - tracks.crest[column]) / (height + tracks.crest[column]),
    )
    return np.concatenate(parts, axis=1, dtype=np.float32)


class Network(NamedTuple):
    """A perceptron with ReLU between its layers, each a matrix and a bias."""

    layers: tuple[tuple[Features, Features], ...]

    def odds(self, features: Features) -> Features:
        """Return the log-odds that each row of (candidates, features) shows a QRS."""
        for matrix, bias in self.layers[:-1]:
            features = features.dot(matrix)
            features += bias
            np.maximum(features, 0, out=features)
        matrix, bias = self.layers[-1]
        return np.asarray(features.dot(matrix) + bias)


class Networks(NamedTuple):
    """One network for the glance and one for the review."""

    glance: Network
    review: Network


@cache
def load_networks(path: Path = WEIGHTS) -> Networks:
    """Read the weights, once for all sensors."""
    with np.load(path, allow_pickle=False) as arrays:
        glance, review = (
            Network(tuple((arrays[f"{name}_matrix{n}"], arrays[f"{name}_bias{n}"]) for n in range(DEPTH)))
            for name in Networks._fields
        )
    return Networks(glance, review)
