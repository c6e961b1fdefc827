"""Measuring a sensor's true rate by the host's monotonic clock, and telling when it is steady enough to follow."""

from collections import deque

from heartlatch.drivers.sensors import RATE_TOLERANCE
from heartlatch.ecg.signal import MAX_RATE_HZ, MIN_RATE_HZ

LAP_S = 2.5
LAPS = 4  # make one measurement, which is then ready before the shortest enrolment ends
_STEADY = 0.03  # by which a lap may differ from the whole; a stall and its backlog differ by far more
_MOST_OFF = 0.3  # of the rate that is set; further off is a wrong setting, or a test that plays at speed


class RateMeter:
    """Times the samples while they flow. Laps go on across breaks, since some boards send only during a touch."""

    def __init__(self, configured: float) -> None:
        self.rate: float | None = None  # in Hz, over the latest laps
        self._configured = configured
        self._last: float | None = None
        self._seconds, self._samples = 0.0, 0
        self._laps: deque[tuple[int, float]] = deque(maxlen=LAPS)

    def count(self, samples: int, now: float) -> bool:
        """Take so many more samples, and say whether they complete a measurement."""
        last, self._last = self._last, now
        if last is None:
            return False
        self._seconds, self._samples = self._seconds + now - last, self._samples + samples
        if self._seconds < LAP_S:
            return False
        self._laps.append((self._samples, self._seconds))
        self._seconds, self._samples = 0.0, 0
        if len(self._laps) < LAPS:
            return False
        counts, seconds = zip(*self._laps, strict=True)
        self.rate = round(sum(counts) / sum(seconds), 1)
        return True

    def pause(self) -> None:
        """The time until the next samples says nothing of the rate."""
        self._last = None

    def instead_of(self, present: float) -> float | None:
        """The measured rate, if every lap agrees on it and shows that the present one is wrong."""
        if not (rate := self.rate) or not MIN_RATE_HZ <= rate <= MAX_RATE_HZ:
            return None
        laps = [samples / seconds for samples, seconds in self._laps]
        steady = all(abs(lap / rate - 1) <= _STEADY for lap in laps)
        off = min(laps) > present * (1 + RATE_TOLERANCE) or max(laps) < present * (1 - RATE_TOLERANCE)
        return rate if steady and off and abs(rate / self._configured - 1) <= _MOST_OFF else None
