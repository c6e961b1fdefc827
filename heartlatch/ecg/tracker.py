"""From a sensor's samples to contact, beats and release."""

from dataclasses import dataclass

import numpy as np

from heartlatch.ecg.frames import BEFORE_S, Frame, frame_between
from heartlatch.ecg.peaks import Detector
from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.signal import Samples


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
    """Follows one sensor."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.seconds = 0.0
        self.flaw: Flaw | None = Flaw.FLAT
        self._detector = Detector(rate)
        self._count = 0
        self._touching = False
        self._last: float | None = None
        self._held: list[tuple[float, Frame]] = []

    def push(self, block: Samples) -> list[Event]:
        """Take the next samples."""
        events: list[Event] = []
        while len(block):
            room = self._detector.hop - self._count % self._detector.hop
            part, block = block[:room], block[room:]
            self._count += len(part)
            self.seconds = self._count / self.rate
            peaks = self._detector.push(part)
            if len(part) == room:
                events += self._follow(peaks)
        return events

    def gap(self) -> None:
        """Samples were lost: no frame may span this point."""
        self._last = None

    def release(self) -> list[Event]:
        """The input ended or fell silent."""
        touching, self._touching, self._last, self._held = self._touching, False, None, []
        return [Release(self.seconds)] if touching else []

    def _follow(self, peaks: list[tuple[float, float]]) -> list[Event]:
        recent = self._detector.recent
        flat = np.ptp(recent[-int(0.6 * self.rate) :]) == 0
        if flat or self._detector.contrast < 7:
            self.flaw = Flaw.FLAT if flat else Flaw.NOISE
            return self.release()
        origin = self._count - len(recent)
        for peak, sign in peaks:
            if self._last is not None and self._last - origin > BEFORE_S * self.rate:
                frame = frame_between(sign * recent, self._last - origin, peak - origin, self.rate)
                self._held.append((self._last / self.rate, frame))
            self._last = peak
        events: list[Event] = []
        if not self._touching and len(self._held) >= 2:
            self._touching, self.flaw = True, None
            events.append(Contact(self.seconds, self._held[0][0]))
        if self._touching:
            events += [Beat(self.seconds, peak, frame, None) for peak, frame in self._held]
            self._held = []
        return events
