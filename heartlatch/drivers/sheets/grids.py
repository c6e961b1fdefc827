"""The cells of a CSV file or of a workbook."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from datetime import date, time, timedelta
from itertools import islice
from typing import Any, NamedTuple

from heartlatch.errors import ConfigError

MAX_BYTES = 16 * 2**20
MAX_ROWS, MAX_COLUMNS = 120_000, 100
_MAX_UNPACKED_BYTES = 128 * 2**20
_MAX_SHEETS = 10
UNCALCULATED = "#FORMULA!"  # stands for a formula whose result the workbook does not hold
_MERGED = re.compile(r'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_HIDDEN_ROW = re.compile(r'<(?:\w+:)?row(?=[^>]* hidden="(?:1|true)")[^>]* r="(\d+)"')
_UNCALCULATED = re.compile(
    r'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)

type Cell = str | int | float | date | time | timedelta
"""An empty cell is an empty text."""

type Grid = list[Sequence[Cell]]


class Sheet(NamedTuple):
    """Some cells, and the numbers of the rows that a spreadsheet does not show."""

    grid: Grid
    hidden: frozenset[int] = frozenset()


def sheets_in(data: bytes) -> list[Sheet]:
    """Return the visible sheets of a workbook, or a text as it reads with each usual separator."""
    if len(data) > MAX_BYTES:
        raise ConfigError(
            f"The list is larger than {MAX_BYTES >> 20} MiB. Remove the columns that are not needed."
        )
    if data.startswith(b"PK"):
        return _sheets(data)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"Line {line} is not UTF-8 text. Save the list as CSV UTF-8, or as xlsx.") from None
    separators = [one for one in ";\t,|" if one in text] or [","]
    # A quote that is out of place under one separator is in place under the right one.
    grids = [grid for separator in separators if (grid := _split(text, separator))]
    if text.strip() and not grids:
        raise ConfigError("A quotation mark in the list is out of place, or is never closed.")
    return [Sheet(grid) for grid in grids]


def _split(text: str, separator: str) -> Grid:
    lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return _limited([cell.strip() for cell in line[:MAX_COLUMNS]] for line in lines)
    except csv.Error:
        return []


def _sheets(data: bytes) -> list[Sheet]:
    from openpyxl.reader.excel import ExcelReader

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise ConfigError(f"The workbook unpacks to more than {_MAX_UNPACKED_BYTES >> 20} MiB.")  # noqa: TRY301
            reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            reader.read()
            parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            sheets = [sheet for sheet in reader.wb.worksheets[:_MAX_SHEETS] if sheet.sheet_state == "visible"]
            return [_cells(sheet, archive.read(parts[sheet.title]).decode()) for sheet in sheets]
    except ConfigError:
        raise
    except Exception as error:  # a damaged file makes openpyxl raise almost anything
        raise ConfigError(
            "The file is not a workbook that can be read. Save it as xlsx, or as CSV."
        ) from error


def _cells(sheet: Any, xml: str) -> Sheet:  # noqa: ANN401
    """Reading row by row, openpyxl shows a merged cell or an uncalculated formula as empty, so the XML is asked."""
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # some programs state too few rows
    lines = _limited([*map(_value, line[:MAX_COLUMNS])] for line in sheet.iter_rows())
    width = max(map(len, lines), default=0)
    grid = [[*line, *[""] * (width - len(line))] for line in lines]
    for places, value in ((_MERGED, None), (_UNCALCULATED, UNCALCULATED)):
        for place in places.findall(xml):
            column, top, _, bottom = (number or 0 for number in range_boundaries(place))
            for line in grid[top - 1 : bottom] if 0 < column <= width else ():
                line[column - 1] = value or grid[top - 1][column - 1]
    return Sheet([*grid], frozenset(map(int, _HIDDEN_ROW.findall(xml))))


def _value(cell: Any) -> Cell:  # noqa: ANN401
    """A whole number that is shown with leading zeros is read as it is shown."""
    value: Cell = "" if cell.value is None else cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if (
        isinstance(value, int)
        and re.fullmatch("00+", cell.number_format)
        and len(str(value)) < len(cell.number_format)
    ):
        return str(value).zfill(len(cell.number_format))
    return value.strip() if isinstance(value, str) else value


def _limited(lines: Iterable[Sequence[Cell]]) -> Grid:
    """Formatting may reach to the very last row of a sheet, so empty rows are no reason to refuse."""
    lines = iter(lines)
    grid = list(islice(lines, MAX_ROWS))
    if any(cell != "" for line in islice(lines, 2**20) for cell in line):
        raise ConfigError(f"The list has more than {MAX_ROWS:,} rows.")
    return grid
