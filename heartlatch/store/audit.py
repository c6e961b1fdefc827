"""The audit trail: each host's events, in a chain that only the key's holder can extend."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count, takewhile
from typing import NamedTuple

import sqlalchemy as sa

from heartlatch.access.events import Event, Payload, admin_act, timestamp
from heartlatch.store.chains import TURN_ROWS, Chains
from heartlatch.store.database import Database
from heartlatch.store.notes import Notes
from heartlatch.store.schema import audit


@dataclass(frozen=True, slots=True)
class Search:
    """Which records are wanted."""

    event_type: str | None = None
    door: str | None = None
    person: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class Record(NamedTuple):
    """An event in this host's chain."""

    number: int
    door: str | None
    payload: str  # JSON


class Audit:
    """The trail. `host` names the chain that this process extends."""

    def __init__(self, database: Database, notes: Notes, host: str) -> None:
        self._database, self._notes, self.host = database, notes, host
        self.chains = Chains(database.vault, notes)

    def record(
        self, events: Sequence[Event], notes: Mapping[str, object] = {}, *, revise: bool = False
    ) -> list[Record]:
        """Make events durable, together with the notes that they change."""
        with self._database.writing(revise=revise) as connection:
            records = self.append(connection, *events) if events else []
            for name, value in notes.items():
                self._notes.write(connection, name, value)
        return records

    def append(self, connection: sa.Connection, *events: Event) -> list[Record]:
        """Add events within the transaction of the change that they describe."""
        payloads = [json.dumps(event.payload()) for event in events]
        ends = self.chains.ends(connection, self.host)
        records = list(map(Record, count(ends.last + 1), [event.door for event in events], payloads))
        self.chains.extend(connection, self.host, ends, payloads)
        return records

    def last(self) -> int:
        """The number of this host's latest record."""
        with self._database.reading() as connection:
            return self.chains.ends(connection, self.host).last

    def count(self) -> int:
        """How many records there are."""
        with self._database.reading() as connection:
            return connection.execute(sa.select(sa.func.count()).select_from(audit)).scalar_one()

    def after(self, number: int, limit: int) -> list[Record]:
        """This host's next records."""
        query = sa.select(audit.c.number, audit.c.door, audit.c.payload).order_by(audit.c.number).limit(limit)
        with self._database.reading() as connection:
            rows = connection.execute(query.where(audit.c.host == self.host, audit.c.number > number))
            return list(map(Record._make, rows))

    def latest(self, search: Search, limit: int, offset: int = 0) -> list[Payload]:
        """A page of records, newest first."""
        query = (
            _matching(search).order_by(audit.c.time.desc(), audit.c.number.desc()).limit(limit).offset(offset)
        )
        with self._database.reading() as connection:
            return [json.loads(payload) for payload in connection.scalars(query)]

    def denials(self, limit: int) -> list[tuple[Payload, Payload | None]]:
        """The latest denials, newest first, each with the next event at its door."""
        later = audit.alias()
        sequel = sa.select(later.c.payload).where(later.c.door == audit.c.door, later.c.time > audit.c.time)
        query = _matching(Search("deny")).add_columns(
            sequel.order_by(later.c.time).limit(1).scalar_subquery()
        )
        with self._database.reading() as connection:
            rows = connection.execute(query.order_by(audit.c.time.desc()).limit(limit))
            return [(json.loads(denial), json.loads(sequel or "null")) for denial, sequel in rows]

    def export(self, search: Search) -> Iterator[Payload]:
        """All matching records, oldest first."""
        query = _matching(search).order_by(audit.c.time, audit.c.number).execution_options(yield_per=1000)
        with self._database.reading() as connection:
            yield from map(json.loads, connection.scalars(query))

    def verify(self) -> Iterator[object]:
        """Walk every chain, yielding once for each sound record, and raise at the first that is not."""
        with self._database.reading() as connection:
            with_records = connection.scalars(sa.select(audit.c.host).distinct())
            for host in sorted({self.host, *self.chains.hosts(connection), *with_records}):
                yield from self.chains.after(connection, host, self.chains.ends(connection, host).pruned)

    def prune(self, before: datetime, actor: str) -> int:
        """Remove the records before a time, but none that a site still lacks. Returns how many."""
        with self._database.reading() as connection:
            hosts, forwarded = self.chains.hosts(connection), self._notes.read(connection, "forwarded")
        removed = 0
        for host in hosts:
            through = math.inf if forwarded is None else forwarded.get(host, 0)
            while some := self._prune_some(host, timestamp(before), through):
                removed += some
        if removed:
            self.record([admin_act("prune", actor, detail=f"{removed} records before {timestamp(before)}")])
        return removed

    def _prune_some(self, host: str, before: str, through: float) -> int:
        oldest = sa.select(audit.c.number, audit.c.time).filter_by(host=host).order_by(audit.c.number)
        with self._database.writing() as connection:
            rows = connection.execute(oldest.limit(TURN_ROWS)).all()
            if old := list(takewhile(lambda row: row.time < before and row.number <= through, rows)):
                self.chains.cut(connection, host, old[-1].number)
        return len(old)


def _matching(search: Search) -> sa.Select[str]:
    exact = {name: value for name in ("event_type", "door", "person") if (value := getattr(search, name))}
    query = sa.select(audit.c.payload)
    if search.door and search.event_type not in {None, "", "grant"}:
        # These are rarer than a door's records, so keep SQLite off the door's index.
        query = query.where(audit.c.door.concat("") == exact.pop("door"))
    query = query.filter_by(**exact)
    if search.since:
        query = query.where(audit.c.time >= timestamp(search.since))
    if search.until:
        query = query.where(audit.c.time < timestamp(search.until))
    return query
