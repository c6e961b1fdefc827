"""Finds the R-peaks of a whole recording, a stretch at a time, so that several threads can share the work.

Only a few seconds of signal bear on whether a candidate is a QRS, so stretches that overlap by that much can be
searched in any order. What remains, the refractory period and the polarity, takes one quick pass over the beats.
The steps are those of `peaks.Detector`, and so are the peaks.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from heartlatch.ecg import candidates
from heartlatch.ecg.alignment import Polarity, measure
from heartlatch.ecg.candidates import (
    CERTAIN,
    DISMISSED,
    GLANCE_WAIT,
    NOTHING,
    REVIEW_WAIT,
    SPAN,
    Networks,
    Tracks,
)
from heartlatch.ecg.filters import TICKS_PER_HOP, QrsFilter
from heartlatch.ecg.signal import Samples

STRETCH_HOPS = 4096  # 14 minutes: long enough that threads seldom wait for each other

# Work is done in batches that are small enough for the processor's cache. Smaller ones make threads wait for the GIL.
_FILTER_SAMPLES = 2**17
_GLANCES = 2048

# A review looks back at other candidates, whose glances have looked back in their turn.
_BEFORE_HOPS = math.ceil(2 * candidates.MEMORY / TICKS_PER_HOP)
_AFTER_HOPS = math.ceil((REVIEW_WAIT + GLANCE_WAIT) / TICKS_PER_HOP) + 1

type Map = Callable[[Callable[[Samples], Samples], Iterable[Samples]], Iterable[Samples]]
"""The built-in `map`, or that of a pool of threads."""


def peaks_of(
    blocks: Iterable[Samples], rate: float, networks: Networks | None = None, each: Map = map
) -> tuple[Samples, int]:
    """Return a recording's R-peaks, as fractional sample numbers of shape (peaks,), and its length in samples."""
    _keep_freed_memory()
    qrs_filter, polarity = QrsFilter(rate), Polarity()
    search = partial(_search, qrs_filter, networks or candidates.load_networks())
    stretches = _Stretches(blocks, qrs_filter)
    last_beat, found = -math.inf, []
    for number, complexes in enumerate(each(search, stretches)):
        ticks, upright, inverted, votes = complexes
        ticks += (number * STRETCH_HOPS - _BEFORE_HOPS) * TICKS_PER_HOP
        signs = []
        for tick, vote in zip(ticks.tolist(), votes.tolist(), strict=True):
            if tick - last_beat >= candidates.REFRACTORY_TICKS:
                last_beat = tick
                signs.append(polarity.follow(vote))
            else:
                signs.append(0)
        facing = np.array(signs)
        found.append(qrs_filter.sample_at(ticks + np.where(facing > 0, upright, inverted))[facing != 0])
    peaks = np.concatenate(found)
    return peaks[(peaks >= 0) & (peaks <= stretches.length - 1)], stretches.length


def _keep_freed_memory() -> None:
    """Stop glibc from returning each stretch's memory to the kernel, since getting it back takes a third of the time.

    Its thresholds follow the largest block that was ever freed, as mallopt(3) says. This one is never touched.
    """
    np.empty(30 * 2**20, np.uint8)


class _Stretches:
    """Cuts blocks of any size into overlapping stretches. Before and after the recording, the leads are off."""

    def __init__(self, blocks: Iterable[Samples], qrs_filter: QrsFilter) -> None:
        self._blocks, self._hop, self._margin = blocks, qrs_filter.hop, qrs_filter.margin
        self.length = 0  # samples so far

    def __iter__(self) -> Iterator[Samples]:
        step, overlap = STRETCH_HOPS * self._hop, (_BEFORE_HOPS + _AFTER_HOPS) * self._hop + self._margin
        parts = [np.full(_BEFORE_HOPS * self._hop + self._margin, np.nan)]
        for block in chain(self._counted(), [np.full((_AFTER_HOPS + 3) * self._hop, np.nan)]):
            rest = block
            while len(rest) >= (room := step + overlap - sum(map(len, parts))):
                stretch, rest = np.concatenate([*parts, rest[:room]]), rest[room:]
                parts = [stretch[step:]]
                yield stretch
            parts.append(rest)
        yield np.concatenate(parts)

    def _counted(self) -> Iterator[Samples]:
        for block in self._blocks:
            self.length += len(block)
            yield block


def _search(qrs_filter: QrsFilter, networks: Networks, stretch: Samples) -> Samples:
    """Find the QRS complexes between a stretch's margins, as (4, complexes): tick, upright, inverted and vote."""
    tracks = _tracks(qrs_filter, stretch)
    ticks = candidates.find(tracks.crest, candidates.MEMORY, len(tracks.crest) - GLANCE_WAIT)
    for batch in np.array_split(ticks, len(ticks) // _GLANCES + 1):
        tracks.odds[batch] = networks.glance.odds(candidates.glance(tracks, batch))
    odds = tracks.odds[ticks]
    own = (ticks >= _BEFORE_HOPS * TICKS_PER_HOP) & (ticks < len(tracks.crest) - _AFTER_HOPS * TICKS_PER_HOP)
    if (doubtful := own & (odds > DISMISSED) & (odds < CERTAIN)).any():
        odds[doubtful] = networks.review.odds(candidates.review(tracks, ticks[doubtful]))
    ticks = ticks[own & (odds > 0)]
    waves = measure(tracks.slope, ticks)
    return np.array([ticks, waves.upright, waves.inverted, waves.vote])


def _tracks(qrs_filter: QrsFilter, stretch: Samples) -> Tracks:
    hop, margin = qrs_filter.hop, qrs_filter.margin
    hops, at_once = (len(stretch) - margin) // hop, _FILTER_SAMPLES // hop
    slope, envelope = np.empty(hops * TICKS_PER_HOP), np.zeros(SPAN - 1 + hops * TICKS_PER_HOP)
    for first in range(0, hops, at_once):
        last = min(first + at_once, hops)
        ticks = slice(first * TICKS_PER_HOP, last * TICKS_PER_HOP)
        slope[ticks], envelope[SPAN - 1 :][ticks] = qrs_filter.filter(
            stretch[None, first * hop : last * hop + margin]
        )
    return Tracks(slope, candidates.crests(envelope), np.full(len(slope), NOTHING))
