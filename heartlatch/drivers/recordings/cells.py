"""A column of text, as numbers or as times."""

from typing import Any, NoReturn

import numpy as np

from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError

NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)*|[.,]\d+)(?:e[-+]?\d+)?"
MISSING = r"!|nan|#?n/?a|null|none"
TIME = r"(?<![\d:])(?:(\d\d?):)?(\d\d?):(\d\d)(?:[.,:](\d+))?"  # with or without hours, and never the date
_DAY_S = 86400
_LARGEST = 1e20  # more than the nanoseconds since 1970

Cells = Any
"""A pandas column of strings, indexed by line number."""


def numbers(cells: Cells) -> Samples | None:
    """Parse n cells into shape (n,), with NaN for missing values. A column of words gives None."""
    import pandas as pd

    words = cells.str.replace(r"\s|'", "", regex=True).str.replace("\N{MINUS SIGN}", "-")
    for group, point in (",", "."), (".", ","):
        if words.str.contains(rf"\d[{group}]\d{{3}}[{group}{point}]", na=False).any():  # as in 1,023.5
            words = words.str.replace(group, "")
            break
    values = pd.to_numeric(words.str.replace(",", "."), errors="coerce")
    stray = cells[values.isna()]
    stray = stray[~missing(stray)]
    if len(stray) > 20 * values.count():
        return None
    if len(stray):
        refuse(stray, "a number")
    return np.asarray(values, np.float64)


def refuse(stray: Cells, wanted: str) -> NoReturn:
    """Raise an error that gives the line of the first of these cells."""
    raise RecordingError(
        f"line {stray.index[0]} has {stray.iloc[0][:30]!r} where {wanted} belongs. Correct or delete that line."
    )


def missing(cells: Cells) -> Cells:
    """Which of n cells are empty or say that they have no value, as a mask of shape (n,)."""
    return cells.str.fullmatch(rf"[\s']*(?:{MISSING})?[\s']*", case=False, na=True)


def are_times(cells: Cells) -> bool:
    """Whether a column begins with times of day."""
    return bool(cells.head(100).str.contains(r"\d:\d\d", na=False).mean() >= 0.5)


def seconds(cells: Cells) -> Samples:
    """Parse n times of day into seconds, shape (n,), running past midnight. Other text gives NaN."""
    parts = cells.str.extract(TIME)
    hours, minutes, whole = parts[0].fillna("0").astype(float), parts[1].astype(float), parts[2].astype(float)
    fraction = ("0." + parts[3].fillna("0")).astype(float)
    return past_midnight(np.array(3600 * hours + 60 * minutes + whole + fraction))


def past_midnight(times: Samples) -> Samples:
    """Make seconds of the day, of shape (n,), count on where a new day begins."""
    known, times = ~np.isnan(times), times.copy()
    times[known] = np.unwrap(times[known], period=_DAY_S)
    return times


def check_magnitudes(column: Samples, lines: Cells) -> None:
    """Refuse infinity, and a column like 987, 1,023, 996, whose commas may separate thousands."""
    size = np.abs(column)
    if (endless := size > _LARGEST).any():
        raise RecordingError(f"line {lines[endless.argmax()]} has a value beyond any ECG's. Correct it.")
    broken = size % 1 > 0
    if broken.any() and size[broken].min() >= 1 and size[broken].max() < 100 and np.nanmax(size) > 500:
        raise RecordingError(
            f"line {lines[broken.argmax()]} has {column[broken][0]:.3f} among whole numbers, which may be "
            "thousands with a separator. Save it without thousands separators."
        )
