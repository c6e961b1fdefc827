"""The interface of the outputs that move a door's lock."""

from typing import Protocol

from heartlatch.access.messages import Unlock


class Output(Protocol):
    """One way to move a door's lock. A failure is a `LinkError`."""

    async def unlock(self, command: Unlock, /) -> str | None:
        """Open now, or raise. A returned word goes into the audit trail."""

    async def lock(self) -> None:
        """Lock now. An output that only passes the command on has nothing to do."""
