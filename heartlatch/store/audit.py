"""The audit trail: each host's events, in a chain that only the key's holder can extend."""

import base64
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from itertools import count, takewhile
from typing import Any, NamedTuple, Self

import sqlalchemy as sa
from pydantic_core import from_json

from heartlatch.access.changes import described
from heartlatch.access.events import Event, EventType, Payload, admin_act, timestamp
from heartlatch.access.names import fold
from heartlatch.access.validity import moment_of
from heartlatch.access.words import in_words
from heartlatch.errors import ConfigError, DamagedStoreError, FieldError
from heartlatch.store.chains import TURN_ROWS, BrokenChainError, Chains
from heartlatch.store.conditions import Condition, door_called, parts
from heartlatch.store.database import Database, long_calls
from heartlatch.store.door_rules import FORMER_NAME, names_by_digest, with_names
from heartlatch.store.failed_unlocks import failed_unlocks
from heartlatch.store.notes import FORWARDED, PRUNED_BEFORE, Note, Notes
from heartlatch.store.profiles import Profiles
from heartlatch.store.schema import audit, people, removed
from heartlatch.store.vault import Vault

ERASED = "an erased person"
PIECE_ROWS = 200
_SEALED = ("detail", "changes")  # of an admin act that concerns a person
_OF_LISTS = {"rules", "forget_host"}  # whose changes have digests, by which a guess at a name could be tested

_EVENT_ID = re.compile(r'"id": "([^"]+)"')  # finds nothing, rather than failing, in a ruined record
_NAMED = (
    sa.select(audit.c.payload, sa.func.coalesce(people.c.name, removed.c.name + " (removed)").label("name"))
    .outerjoin(people, people.c.id == audit.c.person_id)
    .outerjoin(removed, removed.c.id == audit.c.person_id)
)


@dataclass(frozen=True, slots=True)
class Search:
    """Which records are wanted."""

    event_types: Collection[str] = ()
    door: str | None = None
    person: str | None = None  # an id, or a present name
    since: datetime | None = None
    until: datetime | None = None  # the first moment that is left out
    actor: str | None = None  # a name, or all that a record has for it

    @classmethod
    def parse(cls, given: Mapping[str, Any], zone: tzinfo | None) -> Self:
        """Read a search as an operator gives it. Its `event_type` may list several, with commas between them."""
        kinds = [kind.strip() for kind in (given["event_type"] or "").split(",") if kind.strip()]
        for kind in kinds:
            if kind not in EventType:
                raise ConfigError(f"There is no event type {kind!r}. The types are: {', '.join(EventType)}.")
        since, until = _moment(given, "since", zone), _moment(given, "until", zone)
        day_before = since == until and given["since"] != given["until"]  # its end is where `since` begins
        if since and until and (until < since or day_before):
            raise FieldError("until", "The search ends before it begins. Check both dates.")
        return cls(kinds, given["door"], given["person"], since, until, given["actor"])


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
        # Allow lists are sealed under the first key of the first of these, which in a site is the site's.
        self.vaults = [database.vault]

    def record(
        self, events: Sequence[Event], notes: Mapping[Note[Any], object] = {}, *, revise: bool = False
    ) -> list[AuditRecord]:
        """Make events durable, together with the notes that they change."""
        with self._database.writing(revise=revise) as connection:
            numbered = self.append(connection, *events) if events else ()
            for note, value in notes.items():
                self._notes.write(connection, note, value)
        return [AuditRecord(number, payload["door"], json.dumps(payload)) for number, payload in numbered]

    def append(self, connection: sa.Connection, *events: Event) -> Iterator[tuple[int, Payload]]:
        """Add events within the transaction of the change that they describe, and give each with its number."""
        ends = self.chains.ends(connection, self.host)
        concerned = [
            event.person.id for event in events if event.person and event.event_type is EventType.ADMIN
        ]
        secrets, payloads = (
            self._profiles.secrets(connection, concerned),
            [event.payload() for event in events],
        )
        self.chains.extend(
            connection, self.host, ends, [_stored(one, self._key_for(one, secrets)) for one in payloads]
        )
        return zip(count(ends.last - len(events) + 1), payloads)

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
        wanted, rows = offset + limit, list[sa.Row[Any]]()
        with self._database.reading() as connection:
            query, conditions = self._matching(connection, search)
            query = query.add_columns(audit.c.time, audit.c.number).limit(wanted)
            query = query.order_by(audit.c.time.desc(), audit.c.number.desc())
            for part in conditions:
                in_reach = audit.c.time >= rows[-1].time if len(rows) == wanted else sa.true()
                rows += connection.execute(query.where(part, in_reach))
                rows = sorted(rows, key=lambda row: (row.time, row.number), reverse=True)[:wanted]
            return [self._shown(connection, row.payload, row.name) for row in rows[offset:]]

    def in_words(self, events: Sequence[Payload], zone: tzinfo | None) -> list[Payload]:
        """The same records, each with the `words` in which an operator reads it."""
        with self._database.reading() as connection:
            failures = failed_unlocks(connection, events)
        return [event | {"words": in_words(event, zone, failures.get(event["id"], ()))} for event in events]

    def denials(self, limit: int) -> list[tuple[Payload, Payload | None]]:
        """The latest denials, newest first, each with the next event at its door. They have ids but no names."""
        later = audit.alias()
        sequel = sa.select(later.c.payload).where(later.c.door == audit.c.door, later.c.time > audit.c.time)
        query = sa.select(audit.c.payload, sequel.order_by(later.c.time).limit(1).scalar_subquery())
        query = query.where(audit.c.event_type == "deny").order_by(audit.c.time.desc()).limit(limit)
        with self._database.reading() as connection:
            return [
                (from_json(denial), from_json(then or "null")) for denial, then in connection.execute(query)
            ]

    def pages(self, search: Search) -> Iterator[list[Payload]]:
        """Every matching record, newest first, a few at a time so that a slow reader holds up no erasure."""
        offset = 0
        while events := self.latest(search, PIECE_ROWS, offset):
            yield events
            until, offset = next_page(events, search, offset)
            search = replace(search, until=until)

    def doors(self) -> set[str]:
        """Every door that has a record. The query leaps from one to the next in the index."""
        found = sa.select(sa.func.min(audit.c.door).label("door")).cte(recursive=True)
        following = sa.select(sa.func.min(audit.c.door)).where(audit.c.door > found.c.door).scalar_subquery()
        found = found.union_all(sa.select(following).where(found.c.door.is_not(None)))
        with self._database.reading() as connection:
            return set(connection.scalars(sa.select(found.c.door).where(found.c.door.is_not(None))))

    def checked(self, search: Search, doors: Collection[str], operators: Collection[str]) -> Search:
        """The search with its door spelled rightly. Refuses a door, a person or an operator that does not exist.

        `operators` may have no records yet.
        """
        if search.door:
            search = replace(search, door=door_called(search.door, doors))
        with self._database.reading() as connection:
            if (who := search.person) and not self._profiles.id_of(connection, who):
                theirs = audit.c.person_id == self._person_id(connection, who)
                if not connection.scalar(sa.select(sa.exists().where(theirs))):
                    raise FieldError("person", f"Nobody called {who!r} is known.")
        if (actor := search.actor) and fold(actor) not in map(fold, operators):  # noqa: SIM102
            if not self.latest(Search(actor=actor), 1):
                raise FieldError("actor", f"No operator called {actor!r} is known.")
        return search

    def export(self, search: Search, *, names: bool = True) -> Iterator[Payload]:
        """All matching records, oldest first. Without `names`, allow lists keep their digests."""
        with self._database.reading() as connection:
            query, conditions = self._matching(connection, search)
            query = query.where(sa.or_(sa.false(), *conditions)).order_by(audit.c.time, audit.c.number)
            for payload, name in connection.execute(query.execution_options(yield_per=1000)):
                yield self._shown(connection, payload, name, names=names)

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

    def _shown(
        self, connection: sa.Connection, stored: str, name: str | None, *, names: bool = True
    ) -> Payload:
        """The reverse of `_stored`, given the person's present name."""
        payload: Payload = json.loads(stored)
        if (person_id := payload["person_id"]) or "claim_id" in payload:
            payload["person" if person_id else "claim"] = name or ERASED
        if payload["event_type"] != EventType.ADMIN:
            return payload
        payload = unsealed(payload, self._keys_for(connection, payload))
        if names and (changes := payload.get("changes")):
            if not person_id:
                known = names_by_digest(connection)
                payload["changes"] = changes = with_names(changes, lambda key: known.get(key, FORMER_NAME))
            payload["detail"] = ": ".join(filter(None, [payload.get("detail"), described(changes)]))
        return payload

    def _key_for(self, event: Payload, secrets: Mapping[str, bytes]) -> bytes | None:
        return secrets.get(event["person_id"]) if event["person_id"] else self.vaults[0].ring.keys[0]

    def _keys_for(self, connection: sa.Connection, event: Payload) -> Iterator[bytes]:
        """They are read only when asked for, since most acts have nothing sealed."""
        if event["person_id"]:
            yield from self._profiles.secrets(connection, [event["person_id"]]).values()
        else:
            yield from (vault.ring.keys[0] for vault in self.vaults)

    def _person_id(self, connection: sa.Connection, who: str) -> str:
        """The id of someone who is erased still finds their records."""
        gone = [person.id for person in self._profiles.removed(connection, who)]
        return self._profiles.id_of(connection, who) or [who, *gone][-1]

    def _matching(
        self, connection: sa.Connection, search: Search
    ) -> tuple[sa.Select[*tuple[Any, ...]], list[Condition]]:
        """A query, and the parts of which a record must pass one. An index gives each part in order of time."""
        query: sa.Select[*tuple[Any, ...]] = _NAMED
        if search.person:
            query = query.where(audit.c.person_id == self._person_id(connection, search.person))
        if search.since:
            query = query.where(audit.c.time >= timestamp(search.since))
        if search.until:
            query = query.where(audit.c.time < timestamp(search.until))
        if self.copied_chain:
            query = query.where(audit.c.host != self.copied_chain)
        return query, parts(search.event_types, search.door, search.actor, of_person=bool(search.person))


def _moment(given: Mapping[str, Any], key: str, zone: tzinfo | None) -> datetime | None:
    try:
        return moment_of(given[key], zone, end=key == "until") if given[key] else None
    except ConfigError as error:
        raise FieldError(key, str(error)) from None


def next_page(events: list[Payload], search: Search, offset: int) -> tuple[datetime, int]:
    """The `until` and `offset` of the next page, which is as quick as the first and unmoved by new records."""
    last = events[-1]["time"]
    until = datetime.fromisoformat(last) + timedelta(milliseconds=1)
    return until, sum(event["time"] == last for event in events) + (offset if until == search.until else 0)


def _stored(event: Payload, secret: bytes | None) -> str:
    """An event with nothing in it that could name a person once they are erased, and their secret with them."""
    stored = event | {"person": None}
    stored.pop("claim", None)
    if event["event_type"] == EventType.ADMIN:
        for key in _SEALED if event["person_id"] else ("changes",) if event["reason"] in _OF_LISTS else ():
            if (value := stored.pop(key, None)) is not None and secret:
                text = (value if key == "detail" else json.dumps(value)).encode(errors="replace")
                stored[f"sealed_{key}"] = base64.b64encode(Vault(secret).seal(event["id"], text)).decode()
    return json.dumps(stored)


def unsealed(stored: Payload, secrets: Iterable[bytes]) -> Payload:
    """A stored act with its sealed parts opened, or without them if none of the secrets fits."""
    event = dict(stored)
    sealed = {key: text for key in _SEALED if (text := event.pop(f"sealed_{key}", None))}
    for secret in secrets if sealed else ():
        with suppress(DamagedStoreError):  # someone who was erased and readmitted may have another secret
            for key, text in sealed.items():
                value = Vault(secret).unseal(event["id"], base64.b64decode(text)).decode()
                event[key] = value if key == "detail" else json.loads(value)
    return event


def recorded_at(connection: sa.Connection, times: Collection[str]) -> dict[str, str | None]:
    """`Audit.person_ids`, within a transaction."""
    rows = connection.execute(
        sa.select(audit.c.payload, audit.c.person_id).where(audit.c.time.in_(set(times)))
    )
    return {found[1]: person_id for payload, person_id in rows if (found := _EVENT_ID.search(payload))}
