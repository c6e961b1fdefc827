"""The record of what happened, and the clock that dates it."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from heartlatch.access.people import Person

SCHEMA = 1
SECONDS_STEP = 5  # a decision takes a few beats, so a finer duration would give away the heart rate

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
    person: Person | None = None
    claim: Person | None = None  # whose badge it was, where no heartbeat has confirmed that
    seconds: int | None = None  # from `coarse`
    detail: str | None = None
    actor: str | None = None  # who did an admin act
    id: str = field(default_factory=lambda: str(uuid4()))

    def payload(self) -> Payload:
        """The event as it is audited and published."""
        claim = {"claim": self.claim.name, "claim_id": self.claim.id} if self.claim else {}
        extras = claim | {"detail": self.detail, "actor": self.actor}
        return {
            "schema": SCHEMA,
            "id": self.id,
            "time": timestamp(self.time),
            "event_type": self.event_type,
            "door": self.door,
            "sensor": self.sensor,
            "person": self.person and self.person.name,
            "person_id": self.person and self.person.id,
            "reason": self.reason,
            "beats": None,
            "seconds": self.seconds,
        } | {key: value for key, value in extras.items() if value}


def coarse(seconds: float) -> int:
    """The duration of an attempt as an event may give it, which is rounded up."""
    return SECONDS_STEP * math.ceil(seconds / SECONDS_STEP)


def admin_act(reason: str, actor: str, *, person: Person | None = None, detail: str | None = None) -> Event:
    """A change that someone is making now."""
    return Event("admin", reason, datetime.now(UTC), person=person, detail=detail, actor=actor)
