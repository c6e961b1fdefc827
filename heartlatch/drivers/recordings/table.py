"""Text as people save it, read into columns of numbers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, pairwise, zip_longest

import numpy as np

from heartlatch.drivers.recordings.cells import (
    MISSING,
    NUMBER,
    TIME,
    Cells,
    are_times,
    check_magnitudes,
    missing,
    numbers,
    refuse,
    seconds,
)
from heartlatch.drivers.recordings.clock import TIME_NAME, is_counter
from heartlatch.drivers.recordings.rates import stated_rate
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
_NUMBERED_HEADER = re.compile(r"[^,]*(,0)?(,1(,2(,\d+)*)?)?")  # as in "sample,0,1"
_LEAD_OR_UNIT = re.compile(r"e[ck]g|\b[muµμ]V\b", re.IGNORECASE)
_UNIT = re.compile(r"[(\[]?[muµμ]?V[)\]]?")


@dataclass(frozen=True, slots=True)
class Table:
    """A part's columns, each of shape (rows,) with NaN for missing values. Without a header, names are empty."""

    preamble: str
    names: list[str]
    columns: list[Samples]


def head_of(text: str) -> list[str]:
    """The first lines."""
    return [line[:_MAX_LINE].strip() for line in text.split("\n", HEAD_LINES)[:HEAD_LINES]]


def read_tables(parts: Iterator[str], *, one_column: bool = False) -> Iterator[Table]:
    """Read columns between any title, header and footer, whatever the separator and the decimal mark.

    The text comes in parts of whole lines, and each gives a table. The first one settles the layout.
    """
    text = next(parts)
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
    first -= _damaged_rows(head[:first], head[first], separator)  # to be refused, and not lost as a header
    preamble = [line for line in head[:first] if line.strip(",;")]
    names, line = None, first + 1
    for part, following in pairwise(chain([text.split("\n", first)[-1]], parts, [""])):
        cells = _cells(part if following else _without_footer(part, row_shapes), separator, line, width)
        line += part.count("\n")
        if names is None:
            filled = [number for number in cells.columns if cells[number].notna().any()]
            header = [""] * width if one_column else _header(preamble, separator, max(filled, default=0) + 1)
            named = [number for number, name in enumerate(header[:width]) if name and following]
            names = {
                number: name
                for number in sorted({*filled, *named})  # a lead may be off throughout the first part
                if (name := _column_name(header[number], cells[number])) is not None
            }
        columns = [_column(name, cells, number) for number, name in names.items()]
        yield Table("\n".join(preamble), list(names.values()), columns)


def _shape(line: str) -> str:
    """A line in outline: 0 for each run of numbers, t for one of times, and a for one of anything else."""
    cells = [cell for cell in re.split(r"""[\s;,|"']+""", line.replace("\N{MINUS SIGN}", "-")) if cell]
    kinds = ("0" if _CELL.fullmatch(cell) else "t" if re.search(TIME, cell) else "a" for cell in cells)
    return "".join(kind for kind, _ in groupby(kinds))


def _damaged_rows(above: list[str], row: str, separator: str) -> int:
    """How many of the lines just above the first sound row, such as `5x2` or `oops,0.1`, were meant as rows."""
    model, count = _split(row, separator), 0
    for number in reversed(range(len(above))):
        if above[number].strip(",;"):
            previous = next((line for line in reversed(above[:number]) if line.strip(",;")), "")
            if _TITLE.search(above[number]) and not _is_spoilt(above[number], previous, model, separator):
                break
            count = len(above) - number
    return count


def _is_spoilt(line: str, previous: str, model: Sequence[str], separator: str) -> bool:
    """Whether a line is like the `model` row but for some of its cells, and is no header or setting."""
    cells = _split(line, separator)
    if len(cells) != len(model) or len(model) == 1 or line.startswith(("# ", "%")):
        return False
    if separator != _SPACES and re.fullmatch(NUMBER, cells[0]):
        return True
    pairs = [(_shape(cell), kind) for cell, kind in zip(cells, map(_shape, model), strict=True)]
    sound = [found == kind for found, kind in pairs if kind not in {"", "a"}]
    if sound.count(False) != 1 or not any(sound) or stated_rate(line):
        return False
    if _shape(previous) == "a" and (TIME_NAME.search(previous) or _LEAD_OR_UNIT.search(previous)):
        return True  # it stands under the header
    if separator == _SPACES:
        return not any(map(str.isdigit, cells))  # unlike "Lead 2"
    is_header = _NUMBERED_HEADER.fullmatch(",".join(cells)) or TIME_NAME.search(cells[0])
    return not is_header and not _shape(previous).startswith("a0")  # as in a list of settings


def _without_footer(text: str, row_shapes: set[str]) -> str:
    """The text up to its last row."""
    ending = text.rstrip().rsplit("\n", _FOOTER_LINES)
    for footer, line in enumerate(reversed(ending[1:])):
        if _shape(line[:_MAX_LINE]) in row_shapes:
            return "\n".join(ending[: len(ending) - footer])
    return text


def _cells(text: str, separator: str, line: int, width: int) -> Cells:
    """The cells of text that begins at this line. Rows with nothing in them are left out."""
    import pandas as pd

    full_row = separator.replace(_SPACES, " ").join("0" * width)  # pandas wants one, and a part may have none
    body = re.sub(r"(?m)^# .*", "", text) if "# " in text else text
    try:
        cells = pd.read_csv(
            io.StringIO(f"{full_row}\n{body}"), sep=separator, names=range(width), index_col=False,
            usecols=range(width), skip_blank_lines=False, skipinitialspace=True, keep_default_na=False,
            na_values=[""], low_memory=False,
        )  # fmt: skip
    except ValueError as error:
        raise RecordingError(f"its rows do not form a table ({str(error).strip()}).") from error
    cells.index += line - 1
    return cells.iloc[1:].dropna(how="all")


def _column_name(name: str, cells: Cells) -> str | None:
    """What to call a column, or None if it holds words."""
    if cells.dtype.kind in "fiu":
        return name
    if are_times(cells := cells.astype("string")):
        return TIME_COLUMN
    return None if numbers(cells) is None else name


def _column(name: str, table: Cells, number: int) -> Samples:
    cells = table[number]
    values = cells.to_numpy(np.float64) if cells.dtype.kind in "fiu" else _parsed(name, table, number)
    check_magnitudes(values, cells.index)
    return values


def _parsed(name: str, table: Cells, number: int) -> Samples:
    cells = table[number].astype("string")
    values = seconds(cells) if name == TIME_COLUMN and cells.str.contains(":").any() else numbers(cells)
    if values is None:
        refuse(cells[~missing(cells) & ~cells.str.fullmatch(NUMBER)], "a number")
    if np.isnan(values).any() and (TIME_NAME.search(name) or is_counter(values)):
        timeless = cells[np.isnan(values)]
        sampled = table.loc[timeless.index].ne(timeless, axis="index").any(axis="columns")
        if len(stray := timeless[~missing(timeless) | (timeless.str.startswith("#", na=False) & sampled)]):
            refuse(stray, "a time")  # a spreadsheet's #N/A is a failed formula, and no lead-off
    return values


def _header(preamble: list[str], separator: str, width: int) -> list[str]:
    """The last line with a name for each column. A line of units under it is added to the names."""
    units = [""] * width
    for line in (line.lstrip("#% ").replace("'", "") for line in reversed(preamble)):
        loosely = re.split(r"\s*[,;\t]\s*|\s{2,}" if re.search(r"[,;\t]|  ", line) else r" (?![(\[])", line)
        for names in _split(line, separator), loosely:
            if len(names) < width or (any(names[width:]) and separator == _SPACES):
                continue
            if any(units) or not any(_UNIT.fullmatch(name) for name in names):
                return [f"{name} {unit}".strip() for name, unit in zip_longest(names, units, fillvalue="")]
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
