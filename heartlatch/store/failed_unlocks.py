"""Which unlocks have failed. A permit is on record before the lock moves, so only a later alarm can tell."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from heartlatch.access.events import Alarm, EventType, Payload, timestamp
from heartlatch.access.latch import FRESH_S, PERMITS, failed_event, failure_of
from heartlatch.store.profiles import batches
from heartlatch.store.schema import audit

_UNLOCKING = {*PERMITS, EventType.HOLD}
_LATEST = timedelta(seconds=60)  # by then even a permit that was held up has its alarm
_SOON = timedelta(seconds=FRESH_S + 1)  # every output has answered or given up
_NO_OUTPUTS = {Alarm.AUDIT_FAILED, failure_of("reader"), failure_of("broker")}


def failed_unlocks(connection: sa.Connection, events: Sequence[Payload]) -> dict[str, list[str]]:
    """The alarms that say that these events' unlocks have failed, by the id of the event."""
    permits = [event for event in events if event["event_type"] in _UNLOCKING]
    query = sa.select(audit.c.payload, audit.c.host, audit.c.number)
    query = query.where(audit.c.door.concat("").in_({event["door"] for event in permits}))
    failures: dict[str, list[str]] = {}
    for spans in batches(_spans(event["time"] for event in permits)):
        alarms = ((audit.c.event_type == EventType.ALARM) & audit.c.time.between(*span) for span in spans)
        for payload, host, number in connection.execute(query.where(sa.or_(*alarms))).all():
            alarm = json.loads(payload)
            event_id, _ = failed_event(alarm.get("detail", ""))
            if event_id := event_id or _permit_before(connection, alarm, host, number):
                failures.setdefault(event_id, []).append(alarm["reason"])
    return failures


def _spans(times: Iterable[str]) -> list[tuple[str, str]]:
    """The stretches of time in which the alarms about events of these times must lie."""
    spans: list[tuple[str, str]] = []
    for time in sorted(times):
        start = spans.pop()[0] if spans and time <= spans[-1][1] else time
        spans.append((start, timestamp(datetime.fromisoformat(time) + _LATEST)))
    return spans


def _permit_before(connection: sa.Connection, alarm: Payload, host: str, number: int) -> str | None:
    """An output's alarm that names no event, as in 0.1.0, is put down to the door's unlock just before it."""
    if not alarm["reason"].endswith("_failed") or alarm["reason"] in _NO_OUTPUTS:
        return None
    since = timestamp(datetime.fromisoformat(alarm["time"]) - _SOON)
    query = sa.select(audit.c.payload).where(
        audit.c.door == alarm["door"],
        audit.c.time.between(since, alarm["time"]),
        audit.c.event_type.concat("").in_(_UNLOCKING),
        audit.c.host.concat("") == host,
        audit.c.number < number,
    )
    payload = connection.scalar(query.order_by(audit.c.number.desc()).limit(1))
    return str(json.loads(payload)["id"]) if payload else None
