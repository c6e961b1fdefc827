"""One reader for every kind of recording, and a writer of WFDB."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

import numpy as np

from heartlatch.drivers.recordings.choice import ecg_channel, named_channel
from heartlatch.drivers.recordings.edf import EDF_SUFFIXES, open_edf
from heartlatch.drivers.recordings.headers import header_of, is_binary, segments_of
from heartlatch.drivers.recordings.leads import Channel, LeadStream, Recording, SignalFile
from heartlatch.drivers.recordings.physionet import open_wfdb, vacant_record, write_wfdb
from heartlatch.drivers.recordings.text import open_text
from heartlatch.ecg.signal import MAX_AMPLITUDE, MAX_RATE_HZ, MIN_RATE_HZ, Samples
from heartlatch.errors import RecordingError

__all__ = [
    "LeadStream",
    "Recording",
    "folders_of_people",
    "read",
    "read_leads",
    "recordings_in",
    "recordings_named",
    "stream",
    "vacant_record",
    "write_wfdb",
]

_TEXT_SUFFIXES = {".csv", ".log", ".tsv", ".txt"}
_SUFFIXES = {".hea", *EDF_SUFFIXES, *_TEXT_SUFFIXES}  # of the files that stand for a recording


def stream(
    path: str | PathLike[str], rate: float | None = None, channel: str | int | None = None
) -> LeadStream:
    """Open the ECG of a WFDB record, an EDF or BDF file, or a text file, to be read a block at a time.

    `rate` serves for a file that states none. `channel` is a lead's name, or its number from 0.
    """
    with _errors_naming(path):
        file = _open(Path(path), rate)
        number = ecg_channel(file) if channel is None else named_channel(file, str(channel))
        _check_rate(chosen := file.channels[number])

    def blocks() -> Iterator[Samples]:
        with _errors_naming(path):
            yield from (block for (block,) in _checked_blocks(file, [number]))

    name = chosen.name or (f"channel {number}" if len(file.channels) > 1 else "")
    return LeadStream(blocks, chosen.rate, name, chosen.unit)


def read(path: str | PathLike[str], rate: float | None = None, channel: str | int | None = None) -> Recording:
    """Read the lead that `stream` opens into memory."""
    return stream(path, rate, channel).load()


def read_leads(path: str | PathLike[str], rate: float | None = None) -> list[Recording]:
    """Read every channel, in the file's order, except clocks, counters and those too slow to be an ECG."""
    with _errors_naming(path):
        file = _open(Path(path), rate)
        channels = dict(enumerate(file.channels))
        channels = {n: one for n, one in channels.items() if round(one.rate, 3) >= MIN_RATE_HZ} or channels
        for one in channels.values():
            _check_rate(one)
        columns = zip(*_checked_blocks(file, list(channels)), strict=True)
        return [
            Recording(np.concatenate(blocks), one.rate, one.name, one.unit)
            for one, blocks in zip(channels.values(), columns, strict=True)
        ]


def recordings_in(folder: Path) -> list[Path]:
    """The recordings under a folder, by name, each once."""
    files = (file for file in folder.rglob("[!.]*") if file.is_file())
    return sorted(file for file in files if file.suffix.lower() in _SUFFIXES)


def recordings_named(paths: Iterable[str]) -> list[str]:
    """The recordings that these paths name, each once. A folder names all that are under it."""
    found: dict[Path, str] = {}
    for path in paths:
        # A record may have the name of a folder beside it, and an empty folder is left for its reader to refuse.
        is_folder = Path(path).is_dir() and not Path(f"{path}.hea").is_file()
        for one in (is_folder and [*map(str, recordings_in(Path(path)))]) or [path]:
            found.setdefault(_main_file(Path(one)), one)
    headers = {file for file in found if file.suffix == ".hea"}
    parts = {segment for header in headers for segment in segments_of(header)}
    parts |= {
        file
        for file in found.keys() - headers
        if file.suffix.lower() not in _SUFFIXES and file.parent / f"{file.stem}.hea" in headers
    }
    return [path for file, path in found.items() if file not in parts]


def _main_file(path: Path) -> Path:
    """The header of a WFDB record, or else the file itself."""
    with suppress(RecordingError, OSError):  # which reading the file will report
        return (_header(path) or path).resolve()
    return path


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


def _open(path: Path, rate: float | None) -> SignalFile:
    if header := _header(path):
        file = open_wfdb(header)
    elif path.is_file():
        file = open_edf(path) if path.suffix.lower() in EDF_SUFFIXES else _open_loose(path, rate)
    elif path.is_dir():
        raise RecordingError(
            "it is a folder. Name the recordings in it."
            if recordings_in(path)
            else "it is a folder with no recording in it."
        )
    else:
        raise RecordingError("there is no such file or WFDB record. Check the path.")
    if not file.channels:
        raise RecordingError("it holds no signal.")
    return file


def _header(path: Path) -> Path | None:
    """The header of the WFDB record that a path names. Text and EDF files stand alone, even beside a namesake."""
    suffix = path.suffix.lower()
    edf = suffix in EDF_SUFFIXES and not Path(f"{path}.hea").is_file()
    return None if (edf or suffix in _TEXT_SUFFIXES) and path.is_file() else header_of(path)


def _open_loose(path: Path, rate: float | None) -> SignalFile:
    """Open a file of no record as text, which may have stray bytes in it."""
    try:
        return open_text(path, rate)
    except RecordingError as error:
        if path.suffix in {".dat", ".mat"} and is_binary(path):
            raise RecordingError(
                f"it is not text, and no WFDB header names it. Put {path.stem}.hea beside it, or export it as CSV."
            ) from error
        raise


def _check_rate(channel: Channel) -> None:
    if not MIN_RATE_HZ <= round(channel.rate, 3) <= MAX_RATE_HZ:
        raise RecordingError(
            f"its rate is {channel.rate:g} Hz; it must be {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g} Hz."
        )


def _checked_blocks(file: SignalFile, numbers: Sequence[int]) -> Iterator[Sequence[Samples]]:
    valid = False
    for blocks in file.blocks(numbers):
        for block in blocks:
            low, high = np.fmin.reduce(block, initial=np.inf), np.fmax.reduce(block, initial=-np.inf)
            if max(-low, high) > MAX_AMPLITUDE:
                raise RecordingError(f"it holds values beyond {MAX_AMPLITUDE:g}, which no ECG does.")
            valid |= bool(low <= high)
        yield blocks
    if not valid:
        raise RecordingError("it holds no valid samples. Record it again.")
