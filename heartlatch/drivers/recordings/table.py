"""Text as people save it, read into columns of numbers."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from heartlatch.drivers.recordings.cells import (
    MISSING,
    NUMBER,
    TIME,
    Cells,
    check_magnitudes,
    numbers,
    seconds,
)
from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError

HEAD_LINES = 2000  # what is looked at to learn the layout
MAX_COLUMNS = 256
TIME_COLUMN = "time (s)"
_MAX_LINE = 2**16  # characters
_FOOTER_LINES = 10
_SPACES = r"\s+"
_CELL = re.compile(rf"{NUMBER}|{MISSING}", re.IGNORECASE)
_TITLE = re.compile(
    r"""
      (?<!\d)[^\W\d] | \ufffd      # a word, perhaps in another encoding
    | ^[\#%]                       # a comment
    | ^[-=*~+|,;"\s]*$ | ^,0$      # a rule, an empty line, or the header that pandas writes
    | \d[-/]\w+[-/]\d | \d:\d\d    # a date or a time
    """,
    re.VERBOSE,
)
_UNIT = re.compile(r"[(\[]?[muµμ]?V[)\]]?")


@dataclass(frozen=True, slots=True)
class Table:
    """A file's columns, each of shape (rows,) with NaN for missing values. Without a header, names are empty."""

    preamble: str
    names: list[str]
    columns: list[Samples]


def head_of(text: str) -> list[str]:
    """The first lines."""
    return [line[:_MAX_LINE].strip() for line in text.split("\n", HEAD_LINES)[:HEAD_LINES]]


def read_table(text: str, *, one_column: bool = False) -> Table:
    """Read columns between any title, header and footer, whatever the separator and the decimal mark."""
    head = head_of(text)
    shapes = [_shape(line) for line in head]
    usual = Counter(shape for shape in shapes if "0" in shape).most_common(1)
    row_shapes = {"0", *(shape for shape, count in usual if count > _FOOTER_LINES)}
    first = next((n for n, shape in enumerate(shapes) if shape in row_shapes and head[n] != ",0"), None)
    if first is None:
        raise RecordingError(
            "it holds no rows of numbers. Give WFDB, EDF, or UTF-8 text with a sample a line."
        )
    rows = [line for line, shape in zip(head[first:], shapes[first:], strict=True) if shape in row_shapes]
    above = [line for line in head[:first] if line.strip(",;")]
    separator = ";" if one_column else _separator(rows, above[-1] if above else "")
    width = max(len(_split(row, separator)) for row in rows)
    if width > MAX_COLUMNS:
        raise RecordingError(
            f"it has over {MAX_COLUMNS} columns. Save it with a sample a line, not along a row."
        )
    while first and _is_damaged_row(head[first - 1], separator, width):
        first -= 1  # so that it is refused as on any other line, and not lost as a header
    preamble = [line for line in head[:first] if line.strip(",;")]
    cells = _cells(_without_footer(text, row_shapes), separator, first, width)
    header = [""] * width if one_column else _header(preamble, separator, max(cells.columns, default=0) + 1)
    named = [found for number in cells.columns if (found := _column(header[number], cells[number]))]
    return Table("\n".join(preamble), [name for name, _ in named], [column for _, column in named])


def _shape(line: str) -> str:
    """A line in outline: 0 for each run of numbers, t for one of times, and a for one of anything else."""
    cells = [cell for cell in re.split(r"""[\s;,|"']+""", line.replace("\N{MINUS SIGN}", "-")) if cell]
    kinds = ("0" if _CELL.fullmatch(cell) else "t" if re.search(TIME, cell) else "a" for cell in cells)
    return "".join(kind for kind, _ in groupby(kinds))


def _is_damaged_row(line: str, separator: str, width: int) -> bool:
    """Whether a line just above the rows, such as `5x2` or `0.004,oops`, was meant as one of them."""
    if separator != _SPACES and width > 1:
        cells = _split(line, separator)
        if len(cells) == width and re.fullmatch(NUMBER, cells[0]):
            return True
    return not _TITLE.search(line)


def _without_footer(text: str, row_shapes: set[str]) -> str:
    """The text up to its last row."""
    ending = text.rstrip().rsplit("\n", _FOOTER_LINES)
    for footer, line in enumerate(reversed(ending[1:])):
        if _shape(line[:_MAX_LINE]) in row_shapes:
            return "\n".join(ending[: len(ending) - footer])
    return text


def _cells(text: str, separator: str, first: int, width: int) -> Cells:
    import pandas as pd

    body = re.sub(r"(?m)^# .*", "", text.split("\n", first)[-1])
    try:
        cells = pd.read_csv(
            io.StringIO(body), sep=separator, names=range(width), index_col=False, usecols=range(width),
            skip_blank_lines=False, skipinitialspace=True, keep_default_na=False, na_values=[""], low_memory=False,
        )  # fmt: skip
    except ValueError as error:
        raise RecordingError(f"its rows do not form a table ({str(error).strip()}).") from error
    cells.index += first + 1
    return cells.dropna(how="all").dropna(how="all", axis="columns")


def _column(name: str, cells: Cells) -> tuple[str, Samples] | None:
    if cells.dtype.kind in "fiu":
        values = cells.to_numpy(np.float64)
    elif (times := seconds(cells := cells.astype("string"))) is not None:
        return TIME_COLUMN, times
    elif (values := numbers(cells)) is None:
        return None
    check_magnitudes(values, cells.index)
    return name, values


def _header(preamble: list[str], separator: str, width: int) -> list[str]:
    """The last line with a name for each column. A line of units under it is added to the names."""
    units = [""] * width
    for line in (line.lstrip("#% ").replace("'", "") for line in reversed(preamble)):
        loosely = re.split(r"\s*[,;\t]\s*|\s{2,}" if re.search(r"[,;\t]|  ", line) else r" (?![(\[])", line)
        for names in _split(line, separator), loosely:
            if len(names) < width or (any(names[width:]) and separator == _SPACES):
                continue
            if any(units) or not any(_UNIT.fullmatch(name) for name in names):
                return [f"{name} {unit}".strip() for name, unit in zip(names, units, strict=False)]
            units = [f"({name.strip('()[]')})" for name in names]
            break
    return [unit.strip("()") for unit in units]


def _split(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _separator(rows: list[str], header: str) -> str:
    """The character between columns. Any comma that is left in a cell is a decimal mark."""
    bare = [re.sub(r'"[^"]*"', "0", row) for row in rows]
    text = "\n".join(bare)
    for separator in ";\t|":
        if 2 * sum(separator in row for row in bare) > len(bare):
            return separator
    timeless = re.sub(r"[\d/.-]+ \d+:\d\d[^,\n]*", "0", text)  # a space may stand between date and time
    if "," not in text or re.search(r"\d +[-+.\d]", timeless):
        return _SPACES
    if "." in text or '"' in rows[0] or re.search(r",.*,|:|[a-z]{2}", re.sub(MISSING, "", text.lower())):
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
