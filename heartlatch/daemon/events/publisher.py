"""The daemon's presence on the broker: status, state, events and unlock commands."""

import asyncio
import hashlib
import json
import logging
import math
import socket
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

from heartlatch.access.messages import Unlock
from heartlatch.daemon.events.journal import Journal
from heartlatch.daemon.events.refusals import RETRY_S, Refusals
from heartlatch.daemon.events.relay import EventRelay
from heartlatch.daemon.events.states import RetainedStates
from heartlatch.daemon.tasks import first_to_end
from heartlatch.drivers.mqtt.broker import Connection, Handler, RefusedError, connect
from heartlatch.drivers.mqtt.settings import MAX_LAG_S, BrokerSettings
from heartlatch.errors import LinkError
from heartlatch.store import Store

_FAREWELL_S = 1.0  # for the last events, and again for the status

log = logging.getLogger(__name__)


class Publisher:
    """Outlives any one connection, and gives each new one the subscriptions, the states and the missed events."""

    def __init__(self, store: Store, journal: Journal) -> None:
        self.prefix = BrokerSettings().prefix
        self._refusals = Refusals()
        self.events = EventRelay(store, journal, self._refusals)
        self.states = RetainedStates(store, journal, self._refusals)
        self._place = socket.gethostname(), store.state.absolute(), store.audit.host
        self._connection: Connection | None = None
        self._handlers: Mapping[str, Handler] = {}
        self._own: dict[str, Handler] = {}  # topics that it publishes on, and reads back if it may
        self._status: dict[str, Handler] = {}
        self._unread: dict[str, str] = {}
        self._said_offline = asyncio.Event()

    @property
    def lag(self) -> float:
        """At most how long a message takes through the broker."""
        return self._connection.lag if self._connection else math.inf

    @property
    def fresh(self) -> bool:
        """Whether the broker is there, and messages pass through it without delay."""
        return self.lag < MAX_LAG_S

    @property
    def refused(self) -> dict[str, str]:
        """The topics that the broker does not let it read or write, each with a sentence that says so."""
        return self._unread | self._refusals.standing

    def forget_refusals(self) -> None:
        """Start afresh, since the broker, the login or the prefix has changed."""
        self._unread = {}
        self._refusals.forget()

    def retain(self, topic: str, state: object | None) -> None:
        """Keep the latest state of something on the broker, now or as soon as it is back. None removes it."""
        self.states.retain(topic, state)

    def send_now(self, topic: str, payload: str | bytes) -> None:
        """Publish at once or not at all, and have the broker deliver it likewise."""
        self._fresh_connection().post(topic, payload, expires=True)

    async def command(self, topic: str, payload: str, deadline: float) -> None:
        """Do as `send_now` does, and raise unless the broker has taken the message. It may be sent twice."""
        await self._fresh_connection().command(topic, payload, deadline)

    async def listen(self, handlers: Mapping[str, Handler], commands: Collection[str] = ()) -> None:
        """Read these topics from now on, and no others, without dropping the connection.

        An empty message reaches no handler: it clears a retained one, or is a test by `heartlatch doctor`.
        The topics of `commands` are read back, as evidence that the broker takes them.
        """
        self._handlers = {topic: partial(_unless_empty, handler) for topic, handler in handlers.items()}
        self._own = dict.fromkeys(commands, lambda *_: None)
        if self._connection:
            with suppress(LinkError):  # then it is failing, and the next one takes them up
                await self._subscribe(self._connection)

    async def run(self, settings: BrokerSettings, status: str) -> None:
        """Serve one connection until it fails or is cancelled."""
        self._status = {status: self._on_status}
        client_id = settings.client_id or self._client_id(status)
        async with connect(settings, (status, "offline"), client_id) as connection:
            try:
                await self._subscribe(connection)
                self._connection = connection
                await first_to_end(connection.watch(), self._serve(connection, settings, status))
            finally:
                self._connection = None
                with suppress(LinkError, TimeoutError):
                    await asyncio.wait_for(self.events.finish(connection, settings.prefix), _FAREWELL_S)
                with suppress(LinkError, TimeoutError):  # a clean disconnection withholds the will
                    self.states.finish(connection)
                    await asyncio.wait_for(connection.publish(status, "offline", retain=True), _FAREWELL_S)

    async def _serve(self, connection: Connection, settings: BrokerSettings, status: str) -> None:
        await self._say_online(connection, status)
        version = "5" if connection.has_properties else "3.1.1, in which a command cannot expire"
        log.info("broker: connected to %s:%d with MQTT %s", *settings.address, version)
        await first_to_end(
            self._stay_online(connection, status),
            self._stay_subscribed(connection),
            self.states.run(connection),
            self.events.run(connection, settings.prefix),
        )

    def _client_id(self, status: str) -> str:
        """It is the same after a restart, so the broker ends a half-open connection before this one is online."""
        return f"heartlatch{hashlib.sha256(repr((*self._place, status)).encode()).hexdigest()[:12]}"

    def _fresh_connection(self) -> Connection:
        if not (self._connection and self.fresh):
            raise LinkError("The broker is away or slow.")
        return self._connection

    async def _subscribe(self, connection: Connection) -> None:
        subscribed = None
        while subscribed is not self._handlers:
            subscribed = self._handlers
            with suppress(RefusedError):
                await connection.subscribe({**self._own, **self._status, **subscribed})
        self._unread = {topic: text for topic, text in connection.unread.items() if topic in self._handlers}

    async def _stay_subscribed(self, connection: Connection) -> None:
        """Ask again for what was refused, so that mending the ACL is enough."""
        while True:
            await asyncio.sleep(RETRY_S)
            if not connection.unread.keys().isdisjoint(self._handlers):
                await self._subscribe(connection)

    def _on_status(self, payload: bytes, retained: bool) -> None:  # noqa: FBT001
        if payload != b"online" and not retained:
            self._said_offline.set()

    async def _say_online(self, connection: Connection, status: str) -> None:
        self._said_offline.clear()
        (refusal,) = await connection.offer([(status, "online")], retain=True, read_back=True)
        self._refusals.note(status, refusal)

    async def _stay_online(self, connection: Connection, status: str) -> None:
        """Contradict the will of an earlier connection, which a broker may publish at any time."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(RETRY_S if status in self._refusals.standing else None):
                    await self._said_offline.wait()
            await self._say_online(connection, status)


def _unless_empty(handler: Handler, payload: bytes, retained: bool) -> None:  # noqa: FBT001
    if payload:
        handler(payload, retained)


class UnlockTopic:
    """The output that publishes a door's unlock command."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher

    async def unlock(self, command: Unlock) -> None:
        """Publish at QoS 0 and with an expiry, so that the broker keeps nothing for a lock that is away."""
        topic = f"{self._publisher.prefix}/door/{command.door}/unlock"
        await self._publisher.command(topic, json.dumps(command.payload()), command.deadline)

    async def lock(self) -> None:
        """The lock times itself."""
