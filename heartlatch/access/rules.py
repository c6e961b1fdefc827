"""Who may pass a door, and when."""

from collections.abc import Container
from datetime import date
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from heartlatch.access.events import Moment
from heartlatch.access.names import EVERYONE, fold
from heartlatch.access.people import Person
from heartlatch.access.schedule import Span, within
from heartlatch.settings import Settings

_Span = Annotated[Span, PlainValidator(Span.parse), PlainSerializer(lambda span: span.text)]


class Allowance(Settings):
    """A group, a person or everyone, at all hours or on a schedule."""

    who: str
    schedule: str | None = None


class Policy(Settings):
    """How one door decides."""

    sensor: str
    allow: tuple[
        Annotated[Allowance, BeforeValidator(lambda a: {"who": a} if isinstance(a, str) else a)], ...
    ]
    mode: Literal["identify", "verify"] = "verify"
    false_accept: float | None = Field(None, ge=1e-9, le=0.1)
    badge_seconds: float = Field(20, ge=1, le=120)  # from the badge to the decision
    unlock_seconds: float = Field(5, gt=0, le=60)
    held_open_seconds: float = Field(30, gt=0, le=3600)
    lockout: bool = True
    replay_guard: bool = True
    adapt: bool = True


class Calendar(Settings):
    """The site's time zone (by default the host's), its holidays and its named schedules."""

    timezone: ZoneInfo | None = None
    holidays: frozenset[date] = frozenset()
    schedules: dict[str, tuple[_Span, ...]] = Field(default_factory=dict)


def refusal(
    person: Person, policy: Policy, calendar: Calendar, now: Moment, ambiguous: Container[str] = ()
) -> str | None:
    """The reason why this person may not pass now, if there is one.

    A folded name that is `ambiguous` means more than one person or group, so it must be spelled exactly.
    """
    names = {EVERYONE, person.name, *person.groups}
    folded = {key for key in map(fold, names) if key not in ambiguous}
    schedules = [one.schedule for one in policy.allow if one.who in names or fold(one.who) in folded]
    dated = person.valid_from or person.valid_until
    local = now.wall.astimezone(calendar.timezone)
    spans = [span for schedule in schedules if schedule for span in calendar.schedules.get(schedule, ())]
    obstacles = {
        "suspended": person.suspended,
        "not_allowed": not schedules,
        "clock": not now.trusted and (dated or None not in schedules),
        "not_yet_valid": person.valid_from and local.date() < person.valid_from,
        "expired": person.valid_until and local.date() > person.valid_until,
        "schedule": None not in schedules and not within(spans, local, calendar.holidays),
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)
