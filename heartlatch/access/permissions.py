"""Who may open which door, and why."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple, TypedDict

from heartlatch.access.events import Moment, Reason, documented
from heartlatch.access.people import Person
from heartlatch.access.rules import Allowance, Policy, Rules
from heartlatch.access.validity import limit_text, start_of

_WORDS = {
    Reason.SUSPENDED: "suspended",
    Reason.NOT_ALLOWED: "not on the door's allow list",
    Reason.NOT_YET_VALID: "not yet valid",
    Reason.EXPIRED: "no longer valid",
    Reason.SCHEDULE: "outside their hours",
}
_NO_MEANS = "has nothing that this door takes"


@documented
class Permission(TypedDict):
    """Whether one person may open one door."""

    door: str
    person: str
    person_id: str
    allowed: bool
    reason: str
    """The entries of the door's allow list that admit them, or what keeps them out."""
    hours: str | None
    """Their hours at this door, if its list names them."""
    means: list[str]
    """What they can open it with."""
    valid_from: str | None
    valid_until: str | None


@documented
class AllowEntry(TypedDict):
    """One entry of a door's allow list."""

    who: str
    """A group, a person or everyone."""
    hours: str | None


class Period(NamedTuple):
    """Part of one day. With no end, it asks how things stand at the start, whatever hours someone has."""

    start: datetime
    end: datetime | None

    def overlap(self, other: Period) -> Period | None:
        """The part that two periods share, if there is one."""
        start, end = max(self.start, other.start), self.end and other.end and min(self.end, other.end)
        return Period(start, end) if not end or start < end else None


COLUMNS = tuple(Permission.__annotations__)


def as_cells(found: Permission) -> dict[str, object]:
    """A permission as a row of a spreadsheet."""
    return {**found, "allowed": "yes" if found["allowed"] else "no", "means": ", ".join(found["means"])}


def permission(rules: Rules, person: Person, door: str, policy: Policy, period: Period) -> Permission:
    """Whether a person is admitted at any time of a period."""
    start, end = period
    allowances, obstacle, means = rules.allowances(person, policy.allow), None, list[str]()
    for moment in _turning_points(rules, person, start, end) if allowances else [Moment(0, start)]:
        refusal, means = rules.refusal(person, policy, moment), _means(rules, person, policy, moment)
        if refusal is None or refusal is Reason.NOT_ENROLLED or (refusal is Reason.SCHEDULE and not end):
            obstacle = None if means else _NO_MEANS
        else:
            obstacle = _WORDS[refusal]
        if not obstacle:
            break
    return {
        "door": door,
        "person": person.name,
        "person_id": person.id,
        "allowed": not obstacle,
        "reason": obstacle or f"listed as {', '.join(dict.fromkeys(one.who for one in allowances))}",
        "hours": _hours(rules, allowances),
        "means": means,
        "valid_from": limit_text(person.valid_from) if person.valid_from else None,
        "valid_until": limit_text(person.valid_until) if person.valid_until else None,
    }


def allow_entries(rules: Rules, policy: Policy) -> list[AllowEntry]:
    """A door's allow list, with its hours in words."""
    return [{"who": one.who, "hours": _hours(rules, [one])} for one in policy.allow]


def _turning_points(rules: Rules, person: Person, start: datetime, end: datetime | None) -> Iterator[Moment]:
    """The start, and each later moment before the end at which an admission may begin."""
    yield Moment(0, start)
    if end:
        zone = rules.calendar.timezone
        midnight = datetime.combine(start.astimezone(zone), time())
        openings = {span.start for spans in rules.calendar.schedules.values() for span in spans}
        for reading in {start_of(person.valid_from), *(midnight + opening for opening in openings)}:
            if midnight <= reading < midnight + timedelta(days=1):  # noqa: SIM102
                if start < (moment := reading.replace(tzinfo=zone).astimezone(UTC)) < end:
                    yield Moment(0, moment)


def _means(rules: Rules, person: Person, policy: Policy, now: Moment) -> list[str]:
    heart, badge = person.id not in rules.unenrolled, person.badges and policy.mode != "identify"
    ways = {
        "heartbeat": heart and policy.mode != "verify",
        "badge and heartbeat": heart and badge,
        "badge and PIN": badge and rules.takes_pin(person, policy, now),
    }
    return [way for way, possible in ways.items() if possible]


def _hours(rules: Rules, allowances: Sequence[Allowance]) -> str | None:
    schedules = dict.fromkeys(one.schedule for one in allowances)
    return "always" if None in schedules else "; ".join(_spelt_out(rules, one) for one in schedules) or None


def _spelt_out(rules: Rules, schedule: str | None) -> str:
    spans = rules.calendar.schedules.get(schedule or "", ())
    return f"{schedule} ({', '.join(span.text for span in spans) or 'never'})"
