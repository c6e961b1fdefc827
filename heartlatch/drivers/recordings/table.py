"""Text as people save it, read into columns of numbers."""

import csv
import re
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError

MAX_BYTES = 512 * 2**20  # a day at 500 Hz, with room to spare
_HEAD_LINES = 2000  # what is looked at to learn the layout
_NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?"
_LEAD_OFF = r"!|nan"
_CELL = re.compile(rf"{_NUMBER}|{_LEAD_OFF}", re.IGNORECASE)
_SPACES = r"\s+"


@dataclass(frozen=True, slots=True)
class Table:
    """A file's columns. A name is empty where there is no header; a missing value is NaN."""

    preamble: str
    names: list[str]
    columns: list[Samples]


def read_table(file: Path) -> Table:
    """Read numbers in columns, under any title and header, whatever the separator and decimal mark."""
    import pandas as pd

    if file.stat().st_size > MAX_BYTES:
        raise RecordingError(f"it is larger than {MAX_BYTES >> 20} MiB. Split it, or convert it to WFDB.")
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        head = [line.strip() for line in islice(iter(lambda: text.readline(2**16), ""), _HEAD_LINES)]
    first = next((number for number, line in enumerate(head) if _is_row(line)), None)
    if first is None:
        raise RecordingError(
            "it holds no rows of numbers. Give a WFDB record, or UTF-8 text with a sample a line."
        )
    preamble = [line for line in head[:first] if line.strip(",;")]
    rows = [line for line in head[first:] if _is_row(line)]
    separator = _separator(rows, preamble[-1] if preamble else "")
    width = max(len(_split(row, separator)) for row in rows)
    try:
        cells = pd.read_csv(
            file, sep=separator, names=range(width), index_col=False, usecols=range(width), skiprows=first,
            skip_blank_lines=False, skipinitialspace=True, keep_default_na=False, na_values=[""],
            encoding="utf-8-sig", encoding_errors="replace", low_memory=False,
        )  # fmt: skip
    except ValueError as error:
        raise RecordingError(f"its rows do not form a table ({str(error).strip()}).") from error
    cells = cells.dropna(how="all").dropna(how="all", axis="columns")
    columns = []
    for column in (cells[number] for number in cells.columns):
        if column.dtype.kind in "fiu":
            columns.append(column.to_numpy(np.float64))
            continue
        words = column.str.strip().str.replace(",", ".")
        numbers = pd.to_numeric(words, errors="coerce")
        stray = words[numbers.isna() & words.notna() & ~words.str.fullmatch(f"{_LEAD_OFF}|", case=False)]
        if len(stray):
            line, word = first + stray.index[0] + 1, stray.iloc[0][:30]
            raise RecordingError(
                f"line {line} has {word!r} where a number belongs. Correct or delete that line."
            )
        columns.append(numbers.to_numpy(np.float64))
    headers = (_split(line.lstrip("#% "), separator) for line in reversed(preamble))
    header = next((names for names in headers if len(names) == width), [""] * width)
    return Table("\n".join(preamble), [header[number] for number in cells.columns], columns)


def _is_row(line: str) -> bool:
    cells = [cell for cell in re.split(r'[\s;,"]+', line) if cell]
    return bool(cells) and all(_CELL.fullmatch(cell) for cell in cells)


def _split(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _separator(rows: list[str], header: str) -> str:
    """The character between columns. Any comma that is left in a cell is a decimal mark."""
    bare = [re.sub(r'"[^"]*"', "0", row) for row in rows]
    text = "\n".join(bare)
    for separator in ";\t":
        if separator in text:
            return separator
    if re.search(r"\d +[-+.\d]", text) or "," not in text:
        return _SPACES
    if "." in text or '"' in rows[0] or any(row.count(",") > 1 for row in bare):
        return ","
    # One comma a row, as in "0,512": two whole numbers, or one number with a decimal comma.
    pairs = [row.split(",") for row in bare if "," in row]
    if re.search(r"^-0,|,0\d", text, re.MULTILINE):
        return _SPACES
    counting = all(a[0].isdigit() and b[0].isdigit() and int(a[0]) < int(b[0]) for a, b in pairwise(pairs))
    if counting or re.search(r",[-\s]|,$", text) or header.count(",") == 1:
        return ","
    raise RecordingError(
        f"{rows[0]!r} may be two columns or one number with a decimal comma. "
        "Add a header that names both columns, or save it with decimal points."
    )
