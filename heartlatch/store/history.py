"""Who may open which door now, and who could on a past day.

The past is found by starting from the present, and undoing the changes in the audit trail one by one.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from heartlatch.access.changes import audited_fields
from heartlatch.access.events import Alarm, Payload, timestamp
from heartlatch.access.people import Person
from heartlatch.access.permissions import Period, Permission, permission
from heartlatch.access.revocations import digest
from heartlatch.access.rules import Calendar, Policy, Rules
from heartlatch.access.validity import parse_limit, start_of
from heartlatch.errors import ConfigError, NotFoundError
from heartlatch.store.audit import Search
from heartlatch.store.door_rules import calendar_from, doors_from, names_by_digest, with_digests, with_names
from heartlatch.store.records import Records
from heartlatch.store.roster import ambiguous_names

_INSTANT = timedelta(milliseconds=1)
_GAPS = {
    "restore": "a backup was restored",
    "join": "a host joined the site",
    "recover": "the site was put back from a dump",
    Alarm.ROLLED_BACK: "the store was put back from a copy",
}


class AccessReport(NamedTuple):
    """The permissions by door and name, and what may be missing from them."""

    permissions: list[Permission]
    caveats: list[str]


def access_report(
    records: Records, door: str | None, who: str | None, on: date | None, undeclared: Payload
) -> AccessReport:
    """Report on one door or person, or on all. `on` is a day or a minute in the site's time, and None is now.

    `undeclared` has the settings of a configuration, which count if no daemon has declared any.
    """
    with records.database.reading() as connection:
        settings = records.door_rules.settings(connection)
        names = names_by_digest(connection)
        listings = [records.profiles.find(connection, who)] if who else records.profiles.everyone(connection)
    if not any(key.startswith("doors.") for key in settings):
        if on or not doors_from(undeclared):
            raise NotFoundError("No daemon has declared a door yet. Start one with `heartlatch run`.")
        settings, names = with_digests(undeclared)
    state = _State(
        {one.person.id: audited_fields(one) for one in listings}, settings, names, door, everyone=not who
    )
    caveats = state.go_back(records, on) if on else []
    if not on:
        state.look(state.people, datetime.now(UTC), None)
    if door and door not in state.doors_seen:
        when = "then" if on else "now"
        raise NotFoundError(
            f"There is no door {door!r}. The doors {when}: {', '.join(sorted(state.doors_seen)) or 'none'}."
        )
    return AccessReport(sorted(state.found.values(), key=lambda one: (one["door"], one["person"])), caveats)


class _State:
    """The people's fields and the doors' settings at one time, and the permissions that were found so far."""

    def __init__(
        self,
        people: dict[str, Payload],
        settings: Payload,
        names: Mapping[str, str],
        door: str | None,
        *,
        everyone: bool,
    ) -> None:
        self.people, self._settings, self._names = people, settings, names
        self._door, self._everyone = door, everyone
        self.found: dict[tuple[str, str], Permission] = {}
        self.doors_seen: set[str] = set()

    def go_back(self, records: Records, on: date) -> list[str]:
        """Look at each state that a day has had, for as long as it lasted. Returns the caveats."""
        zone = calendar_from(self._settings).timezone
        if (
            not 2000 <= on.year <= datetime.now(UTC).year + 1
            or start_of(on).replace(tzinfo=zone).timestamp() > datetime.now(UTC).timestamp()
        ):
            raise ConfigError("Give a day in the past, or none for the present rules.")
        start = start_of(on).replace(tzinfo=zone).astimezone(UTC)
        length = _INSTANT if isinstance(on, datetime) else timedelta(days=1)
        end = (start_of(on) + length).replace(tzinfo=zone).astimezone(UTC)
        if timestamp(start) < (horizon := records.audit.pruned_before()):
            raise NotFoundError(f"The audit trail before {horizon} was pruned, so that is no longer known.")
        until = dict.fromkeys(self.people, end)  # when each one's present state ended
        caveats: dict[str, None] = {}
        for event in reversed([*records.audit.export(Search(("admin", "alarm"), since=start), names=False)]):
            time, person_id = datetime.fromisoformat(event["time"]), event["person_id"]
            if caveat := self._caveat(event):
                caveats[caveat] = None
            target = (
                self._settings
                if event["reason"] in {"rules", "publish_rules", "forget_host"}
                else self.people.get(person_id)
            )
            if target is None or not event.get("changes"):
                continue
            if time < end:
                affected = [person_id] if person_id else list(self.people)
                self._look_until(affected, time, until)
                until |= dict.fromkeys(affected, time)
            for key, change in event["changes"].items():
                target.pop(key, None)
                target |= {} if change["old"] is None else {key: change["old"]}
        self._look_until(self.people, start, until)
        return [*caveats] if self.doors_seen else [*caveats, "No door's rules are on record for that time."]

    def look(self, ids: Iterable[str], start: datetime, end: datetime | None) -> None:
        """Add these people's permissions. One that admits them prevails over one that does not."""
        people = {id_: _person(id_, self.people[id_]) for id_ in ids if "name" in self.people[id_]}
        calendar, doors = self._rules_for(people.values())
        unenrolled = {id_ for id_ in people if "enrolled" not in self.people[id_]}
        rules = Rules(
            people, calendar=calendar, ambiguous=ambiguous_names(people.values()), unenrolled=unenrolled
        )
        self.doors_seen |= doors.keys()
        for door, policy in doors.items():
            for person in people.values() if self._door in {None, door} else ():
                earlier = self.found.get((door, person.id))
                wanted = not self._everyone or rules.allowances(person, policy.allow)
                if wanted and not (earlier and earlier["allowed"]):
                    found = permission(rules, person, door, policy, Period(start, end))
                    self.found[door, person.id] = found if found["allowed"] else earlier or found

    def _look_until(self, ids: Iterable[str], start: datetime, until: Mapping[str, datetime]) -> None:
        by_end: dict[datetime, list[str]] = {}
        for person_id in ids:
            by_end.setdefault(until[person_id], []).append(person_id)
        for end, some in by_end.items() or [(start, [])]:
            self.look(some, start, end)

    def _rules_for(self, people: Collection[Person]) -> tuple[Calendar, dict[str, Policy]]:
        """A list may hold a name that was given up since, which these people still had."""
        theirs = {digest(name): name for one in people for name in (one.name, *one.groups)}
        text = json.dumps(
            with_names(self._settings, lambda key: self._names.get(key) or theirs.get(key, key))
        )
        return _parsed(text)

    def _caveat(self, event: Payload) -> str | None:
        reason, day = event["reason"], event["time"][:10]
        if reason == "erase" and self._everyone:
            return f"Someone was erased on {day}, and is not shown."
        if reason in _GAPS:
            return f"On {day} {_GAPS[reason]}, so changes before that may be missing."
        if reason in {"enrol", "change"} and "changes" not in event and event["person_id"] in self.people:
            return "Some changes since then were recorded by heartlatch 0.1.0, without their old values."
        return None


@lru_cache(maxsize=8)
def _parsed(settings: str) -> tuple[Calendar, dict[str, Policy]]:
    return calendar_from(json.loads(settings)), doors_from(json.loads(settings))


def _person(person_id: str, fields: Payload) -> Person:
    """As much of a person as the rules need. The trail has neither whole badge numbers nor PINs."""
    limits: Payload = {
        key: parse_limit(fields[key]) for key in ("valid_from", "valid_until", "pin_until") if key in fields
    }
    known = {key: fields[key] for key in ("name", "badges", "groups", "suspended") if key in fields}
    return Person.model_construct(
        id=person_id, pin_hash="set" if "pin" in fields else None, **known, **limits
    )
