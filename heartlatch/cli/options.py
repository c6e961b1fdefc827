"""The options that several commands share."""

import os
import sys
import tomllib
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from heartlatch.errors import ConfigError, StoreError, UnconfirmedError

if TYPE_CHECKING:
    from heartlatch.daemon.config import Config
    from heartlatch.store import Store
    from heartlatch.store.allow_lists import Approval


DEFAULT_CONFIG = Path("heartlatch.toml")
_SYSTEM_CONFIG = Path("/etc/heartlatch/heartlatch.toml")
_MAX_CONFIG_BYTES = 4 * 2**20

State = Annotated[
    Path | None, typer.Option("--state", metavar="DIR", help="The state folder; made if missing.")
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help=f"The configuration. Default: ./{DEFAULT_CONFIG}, else {_SYSTEM_CONFIG}.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Rate = Annotated[float | None, typer.Option(metavar="HZ", help="The sampling rate of files that state none.")]
Lead = Annotated[str | None, typer.Option(metavar="LEAD", help="The lead, by name or by number from 0.")]
NameArgument = Annotated[str, typer.Argument(metavar="NAME")]
Recordings = Annotated[list[str], typer.Argument(metavar="RECORDING...", help="WFDB records or text files.")]
DoorId = Annotated[str | None, typer.Option("--door", metavar="ID")]
Who = Annotated[str | None, typer.Option("--person", metavar="NAME")]
Badges = Annotated[
    list[str] | None, typer.Option("--badge", metavar="NUMBER", help="A badge of theirs; repeatable.")
]
EmployeeNumber = Annotated[str | None, typer.Option(metavar="NUMBER", help="By which an import knows them.")]
Limit = Annotated[
    str | None,
    typer.Option(metavar="DATE", help="A day, which counts too, or a minute such as 2027-03-01T17:30."),
]
Consent = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Record when and how they have agreed to be enrolled.")
]
Groups = Annotated[
    list[str] | None, typer.Option("--group", metavar="NAME", help="A group of theirs; repeatable.")
]


def config_file(given: Path | None) -> Path:
    """The configuration to use."""
    for file in (given, *filter(os.path.exists, (DEFAULT_CONFIG, _SYSTEM_CONFIG))):
        if file:
            return file
    raise ConfigError(
        "No configuration was found. Give --config FILE or --state DIR, or run `heartlatch init`."
    )


def state_folder(state: Path | None, config: Path | None) -> Path:
    """The state folder: the one given, or else the configuration's.

    Only that key is read. It is far quicker, and a slip elsewhere in the file must not stop a lockdown.
    """
    if state:
        return state
    file = config_file(config)
    with suppress(OSError, ValueError, KeyError, TypeError, RuntimeError):
        return file.absolute().parent / Path(_unchecked(file)["state"]).expanduser()
    from heartlatch.daemon.config import Config

    return Config.load(file).state  # which says what is wrong


def _unchecked(file: Path) -> dict[str, Any]:
    usable = file.is_file() and file.stat().st_size <= _MAX_CONFIG_BYTES
    return tomllib.loads(file.read_text("utf-8-sig")) if usable else {}


def loaded_config(state: Path | None, config: Path | None) -> Config | None:
    """The configuration, if that is where the store was found and it can be read."""
    from heartlatch.daemon.config import Config

    with suppress(ConfigError):
        return Config.load(config_file(config), read_keys=False) if config or not state else None
    return None


def given_fields(**fields: str | list[str] | None) -> dict[str, object]:
    """The fields of a person that options have given. An empty text clears one."""
    return {
        key: [*filter(None, value)] if isinstance(value, list) else value or None
        for key, value in fields.items()
        if value is not None
    }


def read_secret(name: str) -> str:
    """Ask for a password or a PIN, or read it from standard input."""
    if sys.stdin.isatty():
        return str(typer.prompt(name, hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.buffer.readline(4096).decode(errors="replace").rstrip("\r\n")


def approval(state: Path | None, config: Path | None, *, confirmed: bool) -> Approval:
    """The operator's answer, with the allow lists of the configuration if that is where the store was found."""
    from heartlatch.store.allow_lists import Approval

    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError):
        doors = _unchecked(config_file(config))["doors"] if config or not state else {}
        lists = {door: table.get("allow", ()) for door, table in doors.items()}
        names = {
            door: [str(one["who"] if isinstance(one, dict) else one) for one in lists[door]] for door in lists
        }
        return Approval(confirmed, names)
    return Approval(confirmed)


def open_store(state: Path | None, config: Path | None, *, create: bool = True) -> Store:
    """The store in that folder. Where a new, empty one would hide a mistyped path, `create` is false."""
    from heartlatch.store import Store
    from heartlatch.store.folder import DATABASE_FILE

    folder = state_folder(state, config)
    if not create and not (folder / DATABASE_FILE).exists():
        raise StoreError(f"There is no store in {folder}. Check the path.")
    return Store.open(folder)


class ListByDefault(TyperGroup):
    """A group that runs `list` when no command is named, and takes options before the name too."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:  # noqa: ANN401
        """Put the command first."""
        for place, (before, word) in enumerate(pairwise(["", *args])):
            if word in self.commands and (before == "--json" or not before.startswith("-") or "=" in before):
                return super().parse_args(ctx, [word, *args[:place], *args[place + 1 :]])
        return super().parse_args(ctx, args if {"-h", "--help"} & set(args) else ["list", *args])


def confirm(question: str, *, yes: bool) -> None:
    """Ask a person at a terminal before something that cannot be undone."""
    if not yes and sys.stdin.isatty():
        _insist(question)


def ask(question: str) -> bool:
    """Ask at the terminal. Typer's own prompt would write a space among the results."""
    typer.echo(f"{question} [y/N]: ", nl=False, err=True)
    return sys.stdin.readline().strip().lower() in {"y", "yes"}


def _insist(question: str) -> None:
    if not ask(question):
        raise typer.Abort


def confirming[Result](change: Callable[[bool], Result], *, yes: bool) -> Result:
    """Make a change, which is told whether it is confirmed. If it turns out to need that, say why and ask."""
    try:
        return change(yes)
    except UnconfirmedError as error:
        if not sys.stdin.isatty():
            raise UnconfirmedError(f"{error} If you mean that, add --yes.") from error
        _insist(f"{error} Go on?")
        return change(True)
