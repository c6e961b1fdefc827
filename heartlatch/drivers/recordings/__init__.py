"""One reader for every kind of recording, and a writer of WFDB."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np

from heartlatch.drivers.recordings.edf import EDF_SUFFIXES, read_edf
from heartlatch.drivers.recordings.leads import LeadChoice, Recording
from heartlatch.drivers.recordings.physionet import read_wfdb, vacant_record, write_wfdb
from heartlatch.drivers.recordings.text import read_text
from heartlatch.ecg.signal import MAX_AMPLITUDE, MAX_RATE_HZ, MIN_RATE_HZ
from heartlatch.errors import RecordingError

__all__ = [
    "Recording",
    "folders_of_people",
    "read",
    "read_leads",
    "recordings_in",
    "vacant_record",
    "write_wfdb",
]

_WFDB_SUFFIXES = {".hea", ".dat"}
_TEXT_SUFFIXES = {".csv", ".log", ".tsv", ".txt"}


def read(path: str | PathLike[str], rate: float | None = None, channel: str | int | None = None) -> Recording:
    """Read the ECG of a WFDB record, an EDF or BDF file, or a text file.

    `rate` serves for a file that states none. `channel` is a lead's name, or its number from 0.
    """
    with _errors_naming(path):
        return _checked(_leads(Path(path), rate, LeadChoice(None if channel is None else str(channel))))[0]


def read_leads(path: str | PathLike[str], rate: float | None = None) -> list[Recording]:
    """Read every channel, in the file's order, except clocks, counters and those too slow to be an ECG."""
    with _errors_naming(path):
        leads = _leads(Path(path), rate, LeadChoice(every=True))
        return _checked([lead for lead in leads if round(lead.rate, 3) >= MIN_RATE_HZ] or leads)


def recordings_in(folder: Path) -> list[Path]:
    """The recordings under a folder, by name, each once."""
    files = (file for file in folder.rglob("[!.]*") if file.is_file())
    return sorted(file for file in files if file.suffix.lower() in {".hea", *EDF_SUFFIXES, *_TEXT_SUFFIXES})


def folders_of_people(root: Path) -> dict[str, list[Path]]:
    """Each subfolder's name, and the recordings in it."""
    if not root.is_dir():
        raise RecordingError(f"{root} is not a folder. Give one that holds a subfolder for each person.")
    return {folder.name: recordings_in(folder) for folder in sorted(root.glob("[!.]*/"))}


@contextmanager
def _errors_naming(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except RecordingError as error:
        raise RecordingError(f"{path}: {error}") from error
    except OSError as error:
        raise RecordingError(f"{path}: cannot read {error.filename or 'it'}: {error.strerror}.") from error


def _leads(file: Path, rate: float | None, choice: LeadChoice) -> list[Recording]:
    record = file.with_suffix("") if file.suffix in _WFDB_SUFFIXES else file
    if Path(f"{record}.hea").is_file():
        return read_wfdb(record, choice)
    if not file.is_file():
        raise RecordingError("there is no such file or WFDB record. Check the path.")
    return read_edf(file, choice) if file.suffix.lower() in EDF_SUFFIXES else read_text(file, rate, choice)


def _checked(leads: list[Recording]) -> list[Recording]:
    if all(np.isnan(lead.samples).all() for lead in leads):
        raise RecordingError("it holds no valid samples. Record it again.")
    for lead in leads:
        if not MIN_RATE_HZ <= round(lead.rate, 3) <= MAX_RATE_HZ:
            raise RecordingError(
                f"its rate is {lead.rate:g} Hz; it must be {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g} Hz."
            )
        if (np.abs(lead.samples) > MAX_AMPLITUDE).any():
            raise RecordingError(f"it holds values beyond {MAX_AMPLITUDE:g}, which no ECG does.")
    return leads
