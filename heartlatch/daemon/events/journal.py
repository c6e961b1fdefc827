"""Putting events on record, many to a commit, without holding up the event loop."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from heartlatch.access.events import Event
from heartlatch.daemon.events.logs import log_event
from heartlatch.errors import StoreError
from heartlatch.store.audit import Audit, AuditRecord
from heartlatch.store.notes import Note

MAX_WAITING = 10_000
_RETRY_S = 1.0

log = logging.getLogger(__name__)


class Journal:
    """The daemon's way into the audit trail. Events are committed in the order in which they come."""

    def __init__(self, audit: Audit) -> None:
        self.listeners: set[Callable[[Event, bool], None]] = set()  # told of each event, and if it is durable
        self.busy_since: float | None = None
        self._audit = audit
        self._latest: list[AuditRecord] = []  # of the last commit that had any
        self._waiting: list[tuple[Event, asyncio.Future[StoreError | None]]] = []
        self._unrecorded: deque[Event] = deque(maxlen=MAX_WAITING)
        self._notes: dict[Note[Any], Callable[[], object]] = {}
        self._wake = asyncio.Event()
        self._turn = asyncio.Lock()

    def record(self, event: Event) -> asyncio.Future[StoreError | None]:
        """Queue an event. The future gives None once it is durable, or a failure, after which it is not retried."""
        commit: asyncio.Future[StoreError | None] = asyncio.get_running_loop().create_future()
        if len(self._waiting) >= MAX_WAITING:
            commit.set_result(StoreError("The audit trail cannot keep up."))
        else:
            self._waiting.append((event, commit))
            self._wake.set()
        return commit

    def record_later(self, event: Event) -> None:
        """Announce an event that cannot be recorded now, and record it when that is possible again."""
        self._unrecorded.append(event)
        self._announce(event, durable=False)
        self._wake.set()

    def note[Value](self, note: Note[Value], value: Callable[[], Value | None]) -> None:
        """Save a note with the next commit, as it is by then."""
        self._notes[note] = value
        self._wake.set()

    async def run(self) -> None:
        """Commit whatever gathers."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_S if self._unrecorded else None):
                    await self._wake.wait()
            await self.flush()

    async def flush(self) -> None:
        """Commit what is waiting, and tell whoever waits for it."""
        async with self._turn:
            waiting, self._waiting, notes, self._notes = self._waiting, [], self._notes, {}
            unrecorded, failure = list(self._unrecorded), None
            self._wake.clear()
            self.busy_since = time.monotonic()
            events = unrecorded + [event for event, _ in waiting]
            try:
                values = {note: value() for note, value in notes.items()}
                self._latest = await asyncio.to_thread(self._audit.record, events, values) or self._latest
            except StoreError as error:
                failure, self._notes = error, notes | self._notes
            except Exception:  # whoever waits must still get an answer
                log.exception("audit trail: unexpected failure")
                failure = StoreError("The audit trail has failed unexpectedly. See the log.")
            else:
                recorded = {event.id for event in unrecorded}
                self._unrecorded = deque(
                    (event for event in self._unrecorded if event.id not in recorded), MAX_WAITING
                )
            self.busy_since = None
            for _, commit in waiting:
                if not commit.cancelled():
                    commit.set_result(failure)
            for event, _ in [] if failure else waiting:
                self._announce(event, durable=True)

    async def after(self, number: int, limit: int) -> list[AuditRecord]:
        """The next records. Whoever keeps up needs no trip to the disk, and gets other writers' a commit later."""
        if self._latest and self._latest[0].number <= number + 1:
            return [record for record in self._latest if record.number > number][:limit]
        return await asyncio.to_thread(self._audit.after, number, limit)

    def _announce(self, event: Event, *, durable: bool) -> None:
        log_event(event)
        for listener in self.listeners:
            listener(event, durable)
