"""EDF and BDF files. edfio would map or load a whole file, so it is handed a few data records at a time."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from heartlatch.drivers.recordings.leads import BLOCK_SAMPLES, Channel, SignalFile
from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError

if TYPE_CHECKING:
    from edfio import Bdf, Edf

EDF_SUFFIXES = {".edf", ".bdf"}

# The header has 256 bytes for the file, and as many for each signal.
_PART_BYTES = 256
_RECORD_COUNT, _SIGNAL_COUNT = slice(236, 244), slice(252, 256)
_BEFORE_SIZES, _SIZE_BYTES = (
    216,
    8,
)  # for each signal: the fields before its samples in a record, and that field
_UNKNOWN_COUNT = -1


def open_edf(file: Path) -> SignalFile:
    """The signals, each at its own rate."""
    with _damage_explained():
        records = _DataRecords(file)
        signals = records.read(0, 1).signals
        channels = [Channel(one.label, one.sampling_frequency, one.physical_dimension) for one in signals]
    return SignalFile(channels, records.blocks)


class _DataRecords:
    def __init__(self, file: Path) -> None:
        with file.open("rb") as stream:
            header = stream.read(_PART_BYTES)
            signals = int(header[_SIGNAL_COUNT])
            header += stream.read(_PART_BYTES * max(signals, 0))
        sizes = np.frombuffer(header, f"S{_SIZE_BYTES}", signals, _PART_BYTES + _BEFORE_SIZES * signals)
        self._file, self._header, self._is_bdf = file, header, header.startswith(b"\xff")
        self._samples = sum(map(int, sizes))
        self._bytes = self._samples * (3 if self._is_bdf else 2)
        self._count, rest = divmod(file.stat().st_size - len(header), self._bytes)
        if rest or int(header[_RECORD_COUNT]) not in {self._count, _UNKNOWN_COUNT}:
            raise ValueError("its size does not fit its header")

    def read(self, start: int, stop: int) -> Edf | Bdf:
        """These data records, as a file of their own."""
        import edfio

        count, header = min(stop, self._count) - start, bytearray(self._header)
        header[_RECORD_COUNT] = b"%-8d" % count
        with self._file.open("rb") as stream:
            stream.seek(len(header) + start * self._bytes)
            part = bytes(header) + stream.read(count * self._bytes)
        return (edfio.read_bdf if self._is_bdf else edfio.read_edf)(part, header_encoding="latin-1")

    def blocks(self, numbers: Sequence[int]) -> Iterator[list[Samples]]:
        """The samples of these signals."""
        step = max(BLOCK_SAMPLES // self._samples, 1)
        for start in range(0, self._count, step):
            with _damage_explained():
                part = self.read(start, start + step + 1)  # one more shows a pause between two blocks
                if part.reserved.endswith("+D") and not part.is_continuous:
                    raise RecordingError("it was paused and resumed. Export one unbroken part of it.")
                signals = [part.signals[number] for number in numbers]
                block = [np.array(one.data[: step * one.samples_per_data_record]) for one in signals]
            yield block


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):  # edfio only warns of some damage
            yield
    except RecordingError, OSError:
        raise
    except Exception as error:  # edfio has no error type of its own
        raise RecordingError(f"it is truncated, damaged or no EDF file ({error}). Copy it again.") from error
