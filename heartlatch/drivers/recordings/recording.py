"""A lead of an ECG, whatever it was read from."""

from dataclasses import dataclass, replace
from typing import Self

from heartlatch.ecg.signal import Samples


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    """One lead of an ECG. Its name and unit are empty where the file gives none."""

    samples: Samples
    rate: float
    lead: str = ""
    unit: str = ""

    @property
    def seconds(self) -> float:
        """Its length."""
        return len(self.samples) / self.rate

    def excerpt(self, start: float = 0.0, seconds: float | None = None) -> Self:
        """The part that begins `start` seconds in."""
        stop = None if seconds is None else round((start + seconds) * self.rate)
        return replace(self, samples=self.samples[round(start * self.rate) : stop])
