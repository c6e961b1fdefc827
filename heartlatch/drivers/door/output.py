"""What moves a lock."""

from typing import Protocol

from heartlatch.access.messages import Unlock


class Output(Protocol):
    """One way to move a door's lock. A failure is a `LinkError`."""

    async def unlock(self, command: Unlock, /) -> str | None:
        """Open now, or raise. Any word that comes back is put on record."""

    async def lock(self) -> None:
        """Lock now. An output that only passes the command on has nothing to do."""
