"""The methods of Akhtar's thesis (2022). They alter the signal but keep much of what identifies its owner.

Signals are in mV, with shape (leads, samples), or (samples,) for one lead. Rates are in Hz.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.signal import butter, sosfiltfilt

from heartlatch.ecg.peaks import find_peaks
from heartlatch.ecg.signal import Samples
from heartlatch.privacy.beats import BAND_HZ, Waves, interpolate, require_beats

FEATURES = (
    "median frequency (Hz)",
    "spectral magnitude (mV)",
    "R to R (s)",
    "P to P (s)",
    "T to T (s)",
    "R amplitude (mV)",
    "P amplitude (mV)",
    "T amplitude (mV)",
)
SINUSOID_MV = 0.2
PULL = 0.96  # of the way to a centroid

_WAVES_S = ((-0.04, 0.04), (-0.25, -0.08), (0.15, 0.42))  # where R, P and T are sought, from a QRS
_WIDTHS_S = (0.012, 0.025, 0.05)  # and their Gaussian widths
_MOST_TILT = 0.3  # in nepers a hertz


def add_sinusoids(
    signals: Waves, rate: float, count: int, hertz: tuple[float, float], rng: np.random.Generator
) -> Waves:
    """Add `count` sinusoids of random phase. `hertz` is the mean and deviation of their frequencies."""
    length = 2 * signals.shape[-1]
    noisy = signals.copy()
    for signal in noisy.reshape(-1, length // 2):
        bins = np.rint(rng.normal(*hertz, count) * length / rate).astype(int) % length
        spectrum = np.zeros(length, complex)
        np.add.at(spectrum, bins, SINUSOID_MV * np.exp(2j * np.pi * rng.random(count)))
        signal += np.fft.ifft(spectrum, norm="forward").real[: length // 2]  # noqa: PLW2901
    return noisy


def low_pass(signals: Waves, rate: float, hertz: float) -> Waves:
    """Apply a zero-phase low-pass filter with this cut-off."""
    return sosfiltfilt(butter(4, hertz, fs=rate, output="sos"), signals)


def features(signal: Samples, rate: float) -> Samples:
    """Return the `FEATURES` of one lead, shape (8,)."""
    places, heights = _waves(signal, rate)
    hertz, magnitudes = _spectrum(signal, rate)
    intervals = np.diff(places).mean(axis=1) / rate
    return np.array([_median(hertz, magnitudes), np.linalg.norm(magnitudes), *intervals, *heights])


def rebuild(signals: Waves, rate: float, row: int, wanted: Samples) -> Waves:
    """Alter all leads alike, so that lead `row` comes near the `wanted` features, shape (8,).

    This stretches time to fit the intervals, tilts and scales the spectrum, and then raises each wave.
    """
    length = signals.shape[1]
    pace = features(signals[row], rate)[2:5].mean() / wanted[2:5].mean()
    signals = interpolate(signals, np.arange(length) * pace % (length - 1))

    hertz, magnitudes = _spectrum(signals[row], rate)

    def miss(tilt: float) -> float:
        return _median(hertz, magnitudes * np.exp(tilt * hertz)) - float(wanted[0])

    tilt = brentq(miss, -_MOST_TILT, _MOST_TILT) if miss(-_MOST_TILT) < 0 < miss(_MOST_TILT) else 0.0
    gains = np.exp(tilt * hertz) * (magnitudes > 0)
    signals = np.fft.irfft(
        np.fft.rfft(signals) * gains * wanted[1] / np.linalg.norm(magnitudes * gains), length
    )

    places, heights = _waves(signals[row], rate)
    for wave, rise, width in zip(places, wanted[5:] - heights, _WIDTHS_S, strict=True):
        near = np.arange(-round(3 * width * rate), round(3 * width * rate) + 1)
        bump = rise * np.exp(-0.5 * (near / rate / width) ** 2)
        signals[:, (wave[:, None] + near).clip(0, length - 1)] += bump
    return signals


@dataclass(frozen=True, slots=True, eq=False)
class Centroids:
    """The mean and variance of the features for each diagnosis, which also form a naive Bayes classifier."""

    means: Waves  # (diagnoses, 8)
    variances: Waves  # (diagnoses, 8)
    selected: NDArray[np.bool_]  # the features that forward selection keeps for the diagnosis

    @classmethod
    def fit(cls, rows: Waves, classes: NDArray[np.intp], selected: NDArray[np.bool_]) -> Self:
        """Fit to the features (records, 8) of records that have one diagnosis each."""
        groups = [rows[classes == kind] for kind in np.unique(classes)]
        return cls(
            np.array([g.mean(axis=0) for g in groups]), np.array([g.var(axis=0) for g in groups]), selected
        )

    def toward_diagnosis(self, own: Samples, pull: float = PULL) -> Samples:
        """Move features (8,) toward the centroid of the predicted diagnosis, since the true one is unknown."""
        nearest = (np.square(own - self.means) / self.variances + np.log(self.variances)).sum(axis=1).argmin()
        return np.asarray(own + pull * (self.means[nearest] - own))

    def toward_mean(self, own: Samples, pull: float = PULL) -> Samples:
        """Keep the selected features, and move the others toward the mean of all diagnoses."""
        return np.where(self.selected, own, own + pull * (self.means.mean(axis=0) - own))


def _spectrum(signal: Samples, rate: float) -> tuple[Samples, Samples]:
    """Return frequencies and magnitudes, limited to `BAND_HZ` so that they do not depend on the rate."""
    hertz = np.fft.rfftfreq(len(signal), 1 / rate)
    inside = (hertz >= BAND_HZ[0]) & (hertz <= BAND_HZ[1])
    return np.minimum(hertz, BAND_HZ[1]), np.abs(np.fft.rfft(signal, norm="forward")) * inside


def _median(hertz: Samples, magnitudes: Samples) -> float:
    return float(np.interp(magnitudes.sum() / 2, magnitudes.cumsum(), hertz))


def _waves(signal: Samples, rate: float) -> tuple[NDArray[np.intp], Samples]:
    """Return the sample numbers of the R, P and T peaks (3, beats), and their mean heights (3,)."""
    beats = np.rint(require_beats(find_peaks(signal, rate))).astype(np.intp)

    def around(start: float, stop: float) -> NDArray[np.intp]:
        return (beats[:, None] + np.arange(round(start * rate), round(stop * rate))).clip(0, len(signal) - 1)

    level = np.median(signal[around(-0.3, 0.45)], axis=1)
    windows = [around(*span) for span in _WAVES_S]
    places = np.array([window[np.arange(len(beats)), signal[window].argmax(axis=1)] for window in windows])
    return places, (signal[places] - level).mean(axis=1)
