"""One lead of an ECG, and how it is chosen among a file's channels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError

# In order of preference: a door sees lead I, and "filtered" copies have lost some of the heartbeat.
_PREFERRED = (r"(e[ck]g[ _-]?)?(lead[ _-]?)?(ml)?i([ _]*[(\[].*|_[mu]v)?", r"(?!.*filt).*e[ck]g.*")
_OTHER_LEAD = r"(ml|d)?(i{1,3}|\d)|av[rlf]|(m?v|cm|cc|cs|ml)\d"


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    """One lead: `samples` of shape (n,) in `unit`, at `rate` Hz. `lead` and `unit` are empty if unknown."""

    samples: Samples
    rate: float
    lead: str = ""
    unit: str = ""

    @property
    def seconds(self) -> float:
        """The length in seconds."""
        return len(self.samples) / self.rate

    def excerpt(self, start: float = 0.0, seconds: float | None = None) -> Self:
        """The part that begins `start` seconds in."""
        stop = None if seconds is None else round((start + seconds) * self.rate)
        return replace(self, samples=self.samples[round(start * self.rate) : stop])


@dataclass(frozen=True, slots=True)
class LeadChoice:
    """Which channels to read: the one with this name or number, every one, or else lead I or the ECG."""

    channel: str | None = None
    every: bool = False

    def among(self, names: Sequence[str], *, clinical: bool = False) -> list[int]:
        """Return the chosen indices. In a `clinical` file, a name such as V1 counts as a lead."""
        if not names:
            raise RecordingError("it holds no signal.")
        if self.every:
            return list(range(len(names)))
        folded = [name.strip().casefold() for name in names]
        if self.channel is None:
            if len(names) == 1:
                return [0]
            patterns = [*_PREFERRED, _OTHER_LEAD] if clinical else [*_PREFERRED]
            problem = "it has several channels"
        else:
            if self.channel in map(str, range(len(names))):
                return [int(self.channel)]
            wanted = re.escape(self.channel.casefold())
            patterns = [wanted, rf"(.*\W)?{wanted}(\W.*)?"]
            problem = f"it has no channel {self.channel!r}"
        for pattern in patterns:
            for number, name in enumerate(folded):
                if re.fullmatch(pattern, name):
                    return [number]
        listing = ", ".join(
            f"{number} ({name})" if name else str(number) for number, name in enumerate(names)
        )
        raise RecordingError(f"{problem}. Pick one of {listing} with --channel.")
