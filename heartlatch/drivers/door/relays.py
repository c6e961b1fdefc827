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
    if (relays := [output for output in outputs if isinstance(output, Relay)]) != noted_relays(
        state, lenient=True
    ):
        (draft := state / f"{_FILE}.new").write_bytes(_RELAYS.dump_json(relays))
        draft.rename(state / _FILE)


def noted_relays(state: Path, *, lenient: bool = False) -> list[Relay]:
    """The relays that the last daemon had."""
    try:
        return _RELAYS.validate_json((state / _FILE).read_bytes())
    except FileNotFoundError:
        return []
    except ValidationError as error:
        if lenient:
            return []
        raise StoreError(
            f"{state / _FILE} is damaged. Start the daemon, which switches its relays off."
        ) from error
