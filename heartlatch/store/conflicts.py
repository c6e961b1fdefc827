"""What no two people may share: a name, an employee number or a badge. Nor may a name also be a group's."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from heartlatch.access.names import EVERYONE, fold
from heartlatch.access.people import Person
from heartlatch.access.people_list import Edit
from heartlatch.store.profiles import Profiles, batches
from heartlatch.store.schema import badges, memberships, people


class Conflict(NamedTuple):
    """Why a person cannot be saved as they are."""

    person: Person
    field: str
    message: str


class Conflicts:
    """Checks some edits against each other, and against everyone whom they leave as they are."""

    def __init__(self, connection: sa.Connection, profiles: Profiles, edits: Sequence[Edit]) -> None:
        self._connection, self._profiles, self._edits = connection, profiles, edits
        self._edited = {after.id for _, after in edits}
        words = [*{fold(word) for _, after in edits for word in (after.name, *after.groups)}]
        self._names = self._others(people.c.folded, people.c.name, people.c.id, words)
        self._groups = self._others(memberships.c.folded, memberships.c.name, memberships.c.person, words)
        for before, after in edits:  # what someone keeps is theirs before anyone else can take it
            if before and before.person.name == after.name:
                self._names.setdefault(fold(after.name), after.name)
            for group in {*after.groups} & {*(before.person.groups if before else ())}:
                self._groups.setdefault(fold(group), group)

    def __iter__(self) -> Iterator[Conflict]:
        for edit in self._edits:
            yield from self._of_names(*edit.persons)
        yield from self._of_numbers()

    def respelled(self, edit: Edit) -> Edit:
        """An edit with each new group in its usual spelling. Call this after looking for conflicts."""
        had = edit.before.person.groups if edit.before else ()
        spellings = {fold(one): one if one in had else self._groups[fold(one)] for one in edit.after.groups}
        groups = tuple(sorted(spellings.values()))
        return (
            edit if groups == edit.after.groups else Edit(edit.before, edit.after.changed({"groups": groups}))
        )

    def _of_names(self, before: Person | None, after: Person) -> Iterator[Conflict]:
        new = [] if before and before.name == after.name else [("name", after.name)]
        new += [("groups", group) for group in after.groups if not (before and group in before.groups)]
        for field, name in new:
            own, other = (self._names, self._groups) if field == "name" else (self._groups, self._names)
            if (key := fold(name)) in {"", EVERYONE}:
                yield Conflict(after, field, f"{name!r} cannot be a name. Choose another.")
            elif field == "name" and key in own:
                yield Conflict(after, field, f"Someone is already called {own[key]}. Choose another name.")
            elif key in other:  # an allow list names groups and people alike
                yield Conflict(
                    after, field, f"{name!r} would name both a person and a group. Choose another name."
                )
            own.setdefault(key, name)

    def _of_numbers(self) -> Iterator[Conflict]:
        wanted = [(after, *self._profiles.macs(after)) for _, after in self._edits]
        employees = self._others(
            people.c.employee, people.c.name, people.c.id, [mac for _, mac, _ in wanted if mac]
        )
        holders = self._others(
            badges.c.mac, people.c.name, badges.c.person, [m for *_, macs in wanted for m in macs]
        )
        for person, employee, badge_macs in wanted:
            if employee and (other := employees.setdefault(employee, person.name)) != person.name:
                yield Conflict(person, "employee_number", f"That employee number belongs to {other}.")
            for mac in badge_macs:
                if (other := holders.setdefault(mac, person.name)) != person.name:
                    yield Conflict(
                        person, "badges", f"That badge belongs to {other}. Take it from them first."
                    )

    def _others[Key](
        self, key: sa.Column[Any], name: sa.Column[Any], owner: sa.Column[Any], keys: Sequence[Key]
    ) -> dict[Key, str]:
        """The name that goes with each of these keys, among the people who are not being edited."""
        query = sa.select(key, name, owner).where(key.in_(sa.bindparam("keys", expanding=True)))
        query = query if name.table is owner.table else query.where(people.c.id == owner)
        rows = (row for some in batches(keys) for row in self._connection.execute(query, {"keys": some}))
        return {found: text for found, text, person_id in rows if person_id not in self._edited}
