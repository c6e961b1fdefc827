"""The record of what happened, and the clock that dates it."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import Any, Literal, NewType
from uuid import uuid4

from heartlatch.access.people import Person

SCHEMA = 1
SECONDS_STEP = 5  # a decision takes a few beats, so a finer duration would give away the heart rate

type Payload = dict[str, Any]
"""An event as JSON carries it."""


class EventType(StrEnum):
    """What kind of thing has happened."""

    GRANT = auto()
    DENY = auto()
    EXIT = auto()
    UNLOCK = auto()
    OUTPUT = auto()
    ALARM = auto()
    ALARM_CLEARED = auto()
    ADMIN = auto()


class Reason(StrEnum):
    """Why a door opened or stayed locked. docs/mqtt.md explains each one."""

    MATCH = auto()
    BUTTON = auto()
    OPERATOR = auto()
    # The heartbeat
    NO_MATCH = auto()
    POOR_SIGNAL = auto()
    REPLAY = auto()
    # The badge
    NO_BADGE = auto()
    UNKNOWN_BADGE = auto()
    TIMEOUT = auto()
    INTERRUPTED = auto()
    # The rules
    SUSPENDED = auto()
    NOT_ALLOWED = auto()
    CLOCK = auto()
    NOT_YET_VALID = auto()
    EXPIRED = auto()
    SCHEDULE = auto()
    LOCKED_OUT = auto()
    LOCKDOWN = auto()
    # The host
    ENROLLING = auto()
    STOPPING = auto()
    OVERLOAD = auto()
    STORE_ERROR = auto()
    AUDIT_FAILED = auto()
    ERROR = auto()


class Alarm(StrEnum):
    """What needs an operator's attention."""

    FORCED = auto()
    HELD_OPEN = auto()
    LOCKDOWN = auto()
    AUDIT_FAILED = auto()
    NOT_OPENED = auto()
    # These concern a whole host, and all its doors show them.
    ROLLED_BACK = auto()
    STORE_REPLACED = auto()
    KEY_MISSING = auto()
    SITE_ROLLED_BACK = auto()
    RULES_TOO_OLD = auto()
    DOORS_UNSERVED = auto()


OutputReason = NewType("OutputReason", str)
"""A reason that comes from one of a door's outputs: its receipt, or the alarm `<output>_failed`."""

AdminAct = Literal[
    "create", "enrol", "adapt", "change", "drop", "erase", "trial", "record", "export_person", "export_audit",
    "lockdown", "lockdown_ended", "trust_clock", "reload", "calibrate", "prune", "backup", "restore", "readmit",
    "login", "login_failed", "logout", "set_account", "remove_account",
    "join", "leave", "recover", "forget_host", "publish_rules",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Moment:
    """The present time. `tick` is the monotonic clock in seconds, for durations. Only the calendar uses `wall`."""

    tick: float
    wall: datetime
    trusted: bool = True  # whether the wall clock can be believed


def timestamp(time: datetime) -> str:
    """UTC to the millisecond, in a form that sorts as text."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(frozen=True, slots=True)
class Event:
    """A decision, an alarm or an admin act. It has no field for a score, a waveform or a heart rate."""

    event_type: EventType
    reason: Reason | Alarm | AdminAct | OutputReason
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


def admin_act(
    reason: AdminAct, actor: str, *, person: Person | None = None, detail: str | None = None
) -> Event:
    """A change that someone is making now."""
    return Event(EventType.ADMIN, reason, datetime.now(UTC), person=person, detail=detail, actor=actor)
