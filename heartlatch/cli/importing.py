"""`heartlatch people import`."""

import gc
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.output import remark, table
from heartlatch.errors import ConfigError, FieldError

_MOST_WARNINGS = 30


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV or xlsx.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none.")] = False,
    suspend_missing: Annotated[
        bool, typer.Option("--suspend-missing", help="Suspend whoever the list lacks, but for visitors.")
    ] = False,
    expect_missing: Annotated[
        int | None,
        typer.Option(metavar="COUNT", min=0, help="How many that are. Needed if it is most people."),
    ] = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        typer.Option(help="How to read a date such as 03/04/2027."),
    ] = None,
    yes: options.Yes = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Make the people agree with a list. Columns: name, employee number, badge, groups, valid from, valid until."""
    from heartlatch.drivers.sheets import MAX_BYTES, read_people
    from heartlatch.store.importing import ImportOptions, PeopleImport

    gc.disable()  # which would walk every row again and again, and find no garbage
    if expect_missing is not None and not suspend_missing:
        raise typer.BadParameter("it goes with --suspend-missing", param_hint="--expect-missing")
    try:
        with file.open("rb") as stream:
            rows, warnings = read_people(stream.read(MAX_BYTES + 1), dates)
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from error
    except FieldError as error:
        raise ConfigError(
            f"{error}\nState the order with --dates day-first or --dates month-first."
        ) from error
    wanted = ImportOptions(suspend_missing, expect_missing, options.approval(state, config, confirmed=yes))
    with options.open_store(state, config) as store:
        report = (planned := PeopleImport(store.primary, rows, wanted)).report
        warnings += report["warnings"]
        if report["changes"] and not as_json:
            table(report["changes"], ("action", "row", "name", "detail"), as_json=False)
        for warning in warnings[:_MOST_WARNINGS]:
            remark(f"warning: {warning}")
        if report["needs_count"] and expect_missing is None:
            remark(f"If it is right to suspend so many, add --expect-missing {len(report['missing'])}.")
        if not dry_run:
            options.confirming(lambda sure: planned.apply(user_name(), confirmed=sure), yes=yes)
            store.catch_up()
    if as_json:
        table(report["changes"], (), as_json=True)
    counts = Counter(change["action"] for change in report["changes"])
    remark(
        f"{'Nothing was imported. It would be' if dry_run else 'Imported'}: {counts['add']} added, "
        f"{counts['change']} changed, {counts['suspend']} suspended, {report['unchanged']} unchanged."
    )
    if (missing := report["missing"]) and not suspend_missing:
        remark(
            f"The list lacks {len(missing)} people, such as {missing[0]}. --suspend-missing would suspend them."
        )
