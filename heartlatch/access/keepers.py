"""Chooses whose replay history keeps a touch: everyone for whom a replay of it could open a door."""

import math
from collections.abc import Sequence
from heapq import nlargest
from itertools import islice
from typing import NamedTuple

from heartlatch.ecg.frames import Frame
from heartlatch.models.matcher import Gallery, MatchRequest, Question

_LENIENT = 0.1  # the loosest false-accept rate that a door can be given, here or on another host
_MARGIN = 3.0  # on a door's own rate, since a few of the beats may score better than all of them together
_FEWEST_TRIED = 3  # of the closest people; one heart may be enrolled under several names
_MOST_TRIED = 64  # each costs a write
_LOOKS = (4, 7, None)  # the numbers of frames after which a touch is judged; None is all of them
_STRAY_COPIES = 0.1  # the share of matched touches that may also be kept for a mere lookalike


class Touch(NamedTuple):
    """Some frames that a sensor has heard, and what its door has made of them."""

    frames: Sequence[Frame]
    owner: str | None = None  # whom these frames have matched
    earlier: str | None = None  # whom the same touch matched before them


type _Trial = tuple[Sequence[Frame], Sequence[str], float]
"""Frames, the people under whose badges they are tried, and the false-accept rate."""


def passing(
    gallery: Gallery, groups: Sequence[Sequence[Frame]], people: Sequence[str], rate: float
) -> list[list[str]]:
    """For each group of frames, list the people whose badge it could use at a door of this false-accept rate."""
    return _matching(gallery, [(frames, people, _loosened(rate)) for frames in groups])


def keepers(gallery: Gallery, touches: Sequence[Touch], rate: float) -> list[list[str]]:
    """For each touch, list the people who keep it, likeliest first. `rate` is the loosest door's false-accept rate.

    A touch that passes for its owner at some rate may be closer to about that share of the other people, so
    twice as many are tried. If the owner is known, the others must match well enough to be the same heart.
    """
    unchanged = _matching(  # whether the sensor is still in the same hands
        gallery,
        [
            (one.frames, [one.earlier] if one.earlier and not one.owner else [], _loosened(rate))
            for one in touches
        ],
    )
    owners = [[touch.owner] if touch.owner else same for touch, same in zip(touches, unchanged, strict=True)]
    trials: list[_Trial] = []
    for touch, owner, scores in zip(
        touches, owners, gallery.scores_each([one.frames for one in touches]), strict=True
    ):
        tried = _FEWEST_TRIED + (0 if owner else math.ceil(2 * rate * len(scores)))
        closest = nlargest(min(tried, _MOST_TRIED), scores, key=scores.__getitem__)
        asked = min(rate, _STRAY_COPIES / max(len(scores), 1)) if owner else _loosened(rate)
        trials.append((touch.frames, [person for person in closest if person not in owner], asked))
    return [owner + others for owner, others in zip(owners, _matching(gallery, trials), strict=True)]


def _loosened(rate: float) -> float:
    return max(_LENIENT, _MARGIN * rate)


def _matching(gallery: Gallery, trials: Sequence[_Trial]) -> list[list[str]]:
    """List the people whom each trial matches, as a whole or by its first beats. All are judged together.

    A verdict on the whole may rest on its last beats only, while a replay could open a door with its first.
    """
    requests = [
        MatchRequest(tuple(frames[:count]), Question(person, rate), final=True)
        for frames, people, rate in trials
        for person in people
        for count in _LOOKS
    ]
    verdicts = iter(gallery.judge_each(requests))
    found = [islice(verdicts, len(people) * len(_LOOKS)) for _, people, _ in trials]
    return [list(dict.fromkeys(one.person for one in own if one and one.person)) for own in found]
