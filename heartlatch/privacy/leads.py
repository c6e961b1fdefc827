"""Which channels are leads of an ECG, and which leads they are."""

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
    """The place in `LEADS` of a name such as "MLII" or "ECG V2". Such a name can say nothing else."""
    found = _NAME.fullmatch(name)
    return [lead.lower() for lead in LEADS].index(found[1].lower()) if found else None


def is_ecg(name: str) -> bool:
    """Whether a channel is some lead, even one that the name does not specify."""
    return standard_lead(name) is not None or bool(re.search("e[ck]g", name, re.IGNORECASE))


def millivolts(unit: str) -> float | None:
    """The size of a unit, if it is one of voltage."""
    return _MILLIVOLTS.get(unit.lower())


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
