"""`heartlatch calibrate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from heartlatch.cli import options
from heartlatch.cli.evaluate import Jobs
from heartlatch.cli.output import remark, table, tracked

if TYPE_CHECKING:
    from heartlatch.models.enrolment import Enrolment
    from heartlatch.workers import Workers


def calibrate(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A subfolder for each person. Default: those who are enrolled."),
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the shipped thresholds.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the change, and store nothing.")] = False,
    rate: options.Rate = None,
    channel: options.Lead = None,
    jobs: Jobs = None,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Refit the thresholds on this site's own people and sensor. Running doors take them up at once."""
    from heartlatch.actors import user_name
    from heartlatch.evaluation.thresholds import changes, refit
    from heartlatch.store.calibration import store_calibration, stored_calibration
    from heartlatch.workers import Workers

    if reset and folder:
        raise typer.BadParameter("give a folder or --reset, not both")
    with options.open_store(state, config) as store:
        names = [listing.person.name for listing in store.people.search() if listing.entries]
        enrolled = {name: store.people.enrolments(name) for name in tracked(names, "enrolments")}
        people = _from_folder(folder, rate, channel, Workers(jobs, tracked)) if folder else enrolled
        site, doubles = (None, []) if reset else refit(people)
        if doubles:
            remark(f"warning: too close to tell apart, so they need a badge: {', '.join(doubles)}.")
        rows = changes(stored_calibration(store), site, enrolled or people) if people else []
        if not dry_run:
            store_calibration(store, site, user_name())
    if rows:
        table(rows, list(rows[0]), as_json=as_json)
    source = f"fitted to {site.people} people" if site else "the shipped ones"
    remark("Nothing was stored." if dry_run else f"The thresholds are now {source}.")


def _from_folder(
    folder: Path, rate: float | None, channel: str | None, workers: Workers
) -> Mapping[str, Sequence[Enrolment]]:
    from heartlatch.evaluation.cohort import enrol_people
    from heartlatch.evaluation.protocols import own_visits

    people = enrol_people(own_visits(folder, rate, channel), workers)
    for person in people:
        if trouble := " ".join(person.unreadable) or person.refusal:
            remark(f"warning: a visit of {person.name} was left out. {trouble}")
    return {person.name: person.enrolments for person in people if person.enrolments}
