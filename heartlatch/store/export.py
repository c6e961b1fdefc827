"""Audit records as files: as they are stored for programs, and as the console words them for people."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import batched, chain
from typing import Literal

from heartlatch.access.events import Payload
from heartlatch.store.audit import PIECE_ROWS
from heartlatch.store.workbook import workbook

Format = Literal["csv", "jsonl", "xlsx"]

COLUMNS = (
    "time",
    "event_type",
    "reason",
    "door",
    "sensor",
    "person",
    "claim",
    "actor",
    "detail",
    "beats",
    "seconds",
    "id",
    "person_id",
    "claim_id",
)
_SHEET = {  # by the key in an event's words: the column's heading, and its width in characters
    "time": ("Time", 20),
    "event": ("Event", 18),
    "reason": ("Reason", 26),
    "door": ("Door", 14),
    "person": ("Person", 28),
    "operator": ("Operator", 22),
    "details": ("Details", 70),
    "zone": ("Time zone", 12),
}
_FORMULA_START = r'[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20]'
_FORMULA = re.compile(rf"(^|[;\t\r\n])(?={_FORMULA_START})")  # some spreadsheets split at ; too
_MAY_HOLD_FORMULA = re.compile(rf"[,;\t\r\n]{_FORMULA_START}")  # one look at a line, for speed


class _Echo:
    def write(self, line: str) -> str:
        return line


def as_file(pages: Iterable[Sequence[Payload]], form: Format, *, words: bool) -> Iterator[bytes]:
    """Pages of records as the pieces of a file. With `words`, which a workbook needs, the records have theirs."""
    widths, events = dict(_SHEET.values()), chain.from_iterable(pages)
    if form == "xlsx":
        return workbook(widths, ([*map(_with_date, map(_cells, page))] for page in pages))
    if form == "jsonl":
        lines: Iterable[str] = (f"{json.dumps(event)}\n" for event in events)
    elif words:
        rows = (dict(zip(widths, _cells(event), strict=True)) for event in events)
        lines = as_csv_for_excel(rows, [*widths])
    else:
        lines = as_csv(events)
    return ("".join(some).encode(errors="replace") for some in batched(lines, PIECE_ROWS, strict=False))


def as_csv(events: Iterable[Mapping[str, object]], columns: Sequence[str] = COLUMNS) -> Iterator[str]:
    """CSV in which no cell is a formula: one that could be is given a leading apostrophe."""
    writer = csv.writer(_Echo())
    yield writer.writerow(columns)
    for event in events:
        cells = [*map(event.get, columns)]
        line = writer.writerow(cells)
        yield writer.writerow(map(_defused, cells)) if _MAY_HOLD_FORMULA.search(f",{line}") else line


def as_csv_for_excel(rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> Iterator[str]:
    """The same after a byte-order mark, without which Excel would not read UTF-8."""
    return chain("\N{BYTE ORDER MARK}", as_csv(rows, columns))


def _defused(cell: object) -> object:
    return _FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell


def _cells(event: Payload) -> list[str]:
    return [event["words"][key] for key in _SHEET]


def _with_date(cells: list[str]) -> list[str | datetime]:
    return [datetime.fromisoformat(cells[0]), *cells[1:]]
