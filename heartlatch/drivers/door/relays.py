"""The relays of a running daemon, kept on file so that they can be switched off after it, however it ends."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from heartlatch.drivers.door.gpio import GpioRelay
from heartlatch.drivers.door.lcus import LcusRelay
from heartlatch.errors import StoreError

Relay = GpioRelay | LcusRelay

_FILE = "relays.json"
_RELAYS: TypeAdapter[list[Relay]] = TypeAdapter(list[Annotated[Relay, Field(discriminator="type")]])


def note_relays(state: Path, outputs: Iterable[object]) -> None:
    """List the relays among these outputs. The configuration cannot serve: it may have been edited since."""
    file, listing = state / _FILE, _RELAYS.dump_json([one for one in outputs if isinstance(one, Relay)])
    if listing != _listing(file):
        (draft := state / f"{_FILE}.new").write_bytes(listing)
        draft.rename(file)


def noted_relays(state: Path) -> list[Relay]:
    """The relays that the last daemon had."""
    try:
        return _RELAYS.validate_json(_listing(file := state / _FILE))
    except ValidationError as error:
        raise StoreError(f"{file} is damaged. Start the daemon, which switches its relays off.") from error


def _listing(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b"[]"
