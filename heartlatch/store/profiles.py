"""People's rows, read and written as they are. Every method joins its caller's transaction."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from heartlatch.access.names import fold, plain
from heartlatch.access.people import Entry, Listing, Person, employee_key
from heartlatch.errors import NoSuchPersonError, StoreError
from heartlatch.store.database import label, new_revision
from heartlatch.store.schema import badges, enrolments, memberships, people, removed
from heartlatch.store.vault import KEY_BYTES, Vault

_BATCH = 100  # people in one query, and in one turn at a lock that doors also need
_KEYS: sa.BindParameter[Any] = sa.bindparam("keys", expanding=True)
_SECRETS = sa.select(people.c.id, people.c.secret).where(people.c.id.in_(_KEYS))


def revisions(connection: sa.Connection) -> dict[str, str]:
    """Each person's revision, by their id."""
    return dict(connection.execute(sa.select(people.c.id, people.c.revision)).all())


def batches[Id](ids: Sequence[Id]) -> Iterator[Sequence[Id]]:
    """The ids, a query's worth at a time."""
    return (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))


class Profile(NamedTuple):
    """A person to be written. Only a copy from another database brings a revision and a secret."""

    person: Person
    revision: str | None = None
    secret: bytes | None = None


class Profiles:
    """Knows how a person is stored, and nothing of which changes are allowed."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    def unseal(self, person_id: str, sealed: bytes) -> Person:
        """A person from their row."""
        return Person.model_validate_json(self._vault.unseal(label(people, person_id), sealed))

    def badge_mac(self, badge: str) -> bytes:
        """What stands for a badge in the table, so that the number cannot be read or tried without the key."""
        return self._vault.sign(f"badge {badge}".encode())

    def employee_mac(self, number: str) -> bytes:
        """The same for an employee number."""
        return self._vault.sign(f"employee {employee_key(number)}".encode())

    def macs(self, person: Person) -> tuple[bytes | None, list[bytes]]:
        """What stands for a person's employee number, and for each of their badges."""
        employee = self.employee_mac(person.employee_number) if person.employee_number else None
        return employee, [*map(self.badge_mac, person.numbers + person.lost_numbers)]

    def secrets(self, connection: sa.Connection, ids: Sequence[str]) -> dict[str, bytes]:
        """For each of these people who exists, a key that exists only as long as they do."""
        rows = (row for some in batches(ids) for row in connection.execute(_SECRETS, {"keys": some}))
        return {id_: self._vault.unseal(f"secret of {id_}", sealed) for id_, sealed in rows}

    def id_of(self, connection: sa.Connection, who: str) -> str | None:
        """The id of the person who has this id or this name."""
        query = sa.select(people.c.id, people.c.name).where(
            (people.c.id == who) | (people.c.folded == fold(who))
        )
        found = connection.execute(query).all()
        exact = [row for row in found if row.id == who] or [row for row in found if row.name == who]
        if len(found := exact or found) > 1:
            choices = ", ".join(f"{row.name} ({row.id})" for row in found)
            raise StoreError(f"{who!r} could mean any of: {choices}. Give the id.")
        return str(found[0].id) if found else None

    def find(self, connection: sa.Connection, who: str) -> Listing:
        """The person who has this id or this name."""
        if listing := self.get(connection, self.id_of(connection, who)):
            return listing
        raise NoSuchPersonError(who)

    def get(self, connection: sa.Connection, person_id: str | None) -> Listing | None:
        """The person who has this id, if anyone does."""
        return next(iter(self.listings(connection, people.select().where(people.c.id == person_id))), None)

    def everyone(self, connection: sa.Connection) -> list[Listing]:
        """All the people, by name."""
        return self.listings(connection, people.select())

    def listings(self, connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[Listing]:
        """The people whose rows a query selects, by name."""
        query = query.order_by(people.c.plain, people.c.name, people.c.id)
        listings = {row.id: Listing(self.unseal(row.id, row.sealed), []) for row in connection.execute(query)}
        theirs = enrolments.c.person.in_(query.with_only_columns(people.c.id))
        entries = sa.select(enrolments.c.person, *enrolments.c[Entry.__slots__]).where(theirs)
        for person_id, *fields in connection.execute(entries.order_by(enrolments.c.created)):
            listings[person_id].entries.append(Entry(*fields))
        return list(listings.values())

    def put(self, connection: sa.Connection, *profiles: Profile) -> None:
        """Write people's rows. Whoever else had one of their numbers has handed it on."""
        ids, new, known = [one.person.id for one in profiles], [], []
        kept = self.secrets(connection, ids)
        for person, revision, secret in profiles:
            key = secret or kept.get(person.id) or os.urandom(KEY_BYTES)
            row = {
                "name": person.name,
                "folded": fold(person.name),
                "plain": plain(person.name),
                "revision": revision or new_revision(),
                "secret": self._vault.seal(f"secret of {person.id}", key),
                "sealed": self._vault.seal(label(people, person.id), person.model_dump_json().encode()),
            }
            if person.id in kept:
                known.append(row | {"key": person.id})
            else:
                new.append(row | {"id": person.id})
        _execute(connection, people.update().filter_by(id=sa.bindparam("key")), known)
        _execute(connection, people.insert(), new)
        _delete(connection, removed.c.id, [row["id"] for row in new])
        self._index(connection, [one.person for one in profiles], [*kept])

    def index_all(self, connection: sa.Connection) -> None:
        """Make everyone's MACs again, as a new key needs."""
        everyone = [listing.person for listing in self.everyone(connection)]
        self._index(connection, everyone, [person.id for person in everyone])

    def _index(self, connection: sa.Connection, persons: Sequence[Person], indexed: Sequence[str]) -> None:
        """Write what people are found by. Those whose ids are `indexed` may have such rows already."""
        groups, numbers, holders = [], dict[bytes, str](), dict[bytes, str]()
        for person in persons:
            employee, badge_macs = self.macs(person)
            numbers |= {employee: person.id} if employee else {}
            holders |= dict.fromkeys(badge_macs, person.id)
            groups += [
                {"person": person.id, "name": one, "folded": fold(one), "plain": plain(one)}
                for one in person.groups
            ]
        _delete(connection, memberships.c.person, indexed)
        _delete(connection, badges.c.person, indexed)
        _delete(connection, badges.c.mac, [*holders])
        for column, keys in ((people.c.id, indexed), (people.c.employee, [*numbers])):
            unnumber = people.update().where(column.in_(_KEYS)).values(employee=None)
            for some in batches(keys):
                connection.execute(unnumber, {"keys": some})
        _execute(connection, memberships.insert(), groups)
        _execute(connection, badges.insert(), [{"mac": mac, "person": id_} for mac, id_ in holders.items()])
        number = people.update().filter_by(id=sa.bindparam("key"))
        _execute(connection, number, [{"key": id_, "employee": mac} for mac, id_ in numbers.items()])

    def keep_name(self, connection: sa.Connection, person: Person) -> None:
        """Keep the name of someone who is gone but was not erased, for their audit records."""
        connection.execute(removed.delete().filter_by(id=person.id))
        connection.execute(removed.insert().values(id=person.id, name=person.name, folded=fold(person.name)))

    def removed(self, connection: sa.Connection, who: str) -> list[Person]:
        """Those who are gone but not erased, and have this id or this name."""
        query = sa.select(removed.c.id, removed.c.name).where(
            (removed.c.id == who) | (removed.c.folded == fold(who))
        )
        return [Person(id=id_, name=name) for id_, name in connection.execute(query)]

    def reduce(self, connection: sa.Connection, person_id: str, left: Listing | None) -> None:
        """Leave only this much of a person: their profile and some of their enrolments, or nothing."""
        if not left:
            for table in (people, removed):
                connection.execute(table.delete().filter_by(id=person_id))
            return
        self.put(connection, Profile(left.person))
        kept = [entry.id for entry in left.entries]
        connection.execute(
            enrolments.delete().filter_by(person=person_id).where(enrolments.c.id.not_in(kept))
        )


def _execute(connection: sa.Connection, statement: sa.Executable, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        connection.execute(statement, rows)


def _delete(connection: sa.Connection, column: sa.Column[Any], keys: Sequence[object]) -> None:
    statement = column.table.delete().where(column.in_(_KEYS))
    for some in batches(keys):
        connection.execute(statement, {"keys": some})
