"""Who may open which door now, and who could on a past day."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime
from functools import cached_property
from itertools import groupby, islice
from typing import NamedTuple

import sqlalchemy as sa

from heartlatch.access.events import Payload
from heartlatch.access.names import EVERYONE, fold, plain
from heartlatch.access.permissions import AllowEntry, Period, Permission, allow_entries, permission
from heartlatch.access.revocations import digest
from heartlatch.access.rules import Policy, Rules
from heartlatch.errors import NotFoundError
from heartlatch.store import history, schema
from heartlatch.store.door_rules import (
    FORMER_NAME,
    calendar_from,
    doors_from,
    names_by_digest,
    with_digests,
    with_names,
)
from heartlatch.store.records import Records
from heartlatch.store.roster import ambiguous_names


class Question(NamedTuple):
    """A door, a person's name or id, and a day or a minute in the site's time. None means any, or now."""

    door: str | None = None
    person: str | None = None
    on: date | None = None


class AccessReport:
    """The answer to a question. A permission is worked out only when it is read, so one page of them is quick.

    `known` has everyone, if they are in memory already. `undeclared` has the settings of a configuration, which
    count if no daemon has declared any.
    """

    def __init__(
        self,
        records: Records,
        question: Question,
        *,
        known: Rules | None = None,
        undeclared: Payload | None = None,
    ) -> None:
        door, who, on = self._question = question
        self._records = records
        with records.database.reading() as connection:
            settings, self._names = records.door_rules.settings(connection), names_by_digest(connection)
            if who or not known:
                profiles = records.profiles
                listings = [profiles.find(connection, who)] if who else profiles.everyone(connection)
                people = {one.person.id: one.person for one in listings}
                unenrolled = {one.person.id for one in listings if not one.entries}
                known = Rules(people, ambiguous=ambiguous_names(people.values()), unenrolled=unenrolled)
        if not any(key.startswith("doors.") for key in settings):
            if on or not doors_from(undeclared or {}):
                raise NotFoundError("No daemon has declared a door yet. Start one with `heartlatch run`.")
            settings, self._names = with_digests(undeclared or {})
        self._history = (
            history.past(records, known, settings, on, who and next(iter(known.people)))
            if on
            else history.present(known, settings)
        )
        self._ambiguous = ambiguous_names(self._history.at_first()) if on else known.ambiguous
        doors = sorted({one for _, then in self._history.settings for one in _door_ids(then)})
        if door and door not in doors:
            when = "then" if on else "now"
            raise NotFoundError(f"There is no door {door!r}. The doors {when}: {', '.join(doors) or 'none'}.")
        self.today = datetime.now(calendar_from(settings).timezone).date()
        self._doors = [door] if door else doors
        self.caveats = self._history.caveats + ["No door's rules are on record for that time."] * (not doors)

    def __iter__(self) -> Iterator[Permission]:
        """Every permission, by door and then by name."""
        return filter(None, (self._permission(*pair) for pair in self._pairs()))

    def whole(self) -> list[Permission]:
        """Every permission, in the order in which a program would sort doors and names."""
        return sorted(self, key=lambda one: (one["door"], one["person"]))

    def page(self, offset: int, limit: int) -> tuple[list[Permission], bool]:
        """Up to `limit` permissions, and whether there is another page."""
        pairs = [*islice(self._pairs(), offset, offset + limit + 1)]
        return [*filter(None, (self._permission(*pair) for pair in pairs[:limit]))], len(pairs) > limit

    def allow_list(self, door: str) -> list[AllowEntry]:
        """A door's list, as it last was in the period."""
        _, (rules, policy) = self._policies(door)[0]
        return allow_entries(rules, policy)

    def _pairs(self) -> Iterator[tuple[str, history.Versions[tuple[Rules, Policy]], str]]:
        """Each door with its policies, and the id of each person whom its list may mean."""
        for door in self._doors:
            policies = self._policies(door)
            names = {fold(entry.who) for _, (_, policy) in policies for entry in policy.allow}
            for person_id in self._bearers(names):
                yield door, policies, person_id

    def _bearers(self, names: set[str]) -> list[str]:
        """The ids, by name, of the people who had one of these folded names as their own or as a group's."""
        if self._question.person:
            return [*self._history.known.people]
        query = sa.select(schema.memberships.c.person).where(schema.memberships.c.folded.in_(names))
        with self._records.database.reading() as connection:
            members = set(connection.scalars(query).all())
        found = [
            (name, id_)
            for name, id_, folded in self._unchanged
            if id_ in members or folded in names or EVERYONE in names
        ]
        found += [(name, id_) for name, id_, theirs in self._changed if not names.isdisjoint(theirs)]
        return [id_ for _, id_ in sorted(found)]

    def _permission(
        self, door: str, policies: history.Versions[tuple[Rules, Policy]], person_id: str
    ) -> Permission | None:
        """The latest that admits the person, or else the latest. A door's report has only those whom it lists."""
        latest = None
        for during, (rules, policy) in policies:
            for part, (person, enrolled) in self._history.versions(person_id):
                period = during.overlap(part)
                if period and (self._question.person or rules.allowances(person, policy.allow)):
                    theirs = rules if enrolled else replace(rules, unenrolled={person_id})
                    if (found := permission(theirs, person, door, policy, period))["allowed"]:
                        return found
                    latest = latest or found
        return latest

    def _policies(self, door: str) -> history.Versions[tuple[Rules, Policy]]:
        """A door's policy and calendar, for as long as each pair lasted."""

        def own(version: tuple[Period, Payload]) -> Payload:
            return {
                key: value
                for key, value in version[1].items()
                if key.startswith(f"doors.{door}.") or not key.startswith("doors.")
            }

        policies = []
        for settings, versions in groupby(self._history.settings, own):
            if policy := doors_from(with_names(settings, self._name)).get(door):
                periods = [period for period, _ in versions]
                rules = Rules(calendar=calendar_from(settings), ambiguous=self._ambiguous)
                policies.append((Period(periods[-1].start, periods[0].end), (rules, policy)))
        return policies

    def _name(self, key: str) -> str:
        """A list may hold a name that was given up, which someone had then or has taken since."""
        return self._names.get(key) or self._borne.get(key, FORMER_NAME)

    @cached_property
    def _borne(self) -> dict[str, str]:
        """The names of the people and their groups, by their digests."""
        versions = (one for id_ in self._history.known.people for one in self._history.versions(id_))
        return {digest(name): name for name in _names(versions)}

    @cached_property
    def _unchanged(self) -> list[tuple[str, str, str]]:
        """The plain name, the id and the folded name of each person who is still as they were."""
        people, changed, columns = self._history.known.people, self._history.changed, schema.people.c
        with self._records.database.reading() as connection:
            rows = connection.execute(sa.select(columns.plain, columns.id, columns.folded)).all()
        return [(name, id_, folded) for name, id_, folded in rows if id_ in people and id_ not in changed]

    @cached_property
    def _changed(self) -> list[tuple[str, str, set[str]]]:
        """The plain name, the id and the folded names of each of the others, whom the store's index does not fit."""
        return [
            (plain(versions[0][1].person.name), id_, {EVERYONE, *map(fold, _names(versions))})
            for id_, versions in self._history.changed.items()
            if versions
        ]


def _names(versions: Iterable[tuple[Period, history.Member]]) -> set[str]:
    return {name for _, (person, _) in versions for name in (person.name, *person.groups)}


def declared_doors(records: Records) -> list[str]:
    """The doors of every daemon, in order."""
    with records.database.reading() as connection:
        return _door_ids(records.door_rules.settings(connection))


def _door_ids(settings: Payload) -> list[str]:
    return sorted(
        key.split(".")[1] for key in settings if key.startswith("doors.") and key.endswith(".allow")
    )
