"""People and their enrolments. Every change is one transaction, with its audit record."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import sqlalchemy as sa

from heartlatch.access.events import admin_act, timestamp
from heartlatch.access.people import Person, badge_number
from heartlatch.access.replay import trace
from heartlatch.ecg.frames import Frame
from heartlatch.errors import NoSuchPersonError, StoreError
from heartlatch.models.enrolment import Enrolment
from heartlatch.store.audit import Audit
from heartlatch.store.codec import decode_enrolment, encode_enrolment
from heartlatch.store.database import Database, label, new_revision
from heartlatch.store.schema import enrolments, memberships, people, templates, traces
from heartlatch.store.traces import Traces

MAX_ENROLMENTS = 10  # of one person, made by an operator
MAX_ADAPTED = 3  # and learned at a door; a new one replaces the oldest
_MAX_HEARD = 1000  # frames of a sitting that the replay guard remembers
_PATIENCE_S = 10.0  # for a reader of the store to finish


@dataclass(frozen=True, slots=True)
class Entry:
    """What may be shown of an enrolment."""

    id: str
    created: str
    sensor: str
    beats: int
    adapted: bool


@dataclass(frozen=True, slots=True)
class Listing:
    """A person and their enrolments, with no biometric data."""

    person: Person
    entries: list[Entry]

    def payload(self) -> dict[str, Any]:
        """As the command line and the API give it."""
        entries = [{name: getattr(entry, name) for name in Entry.__slots__} for entry in self.entries]
        return self.person.model_dump(mode="json") | {"enrolments": entries}


class People:
    """Everyone who is enrolled. `actor` says who makes a change, for the audit trail."""

    def __init__(self, database: Database, audit: Audit, traces: Traces) -> None:
        self._traces = traces
        self._database, self._vault, self._audit = database, database.vault, audit

    def search(self, text: str = "", limit: int | None = None, offset: int = 0) -> list[Listing]:
        """The people whose name holds this text, or whose badge or group it is, by name."""
        in_group = people.c.name.in_(sa.select(memberships.c.person).where(memberships.c.name == text))
        found = people.c.name.icontains(text, autoescape=True) | in_group
        with suppress(ValueError):
            found |= people.c.badge == badge_number(text)
        with self._database.reading() as connection:
            return self._listings(connection, people.select().where(found).limit(limit).offset(offset))

    def get(self, name: str) -> Listing:
        """One person."""
        with self._database.reading() as connection:
            return self._listing(connection, name)

    def enrolments(self, name: str) -> list[Enrolment]:
        """A person's enrolments, oldest first."""
        with self._database.reading() as connection:
            return self.read_enrolments(connection, name)

    def read_enrolments(self, connection: sa.Connection, name: str) -> list[Enrolment]:
        """The same, within a transaction."""
        query = (
            sa.select(enrolments.c.sealed).where(enrolments.c.person == name).order_by(enrolments.c.created)
        )
        unsealed = (
            self._vault.unseal(label(enrolments, name), sealed) for sealed in connection.scalars(query)
        )
        return [decode_enrolment(data) for data in unsealed]

    def unseal(self, name: str, sealed: bytes) -> Person:
        """A person from their row."""
        return Person.model_validate_json(self._vault.unseal(label(people, name), sealed))

    def enrol(
        self,
        person: Person,
        enrolment: Enrolment,
        actor: str,
        *,
        replace: bool = False,
        heard: Sequence[Frame] = (),
    ) -> None:
        """Add an enrolment, and the person if they are new. Of a known person, only the fields given change.

        `heard` is every frame of the sitting, for the replay guard, if the enrolment has not kept them all.
        """
        name = person.name
        with self._changing("enrol", name, actor, erases=replace) as connection:
            try:
                known = self._listing(connection, name)
            except NoSuchPersonError:
                connection.execute(people.insert().values(name=name, revision="", sealed=b""))
            else:
                if person.badge and known.person.badge not in {None, person.badge} and not replace:
                    raise StoreError(
                        f"Someone called {name} is already enrolled, with another badge. If this is another "
                        "person, choose another name; otherwise change the badge with `people set`."
                    )
                person = known.person.changed(person.model_dump(exclude_unset=True))
                if replace:
                    connection.execute(enrolments.delete().where(enrolments.c.person == name))
                elif sum(not entry.adapted for entry in known.entries) >= MAX_ENROLMENTS:
                    raise StoreError(
                        f"{name} has {MAX_ENROLMENTS} enrolments, the limit. Drop one, or replace all."
                    )
            self._write(connection, person)
            self._add(connection, name, enrolment)
            self._traces.add(connection, name, trace((heard or enrolment.frames)[:_MAX_HEARD]), "enrolment")

    def adapt(self, name: str, enrolment: Enrolment, actor: str) -> None:
        """Add an enrolment that a door has learned."""
        with self._changing("adapt", name, actor) as connection:
            learned = [entry.id for entry in self._listing(connection, name).entries if entry.adapted]
            oldest = learned[: 1 - MAX_ADAPTED]
            connection.execute(enrolments.delete().where(enrolments.c.id.in_(oldest)))
            self._add(connection, name, enrolment)

    def change(self, name: str, changes: Mapping[str, object], actor: str) -> Listing:
        """Change some of a person's fields, their name included."""
        detail = ", ".join(key if key == "badge" else f"{key}={value}" for key, value in changes.items())
        with self._changing("change", name, actor, detail) as connection:
            listing = self._listing(connection, name)
            person = listing.person.changed(changes)
            if person.name != name:
                self._rename(connection, name, person.name)
            self._write(connection, person)
        return Listing(person, listing.entries)

    def drop(self, name: str, enrolment_id: str | None, actor: str) -> int:
        """Remove one enrolment or, given no id, all that were learned at doors. Returns how many."""
        with self._changing("drop", name, actor, enrolment_id or "adapted", erases=True) as connection:
            entries = self._listing(connection, name).entries
            ids = [
                entry.id for entry in entries if (entry.id == enrolment_id if enrolment_id else entry.adapted)
            ]
            if enrolment_id and not ids:
                raise StoreError(f"{name} has no enrolment {enrolment_id!r}. `people show` lists them.")
            if all(entry.adapted or entry.id in ids for entry in entries):
                raise StoreError(
                    f"That is the last supervised enrolment of {name}. Enrol them again, or erase them."
                )
            connection.execute(enrolments.delete().where(enrolments.c.id.in_(ids)))
        return len(ids)

    def erase(self, name: str, actor: str) -> None:
        """Remove a person and every byte derived from their heartbeat. The audit trail keeps their name."""
        try:
            with self._changing("erase", name, actor) as connection:
                if not connection.execute(people.delete().where(people.c.name == name)).rowcount:
                    raise NoSuchPersonError(name)
        finally:  # so that repeating an erasure finishes one that was cut short
            scrubbed = self._database.scrub(_PATIENCE_S)
        if not scrubbed:
            raise StoreError(
                f"{name} is erased, but another program is reading the store, so the old bytes stay in its log. "
                "Close that program and repeat the command."
            )

    @contextmanager
    def _changing(
        self, act: str, name: str, actor: str, detail: str | None = None, *, erases: bool = False
    ) -> Iterator[sa.Connection]:
        with self._database.writing(revise=True) as connection:
            connection.execute(templates.delete().where(templates.c.person == name))
            connection.execute(people.update().where(people.c.name == name).values(revision=new_revision()))
            yield connection
            self._audit.append(connection, admin_act(act, actor, person=name, detail=detail))
        if erases:
            self._database.scrub(_PATIENCE_S)

    def _listing(self, connection: sa.Connection, name: str) -> Listing:
        for listing in self._listings(connection, people.select().where(people.c.name == name)):
            return listing
        raise NoSuchPersonError(name)

    def _listings(self, connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[Listing]:
        query = query.order_by(people.c.name)
        listings = {
            row.name: Listing(self.unseal(row.name, row.sealed), []) for row in connection.execute(query)
        }
        theirs = enrolments.c.person.in_(query.with_only_columns(people.c.name))
        entries = sa.select(enrolments.c.person, *enrolments.c[Entry.__slots__]).where(theirs)
        for name, *fields in connection.execute(entries.order_by(enrolments.c.created)):
            listings[name].entries.append(Entry(*fields))
        return list(listings.values())

    def _write(self, connection: sa.Connection, person: Person) -> None:
        name = person.name
        holder = sa.select(people.c.name).where(people.c.badge == person.badge, people.c.name != name)
        if person.badge and (other := connection.scalar(holder)):
            raise StoreError(f"That badge belongs to {other}. Take it from them first.")
        # An allow list names groups and people alike, so one name must never mean both.
        as_group = sa.select(memberships.c.name).where(memberships.c.name == name)
        as_person = sa.select(people.c.name).where(people.c.name.in_(person.groups))
        if both := connection.scalar(as_group) or connection.scalar(as_person):
            raise StoreError(f"{both!r} would name both a person and a group. Choose another name.")
        sealed = self._vault.seal(label(people, name), person.model_dump_json().encode())
        row = {"badge": person.badge, "revision": new_revision(), "sealed": sealed}
        connection.execute(people.update().where(people.c.name == name).values(row))
        connection.execute(memberships.delete().where(memberships.c.person == name))
        if person.groups:
            connection.execute(
                memberships.insert(), [{"person": name, "name": group} for group in person.groups]
            )

    def _add(self, connection: sa.Connection, name: str, enrolment: Enrolment) -> None:
        row = {
            "id": uuid4().hex[:12],
            "person": name,
            "created": timestamp(datetime.now(UTC)),
            "sensor": enrolment.sensor,
            "beats": len(enrolment.frames),
            "adapted": enrolment.adapted,
            "sealed": self._vault.seal(label(enrolments, name), encode_enrolment(enrolment)),
        }
        connection.execute(enrolments.insert(), row)

    def _rename(self, connection: sa.Connection, old: str, new: str) -> None:
        if connection.scalar(sa.select(people.c.name).where(people.c.name == new)):
            raise StoreError(f"Someone is already called {new}. Choose another name.")
        connection.execute(people.update().where(people.c.name == old).values(name=new))
        for table in (enrolments, traces):
            for row in connection.execute(table.select().where(table.c.person == new)).all():
                sealed = self._vault.seal(
                    label(table, new), self._vault.unseal(label(table, old), row.sealed)
                )
                connection.execute(table.update().where(table.c.id == row.id).values(sealed=sealed))
