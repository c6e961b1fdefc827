"""Audit records as lines of text."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from heartlatch.access.events import Payload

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
_FORMULA_START = r'[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20]'
_FORMULA = re.compile(rf"(^|[;\t\r\n])(?={_FORMULA_START})")  # some spreadsheets split at ; too
_MAY_HOLD_FORMULA = re.compile(rf"[,;\t\r\n]{_FORMULA_START}")  # one look at a line, for speed


class _Echo:
    def write(self, line: str) -> str:
        return line


def as_csv(events: Iterable[Mapping[str, object]], columns: Sequence[str] = COLUMNS) -> Iterator[str]:
    """CSV in which no cell is a formula: one that could be is given a leading apostrophe."""
    writer = csv.writer(_Echo())
    yield writer.writerow(columns)
    for event in events:
        cells = [*map(event.get, columns)]
        line = writer.writerow(cells)
        yield writer.writerow(map(_defused, cells)) if _MAY_HOLD_FORMULA.search(f",{line}") else line


def _defused(cell: object) -> object:
    return _FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell


def as_json_lines(events: Iterable[Payload]) -> Iterator[str]:
    """One object a line."""
    return (f"{json.dumps(event)}\n" for event in events)
