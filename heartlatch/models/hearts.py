"""One heart under several names.

Copies of a heart score highly against each other. Taken for different people, they would make strangers seem
far more alike than they are, and everyone's threshold would rise.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from heartlatch.models.calibration import Calibration
from heartlatch.models.encoder import compare
from heartlatch.models.matcher import Template

CHANCE_LINK = 0.1  # the share of galleries in which two different people may be taken for one heart


def distinct_hearts(templates: Sequence[Template], calibration: Calibration, shift: float = 0.0) -> list[int]:
    """The position of the first template of each heart. No template may be empty.

    Two names are linked if they score higher than any two of that many strangers would be expected to, and a
    chain of links is one heart. Each merger leaves fewer strangers, so it is repeated until nothing changes.
    `shift` is added to the score that a link needs, for a sensor that makes everyone alike.
    """
    if len(templates) < 2:
        return list(range(len(templates)))
    rows, starts = np.concatenate(templates), np.cumsum([0, *map(len, templates[:-1])])
    scores = compare(rows[:, :-1], rows[:, :-1]) - np.add.outer(rows[:, -1], rows[:, -1])
    scores = np.maximum.reduceat(np.maximum.reduceat(scores, starts, axis=0), starts, axis=1)
    firsts = list(range(len(templates)))
    while (count := len(firsts)) > 1:
        pairs = count * (count - 1) / 2
        firsts = _first_of_each_group(scores >= calibration.threshold(CHANCE_LINK / pairs) + shift)
        if len(firsts) == count:
            break
    return firsts


def _first_of_each_group(links: NDArray[np.bool_]) -> list[int]:
    """The lowest position in each connected group, given a square matrix of who is linked to whom."""
    firsts, seen = [], np.zeros(len(links), bool)
    for first in range(len(links)):
        if not seen[first]:
            firsts.append(first)
            reached = np.array([first])
            while len(reached):
                seen[reached] = True
                reached = np.flatnonzero(links[reached].any(axis=0) & ~seen)
    return firsts
