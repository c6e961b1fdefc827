"""What goes wrong between a heart and a host."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from heartlatch.drivers.recordings import Recording
from heartlatch.ecg.signal import Samples


@dataclass(frozen=True, slots=True)
class Faults:
    """Faults to add to a recording. Levels are fractions of its standard deviation."""

    noise: float = 0.0
    hum: float = 0.0
    hum_hz: float = 50.0
    dropouts: int = 0  # stretches that are never sent
    lead_offs: int = 0  # stretches in which the sensor reports a lead off
    seconds: float = 0.5  # the length of each stretch
    seed: int = 0

    def apply(self, recording: Recording) -> tuple[Samples, NDArray[np.bool_]]:
        """Return the faulty samples in the recording's unit, and a mask of those sent. Both have shape (n,)."""
        random, count = np.random.default_rng(self.seed), len(recording.samples)
        hum = np.sqrt(2) * np.sin(2 * np.pi * self.hum_hz * np.arange(count) / recording.rate)
        added = self.noise * random.standard_normal(count) + self.hum * hum

        def stretches(number: int) -> NDArray[np.bool_]:
            within, length = np.zeros(count, bool), round(self.seconds * recording.rate)
            for start in random.integers(0, max(count - length, 1), number):
                within[start : start + length] = True
            return within

        samples = recording.samples + np.nanstd(recording.samples) * added
        return np.where(stretches(self.lead_offs), np.nan, samples), ~stretches(self.dropouts)
