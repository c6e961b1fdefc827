"""The audit trail: each host's events, in a chain that only the key's holder can extend."""

import base64
import json
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count, takewhile
from typing import Any, NamedTuple

import sqlalchemy as sa

from heartlatch.access.events import Event, EventType, Payload, admin_act, timestamp
from heartlatch.errors import DamagedStoreError
from heartlatch.store.chains import TURN_ROWS, BrokenChainError, Chains
from heartlatch.store.database import Database, long_calls
from heartlatch.store.notes import FORWARDED, PRUNED_BEFORE, Note, Notes
from heartlatch.store.profiles import Profiles
from heartlatch.store.schema import audit, people, removed
from heartlatch.store.vault import Vault

ERASED = "an erased person"

_EVENT_ID = re.compile(r'"id": "([^"]+)"')  # finds nothing, rather than failing, in a ruined record
_NAMED = (
    sa.select(audit.c.payload, sa.func.coalesce(people.c.name, removed.c.name + " (removed)").label("name"))
    .outerjoin(people, people.c.id == audit.c.person_id)
    .outerjoin(removed, removed.c.id == audit.c.person_id)
)


@dataclass(frozen=True, slots=True)
class Search:
    """Which records are wanted."""

    event_type: str | None = None
    door: str | None = None
    person: str | None = None  # an id, or a present name
    since: datetime | None = None
    until: datetime | None = None


class AuditRecord(NamedTuple):
    """An event in this host's chain."""

    number: int
    door: str | None
    payload: str  # JSON


class Audit:
    """The trail. `host` names the chain that this process extends.

    A record names a person by their id, and their name is looked up when it is read. Its detail is sealed
    under their own secret. So a rename or an erasure reaches every record without changing any.
    """

    def __init__(self, database: Database, notes: Notes, host: str) -> None:
        self._database, self._notes, self.host = database, notes, host
        self.chains = Chains(database.vault, notes)
        self.copied_chain: str | None = None  # a site's, which a host keeps but does not show as its own
        self._profiles = Profiles(database.vault)

    def record(
        self, events: Sequence[Event], notes: Mapping[Note[Any], object] = {}, *, revise: bool = False
    ) -> list[AuditRecord]:
        """Make events durable, together with the notes that they change."""
        with self._database.writing(revise=revise) as connection:
            records = self.append(connection, *events) if events else []
            for note, value in notes.items():
                self._notes.write(connection, note, value)
        return records

    def append(self, connection: sa.Connection, *events: Event) -> list[AuditRecord]:
        """Add events within the transaction of the change that they describe."""
        payloads = [json.dumps(event.payload()) for event in events]
        ends = self.chains.ends(connection, self.host)
        records = list(map(AuditRecord, count(ends.last + 1), [event.door for event in events], payloads))
        self.chains.extend(connection, self.host, ends, [self._stored(connection, event) for event in events])
        return records

    def last(self, chain: str | None = None) -> int:
        """The number of the latest record of a chain, which by default is this host's."""
        with self._database.reading() as connection:
            return self.chains.ends(connection, chain or self.host).last

    def count(self) -> int:
        """How many records there are."""
        with long_calls(), self._database.reading() as connection:
            return connection.execute(sa.select(sa.func.count()).select_from(audit)).scalar_one()

    def after(self, number: int, limit: int, chain: str | None = None) -> list[AuditRecord]:
        """The next records of a chain, which by default is this host's."""
        query = _NAMED.add_columns(audit.c.number, audit.c.door).order_by(audit.c.number).limit(limit)
        with self._database.reading() as connection:
            rows = connection.execute(
                query.where(audit.c.host == (chain or self.host), audit.c.number > number)
            ).all()
            return [
                AuditRecord(row.number, row.door, json.dumps(self._shown(connection, row.payload, row.name)))
                for row in rows
            ]

    def latest(self, search: Search, limit: int, offset: int = 0) -> list[Payload]:
        """A page of records, newest first."""
        with self._database.reading() as connection:
            query = self._matching(connection, search).order_by(audit.c.time.desc(), audit.c.number.desc())
            rows = connection.execute(query.limit(limit).offset(offset)).all()
            return [self._shown(connection, *row) for row in rows]

    def denials(self, limit: int) -> list[tuple[Payload, Payload | None]]:
        """The latest denials, newest first, each with the next event at its door. They have ids but no names."""
        later = audit.alias()
        sequel = sa.select(later.c.payload).where(later.c.door == audit.c.door, later.c.time > audit.c.time)
        query = sa.select(audit.c.payload, sequel.order_by(later.c.time).limit(1).scalar_subquery())
        query = query.where(audit.c.event_type == "deny").order_by(audit.c.time.desc()).limit(limit)
        with self._database.reading() as connection:
            return [
                (json.loads(denial), json.loads(then or "null")) for denial, then in connection.execute(query)
            ]

    def export(self, search: Search) -> Iterator[Payload]:
        """All matching records, oldest first."""
        with self._database.reading() as connection:
            query = self._matching(connection, search).order_by(audit.c.time, audit.c.number)
            for payload, name in connection.execute(query.execution_options(yield_per=1000)):
                yield self._shown(connection, payload, name)

    def person_ids(self, times: Collection[str]) -> dict[str, str | None]:
        """The person's id in each record of these times, by the id of its event."""
        with self._database.reading() as connection:
            return recorded_at(connection, times)

    def people_since(self, time: str) -> set[str]:
        """The ids of the people whom this chain's records after a time concern."""
        query = sa.select(audit.c.person_id).where(audit.c.host == self.host, audit.c.time > time).distinct()
        with long_calls(), self._database.reading() as connection:
            return set(connection.scalars(query))

    def verify(self) -> Iterator[object]:
        """Walk every chain, yielding once for each sound record, and raise at the first that is not."""
        with self._database.reading() as connection:
            for row in connection.execute(sa.select(people.c.id, people.c.name, people.c.sealed)):
                if self._profiles.unseal(row.id, row.sealed).name != row.name:  # which their records show
                    raise BrokenChainError(f"The name of person {row.id} was changed or removed.")
            with long_calls():
                with_records = connection.scalars(sa.select(audit.c.host).distinct())
            for host in sorted({self.host, *self.chains.hosts(connection), *with_records}):
                yield from self.chains.after(connection, host, self.chains.ends(connection, host).pruned)

    def prune(self, before: datetime, actor: str) -> int:
        """Remove the records before a time, but none that a site still lacks. Returns how many."""
        with self._database.reading() as connection:
            hosts, forwarded = self.chains.hosts(connection), self._notes.read(connection, FORWARDED)
        removed = 0
        for host in hosts:
            through = math.inf if forwarded is None or host == self.copied_chain else forwarded.get(host, 0)
            while some := self._prune_some(host, timestamp(before), through):
                removed += some
        if removed:
            act = admin_act("prune", actor, detail=f"{removed} records before {timestamp(before)}")
            self.record([act], {PRUNED_BEFORE: max(timestamp(before), self.pruned_before())})
        return removed

    def pruned_before(self) -> str:
        """The time before which records may be missing because they were pruned."""
        return self._notes.get(PRUNED_BEFORE) or ""

    def _prune_some(self, host: str, before: str, through: float) -> int:
        oldest = sa.select(audit.c.number, audit.c.time).filter_by(host=host).order_by(audit.c.number)
        with self._database.writing() as connection:
            rows = connection.execute(oldest.limit(TURN_ROWS)).all()
            if old := list(takewhile(lambda row: row.time < before and row.number <= through, rows)):
                self.chains.cut(connection, host, old[-1].number)
        return len(old)

    def _stored(self, connection: sa.Connection, event: Event) -> str:
        """An event with nothing in it that could name a person once they are erased."""
        payload = event.payload() | {"person": None}
        payload.pop("claim", None)
        if event.event_type is EventType.ADMIN and event.person and (detail := payload.pop("detail", None)):  # noqa: SIM102
            if secret := self._profiles.secret(connection, event.person.id):
                payload["sealed_detail"] = seal_detail(secret, event.id, detail)
        return json.dumps(payload)

    def _shown(self, connection: sa.Connection, stored: str, name: str | None) -> Payload:
        """The reverse of `_stored`, given the person's present name."""
        payload: Payload = json.loads(stored)
        if payload["person_id"] or "claim_id" in payload:
            payload["person" if payload["person_id"] else "claim"] = name or ERASED
        if (sealed := payload.pop("sealed_detail", None)) and name:
            vault = Vault(self._profiles.secret(connection, payload["person_id"]) or b"")
            # The secret of someone who was erased and then readmitted may differ.
            with suppress(DamagedStoreError):
                payload["detail"] = vault.unseal(payload["id"], base64.b64decode(sealed)).decode()
        return payload

    def _matching(self, connection: sa.Connection, search: Search) -> sa.Select[*tuple[Any, ...]]:
        query: sa.Select[*tuple[Any, ...]] = _NAMED
        if search.event_type:
            query = query.where(audit.c.event_type == search.event_type)
        if search.door:
            # Events other than grants are rarer than a door's records, so keep SQLite off the door's index.
            rare = search.event_type not in {None, "", "grant"}
            query = query.where((audit.c.door.concat("") if rare else audit.c.door) == search.door)
        if search.person:  # the id of someone who is erased still finds their records
            gone = [person.id for person in self._profiles.removed(connection, search.person)]
            person_id = self._profiles.id_of(connection, search.person) or [search.person, *gone][-1]
            query = query.where(audit.c.person_id == person_id)
        if search.since:
            query = query.where(audit.c.time >= timestamp(search.since))
        if search.until:
            query = query.where(audit.c.time < timestamp(search.until))
        return query.where(audit.c.host != self.copied_chain) if self.copied_chain else query


def seal_detail(secret: bytes, event_id: str, detail: str) -> str:
    """The detail of a record about a person, which can be read only for as long as their secret exists."""
    return base64.b64encode(Vault(secret).seal(event_id, detail.encode(errors="replace"))).decode()


def recorded_at(connection: sa.Connection, times: Collection[str]) -> dict[str, str | None]:
    """`Audit.person_ids`, within a transaction."""
    rows = connection.execute(
        sa.select(audit.c.payload, audit.c.person_id).where(audit.c.time.in_(set(times)))
    )
    return {found[1]: person_id for payload, person_id in rows if (found := _EVENT_ID.search(payload))}
