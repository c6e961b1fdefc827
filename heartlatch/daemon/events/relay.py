"""Events on their way from the audit trail to the broker, so that an outage, a refusal or a restart loses none."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from heartlatch.access.events import Event
from heartlatch.daemon.events.journal import Journal
from heartlatch.daemon.events.refusals import Refusals
from heartlatch.drivers.mqtt.broker import Connection
from heartlatch.errors import StoreError
from heartlatch.store import Store
from heartlatch.store.audit import AuditRecord
from heartlatch.store.notes import PUBLISHED, UNPUBLISHED, Note, Notes, published_note, unpublished_note

BACKLOG_HZ = (
    250.0  # messages a second: a broker drops what a subscriber cannot keep up with, and tells nobody
)
_BATCH = 10  # of a backlog's messages are on their way at once, which is all that a command can wait behind
_PAGE = 100  # records; if this many are new at once, they are a backlog
_LOOK_S = 1.0  # between looks at the disk, for the records that commands and the admin API have written
_ADMIN = ""  # stands for the door of a record that has none


def event_topic(prefix: str, door: str | None) -> str:
    """Where a door's events are published, or those that belong to no door."""
    return f"{prefix}/door/{door}/event" if door else f"{prefix}/admin/event"


class _Chain:
    """How much of one audit chain the broker has: every record up to `last`, but for those that wait."""

    def __init__(
        self, name: str, last: Note[int], waiting: Note[dict[str, int]], notes: Notes, journal: Journal
    ) -> None:
        self.name, self._last_note, self._waiting_note, self._journal = name, last, waiting, journal
        self.last = notes.get(last)  # None if no broker follows the chain
        self.waiting = notes.get(waiting) or {}  # by door, the number after which its records wait
        self.saved_at = 0.0
        self._saved = self.last, dict(self.waiting)

    def save(self) -> None:
        """Have the next commit keep whatever has changed."""
        last, waiting = self.last, dict(self.waiting)
        if last != self._saved[0]:
            self._journal.note(self._last_note, lambda: last)
        if waiting != self._saved[1] or (waiting and last != self._saved[0]):  # in case a commit has lost it
            self._journal.note(self._waiting_note, lambda: waiting)
        self._saved, self.saved_at = (last, waiting), time.monotonic()


class EventRelay:
    """Each door's events go out in order. A door's backlog or refusal holds up no other door's new events."""

    def __init__(self, store: Store, journal: Journal, refusals: Refusals) -> None:
        self._audit, self._journal, self._refusals = store.audit, journal, refusals
        self._chains = [_Chain(store.audit.host, PUBLISHED, UNPUBLISHED, store.notes, journal)]
        if site := store.audit.copied_chain:  # which has the changes to a site's people
            self._chains.append(
                _Chain(site, published_note(site), unpublished_note(site), store.notes, journal)
            )
        self._unrecorded: deque[Event] = deque(maxlen=2 * _PAGE)
        self._recorded = asyncio.Event()
        journal.listeners.add(self._announce)

    async def follow_from_now(self, *, follow: bool) -> None:
        """A broker that is newly configured gets new events only, and not the whole trail."""
        for chain in self._chains:
            if follow == (chain.last is None):
                chain.last = await asyncio.to_thread(self._audit.last, chain.name) if follow else None
                chain.waiting = {}
                chain.save()

    async def run(self, connection: Connection, prefix: str) -> None:
        """Send new events at once, and a batch of the backlog whenever one is due."""
        next_look = next_batch = 0.0
        while True:
            self._recorded.clear()
            if look := time.monotonic() >= next_look:
                next_look = time.monotonic() + _LOOK_S
            await self._send_new(connection, prefix, look=look)
            if (began := time.monotonic()) >= next_batch:
                sent = await self._send_backlog(connection, prefix)
                next_batch = next_look if sent is None else began + max(sent, 1) / BACKLOG_HZ
            with suppress(TimeoutError):
                await asyncio.wait_for(self._recorded.wait(), min(next_look, next_batch) - time.monotonic())

    async def finish(self, connection: Connection, prefix: str) -> None:
        """Send the last events. A backlog is left for the next connection."""
        for chain in self._chains:
            chain.save()
        await self._send_new(connection, prefix, look=True)

    def _announce(self, event: Event, durable: bool) -> None:  # noqa: FBT001
        if not durable:
            self._unrecorded.append(event)
        self._recorded.set()

    async def _send_new(self, connection: Connection, prefix: str, *, look: bool) -> None:
        with suppress(StoreError):  # the doors raise the alarm for that, and it must get out
            own = self._chains[0]  # what the doors have just recorded waits for no disk
            while records := await self._journal.after(own.last or 0, _PAGE):
                await self._pass_on(connection, prefix, own, records)
            for chain in self._chains if look else ():
                while records := await self._read(chain, chain.last or 0, _PAGE):
                    await self._pass_on(connection, prefix, chain, records)
        while self._unrecorded:  # if the broker refuses one, it is sent again once it is on record
            event = self._unrecorded.popleft()
            await connection.offer([(event_topic(prefix, event.door), json.dumps(event.payload()))])

    async def _pass_on(
        self, connection: Connection, prefix: str, chain: _Chain, records: Sequence[AuditRecord]
    ) -> None:
        """Send a chain's next records, or leave them to wait."""
        if len(records) >= _PAGE:
            untaken = list(records)
        else:
            ready = [one for one in records if _door(one) not in chain.waiting or _blind(connection)]
            untaken = await self._offer(connection, prefix, ready)
        for record in untaken:
            chain.waiting.setdefault(_door(record), record.number - 1)
        chain.last = records[-1].number
        chain.save()

    async def _send_backlog(self, connection: Connection, prefix: str) -> int | None:
        """Send the oldest records that wait, and say how many. Return None if nothing is due."""
        for chain in () if _blind(connection) else self._chains:
            if doors := {door for door in chain.waiting if self._refusals.due(event_topic(prefix, door))}:
                with suppress(StoreError):
                    return await self._send_batch(connection, prefix, chain, doors)
        return None

    async def _send_batch(self, connection: Connection, prefix: str, chain: _Chain, doors: set[str]) -> int:
        waiting, last = chain.waiting, chain.last or 0
        read = await self._read(chain, min(waiting[door] for door in doors), _BATCH)
        reached = min(read[-1].number, last) if read else last
        records = [one for one in read if _door(one) in doors and waiting[_door(one)] < one.number <= last]
        untaken = await self._offer(connection, prefix, records)
        first_untaken = {_door(record): record.number for record in reversed(untaken)}
        for door in doors:
            if door in first_untaken:
                waiting[door] = first_untaken[door] - 1
            elif reached < last:
                waiting[door] = max(waiting[door], reached)
            else:
                del waiting[door]
                self._refusals.note(event_topic(prefix, door), None)
        # Seldom, since a door's commit may have to wait for this one.
        if doors - waiting.keys() or time.monotonic() - chain.saved_at > _LOOK_S:
            chain.save()
        return len(records)

    async def _offer(
        self, connection: Connection, prefix: str, records: Sequence[AuditRecord]
    ) -> list[AuditRecord]:
        """Publish records, and return those that the broker has not taken."""
        messages = [(event_topic(prefix, record.door), record.payload) for record in records]
        refusals = await connection.offer(messages, read_back=True)
        answers: dict[str, str | None] = {}
        for (topic, _), refusal in zip(messages, refusals, strict=True):
            answers[topic] = answers.get(topic) or refusal
        for topic, refusal in answers.items():
            self._refusals.note(topic, refusal)
        return [record for record, refusal in zip(records, refusals, strict=True) if refusal]

    async def _read(self, chain: _Chain, after: int, limit: int) -> list[AuditRecord]:
        return await asyncio.to_thread(self._audit.after, after, limit, chain.name)


def _door(record: AuditRecord) -> str:
    return record.door or _ADMIN


def _blind(connection: Connection) -> bool:
    """Whether nothing can show that the broker takes a message: MQTT 3.1.1, and an ACL that allows no reading back.

    Subscribers may be getting every event even so. Each new one is therefore sent once, and is also kept.
    """
    return not (connection.has_properties or connection.has_read_back)
