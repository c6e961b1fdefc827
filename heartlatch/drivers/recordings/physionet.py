"""WFDB records."""

import math
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from heartlatch.drivers.recordings.headers import conforming
from heartlatch.drivers.recordings.leads import BLOCK_SAMPLES, Channel, Recording, SignalFile
from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError

_SUFFIXES = (".dat", ".hea")  # the header last, since it is what makes a record


def open_wfdb(header: Path) -> SignalFile:
    """The signals, each at its own rate, with invalid samples as NaN."""
    import wfdb

    with _readable(header) as path:
        if not (described := wfdb.read_header(path)).n_signals:
            raise RecordingError("it holds no signal.")
        if not (frames := described.n_frames):
            frames = wfdb.read_record(path, layout="expanded", channels=[0]).metadata.n_frames
        last = wfdb.read_record(path, layout="expanded", start=frames - 1)  # which a truncated record lacks
    per_frame = last.signals.samples_per_frame
    step = max(BLOCK_SAMPLES // max(sum(per_frame), 1), 1)

    def blocks(numbers: Sequence[int]) -> Iterator[Sequence[Samples]]:
        for start in range(0, frames, step):
            with _readable(header) as path:
                stop = min(start + step, frames)
                part = wfdb.read_record(
                    path, layout="expanded", channels=list(numbers), start=start, stop=stop
                )
            yield part.signals.values

    channels = [
        Channel(signal.name or "", float(last.metadata.fs * count), signal.units or "")
        for signal, count in zip(last.metadata.signals, per_frame, strict=True)
    ]
    return SignalFile(channels, blocks)


@contextmanager
def _readable(header: Path) -> Iterator[str]:
    """The path to give to wfdb, whose errors are explained meanwhile."""
    from wfdb.io.header import HeaderSyntaxError

    try:
        with warnings.catch_warnings(), conforming(header) as path:
            warnings.filterwarnings("ignore", "The base (time|date)")  # neither is used
            yield path
    except RecordingError, OSError:
        raise
    except HeaderSyntaxError as error:
        raise RecordingError(
            f"its header is truncated or damaged ({error}). Correct {header.name} in a text editor."
        ) from error
    except Exception as error:  # wfdb raises errors of many types
        raise RecordingError(f"the record is truncated or damaged ({error}). Copy it again.") from error


def vacant_record(path: Path) -> Path:
    """The record that a path names, with or without `.hea`, provided that it can be made and is new."""
    record = path.with_suffix("") if path.suffix in _SUFFIXES else path
    if not re.fullmatch(r"\w[\w-]{0,49}", record.name, re.ASCII):
        raise RecordingError(
            f"{path}: a WFDB record's name has up to 50 letters, digits, _ and -. Choose another."
        )
    for file in map(record.with_suffix, _SUFFIXES):
        if os.path.lexists(file):
            raise RecordingError(f"{file} already exists. Choose another name, or delete it.")
    if not os.access(record.parent, os.W_OK | os.X_OK):
        raise RecordingError(f"Cannot write in {record.parent}. Make that folder, or choose another.")
    return record


def write_wfdb(path: Path, leads: Sequence[Recording], comments: Sequence[str] = ()) -> Path:
    """Save leads, to nine digits, as a new record that only its owner can read. Returns the record."""
    import wfdb

    record = vacant_record(path)
    if len({(lead.rate, len(lead.samples)) for lead in leads}) != 1:
        raise RecordingError(f"{path}: the leads differ in rate or length. Pick one with --channel.")
    names = [" ".join(lead.lead.split()) or "ECG" for lead in leads]
    with TemporaryDirectory(dir=record.parent) as folder:
        draft = Path(folder, record.name).absolute()
        wfdb.write_signals(
            draft,
            np.column_stack([lead.samples for lead in leads]),
            fs=leads[0].rate,
            kind="physical",
            formats="32",
            channel_names=[name if names.count(name) == 1 else f"{name} {n}" for n, name in enumerate(names)],
            units=[re.sub(r"[^A-Za-z]", "", lead.unit.replace("µ", "u")) or "NU" for lead in leads],
            adc_gain=[_gain(lead.samples) for lead in leads],
            baseline=[0] * len(leads),
            comments=list(comments),
        )
        for suffix in _SUFFIXES:
            with open(record.with_suffix(suffix), "xb", opener=partial(os.open, mode=0o600)) as file:
                file.write(draft.with_suffix(suffix).read_bytes())
    return record


def _gain(samples: Samples) -> float:
    """The largest power of ten that fits 32 bits, so that counts and short decimals stay exact."""
    return float(10 ** math.floor(math.log10(2e9 / np.nanmax(np.abs(samples), initial=1e-3))))
