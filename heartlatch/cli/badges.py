"""`heartlatch people badge`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.output import remark, result
from heartlatch.daemon.web.client import call

if TYPE_CHECKING:
    from heartlatch.access.people import BadgeState

app = typer.Typer(help="Give out a badge, report one lost, or take one back.", no_args_is_help=True)

Number = Annotated[str | None, typer.Argument(metavar="[NUMBER]", help="Not needed if they have only one.")]


@app.command()
def add(
    name: options.NameArgument,
    number: Annotated[str | None, typer.Argument(metavar="[NUMBER]")] = None,
    door: Annotated[
        str | None, typer.Option(metavar="ID", help="Take the number from this door's reader.")
    ] = None,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Give a person one more badge, or bring back one that was reported lost."""
    if (number is None) == (door is None):
        raise typer.BadParameter("give either NUMBER or --door ID")
    if door is not None:
        with options.open_store(state, config, create=False) as store:
            store.people.get(name)
        remark(f"Show the new badge at door {door} within a minute.")
        number = call(
            options.state_folder(state, config), "POST", f"doors/{quote(door, safe='')}/read-badge"
        )["badge"]
    _set(name, number, "held", "{name} has the badge {number}.", state, config, as_json)


@app.command()
def lost(
    name: options.NameArgument,
    number: Number = None,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Report a badge lost. It opens nothing, and raises an alarm when it is tried."""
    _set(name, number, "lost", "The badge {number} of {name} is reported lost.", state, config, as_json)


@app.command()
def remove(
    name: options.NameArgument,
    number: Number = None,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Take a badge back, so that it can be given to someone else."""
    _set(name, number, "returned", "{name} no longer has the badge {number}.", state, config, as_json)


def _set(
    name: str,
    number: str | None,
    becomes: BadgeState,
    text: str,
    state: Path | None,
    config: Path | None,
    as_json: bool,
) -> None:
    with options.open_store(state, config, create=False) as store:
        if number is None:
            if len(badges := store.people.get(name).person.badges) != 1:
                raise typer.BadParameter(f"say which badge; {name} has {', '.join(badges) or 'none'}")
            number = badges[0]
        listing = store.people.set_badge(name, number, becomes, user_name())
        store.catch_up()
    result(listing.payload(), text.format(name=listing.person.name, number=number), as_json=as_json)
