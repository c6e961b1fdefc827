"""One reader for every kind of recording."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from heartlatch.drivers.recordings.physionet import read_wfdb
from heartlatch.drivers.recordings.text import read_text
from heartlatch.ecg.signal import MAX_AMPLITUDE, MAX_RATE_HZ, MIN_RATE_HZ, Samples
from heartlatch.errors import RecordingError

_WFDB_SUFFIXES = {".hea", ".dat"}
_TEXT_SUFFIXES = {".csv", ".log", ".tsv", ".txt"}


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    """One lead of an ECG."""

    samples: Samples
    rate: float

    @property
    def seconds(self) -> float:
        """Its length."""
        return len(self.samples) / self.rate

    def excerpt(self, start: float = 0.0, seconds: float | None = None) -> "Recording":
        """The part that begins `start` seconds in."""
        stop = None if seconds is None else round((start + seconds) * self.rate)
        return Recording(self.samples[round(start * self.rate) : stop], self.rate)


def read(path: str | PathLike[str], rate: float | None = None, channel: str | int | None = None) -> Recording:
    """Read a WFDB record or a text file.

    `rate` serves for a file that states none. `channel` is a lead's name, or its number from 0.
    """
    file = Path(path)
    record = file.with_suffix("") if file.suffix in _WFDB_SUFFIXES else file
    lead = None if channel is None else str(channel)
    stated: float | None
    try:
        if Path(f"{record}.hea").is_file():
            samples, stated = read_wfdb(record, lead)
        elif file.is_file():
            samples, stated = read_text(file, lead)
        else:
            raise RecordingError("there is no such file or WFDB record. Check the path.")  # noqa: TRY301
        return _checked(samples, rate if stated is None else stated)
    except RecordingError as error:
        raise RecordingError(f"{path}: {error}") from error
    except OSError as error:
        raise RecordingError(f"{path}: cannot read {error.filename or 'it'}: {error.strerror}.") from error


def recordings_in(folder: Path) -> list[Path]:
    """The recordings under a folder, by name, each once."""
    files = (file for file in folder.rglob("[!.]*") if file.is_file())
    return sorted(file for file in files if file.suffix.lower() in {".hea", *_TEXT_SUFFIXES})


def _checked(samples: Samples, rate: float | None) -> Recording:
    if rate is None:
        raise RecordingError("it does not state its sampling rate. Give it with --rate HZ.")
    if not MIN_RATE_HZ <= round(rate, 3) <= MAX_RATE_HZ:
        raise RecordingError(f"its rate is {rate:g} Hz; it must be {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g} Hz.")
    if np.isnan(samples).all():
        raise RecordingError("it holds no valid samples. Record it again.")
    if max(np.nanmax(samples), -np.nanmin(samples)) > MAX_AMPLITUDE:
        raise RecordingError(f"it holds values beyond {MAX_AMPLITUDE:g}, which no ECG does.")
    return Recording(samples, rate)
