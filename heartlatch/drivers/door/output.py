"""The unlock command, and the interface of the outputs that carry it out."""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from heartlatch.access.events import Payload, timestamp


@dataclass(frozen=True, slots=True)
class Unlock:
    """The command to open a door. Past its deadline it must be dropped, never delivered."""

    id: str  # of the event that permits it
    door: str
    seconds: float
    expires: datetime
    deadline: float  # the same moment, by `time.monotonic`
    person: str | None = None  # None for an exit request or an operator's unlock
    badge: str | None = None

    def payload(self) -> Payload:
        """The command as a remote lock receives it."""
        return {"id": self.id, "seconds": self.seconds, "expires": timestamp(self.expires)}


class Output(Protocol):
    """One way to move a door's lock. A failure is a `LinkError`."""

    async def unlock(self, command: Unlock, /) -> str | None:
        """Open now, or raise. A returned word goes into the audit trail."""

    async def lock(self) -> None:
        """Lock now. An output that only passes the command on has nothing to do."""
