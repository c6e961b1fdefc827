"""The replay guard's memory: a trace of the beats that each person has been heard to make."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple
from uuid import uuid4

import numpy as np
import sqlalchemy as sa

from heartlatch.access.replay import Trace
from heartlatch.store.codec import decode_array, encode_array
from heartlatch.store.database import Database, label
from heartlatch.store.notes import TRACE_SERIAL, Notes
from heartlatch.store.schema import people, traces

_ROW_FRAMES = 256  # touches are packed into rows, so that a recall reads few
_KEPT_ROWS = 20  # from each source, so that door traffic never pushes out an enrolment
_TURN = 10  # touches saved in one turn at the lock that grants also wait for

# Built once, since building a statement costs more than running it.
_PERSON = sa.select(people.c.id).where(people.c.id == sa.bindparam("person"))
_HIGHEST_SERIAL = sa.select(sa.func.max(traces.c.serial))
_NEWEST_FIRST = (
    sa.select(traces.c.id)
    .filter_by(person=sa.bindparam("person"), source=sa.bindparam("source"))
    .order_by(traces.c.serial.desc())
)
_SEALED = sa.select(traces.c.sealed).filter_by(id=sa.bindparam("id"))
_DELETE = traces.delete().filter_by(id=sa.bindparam("id"))

# "worn" is the rest of a very long touch, "alike" is for beats that were closer to someone else, and "site" is a
# host's copy of what any door of its site has heard.
Source = Literal["enrolment", "door", "worn", "alike", "site"]


class HeardTrace(NamedTuple):
    """A trace to remember for a person."""

    person: str
    trace: Trace
    source: Source = "door"


class Traces:
    """They go when their person is erased."""

    def __init__(self, database: Database) -> None:
        self._database, self._vault, self._notes = database, database.vault, Notes(database)

    def of(self, ids: Collection[str], *sources: Source) -> dict[str, list[Trace]]:
        """What is remembered for each of these people: everything, or only from these sources."""
        known: dict[str, list[Trace]] = {person_id: [] for person_id in ids}
        query = sa.select(traces.c.person, traces.c.sealed).where(traces.c.person.in_(ids))
        query = query.where(traces.c.source.in_(sources)) if sources else query
        with self._database.reading() as connection:
            for person_id, sealed in connection.execute(query):
                known[person_id].append(decode_array(self._vault.unseal(label(traces, person_id), sealed)))
        return known

    def last_serial(self, connection: sa.Connection) -> int:
        """A number that every later trace will exceed, even if the latest ones are erased meanwhile."""
        return self._notes.read(connection, TRACE_SERIAL) or connection.scalar(_HIGHEST_SERIAL) or 0

    def add_touches(self, touches: Sequence[HeardTrace]) -> None:
        """Remember what doors have heard."""
        for start in range(0, len(touches), _TURN):
            with self._database.writing() as connection:
                for touch in touches[start : start + _TURN]:
                    self.add(connection, *touch)

    def add(self, connection: sa.Connection, person_id: str, trace: Trace, source: Source) -> None:
        """Remember more, and forget the oldest. Someone who has been erased meanwhile is passed over."""
        if not connection.scalar(_PERSON, {"person": person_id}):
            return
        # Rows that were copied from another store have kept its numbers, which may be higher.
        serial = max(self.last_serial(connection), connection.scalar(_HIGHEST_SERIAL) or 0) + 1
        self._notes.write(connection, TRACE_SERIAL, serial)
        ids = connection.scalars(_NEWEST_FIRST, {"person": person_id, "source": source}).all()
        obsolete = [*ids[_KEPT_ROWS:]]
        if ids:
            latest = connection.execute(_SEALED, {"id": ids[0]}).scalar_one()
            earlier = decode_array(self._vault.unseal(label(traces, person_id), latest))
            if len(earlier) < _ROW_FRAMES:
                trace, obsolete = np.concatenate([earlier, trace]), [*obsolete, ids[0]]
        if obsolete:
            connection.execute(_DELETE, [{"id": id_} for id_ in obsolete])
        sealed = self._vault.seal(label(traces, person_id), encode_array(trace))
        row = {"id": uuid4().hex, "person": person_id, "serial": serial, "source": source, "sealed": sealed}
        connection.execute(traces.insert(), row)
