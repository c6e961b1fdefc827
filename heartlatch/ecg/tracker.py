"""From one sensor's samples to contact, beats and release."""

import math
from collections import Counter, deque
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from heartlatch.ecg import contact
from heartlatch.ecg.frames import AFTER_S, BEFORE_S, Frame, frame_between
from heartlatch.ecg.peaks import Detector, Peak
from heartlatch.ecg.quality import Flaw, Inspector, diagnose
from heartlatch.ecg.signal import Samples
from heartlatch.ecg.trace import Trace

TRACE_S = 4.4  # three slow beats and the wait for the last one's review; 70 kB at the highest rate
RECENT_BEATS = 8  # that `Tracker.flaw` speaks for


@dataclass(frozen=True, slots=True)
class Contact:
    """At `at` it became sure that something has been on the electrodes since `since`."""

    at: float
    since: float


@dataclass(frozen=True, slots=True)
class Beat:
    """A frame, known at `at`, that starts at the R-peak at `peak`. It is usable if it has no flaw."""

    at: float
    peak: float
    frame: Frame
    flaw: Flaw | None


@dataclass(frozen=True, slots=True)
class Release:
    """The electrodes were let go."""

    at: float


Event = Contact | Beat | Release


class Tracker:
    """Follows one sensor. Times are seconds on its sample clock, and do not depend on block sizes.

    Inside, positions are sample numbers since the signal last started: at the first sample, after a
    lead-off, or after `release`.
    """

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self._start = 0  # samples pushed before the signal last started
        self._touching = False
        self._parting_flaw: Flaw | None = Flaw.FLAT
        self._restart()

    def _restart(self) -> None:
        self._detector = Detector(self.rate)
        self._trace = Trace(int(TRACE_S * self.rate), self._detector.hop)
        self._flat_hops = 0
        self._forget(before=0)

    def _forget(self, before: float) -> None:
        """Whatever follows may be someone else."""
        self._fresh = before  # no frame reaches further back
        self._peaks: list[Peak] = []  # not yet framed
        self._inspector = Inspector(self.rate)
        self._flaws: deque[Flaw | None] = deque(maxlen=RECENT_BEATS)
        self._deadline = math.inf  # for the next convincing beat
        self._excused = False
        self._detector.forget_polarity()

    @property
    def seconds(self) -> float:
        """How much signal has been pushed."""
        return (self._start + self._trace.end) / self.rate

    @property
    def flaw(self) -> Flaw | None:
        """The best account of why the latest signal is no usable heartbeat, or None if it is one."""
        if not self._trace.end:
            return self._parting_flaw
        if self._touching:
            flaws = Counter(flaw for flaw in self._flaws if flaw)
            return flaws.most_common(1)[0][0] if 2 * flaws.total() >= len(self._flaws) > 0 else None
        if contact.is_dawning(self._peaks):
            return Flaw.TOO_SHORT
        return diagnose(self._trace.between(self._trace.start, self._trace.end), self.rate)

    def push(self, block: Samples) -> list[Event]:
        """Take the next samples, in which NaN is a lead-off."""
        if not math.isnan(block.dot(block)):
            return self._take(block)
        events: list[Event] = []
        off = np.isnan(block)
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(off)) + 1).tolist(), len(block)]):
            if off[start]:
                events += self.release()
                self._start += stop - start
                self._parting_flaw = Flaw.LEAD_OFF
            else:
                events += self._take(block[start:stop])
        return events

    def gap(self) -> None:
        """Samples were lost here: no frame may span this point, and none from before it is still to come."""
        self._fresh = self._trace.end
        self._peaks.clear()
        if self._touching:
            self._deadline += contact.GAP_ALLOWANCE_S * self.rate * (not self._excused)
            self._excused = True

    def release(self) -> list[Event]:
        """The input ended or fell silent: the last beats, and a Release if there was contact."""
        trace = self._trace
        if not trace.end:
            return []
        events: list[Event] = []
        if self._touching or trace.end > contact.SHORTEST_S * self.rate:
            rest = trace.between(trace.end - trace.end % self._detector.hop, trace.end)
            events += self._follow(self._detector.push(rest) + self._detector.flush())
        self._parting_flaw = self.flaw
        events += self._let_go(trace.end)
        self._start += trace.end
        self._restart()
        return events

    def _take(self, block: Samples) -> list[Event]:
        """Go through the samples hop by hop, so that the arithmetic is the same however they arrive."""
        events: list[Event] = []
        hop, trace = self._detector.hop, self._trace
        while len(block) >= (room := hop - trace.end % hop):
            trace.extend(block[:room])
            block = block[room:]
            events += self._hop(trace.between(trace.end - hop, trace.end))
        if len(block):
            trace.extend(block)
        return events

    def _hop(self, samples: Samples) -> list[Event]:
        events = self._follow(self._detector.push(samples))
        flat = samples[0] == samples[-1] and samples.min() == samples.max()
        self._flat_hops = self._flat_hops + 1 if flat else 0
        if self._flat_hops >= contact.FLAT_HOPS:
            events += self._let_go(self._trace.end)
        elif self._trace.end > self._deadline:
            events += self._expire(self._detector.quiet_until())
        return events

    def _follow(self, peaks: list[Peak]) -> list[Event]:
        events: list[Event] = []
        for peak in peaks:
            events += self._expire(peak.position)
            if peak.odds > contact.CONVINCING_ODDS or self._deadline == math.inf:
                self._deadline, self._excused = peak.position + contact.PATIENCE_S * self.rate, False
            self._peaks.append(peak)
            events += self._beats() if self._touching else self._greet()
        if self._touching and len(self._peaks) > 1:  # a frame had to wait for its last samples
            events += self._beats()
        return events

    def _expire(self, position: float) -> list[Event]:
        """Let go if no convincing beat up to this position means that nobody is there."""
        if position > self._deadline and self._touching and not self._excused:
            self._excused = True
            silence = (self._trace.end - self._deadline) / self.rate + contact.PATIENCE_S
            if contact.was_artefact(self._detector.envelope, silence):
                self._deadline += contact.ARTEFACT_ALLOWANCE_S * self.rate
        return self._let_go(self._deadline - BEFORE_S * self.rate) if position > self._deadline else []

    def _let_go(self, position: float) -> list[Event]:
        touching, self._touching = self._touching, False
        self._forget(before=max(position, self._fresh))
        return [Release(self.seconds)] if touching else []

    def _greet(self) -> list[Event]:
        """Declare contact if the peaks so far are a heart's, and hand over their beats."""
        self._peaks = self._peaks[-contact.MOST_PEAKS :]
        if not contact.is_convincing(self._peaks):
            return []
        inspector = Inspector(self.rate)
        beats = [beat for pair in pairwise(self._peaks) if (beat := self._beat(*pair, inspector))]
        if not contact.is_one_heart([beat.frame for beat in beats if beat.flaw is not Flaw.ARTIFICIAL]):
            return []
        self._touching, self._inspector = True, inspector
        self._flaws.extend(beat.flaw for beat in beats)
        self._peaks = self._peaks[-1 if self._is_framed(self._peaks[-1]) else -2 :]
        return [Contact(self.seconds, beats[0].peak), *beats]

    def _beats(self) -> list[Event]:
        """A beat for each pair of peaks whose samples have all arrived."""
        beats: list[Event] = []
        while len(self._peaks) > 1 and self._is_framed(self._peaks[1]):
            if beat := self._beat(self._peaks[0], self._peaks[1], self._inspector):
                beats.append(beat)
                self._flaws.append(beat.flaw)
            del self._peaks[0]
        return beats

    def _is_framed(self, peak: Peak) -> bool:
        return max(peak.position, peak.opposite) + AFTER_S * self.rate + 1 < self._trace.end

    def _beat(self, first: Peak, second: Peak, inspector: Inspector) -> Beat | None:
        """The beat between two peaks, under the latest polarity; None if its samples are not all at hand."""
        sign = self._peaks[-1].sign
        left, right = first.facing(sign), second.facing(sign)
        start = math.floor(left - BEFORE_S * self.rate) - 1
        if start < max(self._fresh, self._trace.start) or not self._is_framed(second):
            return None
        samples = self._trace.between(start, math.ceil(right + AFTER_S * self.rate) + 1)
        samples = samples - samples[0] if sign > 0 else samples[0] - samples
        frame = frame_between(samples, left - start, right - start, self.rate)
        flaw = inspector.inspect(samples, frame, first.height)
        return Beat(self.seconds, (self._start + left) / self.rate, frame, flaw)
