"""A database's revocations, and holding its people to them."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import replace

import sqlalchemy as sa

from heartlatch.access.people import Listing
from heartlatch.access.revocations import Kind, Revocation, defies, enforce, limits, taken_away
from heartlatch.store.database import Database
from heartlatch.store.profiles import Profiles, batches
from heartlatch.store.schema import listed_names, revocations
from heartlatch.store.vault import Vault

Marks = AbstractSet[tuple[str, bool]]
"""Which revocations a copy has: the id of each, and whether it is lifted."""

_LOCKDOWNS = Kind.LOCKDOWN, Kind.DOOR_LOCKDOWN
_OF_ONE_HOST = Kind.DOOR_LOCKDOWN, Kind.HOLD, Kind.ACCOUNT, Kind.REMOVED


def seal(vault: Vault, revocation: Revocation) -> bytes:
    """A revocation as it is stored."""
    return vault.seal(
        f"revocation {revocation.id}",
        json.dumps({key: getattr(revocation, key) for key in revocation.__slots__}).encode(),
    )


def unseal(vault: Vault, revocation_id: str, sealed: bytes) -> Revocation:
    """The reverse of `seal`."""
    fields = json.loads(vault.unseal(f"revocation {revocation_id}", sealed))
    return Revocation(**fields | {"kind": Kind(fields["kind"])})


def news(theirs: Marks, ours: Marks) -> list[str]:
    """The ids of the revocations that they have and we lack, or that they have lifted and we have not."""
    return sorted({id_ for id_, _ in theirs - ours if (id_, True) not in ours})


class Revocations:
    """The methods that take a connection join its transaction."""

    def __init__(self, database: Database, profiles: Profiles) -> None:
        self._database, self._profiles = database, profiles

    def in_force(self, connection: sa.Connection, *kinds: Kind) -> list[Revocation]:
        """The revocations of these kinds that have not been lifted."""
        return [one for one in self.ever(connection, *kinds) if not one.lifted]

    def ever(self, connection: sa.Connection, *kinds: Kind) -> list[Revocation]:
        """All revocations of these kinds."""
        return self._read(connection, revocations.c.kind.in_(kinds))

    def against(self, connection: sa.Connection, *person_ids: str) -> list[Revocation]:
        """The revocations in force against these people."""
        return [
            one for one in self._read(connection, revocations.c.person_id.in_(person_ids)) if not one.lifted
        ]

    def lockdowns(self, connection: sa.Connection) -> list[Revocation]:
        """The lockdowns in force. The value of each is its door, or "*" for every door."""
        return self.in_force(connection, *_LOCKDOWNS)

    def put(self, connection: sa.Connection, revocation: Revocation) -> None:
        """Store a revocation. One that was lifted stays lifted."""
        stored = connection.scalar(sa.select(revocations.c.lifted).filter_by(id=revocation.id))
        if stored is None:
            self._insert(connection, [revocation])
        elif not stored:
            connection.execute(revocations.update().filter_by(id=revocation.id), self._row(revocation))

    def lift(self, connection: sa.Connection, lifted: Iterable[Revocation]) -> None:
        """End these revocations, for good."""
        for revocation in lifted:
            self.put(connection, replace(revocation, lifted=True))

    def record_changes(
        self,
        connection: sa.Connection,
        changes: Sequence[tuple[Listing, Listing | None]],
        *,
        lifting: bool = True,
    ) -> None:
        """Revoke what an operator's changes take from people, and lift what they give back."""
        standing, new = defaultdict[str | None, list[Revocation]](list), list[Revocation]()
        for some in batches([before.person.id for before, _ in changes]):
            for one in self.against(connection, *some):
                standing[one.person_id].append(one)
        for before, after in changes:
            theirs = standing[before.person.id]
            due = set(taken_away(before, after))
            if lifted := [one for one in theirs if lifting and after and defies(after, one)]:
                self.lift(connection, lifted)
                due.update(limits(after.person) if after else ())  # which an older copy may lack altogether
            new += due - {*theirs}
        self._insert(connection, new)

    def enforce(self, connection: sa.Connection, person_ids: Collection[str]) -> int:
        """Take from these people whatever has been revoked. Returns how many of them lost something."""
        standing, count = self.against(connection, *person_ids), 0
        for person_id in {one.person_id or "" for one in standing}:
            theirs = [one for one in standing if one.person_id == person_id]
            erased, listing = (
                any(one.kind is Kind.ERASED for one in theirs),
                self._profiles.get(connection, person_id),
            )
            left = listing and enforce(listing, theirs)
            if left != listing or (erased and self._profiles.removed(connection, person_id)):
                self._profiles.reduce(connection, person_id, left)
                count += 1
            if listing and not (left or erased):
                self._profiles.keep_name(connection, listing.person)
        return count

    def marks(self, *, shared: bool = False) -> Marks:
        """Which revocations are here. `shared` leaves out those that concern only one host of a site."""
        query = sa.select(revocations.c.id, revocations.c.lifted)
        with self._database.reading() as connection:
            rows = connection.execute(
                query.where(revocations.c.kind.not_in(_OF_ONE_HOST)) if shared else query
            )
            return {(id_, lifted) for id_, lifted in rows}

    def get(self, ids: list[str]) -> list[Revocation]:
        """The revocations that have these ids."""
        with self._database.reading() as connection:
            return [
                one for some in batches(ids) for one in self._read(connection, revocations.c.id.in_(some))
            ]

    def adopt(self, arrivals: list[Revocation]) -> int:
        """Take over and enforce another copy's revocations. Returns how many people lost something."""
        by_id, count = {one.id: one for one in arrivals}, 0
        for ids in batches(sorted(by_id, key=lambda id_: not by_id[id_].lifted)):  # lifts first
            with self._database.writing(revise=True) as connection:
                for id_ in ids:
                    self.put(connection, by_id[id_])
                count += self.enforce(connection, {by_id[id_].person_id or "" for id_ in ids})
        if count:
            self._database.scrub(patience=0.2)
        return count

    def _insert(self, connection: sa.Connection, new: Sequence[Revocation]) -> None:
        """A name that is given up also leaves the names of the allow lists, in whichever copy this reaches."""
        if new:
            connection.execute(revocations.insert(), [*map(self._row, new)])
        if names := [{"key": one.value} for one in new if one.kind is Kind.NAME and not one.lifted]:
            connection.execute(listed_names.delete().filter_by(digest=sa.bindparam("key")), names)

    def _row(self, revocation: Revocation) -> dict[str, object]:
        return {
            "id": revocation.id,
            "kind": revocation.kind.value,
            "person_id": revocation.person_id,
            "lifted": revocation.lifted,
            "sealed": seal(self._database.vault, revocation),
        }

    def _read(self, connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[Revocation]:
        rows = connection.execute(sa.select(revocations.c.id, revocations.c.sealed).where(which))
        return [unseal(self._database.vault, *row) for row in rows]
