"""The record of what happened, and the clock that dates it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import Annotated, Any, Literal, NewType, NotRequired, TypedDict
from uuid import uuid4

from pydantic import Field, with_config

from heartlatch.access.people import Person

SCHEMA = 1
SECONDS_STEP = 5  # a decision takes a few beats, so a finer duration would give away the heart rate

type Payload = dict[str, Any]
"""A JSON object, such as an event."""

Timestamp = Annotated[str, Field(json_schema_extra={"format": "date-time"})]

documented = with_config(use_attribute_docstrings=True)
"""Marks a type that is published as a JSON Schema, in which its docstrings are the descriptions."""


class EventType(StrEnum):
    """What kind of thing has happened."""

    GRANT = auto()
    DENY = auto()
    EXIT = auto()
    UNLOCK = auto()
    HOLD = auto()
    HOLD_ENDED = auto()
    OUTPUT = auto()
    ALARM = auto()
    ALARM_CLEARED = auto()
    ADMIN = auto()


class Reason(StrEnum):
    """Why a door opened or stayed locked. docs/mqtt.md explains each one."""

    MATCH = auto()
    PIN = auto()
    BUTTON = auto()
    OPERATOR = auto()
    # The heartbeat
    NO_MATCH = auto()
    POOR_SIGNAL = auto()
    REPLAY = auto()
    NOT_ENROLLED = auto()
    # The badge
    NO_BADGE = auto()
    UNKNOWN_BADGE = auto()
    LOST_BADGE = auto()
    WRONG_PIN = auto()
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
    EMERGENCY = auto()
    LOST_BADGE = auto()
    LOCKED_OUT = auto()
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
    BROKER_REFUSES = auto()


OutputReason = NewType("OutputReason", str)
"""A reason that comes from one of a door's outputs: its receipt, or the alarm `<output>_failed`."""

AdminAct = Literal[
    "create", "add", "enrol", "adapt", "change", "drop", "erase", "import", "clear_lockout", "read_badge",
    "trial", "record", "export_person", "export_audit", "export_access", "rules", "hold", "release", "acknowledge",
    "lockdown", "lockdown_ended", "trust_clock", "reload", "calibrate", "prune", "backup", "restore", "readmit",
    "rotate_key", "login", "login_failed", "logout", "set_account", "remove_account",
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


@documented
class Change(TypedDict):
    """The value of one field before and after an admin act."""

    old: Any
    new: Any


type Changes = dict[str, Change]


def changes_between(old: Mapping[str, object], new: Mapping[str, object]) -> Changes:
    """The fields that differ. One that is missing counts as null."""
    return {
        key: {"old": old.get(key), "new": new.get(key)}
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    }


@documented
class EventMessage(TypedDict):
    """The record of a decision, an alarm or an admin act. It may arrive twice, and must never drive a lock."""

    schema: int
    """The version of this format, which is 1."""
    id: str
    """A UUID, which stays the same if the event is sent again."""
    time: Timestamp
    """When it happened."""
    event_type: EventType
    """What kind of thing has happened."""
    door: str | None
    """The door's id. It is null for an admin act, and for an alarm about the store."""
    sensor: str | None
    """The sensor's id, for a grant or a deny."""
    person: str | None
    """The name of the person whom a heartbeat has shown, or whom an admin act concerns."""
    person_id: str | None
    """Their id, which never changes."""
    reason: Reason | Alarm | AdminAct | Annotated[str, Field(pattern=r"^(credential_sent|\w+_failed)$")]
    """Why it happened, or which alarm or admin act it is."""
    beats: None
    """Always null, since it would give away the heart rate."""
    seconds: int | None
    """The length of the attempt, rounded up to a multiple of 5."""
    claim: NotRequired[str]
    """On a deny or an alarm, the name of the person whose badge was shown."""
    claim_id: NotRequired[str]
    """Their id."""
    detail: NotRequired[str]
    """A sentence for a person to read."""
    actor: NotRequired[str]
    """Who gave the command."""
    changes: NotRequired[dict[str, Change]]
    """For an admin act, each field that it changed."""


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
    changes: Changes | None = None
    badge: str | None = field(default=None, repr=False)  # that was shown; only for the door's outputs
    id: str = field(default_factory=lambda: str(uuid4()))

    def payload(self) -> Payload:
        """The event as it is audited and published."""
        message: EventMessage = {
            "schema": SCHEMA,
            "id": self.id,
            "time": timestamp(self.time),
            "event_type": self.event_type,
            "door": self.door,
            "sensor": self.sensor,
            "person": self.person.name if self.person else None,
            "person_id": self.person.id if self.person else None,
            "reason": self.reason,
            "beats": None,
            "seconds": self.seconds,
        }
        if self.claim:
            message["claim"], message["claim_id"] = self.claim.name, self.claim.id
        if self.detail:
            message["detail"] = self.detail
        if self.actor:
            message["actor"] = self.actor
        if self.changes is not None:
            message["changes"] = self.changes
        return dict(message)


def coarse(seconds: float) -> int:
    """The duration of an attempt as an event may give it, which is rounded up."""
    return SECONDS_STEP * math.ceil(seconds / SECONDS_STEP)


def admin_act(
    reason: AdminAct,
    actor: str,
    *,
    person: Person | None = None,
    detail: str | None = None,
    changes: Changes | None = None,
) -> Event:
    """A change that someone is making now."""
    now = datetime.now(UTC)
    return Event(EventType.ADMIN, reason, now, person=person, detail=detail, actor=actor, changes=changes)
