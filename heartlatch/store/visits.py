"""The counts of visits, kept in memory and in step with the audit trail."""

import re
import threading
from typing import NamedTuple

import sqlalchemy as sa

from heartlatch.access.visits import TRY_REASONS, Try, Visit, Visits, Weeks
from heartlatch.store.chains import Ends
from heartlatch.store.records import Records
from heartlatch.store.schema import audit

TURN_RECORDS = 2000  # about 15 ms of work, for which a page or an erasure can wait

# This is several times as quick as parsing the JSON, and finds nothing, rather than failing, in a ruined record.
_REASON_AND_SECONDS = re.compile(r'"reason": "(\w+)".*?"seconds": (\d*)')
_MAC = sa.select(audit.c.mac).filter_by(host=sa.bindparam("host"), number=sa.bindparam("number"))
_DECISIONS = (
    sa.select(audit.c.number, audit.c.time, audit.c.door, audit.c.person_id, audit.c.payload)
    .filter_by(host=sa.bindparam("host"))
    .where(audit.c.number > sa.bindparam("after"), audit.c.number <= sa.bindparam("through"))
    # Adding "" keeps the database off these columns' indexes, which would lead it through the whole trail.
    .where(audit.c.event_type.concat("").in_(["grant", "deny"]))
    .where(audit.c.time.concat("") >= sa.bindparam("since"), audit.c.time.concat("") < sa.bindparam("until"))
    .order_by(audit.c.number)
)


class Tally(NamedTuple):
    """The visits so far, and how far the counting has come."""

    counts: list[tuple[Visit, int]]
    progress: float  # the share of the trail's records that were read, which is 1 once all are


class _ChainCount:
    """The visits in one host's chain, up to the record `number`."""

    def __init__(self, host: str, weeks: Weeks, ends: Ends) -> None:
        self._host, self._weeks, self.visits = host, weeks, Visits(weeks)
        self._start = self.number = ends.pruned
        self._mac: bytes | None = None  # of that record, which vouches for all before it
        self._first_counted: int | None = None

    def holds(self, connection: sa.Connection, weeks: Weeks, ends: Ends) -> bool:
        """Whether counting the chain again, as far as this has come, would give the same."""
        return (
            weeks == self._weeks
            and self._start <= ends.pruned
            and (self._first_counted is None or ends.pruned < self._first_counted)
            and self._mac == self._mac_of(connection, self.number)
        )

    def advance(self, connection: sa.Connection, through: int) -> None:
        """Count the records up to one. If the database fails, none of them is counted."""
        since, *_, until = self._weeks.bounds
        span = {"host": self._host, "after": self.number, "through": through, "since": since, "until": until}
        rows, mac = connection.execute(_DECISIONS, span).all(), self._mac_of(connection, through)
        self.number, self._mac = through, mac
        for number, time, door, person_id, payload in rows:
            if (found := _REASON_AND_SECONDS.search(payload)) and found[1] in TRY_REASONS:
                self.visits.add(Try(time, door, person_id, found[1], int(found[2] or 0)))
                self._first_counted = self._first_counted or number

    def _mac_of(self, connection: sa.Connection, number: int) -> bytes | None:
        mac: bytes | None = connection.scalar(_MAC, {"host": self._host, "number": number})
        return mac


class VisitCounter:
    """Reads each host's chain once, a turn at a time, and writes nothing. Any thread may use it.

    A chain only grows, also by records that come late. It is counted afresh if it has changed in another way,
    as by pruning or a restore, and when the weeks are no longer the same.
    """

    def __init__(self, records: Records) -> None:
        self._database, self._chains = records.database, records.audit.chains
        self._counted: dict[str, _ChainCount] = {}
        self._turn = threading.Lock()

    def advance(self, weeks: Weeks) -> bool:
        """Take a turn at counting, and return whether that has reached the end of the trail."""
        with self._turn:
            return self._advance(weeks) == 1

    def tally(self, weeks: Weeks) -> Tally:
        """Take a turn too, and give the visits of every host."""
        with self._turn:
            progress = self._advance(weeks)
            counts = [
                one for chain in self._counted.values() for one in chain.visits.counts.items() if one[1]
            ]
        return Tally(counts, progress)

    def _advance(self, weeks: Weeks) -> float:
        allowance, unread, total = TURN_RECORDS, 0, 0
        with self._database.reading() as connection:
            hosts = self._chains.hosts(connection)
            self._counted = {host: chain for host, chain in self._counted.items() if host in hosts}
            for host in sorted(hosts):
                ends, chain = self._chains.ends(connection, host), self._counted.get(host)
                if not (chain and chain.holds(connection, weeks, ends)):
                    chain = self._counted[host] = _ChainCount(host, weeks, ends)
                if step := min(allowance, ends.last - chain.number):
                    chain.advance(connection, chain.number + step)
                    allowance -= step
                unread += ends.last - max(chain.number, ends.pruned)
                total += ends.last - ends.pruned
        return 1 - unread / max(total, 1)
