"""`heartlatch audit`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.output import DENIED, complain, result, table, tracked

if TYPE_CHECKING:
    from heartlatch.store.audit import Audit

app = typer.Typer(cls=options.ListByDefault, help="Query, export, verify and prune the audit trail.")


def _time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except OverflowError as error:
        raise ValueError(text) from error


Kind = Annotated[
    Literal["grant", "deny", "exit", "unlock", "output", "alarm", "alarm_cleared", "admin"] | None,
    typer.Option("--type"),
]
DoorId = Annotated[str | None, typer.Option("--door", metavar="ID")]
Who = Annotated[str | None, typer.Option("--person", metavar="NAME")]
Time = Annotated[
    datetime | None,
    typer.Option(metavar="TIME", parser=_time, help="ISO 8601; local time unless it has a zone."),
]


Local = Annotated[bool, typer.Option("--local", help="In a site: this host's own records, not the site's.")]


class Format(StrEnum):
    """How to export."""

    CSV = "csv"
    JSON = "json"


@app.command("list")
def list_(
    kind: Kind = None,
    door: DoorId = None,
    person: Who = None,
    since: Time = None,
    until: Time = None,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="Show the latest so many.")] = 50,
    local: Local = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Show the latest records, oldest first."""
    from heartlatch.store.audit import Search

    with _trail(state, config, local) as trail:
        events = trail.latest(Search(kind, door, person, since, until), limit)
    table(
        events[::-1],
        ("time", "event_type", "door", "person", "claim", "reason", "actor", "detail"),
        as_json=as_json,
    )


@app.command()
def export(
    form: Annotated[Format, typer.Option("--format")] = Format.CSV,
    kind: Kind = None,
    door: DoorId = None,
    person: Who = None,
    since: Time = None,
    until: Time = None,
    local: Local = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Print every matching record, as CSV that is safe in a spreadsheet or as JSON lines."""
    from heartlatch.store.audit import Search
    from heartlatch.store.export import as_csv, as_json_lines

    write = as_json_lines if as_json or form is Format.JSON else as_csv
    with _trail(state, config, local) as trail:
        sys.stdout.writelines(write(trail.export(Search(kind, door, person, since, until))))


@app.command()
def verify(
    local: Local = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Check that no record was changed or removed. Exit status 1 if one was."""
    from heartlatch.store.chains import BrokenChainError

    with options.open_store(state, config) as store:
        trail = (store if local else store.primary).audit
        try:
            if store.site and not local:
                store.site.verify()
            count = sum(1 for _ in tracked(trail.verify(), "records", trail.count()))
        except BrokenChainError as error:
            complain(error)
            raise typer.Exit(DENIED) from error
    result({"verified": count}, f"All {count} records are as they were written.", as_json=as_json)


@app.command()
def prune(
    days: Annotated[int, typer.Option(min=1, max=36500, help="Keep this many days.")],
    yes: options.Yes = False,
    local: Local = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Remove old records. What is left still verifies."""
    options.confirm(f"Remove the records older than {days} days for good?", yes=yes)
    with _trail(state, config, local) as trail:
        count = trail.prune(datetime.now(UTC) - timedelta(days), user_name())
    result({"pruned": count}, f"Removed {count} records.", as_json=as_json)


@contextmanager
def _trail(state: options.State, config: options.ConfigFile, local: bool) -> Iterator[Audit]:
    with options.open_store(state, config) as store:
        yield (store if local else store.primary).audit
