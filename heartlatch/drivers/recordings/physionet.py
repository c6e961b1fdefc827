"""WFDB records."""

import re
from pathlib import Path

from heartlatch.drivers.recordings.leads import pick_lead
from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError

_LEAD_NAME = re.compile(r"(ml|d)?(i{1,3}|\d)|av[rlf]|(m?v|cm|cc|cs|ml)\d", re.IGNORECASE)


def read_wfdb(record: Path, channel: str | None) -> tuple[Samples, float]:
    """The samples of one lead, with invalid ones as NaN, and their rate."""
    import wfdb

    path = str(record.absolute())  # so that it is never taken for a URL
    try:
        signals = wfdb.read_record(path, layout="uniform", stop=1).metadata.signals
        names = [signal.name or "" for signal in signals]
        lead = pick_lead(names, channel, all_ecg=bool(_LEAD_NAME.fullmatch(names[0])))
        data = wfdb.read_record(path, layout="uniform", channels=[lead])
    except (RecordingError, OSError):
        raise
    except Exception as error:  # wfdb has no error type of its own, and raises many
        raise RecordingError(f"the record is truncated or damaged ({error}). Copy it again.") from error
    return data.signals.values[:, 0], float(data.metadata.fs)
