"""Turns one sensor's samples into events: a contact, then its beats, then a release."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from heartlatch.ecg import contact, holes
from heartlatch.ecg.frames import AFTER_S, BEFORE_S, Frame, frame_between
from heartlatch.ecg.peaks import WORST_DELAY_S, Detector, Peak, advance
from heartlatch.ecg.quality import Flaw, Inspector, diagnose
from heartlatch.ecg.signal import SampleBuffer, Samples

BUFFER_S = contact.TIMEOUT_S + BEFORE_S + WORST_DELAY_S  # the longest frame, reported as late as can be
RECENT_BEATS = 8  # from which `Tracker.flaw` is judged


@dataclass(frozen=True, slots=True)
class Contact:
    """Somebody has been on the electrodes since `since`, which became certain at `at`."""

    at: float
    since: float


@dataclass(frozen=True, slots=True)
class Beat:
    """A frame that starts at the R-peak at `peak`, and was complete at `at`. It is usable if it has no flaw."""

    at: float
    peak: float
    frame: Frame
    flaw: Flaw | None


@dataclass(frozen=True, slots=True)
class Release:
    """The electrodes were let go."""

    at: float


TrackerEvent = Contact | Beat | Release


class Tracker:
    """Follows one sensor. Times are seconds on its sample clock, and do not depend on block sizes.

    Inside, positions are sample numbers since the signal last started: at the first sample, after a
    lead-off, or after `release`.
    """

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self._start = 0.0  # samples pushed before the signal last started
        self._touching = False
        self._last_flaw: Flaw | None = Flaw.FLAT
        self._restart()

    def _restart(self) -> None:
        self.detector = Detector(self.rate)
        self.ahead: list[Peak] | None = None  # of the coming hop, if `look_ahead` has found them
        self._buffer = SampleBuffer(int(BUFFER_S * self.rate), self.detector.hop)
        self._flat_hops = 0
        self._holes = holes.Holes(self.rate)
        self._missing = 0  # samples of a hole, which is filled in once the sample after it has come
        self._gap = -math.inf  # the position of the latest
        self._forget(before=0)

    def _forget(self, before: float) -> None:
        """Forget the touch, since the signal after this position may be someone else's."""
        self._earliest = before  # no frame reaches further back
        self._peaks: deque[Peak] = deque()  # not yet the start of a frame
        self._odds: deque[float] = deque(maxlen=contact.MOST_PEAKS)
        self._held: list[tuple[Beat, int]] = []  # made before contact, each with its polarity
        self._inspector = Inspector(self.rate)
        self._flaws: deque[Flaw | None] = deque(maxlen=RECENT_BEATS)
        self._deadline = math.inf  # for the next beat
        self._last_clear_beat = before
        self._extended = False  # whether the deadline was already extended since that beat
        self.detector.forget_polarity()

    @property
    def seconds(self) -> float:
        """The seconds of signal that have been pushed."""
        return (self._start + self._buffer.end) / self.rate

    @property
    def flaw(self) -> Flaw | None:
        """The likeliest reason why the latest signal is not a usable heartbeat, or None if it is one."""
        if not self._buffer.end:
            return self._last_flaw
        if self._touching:
            flaws = Counter(flaw for flaw in self._flaws if flaw)
            return flaws.most_common(1)[0][0] if 2 * flaws.total() >= len(self._flaws) > 0 else None
        start, end = self._buffer.start, self._buffer.end
        if self._gap > start or self._holes.fill_much_of(start, end):
            return Flaw.LOST_SAMPLES
        flaw = diagnose(self._buffer.between(start, end), self.rate)
        return Flaw.TOO_SHORT if flaw is not Flaw.PULSE_WAVE and contact.is_too_early(self._odds) else flaw

    def push(self, block: Samples) -> list[TrackerEvent]:
        """Take the next samples, in which NaN is a lead-off."""
        if math.isfinite(block.dot(block)):
            return self._push_finite(block)
        events: list[TrackerEvent] = []
        off = ~np.isfinite(block)
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(off)) + 1).tolist(), len(block)]):
            if off[start]:
                events += self.release() if self._buffer.end else []
                self._start += stop - start
                self._last_flaw = Flaw.LEAD_OFF
            else:
                events += self._push_finite(block[start:stop])
        return events

    def coming_hop(self, block: Samples) -> Samples | None:
        """Return the samples of the next hop, if this block completes it, with no hole or lead-off."""
        buffer, hop = self._buffer, self.detector.hop
        room = hop - buffer.end % hop
        if self._missing or len(block) < room or not math.isfinite(block.dot(block)):
            return None
        return np.concatenate((buffer.between(buffer.end + room - hop, buffer.end), block[:room]))

    def bridge(self, count: int) -> bool:
        """Note that so many samples were lost here, and say whether they will be filled in.

        If they will, they cost only the beats that they spoil. If they are too many, call `gap`.
        """
        if not self._holes.admits(self._buffer.end, self._missing + count):
            return False
        if self._buffer.end:  # else a lead is off, and there is no signal to join
            self._missing += count
        return True

    def gap(self) -> None:
        """Note that samples were lost here. No frame will span this point, and none before it will be reported."""
        self._earliest = self._gap = self._buffer.end
        self._missing = 0
        self._peaks.clear()
        self._held.clear()
        self._allow_for_a_lost_beat()

    def restart_detector(self, rate: float | None = None) -> None:
        """Go on with a new detector, at another rate or since `look_ahead` has failed halfway.

        A touch only loses a beat or two, and the clock goes on from where it was.
        """
        rate = rate or self.rate
        self._start, self.rate = self.seconds * rate, rate
        self._restart()
        if self._touching:
            self._deadline = (contact.TIMEOUT_S + contact.GAP_ALLOWANCE_S) * self.rate

    def release(self) -> list[TrackerEvent]:
        """End the signal, and return its last beats, followed by a Release if there was contact."""
        buffer, hop = self._buffer, self.detector.hop
        events: list[TrackerEvent] = []
        if buffer.end > contact.SHORTEST_S * self.rate:
            rest = buffer.between(buffer.end - buffer.end % hop, buffer.end)
            events += self._add_peaks(self.detector.push(rest) + self.detector.flush())
        self._last_flaw = self.flaw
        events += self._end_contact(buffer.end)
        self._start += buffer.end
        self._restart()
        return events

    def _push_finite(self, block: Samples) -> list[TrackerEvent]:
        """Go through the samples hop by hop, so that the arithmetic is the same however they arrive."""
        events: list[TrackerEvent] = []
        hop, buffer = self.detector.hop, self._buffer
        if self._missing and len(block):
            block = np.concatenate((self._fill_hole(block[0]), block))
        while len(block) >= (room := hop - buffer.end % hop):
            buffer.extend(block[:room])
            block = block[room:]
            events += self._finish_hop(buffer.between(buffer.end - hop, buffer.end))
        if len(block):
            buffer.extend(block)
        return events

    def _fill_hole(self, after: float) -> Samples:
        buffer, count, self._missing = self._buffer, self._missing, 0
        self._holes.add(buffer.end, count)
        if count > holes.BRIEF_S * self.rate:
            self._allow_for_a_lost_beat()
        return holes.filling(buffer.between(buffer.start, buffer.end), count, after, self.rate)

    def _allow_for_a_lost_beat(self) -> None:
        if self._touching:
            self._deadline += contact.GAP_ALLOWANCE_S * self.rate * (not self._extended)
            self._extended = True

    def _finish_hop(self, samples: Samples) -> list[TrackerEvent]:
        ahead, self.ahead = self.ahead, None
        events = self._add_peaks(self.detector.push(samples) if ahead is None else ahead)
        flat = samples[0] == samples[-1] and samples.min() == samples.max()
        self._flat_hops = self._flat_hops + 1 if flat else 0
        if self._flat_hops >= contact.FLAT_HOPS:
            events += self._end_contact(self._buffer.end)
        elif self._buffer.end > self._deadline:
            events += self._expire(self.detector.quiet_until())
        return events

    def _add_peaks(self, peaks: list[Peak]) -> list[TrackerEvent]:
        events: list[TrackerEvent] = []
        for peak in peaks:
            events += self._expire(peak.position)
            self._renew(peak)
            self._peaks.append(peak)
            self._odds.append(peak.odds)
            events += self._make_beats()
        return events + self._make_beats() if len(self._peaks) > 1 else events

    def _renew(self, peak: Peak) -> None:
        """Extend the deadline for the next beat, by less for a peak that noise might have made."""
        full = peak.position + contact.TIMEOUT_S * self.rate
        doubt = max(0, 1 - peak.odds / contact.CLEAR_ODDS)
        self._deadline = full - doubt * max(0, full - self._deadline)
        if not doubt:
            self._last_clear_beat, self._extended = peak.position, False

    def _expire(self, position: float) -> list[TrackerEvent]:
        """Let go if the silence up to this position means that nobody is there."""
        if position > self._deadline and self._touching and not self._extended:
            self._extended = True
            silence = (self._buffer.end - self._last_clear_beat) / self.rate
            if contact.was_artefact(self.detector.envelope, silence):
                self._deadline += contact.ARTEFACT_ALLOWANCE_S * self.rate
        return self._end_contact(self._deadline - BEFORE_S * self.rate) if position > self._deadline else []

    def _end_contact(self, position: float) -> list[TrackerEvent]:
        touching, self._touching = self._touching, False
        self._forget(before=max(position, self._earliest))
        return [Release(self.seconds)] if touching else []

    def _make_beats(self) -> list[TrackerEvent]:
        """Make the beats whose samples have all arrived."""
        events: list[TrackerEvent] = []
        peaks = self._peaks
        while len(peaks) > 1 and peaks[1].position + AFTER_S * self.rate + 2 <= self._buffer.end:
            first, second = peaks.popleft(), peaks[0]
            if beat := self._beat(first, second):
                self._flaws.append(beat.flaw)
                events += [beat] if self._touching else self._hold(beat, second.sign)
        return events

    def _hold(self, beat: Beat, sign: int) -> list[TrackerEvent]:
        """Keep a beat until there is contact; then declare it, and hand over all that were kept."""
        self._held = [pair for pair in self._held[2 - contact.MOST_PEAKS :] if pair[1] == sign]
        self._held.append((beat, sign))
        beats = [beat for beat, _ in self._held]
        natural = [beat.frame for beat in beats if beat.flaw is not Flaw.ARTIFICIAL]
        if not contact.is_heart(self._odds, natural):
            return []
        self._touching, self._held = True, []
        return [Contact(self.seconds, beats[0].peak), *(replace(beat, at=self.seconds) for beat in beats)]

    def _beat(self, first: Peak, second: Peak) -> Beat | None:
        """Frame two peaks under the second's polarity. Return None if some samples are no longer held."""
        left, right = first.facing(second.sign), second.position
        start = math.floor(left - BEFORE_S * self.rate) - 1
        stop = math.ceil(right + AFTER_S * self.rate) + 1
        if start < max(self._earliest, self._buffer.start):
            return None
        if right - left > contact.TIMEOUT_S * self.rate:  # a silence, not one heartbeat
            return None
        samples = self._buffer.between(start, stop)
        samples = samples - samples[0] if second.sign > 0 else samples[0] - samples
        frame = frame_between(samples, left - start, right - start, self.rate)
        flaw = self._inspector.inspect(samples, frame, first.height)
        if flaw is not Flaw.ARTIFICIAL and self._holes.spoil(left, right):
            flaw = Flaw.LOST_SAMPLES
        if not flaw and min(first.odds, second.odds) < contact.DOUBTFUL_ODDS:
            flaw = Flaw.NOISE
        return Beat(self.seconds, (self._start + left) / self.rate, frame, flaw)


def look_ahead(blocks: Mapping[Tracker, Samples]) -> None:
    """Detect the peaks of many trackers' next hops in one go. Each must then be pushed its block.

    This changes no result, and takes a fraction of the time that each would take alone.
    """
    by_rate: defaultdict[float, dict[Tracker, Samples]] = defaultdict(dict)
    for tracker, block in blocks.items():
        if (hop := tracker.coming_hop(block)) is not None:
            by_rate[tracker.rate][tracker] = hop
    for hops in by_rate.values():
        found = advance([tracker.detector for tracker in hops], list(hops.values()))
        for tracker, peaks in zip(hops, found, strict=True):
            tracker.ahead = peaks
