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
from heartlatch.store.audit import Audit, Search
from heartlatch.store.door_rules import calendar_from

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

    people: dict[str, Versions[Member]]  # by id
    settings: Versions[Payload]
    caveats: list[str] = field(default_factory=list)


def present(rules: Rules, settings: Payload) -> History:
    """How things stand now. Only the people are taken from the `rules`."""
    return _unchanged(rules, settings, Period(datetime.now(UTC), None))


def past(audit: Audit, rules: Rules, settings: Payload, on: date, *, everyone: bool) -> History:
    """How things stood on a day or at a minute of the site's time. `everyone` says that `rules` has all people."""
    zone = calendar_from(settings).timezone
    period = _period(on, zone)
    if timestamp(period.start) < (horizon := audit.pruned_before()):
        raise NotFoundError(
            f"The audit trail up to {_day(horizon, zone)} was pruned, so that is no longer known."
        )
    changes, caveats = defaultdict[str | None, list[tuple[datetime, Changes]]](list), dict[str, None]()
    for event in reversed([*audit.export(Search(("admin", "alarm"), since=period.start), names=False)]):
        if caveat := _caveat(event, rules, zone, everyone=everyone):
            caveats[caveat] = None
        if event.get("changes") and (event["reason"] in _OF_SETTINGS or event["person_id"] in rules.people):
            changes[event["person_id"]].append((datetime.fromisoformat(event["time"]), event["changes"]))
    people = _unchanged(rules, settings, period).people
    for person_id in filter(None, changes):
        fields = audited_fields(Listing(rules.people[person_id], []))
        fields |= {} if person_id in rules.unenrolled else {"enrolled": True}
        people[person_id] = [
            (part, _member(person_id, then))
            for part, then in _undone(fields, changes[person_id], period)
            if "name" in then
        ]
    return History(people, _undone(settings, changes[None], period), [*caveats])


def _unchanged(rules: Rules, settings: Payload, period: Period) -> History:
    people = {id_: [(period, Member(one, id_ not in rules.unenrolled))] for id_, one in rules.people.items()}
    return History(people, [(period, settings)])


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


def _caveat(event: Payload, rules: Rules, zone: tzinfo | None, *, everyone: bool) -> str | None:
    reason = event["reason"]
    if reason == "erase" and everyone:
        return f"Someone was erased on {_day(event['time'], zone)}, and is not shown."
    if reason in _GAPS:
        return f"On {_day(event['time'], zone)} {_GAPS[reason]}, so changes before that may be missing."
    if reason in {"enrol", "change"} and "changes" not in event and event["person_id"] in rules.people:
        return "Some changes since then were recorded by heartlatch 0.1.0, without their old values."
    return None


def _day(time: str, zone: tzinfo | None) -> date:
    return datetime.fromisoformat(time).astimezone(zone).date()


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
