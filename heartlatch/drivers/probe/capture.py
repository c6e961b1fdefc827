"""A sensor's stream, read in one way, and what can be measured on it."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Self

import numpy as np

from heartlatch.access.playback import TrackedRecording
from heartlatch.drivers.formats import Drop
from heartlatch.drivers.sensors import PULSE_HZ, SensorSettings, usual_rate
from heartlatch.ecg.signal import MAINS_HZ, MAX_RATE_HZ, MIN_RATE_HZ, Samples
from heartlatch.ecg.tracker import Tracker, TrackerEvent
from heartlatch.errors import LinkError

MAX_SAMPLES = 2_000_000  # a quarter of an hour at the highest rate
_PAUSE_S = 1.5
_TIMED_S = 1.5  # the least from which a rate can be told
_SHORTEST_S = 3.0  # that `probe` or `record` listens
_POLL_S = 0.1
_MOST_TIMED_LOSS = 100  # samples; more may be a counter that has jumped
_ROUND_RATES_HZ = (100, 125, 128, 130, 200, 250, 256, 360, 400, 500, 512, 1000, 2000)
_ROUND_WITHIN = 0.005  # about as good as a cheap board's resonator
_HUM_BAND_HZ = 1.0


class Capture:
    """The samples from one sensor, and the times at which they arrived."""

    def __init__(self, settings: SensorSettings) -> None:
        self.settings = settings
        self.signed = False
        self.board: str | None = None  # its name, if it gave one
        self.count = self.lost = 0
        self.dropped: Counter[str] = Counter()
        self.codec = settings.codec()
        self._blocks: list[Samples] = [np.empty(0)]
        self._arrivals: list[tuple[float, int]] = []  # seconds since the last, and samples, while they flowed
        self._last: float | None = None
        self._marks = 0  # the NaNs among the samples that stand for gaps
        self._losses: list[
            tuple[int, int, int]
        ] = []  # where each one's mark starts and stops, and its samples

    @classmethod
    def from_keys(cls, **keys: object) -> Self:
        """Make a capture from a sensor's configuration keys, with a provisional rate."""
        return cls(SensorSettings.parse({"rate": usual_rate(str(keys.get("format"))) or MIN_RATE_HZ, **keys}))

    def receive(self, data: bytes, now: float | None = None) -> bool:
        """Take bytes from the link, and say whether they held samples."""
        now, before, lost_before, whole = now or time.monotonic(), self.count, self.lost, True
        if self._last and now - self._last > _PAUSE_S:
            self.note(Drop("a pause"))
        for piece in self.codec.decode(data) if self.count < MAX_SAMPLES else ():
            if isinstance(piece, Drop):
                self.note(piece)
                whole &= not _breaks_timing(piece)
            else:
                self._blocks.append(piece)
                self.count += len(piece)
                whole &= not np.isnan(piece).any()  # some boards report a lead off faster than they sample
        if self.count > before:
            if self._last and whole:
                self._arrivals.append((now - self._last, self.count - before + self.lost - lost_before))
            self._last = now if whole else None
        return self.count > before

    def note(self, drop: Drop) -> None:
        """Count what was dropped, and mark a gap."""
        self.dropped[drop.cause] += 1
        self.lost += drop.lost
        start = self.count + self._marks
        if _breaks_timing(drop):
            self._last = None
        if drop.gap and self.count and not math.isnan(self._blocks[-1][-1]):
            self._blocks.append(np.full(1, np.nan))
            self._marks += 1
        if (stop := self.count + self._marks) > start or drop.lost:
            self._losses.append((start, stop, drop.lost))

    @property
    def sound(self) -> bool:
        """Whether the stream makes sense when it is read in this way."""
        return self.count > 2 * self.dropped.total()

    @property
    def samples(self) -> Samples:
        """The samples so far, shape (n,), in the sensor's units, with one NaN for each gap."""
        self._blocks = [np.concatenate(self._blocks)]
        return self._blocks[0]

    @property
    def rate(self) -> float | None:
        """Samples a second by the host's clock, as a round figure if it is close to one."""
        seconds, counts = np.cumsum(self._arrivals or [(0, 0)], axis=0).T
        if len(seconds) < 2 or seconds[-1] - seconds[0] < _TIMED_S:
            return None
        rate = _rate_of_least_delayed(seconds, counts)
        return next(
            (usual for usual in _ROUND_RATES_HZ if abs(rate / usual - 1) < _ROUND_WITHIN), round(rate, 1)
        )

    def usable_rate(self) -> float:
        """Return the measured rate in Hz, or raise if a door cannot work at it."""
        rate, found = self.rate, f"The sensor speaks {self.settings.format}, but"
        if rate and MIN_RATE_HZ <= rate <= MAX_RATE_HZ:
            return rate
        if np.isnan(self.samples).sum() > max(self.count / 2, 10):
            raise LinkError(f"{found} it reports a lead off. Hold both electrodes, and try again.")
        if (rate or self.count / _SHORTEST_S) < PULSE_HZ:
            raise LinkError(f"{found} so few values are no waveform. A door needs the ECG, not a heart rate.")
        if not rate:
            raise LinkError(f"{found} it stopped too soon to be timed. Try again while it sends.")
        raise LinkError(
            f"{found} it sends {rate:g} samples a second, and a door needs {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g}. "
            "Change that in its sketch; firmware/ has one."
        )

    def sitting(self) -> TrackedRecording:
        """Find the beats in the samples, as a door would."""
        tracker = Tracker(min(max(self.rate or self.settings.rate, MIN_RATE_HZ), MAX_RATE_HZ))
        samples, events, at = self.samples, list[TrackerEvent](), 0
        for start, stop, lost in self._losses:
            events += tracker.push(samples[at:start])
            at = stop
            if not (lost and tracker.bridge(lost)):
                tracker.gap()
        events += tracker.push(samples[at:])
        flaw = tracker.flaw
        return TrackedRecording([*events, *tracker.release()], tracker.seconds, flaw)

    def hum(self, rate: float) -> tuple[float, float]:
        """The likelier mains frequency, and its share of the signal's power above the baseline's wander."""
        wave = self._wave()
        power = np.abs(np.fft.rfft(wave * np.hanning(len(wave)))) ** 2
        hertz = np.fft.rfftfreq(len(wave), 1 / rate)
        aliases = {mains: abs(mains - rate * round(mains / rate)) for mains in MAINS_HZ}
        hums = {mains: power[np.abs(hertz - alias) < _HUM_BAND_HZ].sum() for mains, alias in aliases.items()}
        mains = max(hums, key=hums.__getitem__)
        return mains, float(hums[mains] / (power[hertz > 1].sum() or 1))

    def is_waveform(self) -> bool:
        """Whether it moves like a measurement: not flat, not counting up, and not all jumps."""
        wave = self._wave()
        steps = np.diff(wave)
        return bool(wave.std() > 1e-12 and np.mean(steps < 0) > 0.1 and steps.std() < wave.std())

    def _wave(self) -> Samples:
        known = self.samples[~np.isnan(self.samples)]
        return known - known.mean() if len(known) > 1 else np.zeros(2)


def _breaks_timing(drop: Drop) -> bool:
    return drop.gap and not 0 < drop.lost <= _MOST_TIMED_LOSS


type Until = Callable[[Sequence[Capture]], bool]
"""Is shown the captures ten times a second, and says when it is enough."""


def best(captures: Sequence[Capture]) -> Capture:
    """Choose the first capture that has nearly as many beats as any other."""
    if len(captures) == 1:
        return captures[0]
    beats = {capture: len(capture.sitting().frames) for capture in captures}
    return max(captures, key=lambda one: (beats[one] >= 0.75 * max(beats.values()), one.is_waveform()))


async def listen(link: Coroutine[Any, Any, None], captures: Sequence[Capture], until: Until) -> None:
    """Run a link until `until` is satisfied. If the link fails, keep what came before."""
    task = asyncio.create_task(link)
    try:
        while not task.done() and not until(captures):
            await asyncio.wait([task], timeout=_POLL_S)
        if task.done() and task.exception() and not any(capture.count for capture in captures):
            task.result()
    finally:
        task.cancel()
        await asyncio.wait([task])


def _rate_of_least_delayed(seconds: Samples, counts: Samples) -> float:
    """The rate between the least delayed arrival in the first third of the time and that in the last third.

    Samples can arrive late but never early, so a line through all the arrivals would be tilted by any stall.
    """
    third = np.ptp(seconds) / 3
    ends = np.flatnonzero(seconds <= seconds[0] + third), np.flatnonzero(seconds >= seconds[-1] - third)
    rate = np.ptp(counts) / np.ptp(seconds)
    for _ in range(3):  # the delays are reckoned from the rate, which each round makes better
        delays = seconds - counts / rate
        first, last = (end[delays[end].argmin()] for end in ends)
        rate = (counts[last] - counts[first]) / (seconds[last] - seconds[first])
    return float(rate)
