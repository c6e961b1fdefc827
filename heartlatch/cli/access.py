"""`heartlatch access`."""

import sys
from typing import Annotated

import typer

from heartlatch.cli import options
from heartlatch.cli.output import remark, table


def access(
    door: options.DoorId = None,
    person: options.Who = None,
    on: Annotated[
        str | None, typer.Option(metavar="DATE", help="Who could on this past day, or at this minute.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Say who may open a door, or which doors a person may open, and why."""
    from heartlatch.access.permissions import COLUMNS, as_cells
    from heartlatch.access.validity import parse_limit
    from heartlatch.store import export
    from heartlatch.store.access_report import AccessReport, Question
    from heartlatch.store.door_rules import calendar_settings, door_settings

    try:
        day = parse_limit(on) if on else None
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--on") from None
    settings = {}
    if loaded := options.loaded_config(state, config):
        settings = door_settings(loaded.doors) | calendar_settings(loaded.calendar.model_dump(mode="json"))
    with options.open_store(state, config, create=False) as store:
        report = AccessReport(store.primary, Question(door, person, day), undeclared=settings)
    permissions = report.whole()
    if as_csv and not as_json:
        sys.stdout.writelines(export.as_csv(map(as_cells, permissions), COLUMNS))
    else:
        table(
            permissions,
            ("door", "person", "allowed", "reason", "hours", "means", "valid_until"),
            as_json=as_json,
        )
    for caveat in report.caveats:
        remark(f"warning: {caveat}")
