"""Detects R-peaks in a stream of samples, whether it comes 25 samples or a day at a time.

A hop of one stream is so little arithmetic that calling numpy costs more than the work. So `advance` lays
many streams end to end and treats them as one: no candidate looks far enough to see another's signal.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heartlatch.ecg import candidates
from heartlatch.ecg.alignment import Polarity, measure
from heartlatch.ecg.candidates import CERTAIN, GLANCE_WAIT, NOTHING, REVIEW_WAIT, SPAN, Networks, Tracks
from heartlatch.ecg.filters import TICKS_PER_HOP, QrsFilter
from heartlatch.ecg.signal import Samples
from heartlatch.ecg.stretches import peaks_of

WORST_DELAY_S = 1.35  # from an R-peak to its report: the filters, a review, a hop and the R's lead
PLAUSIBLE_ODDS = -1.5  # a candidate with lower odds at the glance seldom survives its review
BATCH_HOPS = 1024  # hops worked on at once: enough to hide numpy's overhead, few enough to stay in cache

_KEPT_TICKS = candidates.MEMORY + REVIEW_WAIT + GLANCE_WAIT + TICKS_PER_HOP
_FLUSH_HOPS = math.ceil((REVIEW_WAIT + GLANCE_WAIT) / TICKS_PER_HOP) + 2


class Peak(NamedTuple):
    """An R-peak."""

    position: float  # fractional sample number
    sign: int  # 1 while R waves point up, -1 while they point down
    opposite: float  # the position, should the sign turn out to be the other
    height: float  # of the QRS from top to bottom, in the signal's unit
    odds: float  # log-odds that this is a heartbeat

    def facing(self, sign: int) -> float:
        """Return the position that the peak has under this polarity."""
        return self.position if sign == self.sign else self.opposite


class Detector:
    """Finds R-peaks in a stream. How the stream is split into blocks makes no difference."""

    def __init__(self, rate: float, networks: Networks | None = None) -> None:
        self.qrs_filter, self.networks = QrsFilter(rate), networks or candidates.load_networks()
        self.hop = self.qrs_filter.hop
        self.tracks = np.repeat([[0], [0], [NOTHING]], _KEPT_TICKS, axis=1)  # as the fields of `Tracks`
        self.tail = np.zeros(SPAN - 1)  # of the envelope
        self.origin = -_KEPT_TICKS  # the tick with which the tracks start
        self.queue: deque[tuple[int, float]] = deque()  # candidates in waiting: tick, log-odds
        self.last_beat = -math.inf
        self.polarity = Polarity()

    def push(self, block: Samples) -> list[Peak]:
        """Take the next samples, and return the peaks that have become certain, in order."""
        batch, peaks = BATCH_HOPS * self.hop, []
        for start in range(0, len(block), batch):
            peaks += advance([self], [block[start : start + batch]])[0]
        return peaks

    def flush(self) -> list[Peak]:
        """End the stream, and return the peaks that were still undecided."""
        last = self.qrs_filter.count - 1
        return [peak for peak in self.push(np.full(_FLUSH_HOPS * self.hop, np.nan)) if peak.position <= last]

    def forget_polarity(self) -> None:
        """Start the polarity vote again, since the next beat may be another person's."""
        self.polarity = Polarity()

    @property
    def envelope(self) -> Samples:
        """The QRS envelope of the last five seconds, a value for each tick."""
        return Tracks(*self.tracks).crest

    def quiet_until(self) -> float:
        """Return the sample number before which no more peaks are expected."""
        plausible = (tick for tick, odds in self.queue if odds > PLAUSIBLE_ODDS)
        return self.qrs_filter.sample_at(next(plausible, self.origin + _KEPT_TICKS - GLANCE_WAIT))


def advance(detectors: Sequence[Detector], blocks: Sequence[Samples]) -> list[list[Peak]]:
    """Push a block into each detector, and return each one's peaks. They must share a rate and a count of hops."""
    gathered = np.array([one.qrs_filter.gather(block) for one, block in zip(detectors, blocks, strict=True)])
    if gathered.shape[1] <= detectors[0].qrs_filter.margin:
        return [[] for _ in detectors]
    joined = _JoinedTracks(detectors, *detectors[0].qrs_filter.filter(gathered))
    joined.glance()
    peaks = joined.align(joined.settle())
    joined.save()
    return peaks


type _Candidate = tuple[int, int, float]
"""A candidate's row, its place in the joined tracks, and its log-odds."""


class _JoinedTracks:
    """The old and new ticks of many detectors, a row for each. A place is an index into all rows end to end."""

    def __init__(self, detectors: Sequence[Detector], slope: Samples, envelope: Samples) -> None:
        self._detectors, self._networks = detectors, detectors[0].networks
        self._width = _KEPT_TICKS + slope.shape[1]
        self._offsets = [row * self._width - one.origin for row, one in enumerate(detectors)]  # tick to place
        envelope = np.concatenate(([one.tail for one in detectors], envelope), axis=1)
        self._tails = envelope[:, 1 - SPAN :].copy()
        self._rows = np.empty((len(Tracks._fields), len(detectors), self._width))
        for row, one in enumerate(detectors):
            self._rows[:, row, :_KEPT_TICKS] = one.tracks
        new = self._rows[..., _KEPT_TICKS:]
        new[0], new[1], new[2] = slope, candidates.crests(envelope), NOTHING
        flat = self._rows.reshape(len(new), -1)
        self._tracks = Tracks(flat[0], flat[1], flat[2])

    def glance(self) -> None:
        """Queue the new candidates that may be beats."""
        places = candidates.find(self._rows[1], _KEPT_TICKS - GLANCE_WAIT, self._width - GLANCE_WAIT)
        if not len(places):
            return
        glances = self._networks.glance.odds(candidates.glance(self._tracks, places))
        self._tracks.odds[places] = glances
        for place, odds in zip(places.tolist(), glances.tolist(), strict=True):
            if odds > candidates.DISMISSED:
                row = place // self._width
                self._detectors[row].queue.append((place - self._offsets[row], odds))

    def settle(self) -> list[_Candidate]:
        """Take the beats from each queue, up to the first doubtful candidate whose review is not yet due."""
        ready: list[_Candidate] = []
        for row, one in enumerate(self._detectors):
            due = one.origin + self._width - GLANCE_WAIT - REVIEW_WAIT
            while one.queue and (one.queue[0][0] < due or one.queue[0][1] >= CERTAIN):
                tick, odds = one.queue.popleft()
                ready.append((row, tick + self._offsets[row], odds))
        reviewed = {}
        if doubts := [place for _, place, odds in ready if odds < CERTAIN]:
            features = candidates.review(self._tracks, np.array(doubts))
            reviewed = dict(zip(doubts, self._networks.review.odds(features).tolist(), strict=True))
        beats = []
        for row, place, glanced in ready:
            one, tick, odds = self._detectors[row], place - self._offsets[row], reviewed.get(place, glanced)
            if odds > 0 and tick - one.last_beat >= candidates.REFRACTORY_TICKS:
                one.last_beat = tick
                beats.append((row, place, odds))
        return beats

    def align(self, beats: list[_Candidate]) -> list[list[Peak]]:
        """Place the beats on their R waves, and return each detector's peaks."""
        peaks: list[list[Peak]] = [[] for _ in self._detectors]
        if not beats:
            return peaks
        waves = np.array(measure(self._tracks.slope, np.array([place for _, place, _ in beats]))).T.tolist()
        for (row, place, odds), (upright, inverted, height, vote) in zip(beats, waves, strict=True):
            one, tick = self._detectors[row], place - self._offsets[row]
            sign = one.polarity.follow(vote)
            up, down = one.qrs_filter.sample_at(tick + upright), one.qrs_filter.sample_at(tick + inverted)
            peak = Peak(up, sign, down, height, odds) if sign > 0 else Peak(down, sign, up, height, odds)
            if peak.position >= 0:
                peaks[row].append(peak)
        return peaks

    def save(self) -> None:
        """Leave each detector with its latest ticks."""
        for row, one in enumerate(self._detectors):
            one.tracks[:], one.tail[:] = self._rows[:, row, -_KEPT_TICKS:], self._tails[row]
            one.origin += self._width - _KEPT_TICKS


def find_peaks(samples: Samples, rate: float, networks: Networks | None = None) -> Samples:
    """Find the R-peaks of a whole recording, as fractional sample numbers of shape (peaks,)."""
    return peaks_of([samples], rate, networks)[0]
