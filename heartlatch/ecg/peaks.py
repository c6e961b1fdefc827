"""R-peaks from a stream of samples."""

import numpy as np

from heartlatch.ecg.signal import Samples

HOP_S = 0.2
WINDOW_S = 2.5
WAIT_S = 0.3


class Detector:
    """Finds R-peaks, looking back over a short window at each hop."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.hop = round(HOP_S * rate)
        self.recent = np.zeros(0)
        self.count = 0
        self.contrast = 0.0
        self._pending = np.zeros(0)
        t = np.arange(-int(0.06 * rate), int(0.06 * rate) + 1) / rate / 0.014
        self._wavelet = (1 - t * t) * np.exp(-t * t / 2)
        self._wavelet -= self._wavelet.mean()

    def push(self, block: Samples) -> list[tuple[float, float]]:
        """The position and sign of each peak that this block settles."""
        self._pending = np.concatenate([self._pending, block])
        found = []
        while len(self._pending) >= self.hop:
            self.recent = np.concatenate([self.recent, self._pending[: self.hop]])
            self.recent = self.recent[-int(WINDOW_S * self.rate) :]
            self._pending = self._pending[self.hop :]
            self.count += self.hop
            found += self._scan()
        return found

    def _scan(self) -> list[tuple[float, float]]:
        wait, reach = int(WAIT_S * self.rate), int(0.22 * self.rate)
        if len(self.recent) < wait + self.hop + reach or np.isnan(self.recent).any():
            self.contrast = 0.0
            return []
        padded = np.pad(self.recent - self.recent[-1], len(self._wavelet) // 2, "edge")
        wave = np.convolve(padded, self._wavelet, "valid")
        size = np.abs(wave)
        self.contrast = float(size.max() / (np.median(size) + 1e-300))
        start = len(wave) - wait - self.hop
        top = start + int(size[start : start + self.hop].argmax())
        if size[top] <= 0.4 * size.max() or size[top] < size[top - reach : top + reach].max():
            return []
        sign = 1.0 if wave.max() >= -0.6 * wave.min() else -1.0
        near = int(0.05 * self.rate)
        top += int((sign * wave[top - near : top + near]).argmax()) - near
        a, b, c = wave[top - 1 : top + 2]
        shift = np.clip((a - c) / (2 * (a - 2 * b + c) or 1), -0.5, 0.5)
        return [(float(self.count - len(wave) + top + shift), sign)]


def find_peaks(samples: Samples, rate: float) -> Samples:
    """The R-peaks of a whole recording, as fractional sample numbers."""
    tail = np.repeat(samples[-1:], int(0.5 * rate))
    return np.array([peak for peak, _ in Detector(rate).push(np.concatenate([samples, tail]))])
