"""WFDB records."""

import math
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from heartlatch.drivers.recordings.leads import LeadChoice, Recording
from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError

_SUFFIXES = (".dat", ".hea")  # the header last, since it is what makes a record


def read_wfdb(record: Path, choice: LeadChoice) -> list[Recording]:
    """The chosen leads, each at its own rate, with invalid samples as NaN."""
    import wfdb

    path = str(record.absolute())  # so that it is never taken for a URL
    try:
        signals = wfdb.read_record(path, layout="expanded", stop=1).metadata.signals
        names = [signal.name or "" for signal in signals]
        data = wfdb.read_record(path, layout="expanded", channels=choice.among(names, clinical=True))
    except RecordingError, OSError:
        raise
    except Exception as error:  # wfdb has no error type of its own, and raises many
        raise RecordingError(f"the record is truncated or damaged ({error}). Copy it again.") from error
    return [
        Recording(samples, float(data.metadata.fs * per_frame), signal.name or "", signal.units or "")
        for samples, per_frame, signal in zip(
            data.signals.values, data.signals.samples_per_frame, data.metadata.signals, strict=True
        )
    ]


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
