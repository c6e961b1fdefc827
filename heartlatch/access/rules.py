"""Who may pass a door, and when."""

from collections.abc import Container, Hashable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from heartlatch.access.events import Alarm, Moment, Reason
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


@dataclass(frozen=True, slots=True)
class Rules:
    """Everything that a host knows and its doors decide by, at one moment. A door keeps no copy of any of it."""

    people: Mapping[str, Person] = field(default_factory=dict)  # by id
    badges: Mapping[str, Person] = field(default_factory=dict)  # by number
    calendar: Calendar = field(default_factory=Calendar)
    lockdowns: frozenset[str] = frozenset()  # doors, or "*" for all
    # Folded names that mean several people or groups, and must be spelled exactly.
    ambiguous: Container[str] = ()
    alarms: Mapping[Alarm, str] = field(default_factory=dict)  # of the host, each with what to do about it
    current: bool = True  # whether all this is surely up to date
    fewest_frames: int = 1  # on which the matcher can give an early verdict
    _admissible: dict[Hashable, frozenset[str]] = field(default_factory=dict, init=False, compare=False)

    def in_lockdown(self, door: str) -> bool:
        """Whether a door admits nobody."""
        return not self.lockdowns.isdisjoint(("*", door))

    def admissible(self, policy: Policy, now: Moment) -> frozenset[str]:
        """The ids of the people whom a door with this policy would admit now."""
        calendar, local = self.calendar, now.wall.astimezone(self.calendar.timezone)
        in_force = tuple(
            within(calendar.schedules.get(one.schedule, ()), local, calendar.holidays)
            for one in policy.allow
            if one.schedule
        )
        if (key := (policy.allow, in_force, local.date(), now.trusted)) not in self._admissible:
            people = self.people.values()
            self._admissible[key] = frozenset(one.id for one in people if not self.refusal(one, policy, now))
        return self._admissible[key]

    def refusal(self, person: Person, policy: Policy, now: Moment) -> Reason | None:
        """The reason why this person may not pass a door with this policy now, if there is one."""
        names = {EVERYONE, person.name, *person.groups}
        folded = {key for key in map(fold, names) if key not in self.ambiguous}
        schedules = [one.schedule for one in policy.allow if one.who in names or fold(one.who) in folded]
        dated = person.valid_from or person.valid_until
        local = now.wall.astimezone(self.calendar.timezone)
        spans = [span for name in schedules if name for span in self.calendar.schedules.get(name, ())]
        obstacles = {
            Reason.SUSPENDED: person.suspended,
            Reason.NOT_ALLOWED: not schedules,
            Reason.CLOCK: not now.trusted and (dated or None not in schedules),
            Reason.NOT_YET_VALID: person.valid_from and local.date() < person.valid_from,
            Reason.EXPIRED: person.valid_until and local.date() > person.valid_until,
            Reason.SCHEDULE: None not in schedules and not within(spans, local, self.calendar.holidays),
        }
        return next((reason for reason, applies in obstacles.items() if applies), None)
