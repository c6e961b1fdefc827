"""`heartlatch audit`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta, tzinfo
from enum import StrEnum
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.output import DENIED, complain, result, table, tracked
from heartlatch.errors import ConfigError

if TYPE_CHECKING:
    from heartlatch.store.audit import Audit, Search

app = typer.Typer(cls=options.ListByDefault, help="Query, export, verify and prune the audit trail.")


Kinds = Annotated[
    list[str] | None,
    typer.Option("--type", metavar="TYPE", help="Such as grant, deny, alarm or admin; repeatable."),
]
Operator = Annotated[
    str | None, typer.Option("--operator", "--actor", metavar="NAME", help="Who gave the command.")
]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="ISO 8601; the site's time unless it has a zone.")
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="The same. A day is included.")]
Local = Annotated[bool, typer.Option("--local", help="In a site: this host's own records, not the site's.")]


class Format(StrEnum):
    """How to export."""

    CSV = "csv"
    JSON = "json"
    XLSX = "xlsx"


@app.command("list")
def list_(
    kinds: Kinds = None,
    door: options.DoorId = None,
    person: options.Who = None,
    actor: Operator = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="Show the latest so many.")] = 50,
    local: Local = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Show the latest records, oldest first, in the site's time."""
    given = {"door": door, "person": person, "actor": actor, "since": since, "until": until}
    with _searching(state, config, local, kinds, given) as (trail, search, zone):
        events = trail.latest(search, limit)[::-1]
    for event in () if as_json else events:
        event["time"] = f"{datetime.fromisoformat(event['time']).astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"
    table(
        events,
        ("time", "event_type", "door", "person", "claim", "reason", "actor", "detail"),
        as_json=as_json,
    )


@app.command()
def export(
    form: Annotated[Format, typer.Option("--format")] = Format.CSV,
    words: Annotated[
        bool,
        typer.Option("--words", help="Give the console's words and the site's times, as xlsx always does."),
    ] = False,
    kinds: Kinds = None,
    door: options.DoorId = None,
    person: options.Who = None,
    actor: Operator = None,
    since: Since = None,
    until: Until = None,
    local: Local = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Print every matching record, as CSV that is safe in a spreadsheet, as JSON lines or as an Excel workbook."""
    from heartlatch.store import export
    from heartlatch.store.audit import PIECE_ROWS

    formats: dict[Format, export.Format] = {Format.CSV: "csv", Format.JSON: "jsonl", Format.XLSX: "xlsx"}
    chosen = "jsonl" if as_json else formats[form]
    if chosen == "xlsx" and sys.stdout.isatty():
        raise ConfigError("A workbook cannot be shown here. Add `> audit.xlsx` to save it.")
    words = words or chosen == "xlsx"
    given = {"door": door, "person": person, "actor": actor, "since": since, "until": until}
    with _searching(state, config, local, kinds, given) as (trail, search, zone):
        pages = batched(trail.export(search), PIECE_ROWS, strict=False)
        worded = (trail.in_words(page, zone) if words else page for page in pages)
        sys.stdout.buffer.writelines(export.as_file(worded, chosen, words=words))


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
    with options.open_store(state, config) as store:
        count = (store if local else store.primary).audit.prune(
            datetime.now(UTC) - timedelta(days), user_name()
        )
    result({"pruned": count}, f"Removed {count} records.", as_json=as_json)


@contextmanager
def _searching(
    state: Path | None,
    config: Path | None,
    local: bool,
    kinds: list[str] | None,
    given: dict[str, str | None],
) -> Iterator[tuple[Audit, Search, tzinfo | None]]:
    """The trail, a search of it that has been checked, and the site's time zone."""
    from heartlatch.store.audit import Search

    with options.open_store(state, config) as store:
        records, zone = store if local else store.primary, store.calendar().timezone
        # Loading the configuration is slow, and a daemon that has run has declared the same.
        loaded = options.loaded_config(state, config) if given["door"] or not zone else None
        zone = zone or (loaded.timezone if loaded and not store.site else None)
        search = Search.parse(given | {"event_type": ",".join(kinds or ())}, zone)
        yield (
            records.audit,
            records.checked(search, loaded.doors if loaded else (), store.account_names()),
            zone,
        )
