"""Choosing the ECG among a file's channels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from heartlatch.errors import RecordingError

# In order of preference: a door sees lead I, and "filtered" copies have lost some of the heartbeat.
_PREFERRED = (r"(e[ck]g[ _-]?)?(lead[ _-]?)?(ml)?i([ _]*[(\[].*|_[mu]v)?", r"(?!.*filt).*e[ck]g.*")
_OTHER_LEAD = r"(ml|d)?(i{1,3}|\d)|av[rlf]|(m?v|cm|cc|cs|ml)\d"


@dataclass(frozen=True, slots=True)
class Choice:
    """Which channels to read: the one with this name or number, every one, or else lead I or the ECG."""

    channel: str | None = None
    every: bool = False

    def among(self, names: Sequence[str], *, clinical: bool = False) -> list[int]:
        """Their indices. In a `clinical` file a name such as V1 is surely a lead, and may serve."""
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
