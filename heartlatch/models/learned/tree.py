"""A person's regression tree, which predicts their heartbeat from its RR interval.

The tree is fitted to the frames of all their enrolments. It has one feature, so each leaf is a band of RR
intervals, and the tree is stored as its leaves. A leaf holds the reference beat for that band, the encoder's
signature of it, and the tree's upper control limit (UCL).
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from heartlatch.ecg.frames import Frame
from heartlatch.models.enrolment import Enrolment, control_limit
from heartlatch.models.half_beats import HalfBeats, Wave
from heartlatch.models.learned.encoder import SIGNATURE_SIZE, Encoder, Floats, mean_signature
from heartlatch.models.matcher import Template
from heartlatch.models.mean_beat import VIEW_SIZE, MeanBeat, errors, unit_power

SAME_SHAPE = 0.3  # the cosine below which enrolments show another lead or polarity, not merely another day
DEPTH = 2
MIN_LEAF = 8  # frames
MIN_STEP = 0.15  # between the mean log RR of two branches; breathing alone moves it less
MIN_VISIT = 3  # frames with which one enrolment counts in a leaf
# A leaf rests on fewer days than the whole tree, so it is pulled toward the root. It is pulled halfway
# if its log RR is this far from the root's, and less if it is further.
HALFWAY = 0.15
MIN_LIMIT = 0.01  # of a beat's power, for a sitting that is steadier than a door's touches will be

_WIDTHS = SIGNATURE_SIZE, VIEW_SIZE, 1, 1, 1, 1


class Leaves(NamedTuple):
    """The leaves of one or more trees. A template holds the same columns side by side."""

    signatures: Floats  # (leaves, SIGNATURE_SIZE)
    references: Floats  # (leaves, VIEW_SIZE): the view of each reference beat
    rr_from: Floats  # (leaves,), in seconds; it is 0 in the first leaf of each tree
    rr_until: Floats  # (leaves,), in seconds
    limits: Floats  # (leaves,): the UCL, as a share of a beat's power
    days: Floats  # (leaves,): how many enrolments the tree rests on

    @classmethod
    def of(cls, templates: Sequence[Template]) -> Self:
        """Join some templates, and split them into their columns."""
        rows = np.concatenate([np.empty((0, sum(_WIDTHS)), np.float32), *templates])
        signatures, references, *others = map(np.ascontiguousarray, np.hsplit(rows, np.cumsum(_WIDTHS[:-1])))
        return cls(signatures, references, *(column.ravel() for column in others))


def fit_trees(enrolments: Sequence[Enrolment], encoder: Encoder) -> Template:
    """Return a row for each leaf. Enrolments of one shape share a tree, and most people have only one shape."""
    sittings = [enrolment.frames for enrolment in enrolments]
    days = {
        frames: beat.view() for frames, beat in zip(sittings, MeanBeat.of_each(sittings), strict=True) if beat
    }
    rows = []
    if days:
        sittings, views = list(days), np.array(list(days.values()))
        signatures = encoder.signatures(views)
        earliest_alike = (signatures[:, :-1] @ signatures[:, :-1].T > SAME_SHAPE).argmax(axis=1)
        for shape in np.unique(earliest_alike):
            own = np.flatnonzero(earliest_alike == shape)
            rows += _fit_tree([sittings[day] for day in own], views[own], signatures[own], encoder)
    return np.array(rows, np.float32).reshape(-1, sum(_WIDTHS))


def _fit_tree(
    sittings: Sequence[Sequence[Frame]], views: Wave, signatures: Floats, encoder: Encoder
) -> list[Wave]:
    """Fit one tree to some sittings, given the view and the signature of each. Every sitting weighs the same."""
    root_view, root_signature = views.mean(axis=0), signatures.mean(axis=0)
    leaves, misses = [], []
    for rr_from, rr_until in pairwise([0.0, *_cuts(sittings), math.inf]):
        visits = [[frame for frame in frames if rr_from <= frame.rr < rr_until] for frames in sittings]
        beats = [beat for beat in MeanBeat.of_each(visits) if beat and beat.beats >= MIN_VISIT]
        beats = beats or list(filter(None, MeanBeat.of_each(sittings)))
        own = np.array([beat.view() for beat in beats])
        distance = np.square(own[:, -1].mean() - root_view[-1])
        share = distance / (distance + HALFWAY**2)
        reference = root_view + share * (own.mean(axis=0) - root_view)
        signature = mean_signature(
            np.array([root_signature, encoder.signatures(own).mean(axis=0)]), [1 - share, share]
        )
        leaves.append(np.r_[signature, reference, rr_from, rr_until])
        misses += [errors(beat.single_views(), reference) for beat in beats]
    return [
        np.r_[leaf, max(control_limit(np.concatenate(misses)), MIN_LIMIT), len(sittings)] for leaf in leaves
    ]


def _cuts(sittings: Sequence[Sequence[Frame]]) -> list[float]:
    """List the RR intervals at which the tree branches, in seconds and in order."""
    frames = sorted((frame for sitting in sittings for frame in sitting), key=lambda frame: frame.rr)
    half_beats = HalfBeats.of(frames)
    return _split(
        np.log(half_beats.rr[0]), unit_power(np.hstack([half_beats.tails[0], half_beats.heads[0]])), DEPTH
    )


def _split(log_rr: Wave, beats: Wave, depth: int) -> list[float]:
    """Cut (frames,) ascending intervals where that most reduces the squared error of (frames, samples) beats."""
    count = len(beats)
    before = np.arange(MIN_LEAF, count - MIN_LEAF + 1)
    if not depth or not len(before):
        return []
    weights = count / (before * (count - before))
    steps = -weights * np.cumsum(log_rr - log_rr.mean())[before - 1]
    gains = weights * np.square(np.cumsum(beats - beats.mean(axis=0), axis=0)[before - 1]).sum(axis=1)
    gains[(steps < MIN_STEP) | (log_rr[before] == log_rr[before - 1])] = 0
    if not gains.any():
        return []
    cut = before[gains.argmax()]
    return [
        *_split(log_rr[:cut], beats[:cut], depth - 1),
        math.exp(log_rr[cut - 1 : cut + 1].mean()),
        *_split(log_rr[cut:], beats[cut:], depth - 1),
    ]
