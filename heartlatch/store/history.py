"""The people and the doors' settings as they were during a period.

The past is found by starting from the present, and undoing the changes in the audit trail one by one.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import NamedTuple

from heartlatch.access.changes import audited_fields
from heartlatch.access.events import Alarm, Changes, Payload, timestamp
from heartlatch.access.people import Listing, Person
from heartlatch.access.permissions import Period
from heartlatch.access.rules import Rules
from heartlatch.access.validity import parse_limit, start_of
from heartlatch.errors import ConfigError, NotFoundError
from heartlatch.store.door_rules import calendar_from
from heartlatch.store.recorded_changes import Recorded, recorded_since
from heartlatch.store.records import Records

_INSTANT = timedelta(milliseconds=1)
_OF_SETTINGS = {"rules", "publish_rules", "forget_host"}
_GAPS = {
    "restore": "a backup was restored",
    "join": "a host joined the site",
    "recover": "the site was put back from a dump",
    Alarm.ROLLED_BACK: "the store was put back from a copy",
}


class Member(NamedTuple):
    """A person, and whether they have a heartbeat enrolled."""

    person: Person
    enrolled: bool


type Versions[Value] = list[tuple[Period, Value]]
"""What something was during each part of a period, the latest first."""


@dataclass(slots=True)
class History:
    """What was in force during a period. In the settings, each `who` is a digest."""

    period: Period
    known: Rules  # has the people as they are now
    settings: Versions[Payload]
    changed: dict[str, Versions[Member]] = field(default_factory=dict)  # since the period began, by id
    caveats: list[str] = field(default_factory=list)

    def versions(self, person_id: str) -> Versions[Member]:
        """A person during the period. There is no version of someone who was added later."""
        if person_id in self.changed:
            return self.changed[person_id]
        return [(self.period, Member(self.known.people[person_id], person_id not in self.known.unenrolled))]

    def at_first(self) -> list[Person]:
        """Everyone, as they first were in the period."""
        unchanged = [one for id_, one in self.known.people.items() if id_ not in self.changed]
        return unchanged + [versions[-1][1].person for versions in self.changed.values() if versions]


def present(rules: Rules, settings: Payload) -> History:
    """How things stand now. Only the people are taken from the `rules`."""
    period = Period(datetime.now(UTC), None)
    return History(period, rules, [(period, settings)])


def past(records: Records, rules: Rules, settings: Payload, on: date, person_id: str | None) -> History:
    """How things stood on a day or at a minute of the site's time. With a `person_id`, `rules` has only that person."""
    zone = calendar_from(settings).timezone
    period = _period(on, zone)
    if timestamp(period.start) < (horizon := records.audit.pruned_before()):
        day = _day(datetime.fromisoformat(horizon), zone)
        raise NotFoundError(f"The audit trail up to {day} was pruned, so that is no longer known.")
    changes, caveats = defaultdict[str | None, list[tuple[datetime, Changes]]](list), dict[str, None]()
    for event in recorded_since(records, period.start, person_id):
        if caveat := _caveat(event, rules, zone):
            caveats[caveat] = None
        if event.changes and (event.reason in _OF_SETTINGS or event.person_id in rules.people):
            changes[event.person_id].append((event.time, event.changes))
    people: dict[str, Versions[Member]] = {}
    for id_ in filter(None, changes):
        fields = audited_fields(Listing(rules.people[id_], []))
        fields |= {} if id_ in rules.unenrolled else {"enrolled": True}
        versions = _undone(fields, changes[id_], period)
        people[id_] = [(part, _member(id_, then)) for part, then in versions if "name" in then]
    return History(period, rules, _undone(settings, changes[None], period), people, [*caveats])


def _period(on: date, zone: tzinfo | None) -> Period:
    now = datetime.now(UTC)
    if not 2000 <= on.year <= now.year + 1 or start_of(on).replace(tzinfo=zone).timestamp() > now.timestamp():
        raise ConfigError("Give a day in the past, or none for the present rules.")
    length = _INSTANT if isinstance(on, datetime) else timedelta(days=1)
    return Period(
        *(one.replace(tzinfo=zone).astimezone(UTC) for one in (start_of(on), start_of(on) + length))
    )


def _undone(fields: Payload, changes: list[tuple[datetime, Changes]], period: Period) -> Versions[Payload]:
    """Undo some changes, which come latest first, and keep each state that lasted for a part of the period."""
    versions: Versions[Payload] = []
    end = period.end or period.start
    for time, changed in [*changes, (period.start, {})]:
        if time < end:
            versions.append((Period(time, end), fields))
            end = time
        old = {key: change["old"] for key, change in changed.items()}
        fields = {key: value for key, value in (fields | old).items() if value is not None}
    return versions


def _caveat(event: Recorded, rules: Rules, zone: tzinfo | None) -> str | None:
    if event.reason == "erase":
        return f"Someone was erased on {_day(event.time, zone)}, and is not shown."
    if event.reason in _GAPS:
        return f"On {_day(event.time, zone)} {_GAPS[event.reason]}, so changes before that may be missing."
    if event.reason in {"enrol", "change"} and event.changes is None and event.person_id in rules.people:
        return "Some changes since then were recorded by heartlatch 0.1.0, without their old values."
    return None


def _day(time: datetime, zone: tzinfo | None) -> date:
    return time.astimezone(zone).date()


def _member(person_id: str, fields: Payload) -> Member:
    """As much of a person as the rules need. The trail has neither whole badge numbers nor PINs."""
    limits: Payload = {
        key: parse_limit(fields[key]) for key in ("valid_from", "valid_until", "pin_until") if key in fields
    }
    known = {key: fields[key] for key in ("name", "badges", "groups", "suspended") if key in fields}
    person = Person.model_construct(
        id=person_id, pin_hash="set" if "pin" in fields else None, **known, **limits
    )
    return Member(person, "enrolled" in fields)
