"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from heartlatch.access.names import printable

if TYPE_CHECKING:
    from rich.progress import Progress

DENIED, BAD_INPUT = 1, 2


def result(fields: Mapping[str, object], text: str, *, as_json: bool) -> None:
    """One result, for a program or for a person."""
    print(json.dumps(fields) if as_json else printable(text), flush=True)  # noqa: T201


def table(rows: Sequence[Mapping[str, object]], columns: Sequence[str], *, as_json: bool) -> None:
    """Rows of results. A person gets the given columns, aligned; a program gets every field."""
    if as_json:
        sys.stdout.writelines(f"{json.dumps(row)}\n" for row in rows)
        return
    lines = [
        [name.upper() for name in columns],
        *([_cell(row.get(name)) for name in columns] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sys.stdout.writelines(
        "  ".join(map(str.ljust, line, widths, strict=True)).rstrip() + "\n" for line in lines
    )


def remark(text: str) -> None:
    """Something for the person at the terminal."""
    print(printable(text), file=sys.stderr, flush=True)  # noqa: T201


def complain(error: Exception) -> None:
    """An error, as a message."""
    remark(f"error: {error}")


def progress_bar() -> Progress:
    """A bar that shows only on a terminal, and leaves nothing behind."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    return Progress(
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )


def tracked[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """The items, with a bar for how many have been taken."""
    if not sys.stderr.isatty():
        yield from items
        return
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value)) or "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else printable(str(value))
