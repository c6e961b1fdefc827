"""EDF and BDF files."""

import warnings
from pathlib import Path

import numpy as np

from heartlatch.drivers.recordings.leads import LeadChoice, Recording
from heartlatch.errors import RecordingError

EDF_SUFFIXES = {".edf", ".bdf"}


def read_edf(file: Path, choice: LeadChoice) -> list[Recording]:
    """Read the chosen leads, each at its own rate."""
    import edfio

    with file.open("rb") as stream:
        reader = edfio.read_bdf if stream.read(1) == b"\xff" else edfio.read_edf
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # edfio only warns of a file that is cut short
            warnings.filterwarnings("ignore", ".* indicates -1 data records")  # which is allowed
            edf = reader(file, header_encoding="latin-1")
            if edf.reserved.endswith("+D") and not edf.is_continuous:
                raise RecordingError("it was paused and resumed. Export one unbroken part of it.")  # noqa: TRY301
            signals = [edf.signals[number] for number in choice.among(edf.labels, clinical=True)]
            return [
                Recording(np.array(one.data), one.sampling_frequency, one.label, one.physical_dimension)
                for one in signals
            ]
    except RecordingError, OSError:
        raise
    except Exception as error:  # edfio has no error type of its own
        raise RecordingError(f"it is truncated, damaged or no EDF file ({error}). Copy it again.") from error
