"""The changes that the audit trail records, read in bulk. After an import there is one for each person."""

import json
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from heartlatch.access.events import Changes, EventType, timestamp
from heartlatch.store.audit import unsealed
from heartlatch.store.database import long_calls
from heartlatch.store.records import Records
from heartlatch.store.schema import audit

_ROUTINE = ("adapt", "login", "logout")  # acts that are frequent, and never alter who may open a door


class Recorded(NamedTuple):
    """An admin act or an alarm. `changes` is None if it has none on record, or if they can no longer be read."""

    time: datetime
    reason: str
    person_id: str | None
    changes: Changes | None


def recorded_since(records: Records, start: datetime, person_id: str | None) -> list[Recorded]:
    """The acts and alarms since a time, the latest first. With a `person_id`, other people's are left out."""
    query = sa.select(audit.c.payload).where(
        audit.c.event_type.in_([EventType.ADMIN, EventType.ALARM]),
        audit.c.time >= timestamp(start),
        *(~audit.c.payload.contains(f'"reason": "{act}"') for act in _ROUTINE),
    )
    if person_id:
        query = query.where(sa.func.coalesce(audit.c.person_id, person_id) == person_id)
    with long_calls(), records.database.reading() as connection:
        stored = connection.scalars(query.order_by(audit.c.time.desc(), audit.c.number.desc())).all()
        events = [json.loads(payload) for payload in stored]
        secrets = records.profiles.secrets(connection, [*{one["person_id"] for one in events} - {None}])
    keys: dict[str | None, list[bytes]] = {None: [vault.ring.keys[0] for vault in records.audit.vaults]}
    keys |= {id_: [secret] for id_, secret in secrets.items()}
    return [
        Recorded(
            datetime.fromisoformat(one["time"]),
            one["reason"],
            one["person_id"],
            unsealed(one, keys.get(one["person_id"], ())).get("changes"),
        )
        for one in events
    ]
