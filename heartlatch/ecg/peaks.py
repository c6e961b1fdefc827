"""R-peaks from a stream of samples, whether it comes 25 samples or a day at a time."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from heartlatch.ecg import candidates
from heartlatch.ecg.alignment import Polarity, measure
from heartlatch.ecg.bands import TICKS_PER_HOP, Bands
from heartlatch.ecg.candidates import CERTAIN, DISMISSED, GLANCE_WAIT, NOTHING, REVIEW_WAIT, SPAN, Tracks
from heartlatch.ecg.networks import Networks, load
from heartlatch.ecg.signal import Samples

WORST_DELAY_S = 1.35  # from an R-peak to its report: the filters, a review, a hop and the R's lead
REFRACTORY_TICKS = 20  # no heart beats twice in 200 ms
HOPEFUL_ODDS = -1.5  # a candidate that glances worse seldom survives its review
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
        """The position under this polarity."""
        return self.position if sign == self.sign else self.opposite


class Detector:
    """Finds R-peaks in a stream. How the stream is split into blocks makes no difference."""

    def __init__(self, rate: float, networks: Networks | None = None) -> None:
        self._bands = Bands(rate)
        self.hop = self._bands.hop
        self._networks = networks or load()
        self._tracks = Tracks(np.zeros(_KEPT_TICKS), np.zeros(_KEPT_TICKS), np.full(_KEPT_TICKS, NOTHING))
        self._envelope = np.zeros(SPAN - 1)
        self._origin = -_KEPT_TICKS  # the tick with which the tracks start
        self._queue: deque[tuple[int, float]] = deque()  # candidates in waiting: tick, log-odds
        self._last_beat = -math.inf
        self._polarity = Polarity()
        self._count = 0

    def push(self, block: Samples) -> list[Peak]:
        """The peaks that these samples settle, in order."""
        peaks = []
        batch = BATCH_HOPS * self.hop
        for start in range(0, len(block), batch):
            peaks += self._advance(block[start : start + batch])
        self._count += len(block)
        return peaks

    def flush(self) -> list[Peak]:
        """The peaks still in waiting when the stream ends."""
        last = self._count - 1
        return [peak for peak in self.push(np.full(_FLUSH_HOPS * self.hop, np.nan)) if peak.position <= last]

    def forget_polarity(self) -> None:
        """The next beat may be another person's."""
        self._polarity = Polarity()

    @property
    def envelope(self) -> Samples:
        """The QRS envelope of the last five seconds, a value for each tick."""
        return self._tracks.crest

    def quiet_until(self) -> float:
        """The position before which no more peaks are expected."""
        hopeful = (tick for tick, odds in self._queue if odds > HOPEFUL_ODDS)
        return self._bands.sample_at(next(hopeful, self._origin + _KEPT_TICKS - GLANCE_WAIT))

    def _advance(self, block: Samples) -> list[Peak]:
        slope, envelope = self._bands.push(block)
        if not len(slope):
            return []
        envelope = np.concatenate((self._envelope, envelope))
        tracks = Tracks(
            np.concatenate((self._tracks.slope, slope)),
            np.concatenate((self._tracks.crest, candidates.crests(envelope))),
            np.concatenate((self._tracks.odds, np.full(len(slope), NOTHING))),
        )
        self._glance(tracks)
        beats = self._settle(tracks) if self._queue else []
        peaks = self._align(tracks, beats) if beats else []
        self._envelope = envelope[1 - SPAN :].copy()
        self._tracks = Tracks(*[track[-_KEPT_TICKS:].copy() for track in tracks])
        self._origin += len(slope)
        return peaks

    def _glance(self, tracks: Tracks) -> None:
        """Queue the new candidates that may be beats."""
        ticks = candidates.find(tracks.crest, _KEPT_TICKS - GLANCE_WAIT, len(tracks.crest) - GLANCE_WAIT)
        if len(ticks):
            odds = self._networks.glance.odds(candidates.glance(tracks, ticks))
            tracks.odds[ticks] = odds
            pairs = zip(ticks.tolist(), odds.tolist(), strict=True)
            self._queue.extend([(tick + self._origin, odds) for tick, odds in pairs if odds > DISMISSED])

    def _settle(self, tracks: Tracks) -> list[tuple[int, float]]:
        """Take the beats from the queue, up to the first doubt whose review is not yet due."""
        due = self._origin + len(tracks.odds) - GLANCE_WAIT - REVIEW_WAIT
        ready = []
        while self._queue and (self._queue[0][0] < due or self._queue[0][1] >= CERTAIN):
            ready.append(self._queue.popleft())
        reviewed = {}
        if doubts := [tick for tick, odds in ready if odds < CERTAIN]:
            features = candidates.review(tracks, np.array(doubts) - self._origin)
            reviewed = dict(zip(doubts, self._networks.review.odds(features).tolist(), strict=True))
        beats = []
        for tick, glanced in ready:
            odds = reviewed.get(tick, glanced)
            if odds > 0 and tick - self._last_beat >= REFRACTORY_TICKS:
                self._last_beat = tick
                beats.append((tick - self._origin, odds))
        return beats

    def _align(self, tracks: Tracks, beats: list[tuple[int, float]]) -> list[Peak]:
        places, odds = zip(*beats, strict=True)
        ticks = np.array(places)
        waves = measure(tracks.slope, ticks)
        signs = self._polarity.follow(waves.vote.tolist())
        either = (
            self._bands.sample_at(self._origin)
            + (ticks + np.array([waves.upright, waves.inverted])) * self._bands.step
        )
        positions, opposites = np.where(np.array(signs) > 0, either, either[::-1]).tolist()
        peaks = map(Peak._make, zip(positions, signs, opposites, waves.height.tolist(), odds, strict=True))
        return [peak for peak in peaks if peak.position >= 0]


def find_peaks(samples: Samples, rate: float, networks: Networks | None = None) -> Samples:
    """The R-peaks of a whole recording, as fractional sample numbers."""
    detector = Detector(rate, networks)
    return np.array([peak.position for peak in detector.push(samples) + detector.flush()])
