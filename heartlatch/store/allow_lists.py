"""Which names the doors' allow lists hold, so that no change of a name alters a list's meaning unnoticed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TypedDict

import sqlalchemy as sa

from heartlatch.access.names import EVERYONE, fold, plain
from heartlatch.access.people import Person
from heartlatch.access.revocations import Kind, digest
from heartlatch.errors import UnconfirmedError
from heartlatch.store.door_rules import DoorRules, doors_from, names_by_digest
from heartlatch.store.profiles import batches
from heartlatch.store.revocations import Revocations
from heartlatch.store.schema import people

_MOST_DOORS = _MOST_SENTENCES = 10  # that a message names
_MOST_QUESTIONS = 20

type Lists = Mapping[str, Collection[str]]
"""The names in each door's `allow`."""


@dataclass(frozen=True, slots=True)
class Approval:
    """What the operator has confirmed, and the lists in their configuration, which no daemon may have seen yet."""

    confirmed: bool = False
    lists: Lists = field(default_factory=dict)


UNCONFIRMED = Approval()


class KnownGroup(TypedDict):
    """A group, how many people are in it, and the doors that list it."""

    name: str
    members: int
    doors: list[str]


class AllowLists:
    """Reads the lists that daemons have declared. The methods join their caller's transaction."""

    def __init__(self, door_rules: DoorRules, revocations: Revocations) -> None:
        self.door_rules, self._revocations = door_rules, revocations

    def check(
        self,
        connection: sa.Connection,
        changes: Iterable[tuple[Person | None, Person | None]],
        approval: Approval,
    ) -> None:
        """Refuse changes that alter whom a list means, unless they are confirmed."""
        if not approval.confirmed and (said := [*self.consequences(connection, changes, approval)]):
            raise UnconfirmedError(" ".join([*dict.fromkeys(said)][:_MOST_SENTENCES]))

    def consequences(
        self,
        connection: sa.Connection,
        changes: Iterable[tuple[Person | None, Person | None]],
        approval: Approval,
    ) -> Iterator[str]:
        """Say how people's changes would alter whom a list means. Each has a before and an after, or None."""
        listed, given_up = self._listed(connection, approval), self._given_up(connection)
        for before, after in changes if listed else ():
            old, new = (person and fold(person.name) for person in (before, after))
            if before and old != new and (doors := listed.get(digest(before.name))):
                loses = (
                    "They would lose that access"
                    if after
                    else "It would mean whoever is given that name next"
                )
                yield f"{before.name!r} is in the allow list of {_named(doors)}. {loses}."
            if not after:
                continue
            gained = {*after.groups} - {*(before.groups if before else ())}
            for name in sorted(gained | ({after.name} if old != new else set())):
                if not (doors := listed.get(digest(name))):
                    continue
                if given_up[digest(name)] - {after.id}:
                    yield (
                        f"{name!r} was someone else's name, and is still in the allow list of {_named(doors)}. "
                        "This person would inherit that access."
                    )
                elif before and name not in gained:
                    yield f"{name!r} is in the allow list of {_named(doors)}. They would gain that access."

    def former_names(self, connection: sa.Connection, names: Mapping[str, str]) -> list[str]:
        """Takes names with the ids of their bearers, and returns those that someone else has given up."""
        given_up = self._given_up(connection)
        return [name for name, bearer in names.items() if given_up[digest(name)] - {bearer}]

    def questions(
        self, connection: sa.Connection, groups: Iterable[str], known: Collection[str], approval: Approval
    ) -> list[str]:
        """Question those of some groups that no door lists, and that are not among the `known` ones of others."""
        listed, questions = self._listed(connection, approval), []
        lonely = sorted(group for group in {*groups} if group not in known and digest(group) not in listed)
        usual = [*{*(name for names in approval.lists.values() for name in names), *known}]
        for group in lonely[:_MOST_QUESTIONS]:
            guess = "".join(f" Did you mean {name!r}?" for name in get_close_matches(group, usual, 1))
            questions.append(f"No door lists the group {group!r}, and nobody else is in it.{guess}")
        return questions

    def groups(self, connection: sa.Connection, members: Mapping[str, int]) -> list[KnownGroup]:
        """The groups that have these numbers of `members`, and the listed names that are nobody's own."""
        listed, names = self._listed(connection, UNCONFIRMED), names_by_digest(connection)
        taken = {*map(digest, (EVERYONE, *members)), *self._given_up(connection)}
        spare = {fold(names[key]): names[key] for key in listed.keys() & names.keys() - taken}
        for some in batches([*spare]):
            for folded in connection.scalars(sa.select(people.c.folded).where(people.c.folded.in_(some))):
                spare.pop(folded, None)
        return [
            {"name": name, "members": members.get(name, 0), "doors": sorted(listed.get(digest(name), ()))}
            for name in sorted([*members, *spare.values()], key=plain)
        ]

    def _given_up(self, connection: sa.Connection) -> defaultdict[str, set[str | None]]:
        """Who has given up each name, by its digest."""
        given_up = defaultdict[str, set[str | None]](set)
        for one in self._revocations.in_force(connection, Kind.NAME):
            given_up[one.value].add(one.person_id)
        return given_up

    def _listed(self, connection: sa.Connection, approval: Approval) -> dict[str, set[str]]:
        """The doors that list each name, by its digest."""
        listed: dict[str, set[str]] = {}
        for door, policy in doors_from(self.door_rules.settings(connection)).items():
            for entry in policy.entries:
                listed.setdefault(entry.who, set()).add(door)
        for door, names in approval.lists.items():
            for name in names:
                listed.setdefault(digest(name), set()).add(door)
        return listed


def _named(doors: Collection[str]) -> str:
    more = f" and {len(doors) - _MOST_DOORS} more" if len(doors) > _MOST_DOORS else ""
    return ", ".join(f"door {door}" for door in sorted(doors)[:_MOST_DOORS]) + more
