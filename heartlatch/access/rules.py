"""Who may pass a door, and when."""

from bisect import bisect
from collections.abc import Container, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, model_validator

from heartlatch.access.events import Alarm, Moment, Reason
from heartlatch.access.names import EVERYONE, fold
from heartlatch.access.people import Person
from heartlatch.access.schedule import Span, closing_time
from heartlatch.access.validity import end_of, has_passed, start_of
from heartlatch.models.matcher import IDENTIFY_FALSE_ACCEPT, Question
from heartlatch.settings import Settings

_Span = Annotated[Span, PlainValidator(Span.parse), PlainSerializer(lambda span: span.text)]
_Rate = Annotated[float, Field(ge=1e-9, le=0.1)]

Mode = Literal["identify", "verify", "either"]


class Allowance(Settings):
    """A group, a person or everyone, at all hours or on a schedule."""

    who: str
    schedule: str | None = None


class HoldOpen(Allowance):
    """The hours for which a door stays unlocked, once one of these people has been admitted in them."""

    schedule: str
    who: str = EVERYONE


class Policy(Settings):
    """How one door decides."""

    sensor: str
    allow: tuple[
        Annotated[Allowance, BeforeValidator(lambda a: {"who": a} if isinstance(a, str) else a)], ...
    ]
    mode: Mode = "verify"
    false_accept: _Rate | None = None
    false_accept_alone: _Rate | None = None  # of an "either" door, for a touch without a badge
    pin: bool = False
    hold_open: HoldOpen | None = None
    badge_seconds: float = Field(20, ge=1, le=120)  # from the badge to the decision
    unlock_seconds: float = Field(5, gt=0, le=60)
    held_open_seconds: float = Field(30, gt=0, le=3600)
    lockout: bool = True
    replay_guard: bool = True
    adapt: bool = True

    @property
    def entries(self) -> list[Allowance]:
        """Every entry that names someone."""
        return [*self.allow, *filter(None, [self.hold_open])]

    @property
    def rate_alone(self) -> float | None:
        """The false-accept rate of a touch without a badge. Unless it is stated, a badge's rate never loosens it."""
        if self.mode != "either":
            return self.false_accept
        return self.false_accept_alone or min(self.false_accept or 1, IDENTIFY_FALSE_ACCEPT)

    @property
    def loosest_rate(self) -> float:
        """The highest false-accept rate that is stated, or else 0."""
        return max(self.false_accept or 0, self.false_accept_alone or 0)

    @model_validator(mode="after")
    def _fits_its_mode(self) -> Self:
        if self.false_accept_alone and self.mode != "either":
            raise ValueError('false_accept_alone is only for mode = "either"; use false_accept')
        if self.pin and self.mode == "identify":
            raise ValueError('a PIN follows a badge, so pin needs mode = "verify" or "either"')
        if self.pin and not self.lockout:
            raise ValueError("without a lockout a PIN could be guessed; remove lockout = false")
        return self


class Calendar(Settings):
    """The site's time zone (by default the host's), its holidays and its named schedules."""

    timezone: ZoneInfo | None = None
    holidays: frozenset[date] = frozenset()
    schedules: dict[str, tuple[_Span, ...]] = Field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Hold:
    """A door is to stay unlocked until a time."""

    id: str
    until: datetime
    scheduled: bool  # by the door's `hold_open`, and not by an operator


@dataclass(frozen=True)
class Rules:
    """Everything that a host knows and its doors decide by, at one moment. A door keeps no copy of any of it."""

    people: Mapping[str, Person] = field(default_factory=dict)  # by id
    badges: Mapping[str, Person] = field(default_factory=dict)  # by number, the lost ones too
    calendar: Calendar = field(default_factory=Calendar)
    lockdowns: frozenset[str] = frozenset()  # doors, or "*" for all
    # Folded names that mean several people or groups, and must be spelled exactly.
    ambiguous: Container[str] = ()
    alarms: Mapping[Alarm, str] = field(default_factory=dict)  # of the host, each with what to do about it
    current: bool = True  # whether all this is surely up to date
    fewest_frames: int = 1  # on which the matcher can give an early verdict
    unenrolled: Container[str] = ()  # the ids of the people who have no heartbeat enrolled
    holds: Mapping[str, Hold] = field(default_factory=dict)  # by door
    _admissible: dict[Hashable, frozenset[str]] = field(default_factory=dict, init=False, compare=False)

    def in_lockdown(self, door: str) -> bool:
        """Whether a door admits nobody."""
        return not self.lockdowns.isdisjoint(("*", door))

    def question(self, policy: Policy, now: Moment, claim: str | None) -> Question:
        """What to ask the matcher: whether this is the badge's holder, or else who of those who may come in."""
        if claim:
            return Question(claim, policy.false_accept)
        return Question(None, policy.rate_alone, self.admissible(policy, now))

    def admissible(self, policy: Policy, now: Moment) -> frozenset[str]:
        """The ids of the people whose heartbeat a door with this policy would admit now."""
        local = self._local(now)
        in_force = tuple(self._closing_time(one.schedule, local) for one in policy.allow if one.schedule)
        readings = local.replace(tzinfo=None), local.replace(tzinfo=None) + timedelta(hours=local.fold)
        passed = tuple(bisect(self._limits, reading) for reading in readings)
        if (key := (policy.allow, tuple(map(bool, in_force)), passed, now.trusted)) not in self._admissible:
            people = (one for one in self.people.values() if one.id not in self.unenrolled)
            self._admissible[key] = frozenset(one.id for one in people if not self.refusal(one, policy, now))
        return self._admissible[key]

    def allowances(self, person: Person, entries: Iterable[Allowance]) -> list[Allowance]:
        """The entries of an allow list that mean this person."""
        names = {EVERYONE, person.name, *person.groups}
        folded = {key for key in map(fold, names) if key not in self.ambiguous}
        return [one for one in entries if one.who in names or fold(one.who) in folded]

    def refusal(self, person: Person, policy: Policy, now: Moment) -> Reason | None:
        """The reason why this person may not pass a door with this policy now, if there is one."""
        schedules = [one.schedule for one in self.allowances(person, policy.allow)]
        dated, local = person.valid_from or person.valid_until, self._local(now)
        obstacles = {
            Reason.SUSPENDED: person.suspended,
            Reason.NOT_ALLOWED: not schedules,
            Reason.CLOCK: not now.trusted and (dated or None not in schedules),
            Reason.NOT_YET_VALID: dated and local.replace(tzinfo=None) < start_of(person.valid_from),
            Reason.EXPIRED: dated and has_passed(person.valid_until, local),
            Reason.SCHEDULE: all(name and not self._closing_time(name, local) for name in schedules),
            Reason.NOT_ENROLLED: person.id in self.unenrolled and not self.takes_pin(person, policy, now),
        }
        return next((reason for reason, applies in obstacles.items() if applies), None)

    def takes_pin(self, person: Person, policy: Policy, now: Moment) -> bool:
        """Whether a door with this policy takes this person's PIN now."""
        in_time = not person.pin_until or (now.trusted and not has_passed(person.pin_until, self._local(now)))
        return bool(policy.pin and person.pin_hash and in_time)

    def hold_earned(self, person: Person, policy: Policy, now: Moment) -> datetime | None:
        """Until when a door is to stay unlocked, now that it has admitted this person."""
        hours = policy.hold_open
        if not (hours and now.trusted and self.allowances(person, [hours])):
            return None
        closing = self._closing_time(hours.schedule, self._local(now))
        return closing and closing.replace(tzinfo=self.calendar.timezone).astimezone(UTC)

    def hold_obstacle(self, door: str, policy: Policy, now: Moment) -> Reason | None:
        """The reason why a door is not to be held open now, if there is one."""
        hold, hours = self.holds.get(door), policy.hold_open
        if self.in_lockdown(door) or not hold:
            return Reason.LOCKDOWN if self.in_lockdown(door) else Reason.OPERATOR
        in_hours = hours and self._closing_time(hours.schedule, self._local(now))
        obstacles = {
            Reason.STORE_ERROR: not self.current,
            Reason.CLOCK: not now.trusted,
            Reason.EXPIRED: now.wall >= hold.until or (hold.scheduled and not in_hours),
        }
        return next((reason for reason, applies in obstacles.items() if applies), None)

    @cached_property
    def _limits(self) -> list[datetime]:
        """Every time at which someone's validity starts or ends, in order."""
        people = self.people.values()
        return sorted(
            {start_of(one.valid_from) for one in people} | {end_of(one.valid_until) for one in people}
        )

    def _local(self, now: Moment) -> datetime:
        return now.wall.astimezone(self.calendar.timezone)

    def _closing_time(self, schedule: str, local: datetime) -> datetime | None:
        return closing_time(self.calendar.schedules.get(schedule, ()), local, self.calendar.holidays)
