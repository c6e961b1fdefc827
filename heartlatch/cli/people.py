"""`heartlatch people`."""

from typing import Annotated

import typer

from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.output import result, table

app = typer.Typer(cls=options.ListByDefault, help="List, change, suspend and erase people.")

Day = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="This day counts too.")]

_COLUMNS = ("name", "badge", "groups", "suspended", "valid_from", "valid_until", "enrolments")


@app.command("list")
def list_(
    text: Annotated[str, typer.Argument(help="Part of a name, or a badge or a group.")] = "",
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """List people."""
    with options.open_store(state, config) as store:
        listings = store.people.search(text)
    rows = [
        listing.payload() | ({} if as_json else {"enrolments": len(listing.entries)}) for listing in listings
    ]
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


@app.command("set")
def set_(
    name: options.NameArgument,
    rename: Annotated[str | None, typer.Option(metavar="NAME", help="Their new name.")] = None,
    badge: options.Badge = None,
    groups: options.Groups = None,
    valid_from: Day = None,
    valid_until: Day = None,
    consent: options.Consent = None,
    yes: options.Yes = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Change a person. The groups given replace their old ones, and "" clears a value."""
    given = {
        "name": rename,
        "badge": badge,
        "valid_from": valid_from,
        "valid_until": valid_until,
        "consent": consent,
    }
    changes: dict[str, object] = {key: value or None for key, value in given.items() if value is not None}
    if groups:
        changes["groups"] = list(filter(None, groups))
    if not changes:
        raise typer.BadParameter("say what to change")
    _change(name, changes, "Changed", state, config, as_json, yes)


@app.command()
def suspend(
    name: options.NameArgument,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Keep a person out of every door."""
    _change(name, {"suspended": True}, "Suspended", state, config, as_json)


@app.command()
def resume(
    name: options.NameArgument,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """End a suspension."""
    _change(name, {"suspended": False}, "Resumed", state, config, as_json)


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


def _change(
    name: str,
    changes: dict[str, object],
    done: str,
    state: options.State,
    config: options.ConfigFile,
    as_json: bool,
    yes: bool = False,
) -> None:
    with options.open_store(state, config) as store:
        listing = options.confirming(
            lambda sure: store.people.change(
                name, changes, user_name(), options.approval(state, config, confirmed=sure)
            ),
            yes=yes,
        )
        store.catch_up()
    result(listing.payload(), f"{done} {listing.person.name}.", as_json=as_json)
