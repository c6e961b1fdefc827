"""Which of a file's channels is the ECG. Names give the order of preference, and the signal gives the proof."""

import re
from collections.abc import Iterator

import numpy as np

from heartlatch.drivers.recordings.leads import SignalFile
from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.signal import MAX_AMPLITUDE, MAX_RATE_HZ, MIN_RATE_HZ, Samples
from heartlatch.ecg.tracker import Beat, Tracker
from heartlatch.errors import RecordingError

SEARCH_S = 60  # of each channel, in which a heartbeat must show
_NAMED_BEATS = 3  # that bear out a channel's name, even if they are noisy
_UNNAMED_BEATS = 6  # clean and in a row, without such a name: motion can look like a few
_NO_ECG = {Flaw.ARTIFICIAL, Flaw.PULSE_WAVE}  # a beat with any other flaw still comes from a heart
_FEWEST_LEVELS = 16  # a status or a marker takes fewer values than any ECG

# In order of preference: a door sees lead I, and "filtered" copies have lost some of the heartbeat.
_PREFERRED = (
    r"(e[ck]g[ _-]?)?(lead[ _-]?)?(ml)?i([ _]*[(\[].*|_[mu]v)?",
    r"(?!.*filt)(.*[\W_])?(la[ _-]?ra|ra[ _-]?la)([\W_].*)?",  # lead I, named after its electrodes
    r"(?!.*filt).*e[ck]g.*",
)
_OTHER_LEAD = r"(ml|d)?(i{1,3}|\d)|av[rlf]|(m?v|cm|cc|cs|ml)\d"


def named_channel(file: SignalFile, wanted: str) -> int:
    """The number of the channel that has this number or name."""
    if wanted in map(str, range(len(file.channels))):
        return int(wanted)
    name = re.escape(wanted.casefold())
    if found := _matching(file, name, rf"(.*\W)?{name}(\W.*)?", rf"(.*[\W_])?{name}([\W_].*)?"):
        return found[0]
    raise RecordingError(f"it has no channel {wanted!r}. {_advice(file)}")


def ecg_channel(file: SignalFile) -> int:
    """The number of the best-named channel that holds an ECG, or else of the only one that does."""
    if len(file.channels) == 1:
        return 0
    named = _matching(file, *_PREFERRED, *[_OTHER_LEAD] * file.clinical)
    if (best := next((number for number in named if _holds_ecg(file, number, named=True)), None)) is not None:
        return best
    others = [n for n in range(len(file.channels)) if n not in named and _holds_ecg(file, n, named=False)]
    if len(others) == 1:
        return others[0]
    if named and not others:  # the heartbeat may come later, or the command will say what is wrong
        return next((number for number in named if any(map(varies, _first_seconds(file, number)))), named[0])
    count = "more than one holds" if others else "none begins with"
    raise RecordingError(f"it has several channels, and {count} an ECG. {_advice(file)}")


def _matching(file: SignalFile, *patterns: str) -> list[int]:
    """The channels whose names fit a pattern, in the order of the patterns."""
    names = [channel.name.strip().casefold() for channel in file.channels]
    found = (n for pattern in patterns for n, name in enumerate(names) if re.fullmatch(pattern, name))
    return list(dict.fromkeys(found))


def _holds_ecg(file: SignalFile, number: int, *, named: bool) -> bool:
    """Whether a door would find heartbeats at the start of a channel."""
    rate = file.channels[number].rate
    if not MIN_RATE_HZ <= round(rate, 3) <= MAX_RATE_HZ:
        return False
    tracker, beats = Tracker(rate), 0
    for second in _first_seconds(file, number):
        for event in tracker.push(second.clip(-MAX_AMPLITUDE, MAX_AMPLITUDE)):
            if named:
                beats += isinstance(event, Beat) and event.flaw not in _NO_ECG
            else:
                beats = beats + 1 if isinstance(event, Beat) and not event.flaw else 0
            if beats >= (_NAMED_BEATS if named else _UNNAMED_BEATS):
                return True
    return False


def varies(samples: Samples) -> bool:
    """Whether a channel takes enough values to be a waveform, and not a status or a marker."""
    return len(np.unique(samples)) >= _FEWEST_LEVELS


def _first_seconds(file: SignalFile, number: int) -> Iterator[Samples]:
    """The start of a channel, about a second at a time."""
    step = int(file.channels[number].rate) + 1
    left = SEARCH_S * step
    for (block,) in file.blocks([number]):
        yield from (block[start : start + step] for start in range(0, min(left, len(block)), step))
        if (left := left - len(block)) <= 0:
            return


def _advice(file: SignalFile) -> str:
    listing = (f"{n} ({one.name})" if one.name else str(n) for n, one in enumerate(file.channels))
    return f"Pick one of {', '.join(listing)} with --channel."
