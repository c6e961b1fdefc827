"""A site's own people as a sample of the strangers at its doors.

A likelihood ratio compares the enrolled person with strangers at large. But a site's strangers touch the site's
sensor, and may be more alike than those on whom the encoder was trained. The enrolled people show by how much.
"""

import numpy as np
from numpy.typing import NDArray

from heartlatch.models.learned.calibration import Calibration, Evidence, Numbers
from heartlatch.models.learned.encoder import Floats, compare

MOST_NAMES = 256  # a gallery is rebuilt whenever someone is enrolled, so a large one gives a sample
PRIOR_PEOPLE = 50.0  # as how many people the strangers at large count
# The thresholds have a margin for a site whose people are unusually alike. One that shows otherwise gets most of
# that margin back, and no more.
LEAST_CROWDING = 0.55
CHANCE_LINK = 0.1  # the share of galleries in which two different people may be taken for one heart

type Indices = NDArray[np.intp]


class SiteCohort:
    """Up to `MOST_NAMES` distinct hearts. Each leaf leaves out the one that is closest to it, which is its own."""

    def __init__(self, people: Floats, leaves: Floats, calibration: Calibration) -> None:
        """Take a signature for each person, and the signatures of all the leaves in the gallery."""
        sample = people[:: len(people) // MOST_NAMES + 1]
        self._hearts, self._calibration = sample[distinct_hearts(sample, calibration)], calibration
        cosines = leaves[:, :-1] @ self._hearts[:, :-1].T
        self._own = cosines.argmax(axis=1) if len(leaves) else np.zeros(0, np.intp)

    def crowding(self, signatures: Floats, probes: Indices, leaves: Indices) -> Numbers:
        """Return how much likelier a probe is among the others here than among strangers at large, in nats.

        `probes` index the `signatures`, and broadcast with `leaves`. The result is negative for a probe that
        resembles none of many others.
        """
        ratios = np.exp(
            self._calibration.ratios(Evidence(compare(signatures, self._hearts))), dtype=np.float64
        )
        others = ratios.sum(axis=1)[probes] - ratios[probes, self._own[leaves]]
        mean = (PRIOR_PEOPLE + others) / (PRIOR_PEOPLE + len(self._hearts) - 1)
        return np.asarray(np.log(mean.clip(min=LEAST_CROWDING)))


def distinct_hearts(signatures: Floats, calibration: Calibration) -> list[int]:
    """Return the index of the first signature of each heart, given one signature for each name.

    One heart under several names would make strangers seem more alike than they are. Two names are linked if they
    match better than any two of that many strangers would be expected to, and a chain of links is one heart.
    Each merger leaves fewer strangers, so it is repeated until nothing changes.
    """
    ratios = calibration.ratios(Evidence(compare(signatures, signatures)))
    firsts = list(range(len(signatures)))
    while (count := len(firsts)) > 1:
        pairs = count * (count - 1) / 2
        firsts = _first_of_each_group(ratios >= calibration.threshold(CHANCE_LINK / pairs))
        if len(firsts) == count:
            break
    return firsts


def _first_of_each_group(links: NDArray[np.bool_]) -> list[int]:
    """Return the lowest index in each connected group, given (names, names) links."""
    firsts, seen = [], np.zeros(len(links), bool)
    for first in range(len(links)):
        if not seen[first]:
            firsts.append(first)
            reached = np.array([first])
            while len(reached):
                seen[reached] = True
                reached = np.flatnonzero(links[reached].any(axis=0) & ~seen)
    return firsts
