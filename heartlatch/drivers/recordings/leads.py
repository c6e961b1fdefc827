"""Choosing the ECG among a file's channels."""

import re
from collections.abc import Sequence

from heartlatch.errors import RecordingError

# In order of preference: a door sees lead I, and "filtered" copies have lost some of the heartbeat.
_PREFERRED = (r"(e[ck]g[ _-]?)?(lead[ _-]?)?(ml)?i(\s*[(\[].*)?", r"(?!.*filt).*e[ck]g.*")


def pick_lead(names: Sequence[str], channel: str | None, *, all_ecg: bool = False) -> int:
    """The index of the wanted channel, or else of lead I or the ECG. `all_ecg` lets the first one serve."""
    folded = [name.strip().casefold() for name in names]
    listing = ", ".join(f"{number} ({name})" if name else str(number) for number, name in enumerate(names))
    if channel is not None:
        for labels in ([str(number) for number in range(len(names))], folded):
            if channel.casefold() in labels:
                return labels.index(channel.casefold())
        raise RecordingError(f"it has no channel {channel!r}. Pick one of {listing} with --channel.")
    for pattern in _PREFERRED:
        for number, name in enumerate(folded):
            if re.fullmatch(pattern, name):
                return number
    if len(names) == 1 or all_ecg:
        return 0
    raise RecordingError(f"it has several channels. Pick one of {listing} with --channel.")
