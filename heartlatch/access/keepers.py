"""Chooses whose replay history keeps a touch: everyone for whom a replay of it could open a door."""

import math
from collections.abc import Sequence
from heapq import nlargest

from heartlatch.ecg.frames import Frame
from heartlatch.models.matcher import Gallery, MatchRequest, Question

_LENIENT = 0.1  # the loosest false-accept rate that a door can be given, here or on another host
_MARGIN = 3.0  # on a door's own rate, since a few of the beats may score better than all of them together
_FEWEST_TRIED = 3  # of the closest people; one heart may be enrolled under several names
_MOST_TRIED = 64  # each costs a write
_STRAY_COPIES = 0.1  # the share of matched touches that may also be kept for a mere lookalike


def passing(gallery: Gallery, frames: Sequence[Frame], people: Sequence[str], rate: float) -> list[str]:
    """List those of these people whose badge could open a door of this false-accept rate with some of the frames."""
    return _matching(gallery, frames, people, max(_LENIENT, _MARGIN * rate))


def keepers(gallery: Gallery, frames: Sequence[Frame], rate: float, owner: str | None) -> list[str]:
    """List the people who keep these frames, likeliest first. `rate` is the loosest door's false-accept rate.

    A touch that passes for its owner at some rate may be closer to about that share of the other people, so
    twice as many are tried. If the owner is known, the others must match well enough to be the same heart.
    """
    scores = gallery.scores(frames)
    tried = _FEWEST_TRIED + (0 if owner else math.ceil(2 * rate * len(scores)))
    closest = nlargest(min(tried, _MOST_TRIED), scores, key=scores.__getitem__)
    if not owner:
        return passing(gallery, frames, closest, rate)
    others = [person for person in closest if person != owner]
    return [owner, *_matching(gallery, frames, others, min(rate, _STRAY_COPIES / max(len(scores), 1)))]


def _matching(gallery: Gallery, frames: Sequence[Frame], people: Sequence[str], rate: float) -> list[str]:
    requests = [MatchRequest(tuple(frames), Question(person, rate), final=True) for person in people]
    return [verdict.person for verdict in gallery.judge_each(requests) if verdict and verdict.person]
