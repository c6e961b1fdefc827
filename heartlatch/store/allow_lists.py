"""Which names the doors' allow lists hold, so that no change of a name alters a list's meaning unnoticed."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from heartlatch.access.names import fold
from heartlatch.access.people import Person
from heartlatch.access.revocations import Kind, digest
from heartlatch.errors import UnconfirmedError
from heartlatch.store.notes import ALLOW_LISTS, Notes
from heartlatch.store.revocations import Revocations

_MOST_DOORS = 10  # that a message names

type Lists = Mapping[str, Collection[str]]
"""The names in each door's `allow`."""


@dataclass(frozen=True, slots=True)
class Approval:
    """What the operator has confirmed, and the lists in their configuration, which no daemon may have seen yet."""

    confirmed: bool = False
    lists: Lists = field(default_factory=dict)


class AllowLists:
    """Each daemon declares its own. Only digests are kept, so that an erased name is not left behind here."""

    def __init__(self, notes: Notes, revocations: Revocations) -> None:
        self._notes, self._revocations = notes, revocations

    def declare(self, connection: sa.Connection, host: str, lists: Lists) -> None:
        """Replace the lists of one host."""
        hosts = self._notes.read(connection, ALLOW_LISTS) or {}
        self._notes.write(connection, ALLOW_LISTS, hosts | {host: _digests(lists)})

    def check(
        self, connection: sa.Connection, before: Person | None, after: Person | None, approval: Approval
    ) -> None:
        """Refuse a change that alters whom a list means, unless it is confirmed. None is someone absent."""
        if approval.confirmed:
            return
        old, new = (person and fold(person.name) for person in (before, after))
        consequences = []
        if before and old != new and (doors := self._doors(connection, before.name, approval)):
            loses = (
                "They would lose that access" if after else "It would mean whoever is given that name next"
            )
            consequences.append(f"{before.name!r} is in the allow list of {doors}. {loses}.")
        gained = {*after.groups} - {*(before.groups if before else ())} if after else set()
        for name in sorted(gained | ({after.name} if after and old != new else set())):
            doors = self._doors(connection, name, approval)
            if doors and self.former_names(connection, {name: after.id if after else ""}):
                consequences.append(
                    f"{name!r} was someone else's name, and is still in the allow list of {doors}. "
                    "This person would inherit that access."
                )
            elif doors and before and name not in gained:
                consequences.append(f"{name!r} is in the allow list of {doors}. They would gain that access.")
        if consequences:
            raise UnconfirmedError(" ".join(consequences))

    def former_names(self, connection: sa.Connection, names: Mapping[str, str]) -> list[str]:
        """Takes names with the ids of their bearers, and returns those that someone else has given up."""
        given_up = defaultdict[str, set[str | None]](set)
        for one in self._revocations.in_force(connection, Kind.NAME):
            given_up[one.value].add(one.person_id)
        return [name for name, bearer in names.items() if given_up[digest(name)] - {bearer}]

    def _doors(self, connection: sa.Connection, name: str, approval: Approval) -> str:
        """The doors that list a name, as words."""
        everywhere = [*(self._notes.read(connection, ALLOW_LISTS) or {}).values(), _digests(approval.lists)]
        wanted = digest(name)
        doors = sorted({door for lists in everywhere for door, names in lists.items() if wanted in names})
        more = f" and {len(doors) - _MOST_DOORS} more" if len(doors) > _MOST_DOORS else ""
        return ", ".join(f"door {door}" for door in doors[:_MOST_DOORS]) + more


def _digests(lists: Lists) -> dict[str, list[str]]:
    return {door: [digest(name) for name in names] for door, names in lists.items()}
