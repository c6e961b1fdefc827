"""The interface of the outputs that move a door's lock."""

from collections.abc import Mapping
from typing import Protocol

from heartlatch.access.messages import Relock, Unlock
from heartlatch.drivers.door.osdp import OsdpOutput
from heartlatch.errors import LinkError


class Output(Protocol):
    """One way to move a door's lock. A failure is a `LinkError`."""

    async def unlock(self, command: Unlock, /) -> str | None:
        """Open now, or raise. A returned word goes into the audit trail."""

    async def lock(self) -> None:
        """Lock now. An output that only passes the command on has nothing to do."""


def locks(outputs: Mapping[str, object]) -> list[str]:
    """The names of the outputs that can open with no badge, which are all but the access panels."""
    return [name for name, output in outputs.items() if not isinstance(output, OsdpOutput)]


def recipients(outputs: Mapping[str, object], command: Unlock | Relock) -> list[str]:
    """The names of the outputs that a command goes to. A panel gets no unlock that is not a person's."""
    return locks(outputs) if isinstance(command, Unlock) and not command.person else [*outputs]


def require_lock(door: str, outputs: Mapping[str, object]) -> None:
    """Raise if an operator cannot open this door."""
    if outputs and not locks(outputs):
        raise LinkError(
            f"The only output of {door} is an access panel, which takes nothing but badges. Open the door at the panel."
        )
