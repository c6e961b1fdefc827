"""The daemon's presence on the broker: status, state, events and unlock commands."""

import asyncio
import json
import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress

from heartlatch.access.events import Event
from heartlatch.access.messages import Unlock
from heartlatch.daemon.events.journal import Journal
from heartlatch.daemon.tasks import first_to_end
from heartlatch.drivers.mqtt.broker import MAX_LAG_S, BrokerSettings, Connection, Handler, connect
from heartlatch.errors import LinkError, StoreError
from heartlatch.store import Store
from heartlatch.store.audit import AuditRecord
from heartlatch.store.notes import PUBLISHED, published_note

_BATCH = 200
_IN_FLIGHT = 100  # batches
_FAREWELL_S = 1.5
_LOOK_S = 1.0  # between looks at the disk, for the records that commands and the admin API have written

_Receipts = asyncio.Queue[tuple[asyncio.Task[LinkError | None], str, int]]
"""Batches on their way to the broker, each with the chain and the number of its last audit record."""

log = logging.getLogger(__name__)


class Publisher:
    """Outlives any one connection. Events come from the audit trail, so an outage or a restart loses none."""

    def __init__(self, store: Store, journal: Journal) -> None:
        self.prefix = BrokerSettings().prefix
        self._audit, self._journal = store.audit, journal
        site = store.audit.copied_chain  # which has the changes to a site's people
        self._notes = {store.audit.host: PUBLISHED} | ({site: published_note(site)} if site else {})
        self._published = {chain: store.notes.get(note) for chain, note in self._notes.items()}
        self._connection: Connection | None = None
        self._handlers: Mapping[str, Handler] = {}
        self._retained: dict[str, object] = {}
        self._unsent: set[str] = set()
        self._unrecorded: deque[Event] = deque(maxlen=_BATCH)
        self._new_state, self._new_events = asyncio.Event(), asyncio.Event()
        journal.listeners.add(self._announce)

    @property
    def lag(self) -> float:
        """At most how long a message takes through the broker."""
        return self._connection.lag if self._connection else math.inf

    @property
    def fresh(self) -> bool:
        """Whether the broker is there, and messages pass through it without delay."""
        return self.lag < MAX_LAG_S

    def retain(self, topic: str, state: object | None) -> None:
        """Keep the latest state of something on the broker, now or as soon as it is back. None removes it."""
        if topic not in self._retained or self._retained[topic] != state:
            self._retained[topic] = state
            self._unsent.add(topic)
            self._new_state.set()

    def send_now(self, topic: str, payload: str) -> None:
        """Publish at once or not at all, and have the broker deliver it likewise."""
        if not (self._connection and self.fresh):
            raise LinkError("The broker is away or slow.")
        self._connection.post(topic, payload, expires=True)

    async def follow_from_now(self, *, follow: bool) -> None:
        """A broker that is newly configured gets new events only, and not the whole trail."""
        for chain, published in self._published.items():
            if follow and published is None:
                self._mark(chain, await asyncio.to_thread(self._audit.last, chain))
            elif not follow and published is not None:
                self._mark(chain, None)

    async def listen(self, handlers: Mapping[str, Handler]) -> None:
        """Read these topics from now on, and no others, without dropping the connection."""
        self._handlers = handlers
        if self._connection:
            with suppress(LinkError):  # then it is failing, and the next one takes them up
                await self._connection.subscribe(handlers)

    async def run(self, settings: BrokerSettings, status: str) -> None:
        """Serve one connection until it fails or is cancelled."""
        async with connect(settings, will=(status, "offline")) as connection:
            try:
                subscribed = None
                while subscribed is not self._handlers:
                    await connection.subscribe(subscribed := self._handlers)
                self._connection, self._unsent = connection, set(self._retained)
                await connection.publish(status, "online", 1, retain=True)
                version = "5" if connection.has_properties else "3.1.1, in which a command cannot expire"
                log.info("broker: connected to %s:%d with MQTT %s", *settings.address, version)
                await first_to_end(connection.watch(), self._send_states(connection), self._relay(connection))
            finally:
                self._connection = None
                with suppress(LinkError, TimeoutError):  # a clean disconnection withholds the will
                    async with asyncio.timeout(_FAREWELL_S):
                        await self._relay(connection)
                        self._flush_states(connection)
                        await connection.publish(status, "offline", 1, retain=True)

    def _announce(self, event: Event, durable: bool) -> None:  # noqa: FBT001
        if not durable:
            self._unrecorded.append(event)
        self._new_events.set()

    def _mark(self, chain: str, number: int | None) -> None:
        self._published[chain] = number
        self._journal.note(self._notes[chain], lambda: number)

    async def _send_states(self, connection: Connection) -> None:
        while True:
            self._flush_states(connection)
            await self._new_state.wait()

    def _flush_states(self, connection: Connection) -> None:
        while self._unsent:
            state = self._retained[topic := self._unsent.pop()]
            connection.post(topic, "" if state is None else json.dumps(state), retain=True)
        self._new_state.clear()

    async def _relay(self, connection: Connection) -> None:
        receipts: _Receipts = asyncio.Queue(_IN_FLIGHT)
        await first_to_end(self._send_events(connection, receipts), self._take_receipts(receipts))

    async def _send_events(self, connection: Connection, receipts: _Receipts) -> None:
        """Send without waiting for the broker's receipts, which queue behind every incoming sample."""
        sent, next_look = {chain: number or 0 for chain, number in self._published.items()}, 0.0
        while True:
            self._new_events.clear()
            sources = [(self._audit.host, False)]  # what the doors have just recorded waits for no disk
            if time.monotonic() >= next_look:
                sources, next_look = sources + [(chain, True) for chain in sent], time.monotonic() + _LOOK_S
            with suppress(StoreError):  # the doors raise the alarm for that, and it must get out
                for chain, from_disk in sources:
                    while records := await self._records_after(chain, sent[chain], from_disk=from_disk):
                        sent[chain] = records[-1].number
                        sending = self._send(connection, [(door, text) for _, door, text in records])
                        await receipts.put((asyncio.create_task(_outcome(sending)), chain, sent[chain]))
            while self._unrecorded:
                event = self._unrecorded.popleft()
                await self._send(connection, [(event.door, json.dumps(event.payload()))])
            if not self._connection:  # the farewell
                await receipts.join()
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._new_events.wait(), next_look - time.monotonic())

    async def _records_after(self, chain: str, number: int, *, from_disk: bool) -> list[AuditRecord]:
        if from_disk:
            return await asyncio.to_thread(self._audit.after, number, _BATCH, chain)
        return await self._journal.after(number, _BATCH)

    async def _take_receipts(self, receipts: _Receipts) -> None:
        while True:
            batch, chain, last = await receipts.get()
            if failure := await batch:
                raise failure
            self._mark(chain, last)
            receipts.task_done()

    async def _send(self, connection: Connection, events: Sequence[tuple[str | None, str]]) -> None:
        """Publish events, each with its door if it has one, and wait until the broker has them all."""
        messages = [
            (f"{self.prefix}/{f'door/{door}' if door else 'admin'}/event", payload)
            for door, payload in events
        ]
        for message in messages[:-1]:
            connection.post(*message, 1)
        if messages:
            await connection.publish(*messages[-1], 1)


async def _outcome(sending: Awaitable[None]) -> LinkError | None:
    """A failure as a value: once one batch has ended the connection, nobody awaits the others."""
    try:
        await sending
    except LinkError as error:
        return error
    return None


class UnlockTopic:
    """The output that publishes a door's unlock command."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher

    async def unlock(self, command: Unlock) -> None:
        """Publish at QoS 0 and with an expiry, so that the broker keeps nothing for a lock that is away."""
        topic = f"{self._publisher.prefix}/door/{command.door}/unlock"
        self._publisher.send_now(topic, json.dumps(command.payload()))

    async def lock(self) -> None:
        """The lock times itself."""
