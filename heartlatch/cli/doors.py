"""`heartlatch doors`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.output import BAD_INPUT, complain, result, table
from heartlatch.daemon.web.client import call, call_now
from heartlatch.errors import HeartlatchError, LinkError, StoreError

app = typer.Typer(cls=options.ListByDefault, help="See, unlock and lock down doors.")

DoorOrAll = Annotated[str, typer.Argument(metavar="[DOOR]", help="Default: every door.", show_default=False)]


@app.command("list")
def list_(
    state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """Show the running daemon's doors."""
    doors = call(options.state_folder(state, config), "GET", "doors")
    table(doors, ("door", "mode", "prompt", "lock", "open", "alarms"), as_json=as_json)


@app.command()
def unlock(
    door: Annotated[str, typer.Argument(metavar="DOOR")],
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Unlock a door for its usual time."""
    event = call_now(options.state_folder(state, config), "POST", f"doors/{quote(door, safe='')}/unlock")
    result(event, f"Unlocked {door}.", as_json=as_json)


@app.command()
def lockdown(
    door: DoorOrAll = "*",
    end: Annotated[bool, typer.Option("--end", help="End it instead.")] = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Admit nobody until further notice. It outlasts a restart."""
    folder = options.state_folder(state, config)
    if door == "*":
        doors = _lock_down_all(folder, end=end)
    else:  # through the daemon, which knows if the name is mistyped
        doors = _ask_daemon(folder, f"doors/{quote(door, safe='')}/lockdown", end=end)
    text = f"In lockdown: {'every door' if '*' in doors else ', '.join(doors) or 'no door'}."
    result({"lockdowns": doors}, text, as_json=as_json)


def _lock_down_all(folder: Path, *, end: bool) -> list[str]:
    """In the store, which needs no daemon; or through the daemon, which can unlock without the store's files."""
    try:
        store = options.open_store(folder, None, create=False)
    except StoreError as error:
        try:
            return _ask_daemon(folder, "lockdown", end=end)
        except LinkError:
            raise error from None
    with store:
        return store.lock_down("*", user_name(), on=not end)


def _ask_daemon(folder: Path, path: str, *, end: bool) -> list[str]:
    return list((call_now(folder, "DELETE", path) if end else call(folder, "PUT", path))["lockdowns"])


@app.command()
def acknowledge(
    state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """Clear the alarm that says that the store was put back from an older copy."""
    from heartlatch.access.events import Alarm

    with options.open_store(state, config, create=False) as store:
        store.set_alarm(Alarm.ROLLED_BACK, None, user_name())
    result({"acknowledged": "rolled_back"}, "The alarm rolled_back is cleared.", as_json=as_json)


@app.command("trust-clock")
def trust_clock(
    state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """Tell the daemon that this machine's time is right, after denies for `clock`."""
    answer = call(options.state_folder(state, config), "POST", "clock/trust")
    result(answer, f"Trusting that it is {answer['time']}.", as_json=as_json)


@app.command()
def relock(
    state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """Switch off the relays of a daemon that has ended. systemd runs this after every stop."""
    import asyncio

    from heartlatch.drivers.door.relays import noted_relays

    failed = False
    for relay in noted_relays(options.state_folder(state, config)):
        try:
            asyncio.run(relay.reset())
        except HeartlatchError as error:
            complain(error)
            failed = True
        else:
            keys = relay.model_dump(mode="json")
            result(keys, f"Switched off: {', '.join(f'{key} {keys[key]}' for key in keys)}", as_json=as_json)
    raise typer.Exit(BAD_INPUT if failed else 0)
