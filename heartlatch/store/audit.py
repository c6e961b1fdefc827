"""The audit trail: each host's events, in a chain that only the key's holder can extend."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from heartlatch.access.events import Event, Payload, admin_act, timestamp
from heartlatch.errors import StoreError
from heartlatch.store.database import Database
from heartlatch.store.notes import Notes
from heartlatch.store.schema import audit, notes

_CHAIN = "chain "
_PRUNE_ROWS = 2000  # a transaction this short never keeps a door waiting


@dataclass(frozen=True, slots=True)
class Search:
    """Which records are wanted."""

    event_type: str | None = None
    door: str | None = None
    person: str | None = None
    since: datetime | None = None
    until: datetime | None = None


@dataclass(slots=True)
class Chain:
    """Both ends of a host's chain. They are sealed, so records cut from either end are missed."""

    pruned: int = 0  # the last record that retention removed
    pruned_mac: str = ""
    last: int = 0
    last_mac: str = ""


class Audit:
    """The trail. `host` names the chain that this process extends."""

    def __init__(self, database: Database, notes: Notes, host: str) -> None:
        self._database, self._notes, self.host = database, notes, host

    def record(
        self, events: Sequence[Event], notes: Mapping[str, object] = {}, *, revise: bool = False
    ) -> None:
        """Make events durable, together with the notes that they change."""
        with self._database.writing(revise=revise) as connection:
            self.append(connection, *events)
            for name, value in notes.items():
                self._notes.write(connection, name, value)

    def append(self, connection: sa.Connection, *events: Event) -> None:
        """Add events within the transaction of the change that they describe."""
        chain, rows = self.chain(connection, self.host), []
        for event in events:
            chain.last += 1
            rows.append(self._row(self.host, chain.last, json.dumps(event.payload()), chain.last_mac))
            chain.last_mac = rows[-1]["mac"].hex()
        if rows:
            connection.execute(audit.insert(), rows)
            self._notes.write(connection, _CHAIN + self.host, asdict(chain))

    def chain(self, connection: sa.Connection, host: str) -> Chain:
        """The ends of a host's chain."""
        return Chain(**self._notes.read(connection, _CHAIN + host) or {})

    def last(self) -> int:
        """The number of this host's latest record."""
        with self._database.reading() as connection:
            return self.chain(connection, self.host).last

    def count(self) -> int:
        """How many records there are."""
        with self._database.reading() as connection:
            return connection.execute(sa.select(sa.func.count()).select_from(audit)).scalar_one()

    def after(self, number: int, limit: int) -> list[tuple[int, str | None, str]]:
        """This host's next records, each as its number, its door and its JSON."""
        query = sa.select(audit.c.number, audit.c.door, audit.c.payload).order_by(audit.c.number).limit(limit)
        with self._database.reading() as connection:
            rows = connection.execute(query.where(audit.c.host == self.host, audit.c.number > number))
            return [(row.number, row.door, row.payload) for row in rows]

    def latest(self, search: Search, limit: int, offset: int = 0) -> list[Payload]:
        """A page of records, newest first."""
        query = (
            _matching(search).order_by(audit.c.time.desc(), audit.c.number.desc()).limit(limit).offset(offset)
        )
        with self._database.reading() as connection:
            return [json.loads(payload) for payload in connection.scalars(query)]

    def export(self, search: Search) -> Iterator[Payload]:
        """All matching records, oldest first."""
        query = _matching(search).order_by(audit.c.time, audit.c.number).execution_options(yield_per=1000)
        with self._database.reading() as connection:
            yield from map(json.loads, connection.scalars(query))

    def verify(self) -> Iterator[int]:
        """Walk every chain, yielding each sound record's number, and raise at the first that is not."""
        with self._database.reading() as connection:
            names = connection.scalars(sa.select(notes.c.name).where(notes.c.name.startswith(_CHAIN)))
            hosts = {self.host, *(name.removeprefix(_CHAIN) for name in names)}
            for host in sorted(hosts.union(connection.scalars(sa.select(audit.c.host).distinct()))):
                yield from self._walk(connection, host)

    def prune(self, before: datetime, actor: str) -> int:
        """Remove this host's oldest records up to a time, and put that on record. Returns how many."""
        removed, mine = 0, audit.c.host == self.host
        oldest = sa.select(audit.c.number, audit.c.time, audit.c.mac).where(mine).order_by(audit.c.number)
        while True:
            with self._database.writing() as connection:
                rows = connection.execute(oldest.limit(_PRUNE_ROWS)).all()
                old = rows[: next((n for n, row in enumerate(rows) if row.time >= timestamp(before)), None)]
                if not old:
                    if removed:
                        detail = f"{removed} records before {timestamp(before)}"
                        self.append(connection, admin_act("prune", actor, detail=detail))
                    return removed
                chain = self.chain(connection, self.host)
                chain.pruned, chain.pruned_mac = old[-1].number, old[-1].mac.hex()
                connection.execute(audit.delete().where(mine, audit.c.number <= chain.pruned))
                self._notes.write(connection, _CHAIN + self.host, asdict(chain))
                removed += len(old)

    def _row(self, host: str, number: int, payload: str, previous_mac: str) -> dict[str, Any]:
        event = json.loads(payload)
        return {
            "host": host,
            "number": number,
            "time": event["time"],
            "event_type": event["event_type"],
            "door": event["door"],
            "person": event["person"] or event.get("claim"),
            "payload": payload,
            "mac": self._database.vault.sign(f"{previous_mac} {host} {number} {payload}".encode()),
        }

    def _walk(self, connection: sa.Connection, host: str) -> Iterator[int]:
        chain = self.chain(connection, host)
        number, mac = chain.pruned, chain.pruned_mac
        query = sa.select(audit).where(audit.c.host == host).order_by(audit.c.number)
        for row in connection.execute(query.execution_options(yield_per=1000)).mappings():
            number += 1
            try:
                sound = row == self._row(host, number, row["payload"], mac)
            except (ValueError, KeyError, TypeError):
                sound = False
            if not sound:
                raise BrokenChainError(f"Audit record {number} of host {host} was changed or removed.")
            mac = row["mac"].hex()
            yield number
        if not number or (number, mac) != (chain.last, chain.last_mac):
            raise BrokenChainError(f"The audit records of host {host} after number {number} were removed.")


class BrokenChainError(StoreError):
    """The audit trail is not as it was written."""


def _matching(search: Search) -> sa.Select[str]:
    exact = {name: value for name in ("event_type", "door", "person") if (value := getattr(search, name))}
    query = sa.select(audit.c.payload).filter_by(**exact)
    if search.since:
        query = query.where(audit.c.time >= timestamp(search.since))
    if search.until:
        query = query.where(audit.c.time < timestamp(search.until))
    return query
