"""Recognise the leads of an ECG, and separate them from other channels and from free text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.drivers.recordings import Recording
from heartlatch.errors import RecordingError
from heartlatch.privacy.beats import Waves

LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")

_MILLIVOLTS = {"v": 1e3, "mv": 1.0, "uv": 1e-3, "µv": 1e-3, "μv": 1e-3}
_NAME = re.compile(
    rf"(?:e[ck]g[ _-]?)?(?:lead[ _-]?)?(?:ml|d|m)?({'|'.join(LEADS)})(?: filtered|[ _]?[(\[]?[mu]v[)\]]?)?",
    re.IGNORECASE | re.ASCII,
)


MAX_SAMPLES = 50_000_000  # over all leads: a day of two at 250 Hz
SHORTEST_S = 2.0


def standard_lead(name: str) -> int | None:
    """Return the index in `LEADS` of a name such as "MLII" or "ECG V2", or None if it holds anything more."""
    found = _NAME.fullmatch(name)
    return [lead.lower() for lead in LEADS].index(found[1].lower()) if found else None


def is_ecg(name: str) -> bool:
    """Whether the name is that of a standard lead or mentions an ECG."""
    return standard_lead(name) is not None or bool(re.search("e[ck]g", name, re.IGNORECASE))


def millivolts(unit: str) -> float | None:
    """Return the size of a unit in mV, or None if it is not a voltage."""
    return _MILLIVOLTS.get(unit.lower())


@dataclass(frozen=True, slots=True, eq=False)
class Ecg:
    """Leads of one rate and length. This is all that a method sees of a recording."""

    signals: Waves  # (leads, samples), NaN where a lead was off
    rate: float
    leads: Sequence[int | None]  # each row's index in `LEADS`, or None if it is unknown
    calibrated: bool = True  # whether the signals are in mV

    @classmethod
    def of(cls, channels: Sequence[Recording]) -> Self:
        """Stack the channels, and convert those with a known unit to mV."""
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
        """How often each lead changes value, shape (leads,). It is zero for a lead that was not connected."""
        return np.array([np.count_nonzero(np.abs(np.diff(signal)) > 0) for signal in self.signals])

    def sources(self) -> dict[int, int]:
        """Map each standard lead to its row. If none is named, the row that changes most counts as lead I."""
        changes = self.changes
        rows = changes.argsort().tolist()
        named = {lead: row for row in rows if (lead := self.leads[row]) is not None and changes[row]}
        return named or {0: rows[-1]}
