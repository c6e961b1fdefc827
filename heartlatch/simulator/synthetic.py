"""People who do not exist, for demonstrations and logic tests. They say nothing about accuracy."""

from dataclasses import dataclass

import numpy as np

from heartlatch.drivers.recordings import Recording

# The range that each wave is drawn from: time from R in s, width in s, height in mV.
_WAVES = {
    "P": ((-0.20, -0.13), (0.015, 0.030), (0.04, 0.22)),
    "Q": ((-0.038, -0.022), (0.005, 0.010), (-0.25, 0.0)),
    "R": ((0.0, 0.0), (0.007, 0.015), (0.9, 1.2)),
    "S": ((0.020, 0.045), (0.006, 0.018), (-0.5, 0.0)),
    "ST": ((0.09, 0.17), (0.03, 0.05), (-0.06, 0.10)),
    "T": ((0.21, 0.31), (0.03, 0.055), (0.08, 0.50)),
}
_NOISE_MV = 0.012


@dataclass(frozen=True, slots=True)
class SyntheticPerson:
    """A heart made of Gaussian waves. The same seed is the same person."""

    seed: int

    def record(self, seconds: float = 15.0, rate: float = 250.0, visit: int = 0) -> Recording:
        """A recording in mV. Each visit has its own rhythm, breathing and noise."""
        body, day = np.random.default_rng([self.seed]), np.random.default_rng([self.seed, visit, 1])
        waves = [[body.uniform(*limits) for limits in wave] for wave in _WAVES.values()]
        mean_rr = body.uniform(0.72, 0.98) * day.uniform(0.98, 1.02)
        breath_hz, breath_phase = day.uniform(0.2, 0.3), day.uniform(0, 2 * np.pi)
        time = np.arange(round(seconds * rate)) / rate
        ecg = np.zeros_like(time)
        peak = -day.uniform(0, mean_rr)
        while peak < seconds + 0.5:
            breath = np.sin(2 * np.pi * breath_hz * peak + breath_phase)
            near = slice(*np.searchsorted(time, [peak - 0.4, peak + 0.6]))
            for offset, width, height in waves:
                ecg[near] += (
                    (1 + 0.04 * breath) * height * np.exp(-(((time[near] - peak - offset) / width) ** 2) / 2)
                )
            peak += mean_rr * (1 + 0.02 * breath + 0.012 * day.standard_normal())
        wander = 0.05 * np.sin(2 * np.pi * breath_hz * time + breath_phase)
        return Recording(ecg + wander + _NOISE_MV * day.standard_normal(len(time)), rate)
