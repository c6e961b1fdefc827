"""`heartlatch people`."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from heartlatch.actors import user_name
from heartlatch.cli import badges as badge_commands
from heartlatch.cli import importing, options
from heartlatch.cli.output import remark, result, table

app = typer.Typer(cls=options.ListByDefault, help="List, add, import, change, suspend and erase people.")
app.command("import")(importing.import_)
app.add_typer(badge_commands.app, name="badge")

_COLUMNS = ("name", "badges", "pin", "groups", "suspended", "valid_from", "valid_until", "enrolments")


@app.command("list")
def list_(
    text: Annotated[
        str, typer.Argument(help="Part of a name, or a badge, a group or an employee number.")
    ] = "",
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """List people."""
    with options.open_store(state, config) as store:
        listings = store.people.search(text)
    rows = [listing.payload() for listing in listings]
    for row in () if as_json else rows:
        row["enrolments"] = len(row["enrolments"])
        row["badges"] += [f"{badge} (lost)" for badge in row["lost_badges"]]
        row["pin"] = f"until {row['pin_until']}" if row["pin_until"] else row["pin"]
    table(rows, _COLUMNS, as_json=as_json)


@app.command()
def show(
    name: options.NameArgument,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """List a person's enrolments, and the history of their consent."""
    with options.open_store(state, config) as store:
        person = store.people.get(name).payload()
    table(person["enrolments"], ("id", "created", "sensor", "beats", "adapted"), as_json=as_json)
    if person["consents"] and not as_json:
        typer.echo()
        rows = [entry | {"consent": entry["text"] or "withdrawn"} for entry in person["consents"]]
        table(rows, ("time", "actor", "consent"), as_json=False)


@app.command()
def add(
    name: options.NameArgument,
    badges: options.Badges = None,
    groups: options.Groups = None,
    employee_number: options.EmployeeNumber = None,
    valid_from: options.Limit = None,
    valid_until: options.Limit = None,
    pin: Annotated[
        bool, typer.Option("--pin", help="Give them a random PIN, which is shown this once.")
    ] = False,
    yes: options.Yes = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Add a person without a heartbeat, such as a visitor, or a new hire who will enrol later."""
    from heartlatch.access.pins import new_pin

    fields = options.given_fields(
        name=name,
        badges=badges,
        groups=groups,
        employee_number=employee_number,
        valid_from=valid_from,
        valid_until=valid_until,
        pin=new_pin() if pin else None,
    )
    _save(None, fields, "Added", state, config, as_json, yes, show_pin=True)


@app.command("set")
def set_(
    name: options.NameArgument,
    rename: Annotated[str | None, typer.Option(metavar="NAME", help="Their new name.")] = None,
    badges: options.Badges = None,
    groups: options.Groups = None,
    employee_number: options.EmployeeNumber = None,
    valid_from: options.Limit = None,
    valid_until: options.Limit = None,
    pin_until: options.Limit = None,
    consent: options.Consent = None,
    yes: options.Yes = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Change a person. The badges and groups given replace their old ones, and "" clears a value."""
    changes = options.given_fields(
        name=rename,
        badges=badges,
        groups=groups,
        employee_number=employee_number,
        valid_from=valid_from,
        valid_until=valid_until,
        pin_until=pin_until,
        consent=consent,
    )
    if not changes:
        raise typer.BadParameter("say what to change")
    _save(name, changes, "Changed", state, config, as_json, yes)


@app.command()
def pin(
    name: options.NameArgument,
    until: options.Limit = None,
    choose: Annotated[
        bool, typer.Option("--choose", help="Ask for it, or read it from standard input.")
    ] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take their PIN away.")] = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Give a person a new random PIN, with which their badge opens the doors that take PINs."""
    from heartlatch.access.pins import new_pin

    if remove and (choose or until):
        raise typer.BadParameter("it goes with no other option", param_hint="--remove")
    digits = None if remove else options.read_secret("PIN") if choose else new_pin()
    _save(
        name,
        {"pin": digits, "pin_until": until or None},
        "Changed",
        state,
        config,
        as_json,
        show_pin=not choose,
    )


@app.command("clear-lockout")
def clear_lockout(
    name: options.NameArgument,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Let a person's badges be tried again, after too many failures."""
    with options.open_store(state, config, create=False) as store:
        listing = store.people.clear_lockout(name, user_name())
        store.catch_up()
    result(listing.payload(), f"Cleared the failures of {listing.person.name}.", as_json=as_json)


@app.command()
def export(
    name: options.NameArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A new file. Default: standard output."),
    ] = None,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Write all that is kept of a person as JSON, their heartbeats included."""
    from heartlatch.access.events import admin_act
    from heartlatch.store.dossier import dossier

    with options.open_store(state, config, create=False) as store:
        listing = store.people.get(name)
        store.audit.record([admin_act("export_person", user_name(), person=listing.person)])
        if not output:
            sys.stdout.writelines(dossier(store.primary, listing))
            return
        with open(output, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.writelines(dossier(store.primary, listing))
    result({"exported": str(output)}, f"Wrote {output}. It holds health data.", as_json=as_json)


@app.command()
def suspend(
    name: options.NameArgument,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Keep a person out of every door."""
    _save(name, {"suspended": True}, "Suspended", state, config, as_json)


@app.command()
def resume(
    name: options.NameArgument,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """End a suspension."""
    _save(name, {"suspended": False}, "Resumed", state, config, as_json)


@app.command()
def drop(
    name: options.NameArgument,
    enrolment: Annotated[str | None, typer.Argument(metavar="[ID]", help="From `people show`.")] = None,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Remove all that doors have learned and, given its ID, a supervised enrolment; or one that was learned."""
    with options.open_store(state, config) as store:
        count = store.people.drop(name, enrolment, user_name())
        store.catch_up()
    result({"name": name, "dropped": count}, f"Dropped {count} of {name}'s enrolments.", as_json=as_json)


@app.command()
def erase(
    name: options.NameArgument,
    yes: options.Yes = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Remove a person, their name and all their biometric data, for good."""
    options.confirm(f"Erase {name!r} for good?", yes=yes)
    with options.open_store(state, config) as store:
        person = options.confirming(
            lambda sure: store.people.erase(
                name, user_name(), options.approval(state, config, confirmed=sure)
            ),
            yes=yes,
        )
        store.catch_up()
    text = f"Erased {person.name}. Backups that you have made still hold them, though no restore readmits them unasked."
    result({"name": person.name, "erased": True}, text, as_json=as_json)


def _save(
    name: str | None,
    fields: dict[str, object],
    done: str,
    state: options.State,
    config: options.ConfigFile,
    as_json: bool,
    yes: bool = False,
    show_pin: bool = False,
) -> None:
    """Change the person who has this name, or with None add one."""
    with options.open_store(state, config) as store:
        save = store.people.add if name is None else partial(store.people.change, name)
        listing = options.confirming(
            lambda sure: save(fields, user_name(), options.approval(state, config, confirmed=sure)), yes=yes
        )
        groups = listing.person.groups if "groups" in fields else ()
        warnings = store.people.questions(groups, options.approval(state, config, confirmed=yes))
        warnings += store.people.pin_warnings(listing.person) if fields.get("pin") else []
        store.catch_up()
    shown = {"new_pin": fields["pin"]} if show_pin and fields.get("pin") else {}
    text = f"{done} {listing.person.name}." + "".join(f" Their PIN is {digits}." for digits in shown.values())
    result(listing.payload() | shown, text, as_json=as_json)
    for warning in warnings:
        remark(f"warning: {warning}")
