"""The part of a recording that a method may see: its ECG, with no other channel and no free text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.drivers.recordings import Recording
from heartlatch.errors import RecordingError
from heartlatch.privacy.beats import Waves
from heartlatch.privacy.leads import millivolts, standard_lead

MAX_SAMPLES = 50_000_000  # over all leads: a day of two at 250 Hz
SHORTEST_S = 2.0


@dataclass(frozen=True, slots=True, eq=False)
class Ecg:
    """Leads of one rate and length."""

    signals: Waves
    rate: float
    leads: Sequence[int | None]  # the place of each in `LEADS`, if its name says
    calibrated: bool = True  # whether the signals are in mV

    @classmethod
    def of(cls, channels: Sequence[Recording]) -> Self:
        """Gather some channels."""
        first = channels[0]
        if any((one.rate, len(one.samples)) != (first.rate, len(first.samples)) for one in channels):
            raise RecordingError("its leads differ in rate or length. Pick one with --channel.")
        if first.seconds < SHORTEST_S:
            raise RecordingError(f"it lasts {first.seconds:.1f} s, and at least {SHORTEST_S:g} s are needed.")
        if len(channels) * len(first.samples) > MAX_SAMPLES:
            raise RecordingError(
                f"its leads hold over {MAX_SAMPLES:,} samples. Cut it into parts, or pick one with --channel."
            )
        units = [millivolts(one.unit) for one in channels]
        signals = np.array([one.samples * (unit or 1) for one, unit in zip(channels, units, strict=True)])
        return cls(signals, first.rate, [standard_lead(one.lead) for one in channels], all(units))

    @property
    def changes(self) -> NDArray[np.intp]:
        """How often each lead moves: never, if it was not connected."""
        return np.array([np.count_nonzero(np.abs(np.diff(signal)) > 0) for signal in self.signals])

    def sources(self) -> dict[int, int]:
        """The row to read for each standard lead. If none has a name, the liveliest is taken for lead I."""
        changes = self.changes
        rows = changes.argsort().tolist()
        named = {lead: row for row in rows if (lead := self.leads[row]) is not None and changes[row]}
        return named or {0: rows[-1]}
