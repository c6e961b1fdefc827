"""Signal quality: why a signal is not a usable heartbeat."""

import math
from collections import deque
from enum import StrEnum
from itertools import accumulate
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.ecg.pulse import PulseWatch, is_pulse_train
from heartlatch.ecg.signal import MAINS_HZ, Samples

# Limits for one beat, as shares of its QRS height.
NOISE_LIMIT = 0.15  # RMS of the fast wiggles between two QRS
DRIFT_LIMIT = 0.8  # RMS of everything between two QRS; the tallest T waves reach half of it
SPIKE_SWING, SPIKE_SWING_PER_NOISE = 0.003, 1.9  # that same RMS, when there is neither a T nor a P wave
SPIKE_SKEW, SPIKE_SKEW_PER_NOISE = 0.02, 3.0  # RMS between a frame and its mirror image
SPIKE_NOISE = 0.02  # more noise than this could also be hiding a real heart's low waves
PLATEAU_S = 0.025  # at the very top or bottom: no wave of a heart stays there so long
LOOP_BEATS = 24  # that are searched for a loop: several breaths

# Copies vary by no more than a floor plus what noise and drift explain. Sizes are shares of the QRS height.
RR_FLOOR_S, RR_PER_NOISE_S, RR_CEILING_S = 0.0006, 0.1, 0.004
HEIGHT_FLOOR, HEIGHT_PER_NOISE, HEIGHT_PER_DRIFT = 0.01, 6.0, 6.0

# An exact copy differs only by where the samples fall. After two in a row, the whole touch is flawed.
EXACT_RR_S, EXACT_CHANGE = 0.0003, 0.002


class Flaw(StrEnum):
    """What is wrong with a signal."""

    LEAD_OFF = "lead_off"
    FLAT = "flat"
    TOO_SHORT = "too_short"
    NOISE = "noise"
    DRIFT = "drift"
    HUM = "hum"
    CLIPPING = "clipping"
    ARTIFICIAL = "artificial"
    LOOPED = "looped"
    PULSE_WAVE = "pulse_wave"
    LOST_SAMPLES = "lost_samples"

    @property
    def advice(self) -> str:
        """One sentence on what was wrong and what to do."""
        return _ADVICE[self]


_ADVICE = {
    Flaw.LEAD_OFF: "The sensor reported a lead off: touch both electrodes and keep touching them.",
    Flaw.FLAT: "The signal is a flat line: touch both electrodes, and check the sensor's wiring.",
    Flaw.TOO_SHORT: "The touch was too short: keep both hands on the electrodes until the door answers.",
    Flaw.NOISE: "Noise hides the heartbeat: rest your arms, relax your grip and keep still.",
    Flaw.DRIFT: "The baseline drifts more than the heart beats: keep still and press evenly.",
    Flaw.HUM: "Mains hum hides the heartbeat: touch both electrodes, and move power cables away.",
    Flaw.CLIPPING: "The signal hits the limit of the sensor: keep still, or lower the sensor's gain.",
    Flaw.ARTIFICIAL: "The signal is a machine's waveform, not a heart's: turn off the sensor's test mode.",
    Flaw.LOOPED: "One beat repeats exactly, as no heart does: check what is connected to the sensor.",
    Flaw.PULSE_WAVE: "This is a pulse wave, not an ECG: use a sensor with electrodes, not an optical one.",
    Flaw.LOST_SAMPLES: "The sensor's link is losing samples: check its Wi-Fi, its broker or its cable.",
}

_BETWEEN = slice(SLOTS // 4, SLOTS * 4 // 5)  # the slots clear of both QRS, at any heart rate
_SLOW_TERMS = 12  # cosines that it takes to follow a T and a P wave


def _cosines() -> Samples:
    """Build (terms, slots) cosines between two QRS, slowest first. The norm of any set of terms is their RMS."""
    count = _BETWEEN.stop - _BETWEEN.start
    phases = np.outer(np.arange(1, count), np.arange(count) + 0.5) / count
    return np.asarray(np.cos(np.pi * phases) * 2**0.5 / count)


_COSINES = _cosines()[:64]  # the frames' filter leaves little in the rest


def _is_clipped(ordered: Samples, rate: float) -> bool:
    """Whether sorted samples pile up at either extreme, as they do on a rail but not on a quiet baseline."""
    plateau = max(3, round(PLATEAU_S * rate))
    margin = (ordered[-1] - ordered[0]) / 10
    for extreme, inner in (ordered[0], ordered[plateau]), (ordered[-1], ordered[-1 - plateau]):
        if extreme == inner:
            distance = np.abs(ordered - extreme)
            if np.count_nonzero(distance == 0) > 0.6 * np.count_nonzero(distance < margin):
                return True
    return False


def _is_square(samples: Samples, ordered: Samples, rate: float) -> bool:
    """Whether the signal jumps between a top and a bottom a few times, and dwells on each."""
    low, high = float(ordered[0]), float(ordered[-1])
    bottom, top = low + (high - low) / 4, high - (high - low) / 4
    bottoms, tops = int(ordered.searchsorted(bottom)), len(ordered) - int(ordered.searchsorted(top, "right"))
    dwells = min(tops, bottoms) > max(5 * (len(samples) - tops - bottoms), 2 * PLATEAU_S * rate)
    return dwells and 2 < int(np.count_nonzero(np.diff(samples > top))) < 10


def _is_mirrored(frame: Frame, height: float, noise: float) -> bool:
    """Whether a frame reads the same backwards, as the stretch between a machine's spikes does."""
    skew = np.sqrt(np.mean((frame.slots[1:] - frame.slots[:0:-1]) ** 2)) / height
    return bool(skew < math.hypot(SPIKE_SKEW, SPIKE_SKEW_PER_NOISE * noise))


def _norm(terms: Samples) -> float:
    return math.sqrt(terms.dot(terms))


class _BeatMeasures(NamedTuple):
    rr: float
    top: float
    drift: float  # how far its slow waves moved from those of the beat before
    noise: float  # and its fast ones


def _spread(values: tuple[float, ...]) -> float:
    """Return the range of the middle half of the values, or of all when there are few."""
    ordered, outer = sorted(values), (len(values) - 1) // 4
    return ordered[-1 - outer] - ordered[outer]


def _wander(rrs: tuple[float, ...]) -> float:
    """Measure in seconds how far the beats stray from a metronome. A heart's changes add up, unlike noise."""
    usual = median(rrs)
    regular = [rr for rr in rrs if abs(rr - usual) <= 2 * RR_CEILING_S]
    period = fmean(regular)
    lateness = list(accumulate(rr - period for rr in regular))
    return max(lateness) - min(lateness)


class _LoopWatch:
    """Tells one beat played over and over, by a stuck sensor or a patient simulator, from a steady heart.

    No heart holds both its timing and its height: a pacemaker fixes the first, but breathing moves the second.
    """

    def __init__(self) -> None:
        self._beats: deque[_BeatMeasures] = deque(maxlen=LOOP_BEATS)
        self._waves: tuple[Samples, Samples] | None = None
        self._exact_copies = 0

    def repeats(self, frame: Frame, height: float, slow: Samples, fast: Samples) -> bool:
        """Whether this beat is a copy, given the slow and fast parts of what follows its QRS."""
        last_slow, last_fast = self._waves or (slow, fast)
        self._waves = slow, fast
        beat = _BeatMeasures(
            frame.rr, float(frame.slots[0]), _norm(slow - last_slow), _norm(fast - last_fast)
        )
        if self._beats and self._exact_copies < 2:
            last = self._beats[-1]
            change = max(beat.drift, beat.noise, abs(beat.top - last.top) / height)
            exact = change < EXACT_CHANGE and abs(beat.rr - last.rr) < EXACT_RR_S
            self._exact_copies = self._exact_copies + 1 if exact else 0
        self._beats.append(beat)
        return self._exact_copies > 0 or (len(self._beats) > 2 and self._is_too_steady(height))

    def _is_too_steady(self, height: float) -> bool:
        rrs, tops, drifts, noises = zip(*self._beats, strict=True)
        if _spread(rrs) > RR_CEILING_S:
            return False
        timing, drift, noise = _wander(rrs), median(drifts[1:]), median(noises[1:])
        leeway = HEIGHT_FLOOR + HEIGHT_PER_NOISE * noise + HEIGHT_PER_DRIFT * drift * (timing < RR_FLOOR_S)
        return (
            timing < min(RR_FLOOR_S + RR_PER_NOISE_S * noise, RR_CEILING_S)
            and _spread(tops) < leeway * height
        )


class Inspector:
    """Checks the quality of the beats of one touch, in order."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._loop = _LoopWatch()
        self._pulse = PulseWatch(rate)

    def inspect(self, samples: Samples, frame: Frame, height: float) -> Flaw | None:
        """Return a frame's flaw, if any, given the raw samples behind it and its QRS height in their unit."""
        terms = _COSINES.dot(frame.slots[_BETWEEN]) / height
        slow, fast = terms[:_SLOW_TERMS], terms[_SLOW_TERMS:]
        swing, noise = _norm(terms), _norm(fast)
        looped = self._loop.repeats(frame, height, slow, fast)
        pulse = self._pulse.is_pulse(samples)
        ordered = np.sort(samples)
        if _is_square(samples, ordered, self._rate):
            return Flaw.ARTIFICIAL
        if swing < SPIKE_SWING + SPIKE_SWING_PER_NOISE * noise and _is_mirrored(frame, height, noise):
            return Flaw.ARTIFICIAL if noise < SPIKE_NOISE else Flaw.NOISE
        if pulse and swing <= DRIFT_LIMIT:  # heavy drift makes any wave seem slow
            return Flaw.PULSE_WAVE
        if _is_clipped(ordered, self._rate):
            return Flaw.CLIPPING
        if noise > NOISE_LIMIT or swing > DRIFT_LIMIT:
            return Flaw.NOISE if noise > NOISE_LIMIT else Flaw.DRIFT
        return Flaw.LOOPED if looped else None


def _is_periodic(samples: Samples) -> bool:
    """Whether the signal repeats itself after some lag of up to half its length."""
    wave, count = samples - samples.mean(), len(samples)
    half = count // 2
    products = np.fft.irfft(np.fft.rfft(wave, 2 * count) * np.fft.rfft(wave[:half], 2 * count).conj())[:half]
    energy = np.cumsum(wave**2)
    correlation = products / np.sqrt((energy[half : 2 * half] - energy[:half]) * energy[half] + 1e-300)
    unlike = np.flatnonzero(correlation < 0.2)
    return len(unlike) > 0 and bool(correlation[unlike[0] :].max() > 0.9)


def diagnose(samples: Samples, rate: float) -> Flaw:
    """Name the main flaw of a few seconds of signal in which no heartbeat was found."""
    if len(samples) < rate / 2:
        return Flaw.TOO_SHORT
    if np.ptp(samples[-int(0.75 * rate) :]) == 0:
        return Flaw.ARTIFICIAL if _is_periodic(samples - samples[0]) else Flaw.FLAT
    return _diagnose_moving((samples - samples[0]) / np.ptp(samples), rate)


def _diagnose_moving(samples: Samples, rate: float) -> Flaw:
    """Diagnose a signal that is not flat, and has been scaled to a range of one."""
    power = np.abs(np.fft.rfft((samples - samples.mean()) * np.hanning(len(samples)))) ** 2
    hertz = np.fft.rfftfreq(len(samples), 1 / rate)
    aliases = [abs(mains - rate * round(mains / rate)) for mains in MAINS_HZ]
    if power[np.abs(hertz[:, None] - aliases).min(axis=1) < 2].sum() > 0.5 * power.sum():
        return Flaw.HUM
    if is_pulse_train(samples, rate):
        return Flaw.PULSE_WAVE
    if _is_periodic(samples):
        return Flaw.ARTIFICIAL
    if _is_clipped(np.sort(samples), rate):
        return Flaw.CLIPPING
    return Flaw.DRIFT if power[hertz < 1].sum() > 0.9 * power.sum() else Flaw.NOISE
