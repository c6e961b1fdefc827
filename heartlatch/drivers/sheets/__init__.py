"""Reading a list of people from a CSV file or an Excel workbook, as people really save them."""

import re
from collections.abc import Iterator, Sequence
from string import ascii_uppercase

from heartlatch.access.names import plain
from heartlatch.access.people_list import Row, refusal_of
from heartlatch.drivers.sheets.dates import DateOrder, order_shown_by, read_date
from heartlatch.drivers.sheets.grids import MAX_BYTES, Cell, Grid, grids_in

__all__ = ["MAX_BYTES", "DateOrder", "read_people"]

_HEADERS = {  # without their spaces and punctuation
    "name": ("name", "fullname"),
    "employee_number": ("employeenumber", "employeeno", "employeeid"),
    "badges": ("badge", "badges", "badgenumber", "badgeno"),
    "groups": ("groups", "group"),
    "valid_from": ("validfrom",),
    "valid_until": ("validuntil", "validto"),
}
_FIELDS = {header: field for field, headers in _HEADERS.items() for header in headers}
_DATES = ("valid_from", "valid_until")
_TITLE_ROWS = 50  # that may stand above the header
_SEPARATORS = re.compile(r"[,;|\n]")
_ROUNDED = re.compile(r"(?<![\w.])\d([.,]\d+E[+-]?|E[+-])\d+", re.IGNORECASE)
_EXCEL_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|#+)")
_EXCEL_DIGITS = 15  # it turns any further digit of a number into 0


def read_people(data: bytes, order: DateOrder | None = None) -> tuple[list[Row], list[str]]:
    """Return the rows of a list, and warnings. `order` is for dates that could be read either way."""
    grid, start, columns = _table(grids_in(data))
    letters = {field: _letter(column) for field, column in columns.items()}
    cells = [
        (number, {field: line[column] if column < len(line) else "" for field, column in columns.items()})
        for number, line in enumerate(grid[start + 1 :], start + 2)
    ]
    cells = [(number, line) for number, line in cells if any(cell != "" for cell in line.values())]
    order = order or order_shown_by(line[field] for _, line in cells for field in _DATES if field in line)
    rows, problems = (
        [],
        [
            f"row {number}: it has more cells than the header. A cell with a separator needs quotation marks."
            for number, line in enumerate(grid[start + 1 :], start + 2)
            if any(cell != "" for cell in line[len(grid[start]) :])
        ],
    )
    for number, line in cells:
        rows.append(row := Row(number, {}, letters))
        for field, cell in line.items():
            try:
                row.fields[field] = _value(field, cell, order)
            except ValueError as error:
                problems.append(f"{row.cell(field)}: {error}")
    if problems or not rows:
        raise refusal_of(problems or ["The list has a header, but no people."])
    unread = [str(cell) for column, cell in enumerate(grid[start]) if cell and column not in columns.values()]
    return rows, [f"These columns were not read: {', '.join(unread)}."] * bool(unread)


def _table(grids: Sequence[Grid]) -> tuple[Grid, int, dict[str, int]]:
    """Find the grid that has the list, the index of its header, and the column of each field."""
    headers = [
        (grid, start, fields)
        for grid in grids
        for start, fields in [max(_header_rows(grid), key=lambda found: len(found[1]), default=(0, []))]
        if fields
    ]
    if not headers:
        raise refusal_of(
            [
                "No row has the header `name`. The others are: employee number, badge, groups, valid from, valid until."
            ]
        )
    headers.sort(key=lambda found: -len(found[2]))
    (grid, start, fields), others = headers[0], headers[1:]
    if any(len(theirs) == len(fields) and other != grid for other, _, theirs in others if len(fields) > 1):
        raise refusal_of(["Several sheets hold a list of people. Save the right one as a file of its own."])
    columns = dict(fields)
    if twice := [(column, columns[field]) for field, column in fields if column != columns[field]]:
        raise refusal_of(["The columns {} and {} mean the same. Remove one.".format(*map(_letter, twice[0]))])
    return grid, start, columns


def _header_rows(grid: Grid) -> Iterator[tuple[int, list[tuple[str, int]]]]:
    for start, line in enumerate(grid[:_TITLE_ROWS]):
        headers = (re.sub(r"[\W_]", "", plain(str(cell))) for cell in line)
        fields = [(_FIELDS[header], column) for column, header in enumerate(headers) if header in _FIELDS]
        if "name" in dict(fields):
            yield start, fields


def _letter(column: int) -> str:
    return (_letter(column // 26 - 1) if column >= 26 else "") + ascii_uppercase[column % 26]


def _value(field: str, cell: Cell, order: DateOrder | None) -> object:
    if isinstance(cell, str) and _EXCEL_ERROR.fullmatch(cell):
        raise ValueError(f"it holds the spreadsheet's error {cell}")
    if field in _DATES:
        return None if cell == "" else read_date(cell, order)
    text = _text(cell, numbered=field in {"badges", "employee_number"})
    if field in {"badges", "groups"}:
        return [part for part in map(str.strip, _SEPARATORS.split(text)) if part]
    if field == "name" and not text:
        raise ValueError("the name is missing")
    return " ".join(text.split()) or None


def _text(cell: Cell, *, numbered: bool) -> str:
    """Refuse a number of which a spreadsheet may have lost some digits, since it could be someone else's."""
    advice = "Format the column as text, and type it again."
    if not isinstance(cell, str | int):
        raise ValueError(f"the spreadsheet has taken it for the number or date {cell}. {advice}")  # noqa: TRY004
    if numbered and (_ROUNDED.search(cell) if isinstance(cell, str) else cell >= 10**_EXCEL_DIGITS):
        raise ValueError(f"the spreadsheet has rounded it to {cell}. {advice}")
    if numbered and re.fullmatch(r"\d{1,3}(,\d{3})+|\d+[.,]0+", str(cell)):
        raise ValueError(f"{cell} is written as a quantity, or else it is several badges. {advice}")
    return str(cell)
