"""Reading a list of people from a CSV file or an Excel workbook, as people really save them."""

import re
from collections.abc import Container, Sequence
from string import ascii_uppercase

from heartlatch.access.names import plain
from heartlatch.access.people_list import Row, refusal_of
from heartlatch.drivers.sheets.dates import AmbiguousDateError, DateOrder, order_shown_by, read_date
from heartlatch.drivers.sheets.grids import MAX_BYTES, UNCALCULATED, Cell, Sheet, sheets_in
from heartlatch.errors import FieldError

__all__ = ["MAX_BYTES", "DateOrder", "read_people"]

_HEADERS = {  # without their spaces and punctuation, the likeliest first
    "name": ("name", "fullname", "employeename"),
    "employee_number": ("employeenumber", "employeeno", "employeeid", "empno", "empid"),
    "badges": ("badge", "badges", "badgenumber", "badgeno"),
    "groups": ("groups", "group"),
    "valid_from": ("validfrom", "startdate"),
    "valid_until": ("validuntil", "validto", "validtill", "enddate", "expirydate", "expires"),
}
_PLACEHOLDER = re.compile(r"-+|\?+|none|n/?a|tbd", re.IGNORECASE)
_TOTAL = re.compile(r"((grand |sub)?totals?|summe|gesamt)\b\W*(\d.*)?", re.IGNORECASE)
_DATES = ("valid_from", "valid_until")
_TITLE_ROWS = 50  # that may stand above the header
_MOST_ROWS = 10  # that a warning names
_SEPARATORS = re.compile(r"[,;|\n]")
_ROUNDED = re.compile(r"(?<![\w.])\d([.,]\d+E[+-]?|E[+-])\d+", re.IGNORECASE)
_EXCEL_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|#+)")
_EXCEL_DIGITS = 15  # it turns any further digit of a number into 0


def read_people(data: bytes, order: DateOrder | None = None) -> tuple[list[Row], list[str]]:
    """Return the rows of a list, and warnings. `order` is for dates that could be read either way.

    If a list is refused for the want of that order, the error is a `FieldError` for "dates".
    """
    (grid, hidden), start, columns = _table(sheets_in(data))
    header, letters = grid[start], {field: _letter(column) for field, column in columns.items()}
    unread = [str(cell) for column, cell in enumerate(header) if cell and column not in columns.values()]
    warnings = [f"These columns were not read: {', '.join(unread)}."] if unread else []
    problems = [
        f"Call the column {name!r} 'valid from' or 'valid until'."
        for name in unread
        if _is_about_validity(name, columns)
    ]
    lines: dict[int, dict[str, Cell]] = {}
    for number, line in enumerate(grid[start + 1 :], start + 2):
        cells = {field: line[column] for field, column in columns.items() if column < len(line)}
        if any(cell != "" for cell in line[len(header) :]):
            problems.append(
                f"row {number}: it has more cells than the header. Put quotation marks around a name."
            )
        elif _TOTAL.fullmatch(str(cells.get("name"))):
            warnings.append(f"row {number} was taken for a total, and not for a person.")
        elif line != header and any(cell != "" for cell in cells.values()):
            lines[number] = {"name": ""} | cells  # a row that is cut short leaves its missing fields alone
    order = order or order_shown_by(
        line[field] for line in lines.values() for field in _DATES if field in line
    )
    rows = [Row(number, {}, letters) for number in lines]
    ambiguous = False
    for row in rows:
        for field, cell in lines[row.number].items():
            try:
                row.fields[field] = _value(field, cell, order)
            except ValueError as error:
                problems.append(f"{row.cell(field)}: {error}")
                ambiguous |= isinstance(error, AmbiguousDateError)
    if problems or not rows:
        refusal = refusal_of(problems or ["The list has a header, but no people."])
        raise FieldError("dates", str(refusal)) if ambiguous else refusal
    return rows, warnings + _of_hidden(sorted(hidden & lines.keys()))


def _of_hidden(numbers: Sequence[int]) -> list[str]:
    """Whoever hid a row, or filtered it out, may believe that it is no longer in the list."""
    if not numbers:
        return []
    more = f" and {len(numbers) - _MOST_ROWS} more" if len(numbers) > _MOST_ROWS else ""
    listed = ", ".join(map(str, numbers[:_MOST_ROWS]))
    return [f"These rows are hidden in the workbook, but are imported like any other: {listed}{more}."]


def _is_about_validity(header: str, columns: Container[str]) -> bool:
    """Whether a column that was not read may hold the end of validity, without which access would never end."""
    return "valid_until" not in columns and _key(header).startswith(("valid", "until", "expir"))


def _table(sheets: Sequence[Sheet]) -> tuple[Sheet, int, dict[str, int]]:
    """Find the sheet that has the list, the index of its header, and the column of each field."""
    found = [
        (sheet, start, columns)
        for sheet in sheets
        for start, line in enumerate(sheet.grid[:_TITLE_ROWS])
        if "name" in (columns := _columns(line))
    ]
    if not found:
        raise refusal_of(
            [
                "No row has the header 'name'. The others are: employee number, badge, groups, valid from, valid until."
            ]
        )
    sheet, start, columns = max(found, key=lambda one: len(one[2]))
    grid = sheet.grid
    if any(len(theirs) == len(columns) > 1 and other.grid != grid for other, _, theirs in found):
        raise refusal_of(["Several sheets hold a list of people. Save the right one as a file of its own."])
    for field, column in columns.items():
        same = _HEADERS[field] if field == "badges" else [_key(grid[start][column])]
        if len(twice := [place for place, cell in enumerate(grid[start]) if _key(cell) in same]) > 1:
            raise refusal_of(
                ["The columns {} and {} mean the same. Remove one.".format(*map(_letter, twice))]
            )
    return sheet, start, columns


def _columns(line: Sequence[Cell]) -> dict[str, int]:
    """The column of each field, if a line is taken for the header."""
    keys = [*map(_key, line)]
    places = {
        field: [keys.index(one) for one in headers if one in keys] for field, headers in _HEADERS.items()
    }
    return {field: found[0] for field, found in places.items() if found}


def _key(header: Cell) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", plain(str(header)))


def _letter(column: int) -> str:
    return (_letter(column // 26 - 1) if column >= 26 else "") + ascii_uppercase[column % 26]


def _value(field: str, cell: Cell, order: DateOrder | None) -> object:
    if cell == UNCALCULATED:
        raise ValueError(
            "its formula was never calculated. Open the file in a spreadsheet, and save it again."
        )
    if isinstance(cell, str) and _EXCEL_ERROR.fullmatch(cell):
        raise ValueError(f"it holds the spreadsheet's error {cell}")
    if field in _DATES:
        return None if cell == "" else read_date(cell, order)
    text = _text(cell, numbered=field in {"badges", "employee_number"})
    text = "" if field != "name" and _PLACEHOLDER.fullmatch(text) else text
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
