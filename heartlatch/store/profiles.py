"""People's rows, read and written as they are. Every method joins its caller's transaction."""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from heartlatch.access.names import fold
from heartlatch.access.people import Entry, Listing, Person
from heartlatch.errors import NoSuchPersonError, StoreError
from heartlatch.store.database import label, new_revision
from heartlatch.store.schema import enrolments, memberships, people, removed
from heartlatch.store.vault import KEY_BYTES, Vault

_BATCH = 100  # people in one query, and in one turn at a lock that doors also need


def revisions(connection: sa.Connection) -> dict[str, str]:
    """Each person's revision, by their id."""
    return dict(connection.execute(sa.select(people.c.id, people.c.revision)).all())


def batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    """The ids, a query's worth at a time."""
    return (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))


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

    def secret(self, connection: sa.Connection, person_id: str) -> bytes | None:
        """A key that exists only as long as the person does."""
        sealed = connection.scalar(sa.select(people.c.secret).filter_by(id=person_id))
        return self._vault.unseal(f"secret of {person_id}", sealed) if sealed else None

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

    def listings(self, connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[Listing]:
        """The people whose rows a query selects, by name."""
        query = query.order_by(people.c.name, people.c.id)
        listings = {row.id: Listing(self.unseal(row.id, row.sealed), []) for row in connection.execute(query)}
        theirs = enrolments.c.person.in_(query.with_only_columns(people.c.id))
        entries = sa.select(enrolments.c.person, *enrolments.c[Entry.__slots__]).where(theirs)
        for person_id, *fields in connection.execute(entries.order_by(enrolments.c.created)):
            listings[person_id].entries.append(Entry(*fields))
        return list(listings.values())

    def put(
        self,
        connection: sa.Connection,
        person: Person,
        revision: str | None = None,
        secret: bytes | None = None,
    ) -> None:
        """Write a person's row. Only a copy from another database brings a revision and a secret."""
        row = {
            "name": person.name,
            "folded": fold(person.name),
            "badge": self.badge_mac(person.badge) if person.badge else None,
            "revision": revision or new_revision(),
            "sealed": self._vault.seal(label(people, person.id), person.model_dump_json().encode()),
        }
        key = {"secret": self._vault.seal(f"secret of {person.id}", secret or secrets.token_bytes(KEY_BYTES))}
        if not connection.execute(
            people.update().filter_by(id=person.id), row | key if secret else row
        ).rowcount:
            connection.execute(people.insert(), row | key | {"id": person.id})
            connection.execute(removed.delete().filter_by(id=person.id))
        connection.execute(memberships.delete().filter_by(person=person.id))
        if groups := [{"person": person.id, "name": name, "folded": fold(name)} for name in person.groups]:
            connection.execute(memberships.insert(), groups)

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
        self.put(connection, left.person)
        kept = [entry.id for entry in left.entries]
        connection.execute(
            enrolments.delete().filter_by(person=person_id).where(enrolments.c.id.not_in(kept))
        )
