"""`heartlatch enroll`."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.batch import lead_field, lead_note
from heartlatch.cli.output import BAD_INPUT, progress_bar, remark, result, tracked
from heartlatch.daemon.web.client import call
from heartlatch.errors import AnotherHeartError, EnrolmentError, HeartlatchError
from heartlatch.models.choice import DEFAULT_MATCHER

if TYPE_CHECKING:
    from heartlatch.drivers.recordings import Recording
    from heartlatch.store import Store
    from heartlatch.store.allow_lists import Approval
    from heartlatch.store.people import Enrolled

    Source = str | Path | Recording


def enroll(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="The person.")] = None,
    recordings: Annotated[
        list[str] | None, typer.Argument(metavar="RECORDING...", help="From one sitting.")
    ] = None,
    sensor: Annotated[
        str | None, typer.Option(metavar="ID", help="Record live, through the running daemon.")
    ] = None,
    synthetic: Annotated[
        int | None, typer.Option(metavar="SEED", min=0, help="Enrol this synthetic person, for a test door.")
    ] = None,
    seconds: Annotated[
        float, typer.Option(min=15, max=300, help="How long to record, live or synthetic.")
    ] = 50,
    folder: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="Enrol one person for each subfolder.")
    ] = None,
    badges: options.Badges = None,
    groups: options.Groups = None,
    employee_number: options.EmployeeNumber = None,
    valid_from: options.Limit = None,
    valid_until: options.Limit = None,
    replace: Annotated[bool, typer.Option("--replace", help="Drop their earlier enrolments.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Add the heartbeat even if it is clearly someone else's.")
    ] = False,
    consent: options.Consent = None,
    yes: options.Yes = False,
    rate: options.Rate = None,
    channel: options.Lead = None,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Enrol a person, or add an enrolment to one. 15 s of signal is enough; 50 s is advised."""
    sources = [bool(recordings), bool(sensor), synthetic is not None, bool(folder)]
    if sources.count(True) != 1 or (name is None) != bool(folder):
        raise typer.BadParameter(
            "give NAME RECORDING..., NAME --sensor ID, NAME --synthetic SEED, or --from DIR"
        )
    if folder and (badges or employee_number):
        raise typer.BadParameter("a badge or an employee number belongs to one person")
    given = options.given_fields(
        badges=badges,
        groups=groups,
        employee_number=employee_number,
        valid_from=valid_from,
        valid_until=valid_until,
        consent=consent,
    )
    profile = {key: value for key, value in given.items() if value}
    if sensor:
        request = {
            "person": {"name": name, **profile},
            "seconds": seconds,
            "replace": replace,
            "force": force,
        }
        home = options.state_folder(state, config)
        outcomes = [
            options.confirming(lambda sure: _live(home, sensor, request | {"confirm": sure}), yes=yes)
        ]
    else:
        from heartlatch.drivers.recordings import folders_of_people

        people: Mapping[str, Sequence[Source]] = (
            folders_of_people(folder) if folder else {name or "": recordings or []}
        )
        if synthetic is not None:
            from heartlatch.simulator import SyntheticPerson

            people = {name or "": [SyntheticPerson(synthetic).record(seconds)]}
        if not people:
            raise EnrolmentError(
                f"{folder} has no subfolders. Put each person's recordings in one, named after them."
            )
        with options.open_store(state, config) as store:
            approval = options.approval(state, config, confirmed=yes)
            outcomes = _from_files(
                store, people, profile, rate, channel, approval, replace=replace, force=force
            )
    for outcome in outcomes:
        _report(outcome, as_json=as_json)
    refused = sum("error" in outcome for outcome in outcomes)
    if folder:
        remark(f"Enrolled {len(outcomes) - refused} of {len(outcomes)} people.")
    raise typer.Exit(BAD_INPUT if refused else 0)


def _from_files(
    store: Store,
    people: Mapping[str, Sequence[Source]],
    profile: Mapping[str, object],
    rate: float | None,
    channel: str | None,
    approval: Approval,
    *,
    replace: bool,
    force: bool,
) -> list[dict[str, Any]]:
    from heartlatch.access.people import Person
    from heartlatch.access.playback import MAX_BEATS, TrackedRecording, enrol_on, track_sitting
    from heartlatch.drivers.recordings import stream
    from heartlatch.store.roster import Roster

    leads: defaultdict[str, list[str]] = defaultdict(list)  # by person

    def track(name: str, source: Source) -> TrackedRecording:
        if not isinstance(source, str | Path):
            return track_sitting([source.samples], source.rate)
        recording = stream(source, rate, channel)
        leads[name].append(recording.lead)
        sitting = track_sitting(recording.blocks(), recording.rate)
        if len(sitting.frames) >= MAX_BEATS:
            remark(f"note: {source}: only the first {sitting.seconds / 60:.0f} minutes are needed.")
        return sitting

    def enrol(name: str, paths: Sequence[Source]) -> Enrolled:
        person = Person.parse({"name": name, **profile})
        sittings = [track(name, one) for one in paths]
        save = partial(
            store.people.enrol, person, enrol_on(sittings, "file"), user_name(), replace=replace, force=force
        )
        heard, flawed = [one.frames for one in sittings], [frame for one in sittings for frame in one.flawed]
        return options.confirming(
            lambda sure: save(
                heard=heard, flawed=flawed, approval=dataclasses.replace(approval, confirmed=sure)
            ),
            yes=approval.confirmed,
        )

    outcomes: list[Enrolled | dict[str, Any]] = []
    for name, paths in tracked(people.items(), "people"):
        try:
            outcomes.append(enrol(name, paths))
        except HeartlatchError as error:
            outcomes.append(_refusal(name, error))
    store.catch_up()
    snapshot = Roster(store, DEFAULT_MATCHER.build()).snapshot
    groups = {group for one in outcomes if not isinstance(one, dict) for group in one.person.groups}
    questions = store.people.questions(groups, approval) if "groups" in profile else []
    return [
        (one if isinstance(one, dict) else snapshot.outcome(one, questions))
        | {"lead": lead_field(*leads[name])}
        for name, one in zip(people, outcomes, strict=True)
    ]


def _live(state: Path, sensor: str, request: Mapping[str, Any]) -> dict[str, Any]:
    remark(f"Hold both electrodes of sensor {sensor}, and keep still for {request['seconds']:.0f} s.")
    with progress_bar() as bar:
        task, told = bar.add_task("", total=request["seconds"]), set[int]()

        def show(step: Mapping[str, Any]) -> None:
            news = step["advice"] or (f"{step['beats']} beats" if step["contact"] else "Waiting for a touch.")
            bar.update(task, completed=step["seconds"], description=news)
            if bar.disable and (fifth := int(step["seconds"] // 5)) not in told:
                told.add(fifth)
                remark(f"{step['seconds']:.0f} of {step['of']:.0f} s: {news}")

        try:
            return dict(call(state, "POST", f"sensors/{quote(sensor, safe='')}/enrol", request, show))
        except AnotherHeartError as error:
            return _refusal(request["person"]["name"], error)


def _refusal(name: str, error: HeartlatchError) -> dict[str, Any]:
    advice = " If it is another person, choose another name. If you are sure that it is not, add --force."
    return {"person": name, "error": f"{error}{advice if isinstance(error, AnotherHeartError) else ''}"}


def _report(outcome: Mapping[str, Any], *, as_json: bool) -> None:
    name, lead = outcome["person"], lead_note(outcome.get("lead"))
    if "error" in outcome:
        remark(f"error: {name} was not enrolled. {outcome['error']}{lead}")
        if as_json:
            result(outcome, "", as_json=True)
        return
    result(outcome, f"Enrolled {name} on {outcome['beats']} beats.{lead}", as_json=as_json)
    if outcome["unlike_earlier"]:
        remark(
            f"warning: this heartbeat is unlike {name}'s earlier enrolments, and both now open their doors. "
            "If it is another person's, remove it with `people show` and `people drop`."
        )
    for advice in outcome["advice"]:
        remark(f"warning: {name}: {advice}")
    if outcome["lookalikes"]:
        remark(
            f"warning: {name} is too close to {', '.join(outcome['lookalikes'])} to be told apart by ECG alone. "
            "If they are different people, give them badges."
        )
