"""The record of what happened, and the clock that dates it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

SCHEMA = 1

Payload = dict[str, Any]
"""An event as JSON carries it."""


@dataclass(frozen=True, slots=True)
class Moment:
    """The time, twice: durations use `tick`, which never steps, and only the calendar uses `wall`."""

    tick: float
    wall: datetime
    trusted: bool = True  # whether the wall clock can be believed


def timestamp(time: datetime) -> str:
    """UTC to the millisecond, in a form that sorts as text."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(frozen=True, slots=True)
class Event:
    """A decision, an alarm or an admin act. It has no field for a score, a waveform or a heart rate."""

    event_type: str
    reason: str
    time: datetime
    door: str | None = None
    sensor: str | None = None
    person: str | None = None
    claim: str | None = None  # whose badge it was, where no heartbeat has confirmed that
    beats: int | None = None
    seconds: float | None = None
    detail: str | None = None
    actor: str | None = None  # who did an admin act
    id: str = field(default_factory=lambda: str(uuid4()))

    def payload(self) -> Payload:
        """The event as it is audited and published."""
        extras = {"claim": self.claim, "detail": self.detail, "actor": self.actor}
        return {
            "schema": SCHEMA,
            "id": self.id,
            "time": timestamp(self.time),
            "event_type": self.event_type,
            "door": self.door,
            "sensor": self.sensor,
            "person": self.person,
            "reason": self.reason,
            "beats": self.beats,
            "seconds": None if self.seconds is None else round(self.seconds, 2),
        } | {key: value for key, value in extras.items() if value}


def admin_act(reason: str, actor: str, *, person: str | None = None, detail: str | None = None) -> Event:
    """A change that someone is making now."""
    return Event("admin", reason, datetime.now(UTC), person=person, detail=detail, actor=actor)
