"""Training scenes: a stretch of a real heart made harder, or something that is no heart at all."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import hilbert, lfilter

from training.detector.corpus import Marked

LONGEST_S = 16


class Scene(NamedTuple):
    """Samples with and without their disturbances, the rate at which to play them, and the beats."""

    samples: np.ndarray
    clean: np.ndarray
    rate: float
    beats: np.ndarray


class Stage:
    """Makes random scenes."""

    def __init__(self, noises: dict[str, np.ndarray], seed: int) -> None:
        self._noises = noises
        self.random = np.random.default_rng(seed)

    def _chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def _between(self, low: float, high: float) -> float:
        """A number drawn evenly on a log scale."""
        return low * (high / low) ** self.random.random()

    def _recorded(self, kind: str, times: np.ndarray) -> np.ndarray:
        """Recorded noise at a random speed and direction, with unit power above the baseline's band."""
        channels = self._noises[kind]
        places = times * 360 * self._between(0.7, 1.4)
        start = self.random.integers(channels.shape[1] - int(places[-1]) - 2)
        angle = self.random.uniform(0, 2 * np.pi)
        piece = np.array([np.cos(angle), np.sin(angle)]) @ channels[:, start : start + int(places[-1]) + 2]
        noise = np.interp(places, np.arange(len(piece)), piece[::-1] if self._chance(0.3) else piece)
        return (noise - noise.mean()) / (noise.std() + 1e-3)

    def _coloured(self, times: np.ndarray) -> np.ndarray:
        """White, pink or brown noise of unit power, sometimes band-limited."""
        hertz = np.fft.rfftfreq(4096, times[1]).clip(0.2)
        gain = hertz ** -self.random.choice([0, 0, 0.5, 0.5, 1]) / (1 + (hertz / self._between(10, 300)) ** 4)
        spectrum = gain * (self.random.standard_normal(len(hertz) * 2).view(complex))
        noise = np.resize(np.fft.irfft(spectrum), len(times))
        return noise / noise.std()

    def _noise(self, times: np.ndarray) -> np.ndarray:
        kind = self.random.choice(["em", "ma", "bw", "coloured"], p=[0.4, 0.3, 0.1, 0.2])
        if kind == "coloured":
            return self._coloured(times)
        return self._recorded(kind, times) * (3 if kind == "bw" else 1)

    def _jolts(self, times: np.ndarray, per_second: float) -> np.ndarray:
        """Electrode pops: steps that decay at any speed, from a spike to a lasting shift."""
        count = self.random.poisson(per_second * times[-1]) + 1
        kicks = np.zeros(len(times))
        kicks[self.random.integers(len(times), size=count)] = self.random.standard_normal(count)
        return lfilter([1], [1, -np.exp(-times[1] / self._between(0.002, 2))], kicks)

    def _burst(self, times: np.ndarray) -> np.ndarray:
        """A gate that is open for a moment."""
        distance = np.abs(times - self.random.uniform(0, times[-1])) / self._between(0.1, 2)
        return 1 / (1 + distance**8)

    def _oscillation(self, times: np.ndarray) -> np.ndarray:
        """A sine, a square wave, or the unsteady swell of a tremor or of ventricular flutter."""
        if self._chance(0.4):
            sine = np.sin(2 * np.pi * times * self._between(0.5, 8))
            return sine if self._chance(0.5) else np.sign(sine)
        wander = np.interp(times, np.arange(0, 40, 0.5), self.random.normal(1, 0.12, 80))
        phase = 2 * np.pi * np.cumsum(wander) * times[1] * self._between(3, 7)
        overtones = (
            self.random.uniform(0, 0.9 / n**1.5) * np.sin(n * phase + self.random.uniform(0, 7))
            for n in (2, 3, 4)
        )
        return wander[::-1] ** 2 * (np.sin(phase) + sum(overtones))

    def _floating(self, times: np.ndarray) -> np.ndarray:
        """What electrodes give with no heart on them."""
        kind = self.random.random()
        if kind < 0.3:
            samples = self._coloured(times)
        elif kind < 0.6:
            samples = self._noise(times)
        elif kind < 0.66:
            samples = self.random.standard_t(self._between(1.5, 5), len(times))
        elif kind < 0.7:
            samples = np.round(self._coloured(times) * self._between(0.2, 1))
        elif kind < 0.82:
            samples = self._jolts(times, self._between(0.3, 5))
        else:
            samples = self._oscillation(times)
        samples = samples + self._coloured(times) * self._between(0.001, 0.2)
        if self._chance(0.2):
            samples = samples.clip(*np.quantile(samples, self.random.uniform([0, 0.52], [0.48, 1])))
        return samples

    def _other_lead(self, samples: np.ndarray, beats: np.ndarray, rate: float) -> np.ndarray:
        """Reshape the waves as another lead might see them: biphasic, tall T, low or uneven QRS."""
        if self._chance(0.4):
            angle = self.random.uniform(0, np.pi)
            samples = (hilbert(samples - samples.mean(), 8192)[: len(samples)] * np.exp(1j * angle)).real
        if self._chance(0.4) and len(beats) > 1:
            slow = gaussian_filter1d(samples, 0.03 * rate)
            qrs = np.zeros(len(samples))
            qrs[beats] = 1
            qrs = gaussian_filter1d(qrs, 0.05 * rate)
            qrs = (1.5 * qrs / qrs.max()).clip(0, 1)
            level = np.interp(np.arange(len(samples)), beats, slow[(beats - int(0.1 * rate)).clip(0)])
            samples = samples + (samples - level) * (1 - qrs) * self.random.uniform(0, 2.5)
        if self._chance(0.25) and len(beats) > 1:
            gains = np.exp(self.random.normal(0, 0.2, len(beats)))
            gains *= np.where(self.random.random(len(beats)) < 0.1, self._between(0.25, 4), 1)
            samples = (samples - np.median(samples)) * np.interp(np.arange(len(samples)), beats, gains)
        return samples

    def _disturbed(self, samples: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Add trouble to a heart whose QRS is 1 from top to bottom."""
        if self._chance(0.5):
            samples = samples + self._noise(times) * self._between(0.03, 0.55)
        if self._chance(0.3):
            samples = samples + self._coloured(times) * self._between(0.005, 0.1)
        if self._chance(0.2):
            samples = samples + self._noise(times) * self._burst(times) * self._between(0.1, 1)
        if self._chance(0.15):
            samples = samples + self._jolts(times, 0.2) * self._between(0.3, 10)
        if self._chance(0.04):
            samples = samples.clip(*(np.median(samples) + self.random.uniform([-1, 0.4], [-0.4, 1])))
        return samples

    def _interrupted(self, scene: Scene, times: np.ndarray) -> Scene:
        """Replace the start or a later stretch with floating electrodes or a swing, which then settles."""
        start = 0 if self._chance(0.6) else self.random.uniform(0, times[-1])
        stop = start + self._between(0.3, 4)
        lost = (times >= start) & (times < stop)
        size = self._between(0.02, 50)
        settling = (times >= stop) * np.exp(-np.abs(times - stop) / self._between(0.03, 0.5))
        samples = np.where(
            lost, self._floating(times) * size, scene.samples + settling * size * self.random.normal()
        )
        return Scene(samples, scene.clean, scene.rate, scene.beats[~lost[scene.beats]])

    def heart(self, recording: Marked) -> Scene:
        """A random stretch of this recording, faster or slower, reshaped and disturbed."""
        length = min(LONGEST_S * recording.rate, len(recording.samples) - recording.rate // 2)
        start = self.random.integers(len(recording.samples) - length)
        samples = recording.samples[start : start + length]
        beats = recording.beats[(recording.beats >= start) & (recording.beats < start + length)] - start
        rate = recording.rate * self.random.choice([0.7, 0.8, 0.9, 1, 1, 1, 1, 1.1, 1.2, 1.4])
        times = np.arange(length) / rate
        reach = np.arange(-int(0.06 * rate), int(0.06 * rate))
        if self._chance(0.7):
            samples = self._other_lead(samples, beats, rate)
        sizes = np.ptp(samples.take(beats[:, None] + reach, mode="clip"), axis=1) if len(beats) else [1]
        samples = (samples - np.median(samples)) / (np.median(sizes) + 1e-3)
        scene = Scene(self._disturbed(samples, times), samples, rate, beats)
        return self._interrupted(scene, times) if self._chance(0.2) else scene

    def nobody(self) -> Scene:
        """A scene with no heart in it."""
        rate = self.random.choice([100, 250, 250])
        times = np.arange(LONGEST_S * rate) / rate
        return Scene(self._floating(times), np.zeros(len(times)), rate, np.zeros(0, int))
