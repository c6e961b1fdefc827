"""`heartlatch doors`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.output import BAD_INPUT, complain, result, table
from heartlatch.daemon.web.client import call, call_now
from heartlatch.errors import ConfigError, HeartlatchError, LinkError, NotFoundError, StoreError
from heartlatch.extras import require

if TYPE_CHECKING:
    from heartlatch.drivers.door.osdp import OsdpOutput, OsdpReader

app = typer.Typer(cls=options.ListByDefault, help="See, unlock, hold open and lock down doors.")

Door = Annotated[str, typer.Argument(metavar="DOOR")]
DoorOrAll = Annotated[str, typer.Argument(metavar="[DOOR]", help="Default: every door.", show_default=False)]
Serial = Annotated[Path | None, typer.Option(metavar="PORT", help="Which one, if the door has several.")]


@app.command("list")
def list_(
    state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """Show the running daemon's doors."""
    doors = call(options.state_folder(state, config), "GET", "doors")
    table(doors, ("door", "mode", "prompt", "lock", "held_until", "open", "alarms"), as_json=as_json)


@app.command()
def unlock(
    door: Door,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Unlock a door for its usual time."""
    event = call_now(options.state_folder(state, config), "POST", _path(door, "unlock"))
    result(event, f"Unlocked {door}.", as_json=as_json)


@app.command()
def hold(
    door: Door,
    until: Annotated[
        str, typer.Option(metavar="TIME", help="17:30 today, or 2027-03-01T17:30; the site's time.")
    ],
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Keep a door unlocked until a time. That outlasts a restart, and a lockdown ends it."""
    answer = call_now(options.state_folder(state, config), "PUT", _path(door, "hold"), {"until": until})
    result(answer, f"Holding {door} open until {until}.", as_json=as_json)


@app.command()
def release(
    door: Door, state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """End a door's hold before its time. This needs no daemon."""
    with options.open_store(state, config, create=False) as store:
        store.holds.release(door, user_name(), datetime.now(UTC))
    result({"released": door}, f"The hold of {door} has ended.", as_json=as_json)


@app.command("clear-lockout")
def clear_lockout(
    door: Door, state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """End a door's lockout of touches without a badge. For a badge, use `people clear-lockout`."""
    answer = call(options.state_folder(state, config), "DELETE", _path(door, "lockout"))
    left = (
        " A badge is still locked out: see `audit --type alarm`." if "locked_out" in answer["alarms"] else ""
    )
    result(answer, f"Cleared the failures at {door}.{left}", as_json=as_json)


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
    # A single door goes through the daemon, which knows if its name is mistyped.
    doors = (
        _lock_down_all(folder, end=end)
        if door == "*"
        else _ask_daemon(folder, _path(door, "lockdown"), end=end)
    )
    text = f"In lockdown: {'every door' if '*' in doors else ', '.join(doors) or 'no door'}."
    result({"lockdowns": doors}, text, as_json=as_json)


def _path(door: str, part: str) -> str:
    return f"doors/{quote(door, safe='')}/{part}"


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
    door: Annotated[str | None, typer.Argument(metavar="[DOOR]")] = None,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Clear a door's alarm for a lost badge or, with no door, the alarm that the store was put back from a copy."""
    if door:
        answer = call(options.state_folder(state, config), "DELETE", _path(door, "alarms/lost_badge"))
        result(answer, f"The alarm lost_badge is cleared at {door}.", as_json=as_json)
        return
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


@app.command("key-reader")
def key_reader(
    door: Door, serial: Serial = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """Give its key to an OSDP reader that is in install mode. Stop the daemon first."""
    import asyncio

    from heartlatch.drivers.door.osdp import OsdpReader

    reader = _osdp_device(config, door, serial, OsdpReader, "readers")
    asyncio.run(reader.give_key())
    text = f"The reader on {reader.serial} has connected with the key in {reader.key_file.file}."
    result({"door": door, "keyed": str(reader.serial)}, text, as_json=as_json)


@app.command("key-from-panel")
def key_from_panel(
    door: Door,
    serial: Serial = None,
    seconds: Annotated[int, typer.Option(min=1, max=3600, help="How long to wait.")] = 120,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Wait in install mode for an access panel to set its OSDP key. Stop the daemon first."""
    import asyncio

    from heartlatch.drivers.door.osdp import OsdpOutput

    panel, state = (
        _osdp_device(config, door, serial, OsdpOutput, "outputs"),
        options.state_folder(None, config),
    )
    asyncio.run(panel.take_key(state, seconds))
    text = f"The panel on {panel.serial} has connected with its new key, which is in {panel.panel_key(state).file}."
    result({"door": door, "keyed": str(panel.serial)}, text, as_json=as_json)


def _osdp_device[Device: OsdpReader | OsdpOutput](
    config: Path | None, door: str, serial: Path | None, kind: type[Device], key: str
) -> Device:
    """The one device of this kind that is meant. `key` is where a door's table lists them."""
    from heartlatch.daemon.config import Config

    require("osdp", "osdp")
    doors = Config.load(options.config_file(config)).doors
    if door not in doors:
        raise NotFoundError(f"There is no door {door!r}. The doors are: {', '.join(doors) or 'none'}.")
    devices = [one for one in doors[door].devices if isinstance(one, kind)]
    if not devices:
        raise ConfigError(f'doors.{door}.{key} has nothing with type = "osdp". Add it first.')
    meant = [one for one in devices if not serial or one.serial.resolve() == serial.resolve()]
    if len(meant) != 1:
        raise ConfigError(f"Give --serial with one of: {', '.join(str(one.serial) for one in devices)}.")
    return meant[0]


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
