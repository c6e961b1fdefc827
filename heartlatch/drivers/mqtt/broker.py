"""The connection to an MQTT broker.

Messages are always read with MQTT 3.1.1, in which the broker strips their properties. Brokers pass on properties
that MQTT 5 forbids, and mqttium hangs up on those, so one sensor could otherwise cut off all the others. Messages
are published by a second client with MQTT 5, if the broker has it, because only then can a command expire, and
only then does the broker say that it refuses a message. Where it cannot say so, the evidence that it has taken a
message is that the message comes back.
"""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from itertools import batched

import mqttium
from mqttium.api import AsyncClient, Message, Properties, PublishReceipt

from heartlatch.drivers.mqtt.connector import MQTT_3_1_1, TIMEOUT_S, Connector
from heartlatch.drivers.mqtt.settings import BrokerSettings
from heartlatch.errors import LinkError

MUTE_S = 5.0
_KEPT_BYTES = 2**20  # of a payload; every handler refuses far less, so it sees that a cut one is too long
_PROBE_S = 0.4
_PATIENCE_S = 1.0  # when the connection has been behind for this long, look for a flood
_MESSAGE_BYTES = 100  # what a message costs to receive, apart from its payload
_FLOOD_BYTES = 250_000  # a second: more than 2,000 Hz takes with one sample in each message
_BACKLOG_BYTES = 2**16  # a probe whose answer waited behind this much shows that the connection is behind
_TOPICS_A_PACKET = 8  # the most that AWS IoT takes in one SUBSCRIBE
_ECHO_S = 0.25  # a cluster may answer a request before it has passed on an earlier message
_REPEAT_S = 1.0  # for which a command may be repeated

_PING = "heartlatch/ping"  # nobody subscribes to it, so unsubscribing only gets an answer
_AT_SPEED = b"at-speed:"  # the simulator puts this before a payload, and it is taken off on arrival
_EXPIRING = Properties({"message_expiry_interval": 1})  # Mosquitto counts whole seconds, so 1 to 2 s

_TOO_LARGE = 0x95
_NO_CONNECTION = "No connection to the broker at {}:{}"
_NOT_TAKEN = "The broker did not take a message"
_NOT_PASSED_ON = (
    "The broker did not pass on a message on {}. With MQTT 3.1.1 that is the only sign of a refusal, "
    "so its ACL must let this login both write and read the topic."
)
_REASONS = {  # the usual refusals, by their codes in MQTT 3.1.1 and in MQTT 5
    **dict.fromkeys((3, 0x88), "Server unavailable"),
    **dict.fromkeys((4, 0x86), "Bad user name or password"),
    **dict.fromkeys((5, 0x87), "Not authorized"),
    0x8A: "Banned",
    _TOO_LARGE: "Packet too large",
    0x97: "Quota exceeded",
}

log = logging.getLogger(__name__)


type Handler = Callable[[bytes, bool], None]
"""A function that is called with each payload on a topic, and with whether the broker had retained it."""


class AtSpeed(bytes):
    """The payload of a message whose sender says that it is playing a recording, and not in real time."""

    __slots__ = ()


class RefusedError(LinkError):
    """The broker refuses one topic. The connection goes on."""


class Connection:
    """One connection, which `connect` opens. Nothing sent on it is ever sent again on a later one."""

    def __init__(self, reader: AsyncClient, writer: AsyncClient, address: tuple[str, int]) -> None:
        self.has_properties = writer is not reader  # whether it publishes with MQTT 5
        self._reader, self._writer, self._address = reader, writer, address
        self._clients = {reader, writer}
        self._handlers: dict[str, Handler] = {}
        self.has_read_back = False  # whether any of its own messages has come back
        self._subscribed: set[str] = set()
        self._subscribing = asyncio.Lock()
        self._awaited: dict[
            tuple[str, bytes], asyncio.Future[None]
        ] = {}  # its own messages, until they are back
        self._muted: set[str] = set()
        self._load: defaultdict[str, int] = defaultdict(int)  # bytes on each topic since the latest probe
        self._received = 0  # bytes on all topics since the connection began
        self._answered = time.monotonic()  # when the latest probe that has been answered was sent
        self._caught_up = self._answered  # the same, for the latest probe that met no backlog
        self._loss: asyncio.Queue[BaseException | None] = asyncio.Queue()
        reader.on_message = self._deliver
        reader.on_disconnect = writer.on_disconnect = self._loss.put_nowait

    @property
    def lag(self) -> float:
        """The most seconds for which a message that arrives now can have waited. `watch` measures it."""
        return time.monotonic() - self._answered

    @property
    def unread(self) -> dict[str, str]:
        """The topics whose subscription the broker has refused, each with a sentence that says so."""
        return {
            topic: f"The broker refuses a subscription to {topic}. Check its ACL."
            for topic in self._handlers
            if topic not in self._subscribed
        }

    async def subscribe(self, handlers: Mapping[str, Handler]) -> None:
        """Read these topics and no others. Each message goes to its handler as it arrives, at most once.

        If the broker refuses some, the others are read all the same. Then this raises `RefusedError`, and calling
        it again asks for those again.
        """
        async with self._subscribing:
            old, self._handlers = self._handlers, dict(handlers)
            await self._drop_subscriptions(old)
            await self._add_subscriptions(handlers)
        for refusal in self.unread.values():
            raise RefusedError(refusal)

    def post(self, topic: str, payload: str | bytes, *, retain: bool = False, expires: bool = False) -> None:
        """Publish at QoS 0, so that nothing tells whether the broker has taken the message.

        An MQTT 5 broker throws away a message that `expires` if it cannot deliver it within 2 s.
        """
        with _as_link_error(_NOT_TAKEN):
            self._send(topic, payload, 0, retain=retain, expires=expires)

    async def publish(
        self, topic: str, payload: str | bytes, qos: int = 1, *, retain: bool = False, at_speed: bool = False
    ) -> None:
        """Publish, wait for the broker's receipt, and raise if that is a refusal.

        A message `at_speed` arrives as `AtSpeed`.
        """
        payload = _AT_SPEED + _bytes(payload) if at_speed else payload
        with _as_link_error(_NOT_TAKEN):
            await _require_taken(topic, self._send(topic, payload, qos, retain=retain))

    async def offer(
        self, messages: Sequence[tuple[str, str]], *, retain: bool = False, read_back: bool = False
    ) -> list[str | None]:
        """Publish payloads on their topics at QoS 1, in order. Return None for each that is taken, or else why not.

        MQTT 3.1.1 gives a receipt for a refused message too. With `read_back`, it counts only if the message returns.
        """
        awaited = messages if read_back and not self.has_properties else ()
        if awaited:
            async with self._subscribing:
                await self._add_subscriptions({topic for topic, _ in awaited})
        with _as_link_error(_NOT_TAKEN), self._awaiting(awaited) as echoes:
            async with asyncio.timeout(TIMEOUT_S):
                receipts = [
                    (topic, self._send_if_it_fits(topic, text, retain=retain)) for topic, text in messages
                ]
                refusals = [await _refusal(*receipt) for receipt in receipts]
                await self._wait_for(echoes)
        for number, echo in enumerate(echoes):
            refusals[number] = None if echo.done() else _NOT_PASSED_ON.format(messages[number][0])
        return refusals

    @asynccontextmanager
    async def reading_back(self, topics: Collection[str]) -> AsyncIterator[None]:
        """Subscribe to these topics for a while, if the broker allows it, so that `echo` works on them."""
        async with self._subscribing:
            await self._add_subscriptions(topics)
        yield
        async with self._subscribing:
            await self._drop_subscriptions(topics)

    async def echo(
        self, messages: Sequence[tuple[str, str | bytes]], *, retain: bool = False, expires: bool = False
    ) -> list[bool]:
        """Publish at QoS 0 on topics that it subscribes to, and return whether each message has come back."""
        with _as_link_error(_NOT_TAKEN), self._awaiting(messages) as echoes:
            for topic, payload in messages:
                self._send(topic, payload, 0, retain=retain, expires=expires)
            async with asyncio.timeout(TIMEOUT_S):
                await self._wait_for(echoes)
        return [echo.done() for echo in echoes]

    async def command(self, topic: str, payload: str | bytes, deadline: float = math.inf) -> None:
        """Publish at QoS 0 and with an expiry, and raise unless there is evidence that the broker took the message.

        The evidence is that it comes back, so subscribe to the topic first. If it does not, the ACL may only forbid
        reading it. With MQTT 5 it is then repeated at QoS 1, to which the broker must say yes or no, but never
        after the `deadline` on the monotonic clock.
        """
        sent = time.monotonic()
        if all(await self.echo([(topic, payload)], expires=True)):
            return
        if not self.has_properties:
            raise RefusedError(_NOT_PASSED_ON.format(topic))
        if time.monotonic() > min(sent + _REPEAT_S, deadline):
            raise LinkError(f"The broker did not confirm a message on {topic} in time.")
        with _as_link_error(_NOT_TAKEN):
            await _require_taken(topic, self._send(topic, payload, 1, expires=True))

    async def catch_up(self) -> None:
        """Wait until whatever the broker has passed on so far has arrived."""
        with _as_link_error(_NO_CONNECTION.format(*self._address)):
            await asyncio.sleep(_ECHO_S)
            await self._flush()

    async def watch(self) -> None:
        """Measure the lag and mute any topic that causes it, until the connection fails. Then raise."""
        with _as_link_error(_NO_CONNECTION.format(*self._address)):
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._raise_when_lost())
                    while True:
                        self._load.clear()
                        tasks.create_task(self._probe())
                        await asyncio.sleep(_PROBE_S)
                        for topic in self._flooding_topics():
                            tasks.create_task(self._mute(topic))
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None

    async def close(self) -> None:
        """Disconnect cleanly, so that the broker withholds the will."""
        await asyncio.gather(*(client.disconnect() for client in self._clients))

    def _deliver(self, message: Message) -> None:
        topic, payload = message.topic, message.payload
        if self._awaited and not message.retain and (echo := self._awaited.pop((topic, payload), None)):
            echo.set_result(None)
            self.has_read_back = True
        if topic in self._muted or not (handler := self._handlers.get(topic)):
            return
        cost = len(payload) + _MESSAGE_BYTES
        self._received += cost
        if not message.retain:  # muting would only make the broker send a retained message again
            self._load[topic] += cost
        payload = payload[:_KEPT_BYTES]
        if payload.startswith(_AT_SPEED):
            payload = AtSpeed(payload.removeprefix(_AT_SPEED))
        try:
            handler(payload, message.retain)
        except Exception:
            log.exception("topic %s: unexpected failure", topic)

    async def _add_subscriptions(self, topics: Iterable[str]) -> None:
        async def add(packet: Sequence[str]) -> None:
            try:
                result = await self._reader.subscribe(packet)
            except mqttium.SubscribeError as error:
                result = error.result
            answers = zip(packet, result.granted_qos, strict=False)
            self._subscribed.update(topic for topic, qos in answers if qos is not None)

        new = [topic for topic in topics if topic not in self._subscribed]
        with _as_link_error("The broker did not take a subscription"):
            packets = batched(new, _TOPICS_A_PACKET, strict=False)
            for failure in await asyncio.gather(*map(add, packets), return_exceptions=True):
                if failure:
                    raise failure

    async def _drop_subscriptions(self, topics: Iterable[str]) -> None:
        """Unsubscribe from those of these topics that have no handler."""
        gone = [topic for topic in topics if topic in self._subscribed and topic not in self._handlers]
        self._subscribed.difference_update(gone)
        with _as_link_error("The broker did not end a subscription"):
            for packet in batched(gone, _TOPICS_A_PACKET, strict=False):
                await self._reader.unsubscribe(packet)

    def _send(
        self, topic: str, payload: str | bytes, qos: int, *, retain: bool = False, expires: bool = False
    ) -> PublishReceipt:
        if not self._writer.is_connected:  # the client would keep a QoS 1 message for the next connection
            raise ConnectionError("Connection closed")
        properties = _EXPIRING if expires and self.has_properties else None
        return self._writer.publish_nowait(topic, payload, qos=qos, retain=retain, properties=properties)

    def _send_if_it_fits(self, topic: str, payload: str, *, retain: bool) -> PublishReceipt | None:
        try:
            return self._send(topic, payload, 1, retain=retain)
        except mqttium.PacketTooLargeError:
            return None

    @contextmanager
    def _awaiting(self, messages: Sequence[tuple[str, str | bytes]]) -> Iterator[list[asyncio.Future[None]]]:
        """Give a future for each message, which is done once the message has come back."""
        keys = [(topic, _bytes(payload)) for topic, payload in messages]
        try:
            yield [self._awaited.setdefault(key, asyncio.Future()) for key in keys]
        finally:
            for key in keys:
                self._awaited.pop(key, None)

    async def _wait_for(self, echoes: Sequence[asyncio.Future[None]]) -> None:
        """Wait until these messages are back, or are overtaken by a later request."""
        if echoes and (await asyncio.wait(echoes, timeout=_ECHO_S))[1]:
            await self._flush()

    async def _flush(self) -> None:
        """Have the broker deal with all that was published, and then send all that it has for the reader."""
        await self._writer.unsubscribe(_PING)
        await self._reader.unsubscribe(_PING)

    async def _raise_when_lost(self) -> None:
        raise await self._loss.get() or ConnectionError("Connection closed")

    async def _probe(self) -> None:
        """Time a request that needs no rights, and whose answer queues behind the messages.

        The writer is asked too, because its link can stall alone, and a command must not be sent into that.
        """
        sent, received = time.monotonic(), self._received
        await asyncio.gather(*(client.unsubscribe(_PING) for client in self._clients))
        self._answered = sent
        # A broker may keep the lag short by dropping messages, so the length of the queue counts too.
        if self._received - received < _BACKLOG_BYTES:
            self._caught_up = sent

    def _flooding_topics(self) -> list[str]:
        if time.monotonic() - self._caught_up <= _PATIENCE_S:
            return []
        return [topic for topic, load in self._load.items() if load > _FLOOD_BYTES * _PROBE_S]

    async def _mute(self, topic: str) -> None:
        log.warning("broker: %s is flooding, so it is not read for %g s", topic, MUTE_S)
        self._muted.add(topic)
        until = time.monotonic() + MUTE_S
        await self._reader.unsubscribe(topic)
        await asyncio.sleep(until - time.monotonic())
        self._muted.discard(topic)
        async with self._subscribing:
            self._subscribed.discard(topic)
            await self._add_subscriptions({topic} & self._handlers.keys())


@asynccontextmanager
async def connect(
    settings: BrokerSettings, will: tuple[str, str] | None = None, client_id: str | None = None
) -> AsyncIterator[Connection]:
    """Connect with a clean session. Any failure, then or later, is a `LinkError`.

    The `will` is a topic and a payload, which the broker publishes and retains if the connection breaks.
    It publishes with MQTT 5, or 3.1.1 if the broker cannot. A broker that is only slow is not asked for less.
    The broker ends any earlier connection that has this `client_id`. By default it is a new one.
    """
    client_id = client_id or settings.new_client_id()
    connector = Connector(settings, client_id, *await asyncio.to_thread(settings.credentials))
    with _as_link_error(_NO_CONNECTION.format(*settings.address)):
        writer = await connector.try_mqtt_5(will) if settings.mqtt5 else None
    reader = connector.reader() if writer else connector.client(MQTT_3_1_1, will)
    connection = Connection(reader, writer or reader, settings.address)
    try:
        with _as_link_error(_NO_CONNECTION.format(*settings.address)):
            await connector.open(reader)
        yield connection
    finally:
        await connection.close()


def _bytes(payload: str | bytes) -> bytes:
    return payload.encode() if isinstance(payload, str) else payload


def refusal_of(topic: str, code: int) -> str:
    """Say that the broker has refused a message with this reason code."""
    cause = _REASONS.get(code, f"Reason code {code:#x}")
    return f"The broker refuses messages on {topic} ({cause}). Check its ACL and its limits."


async def _refusal(topic: str, receipt: PublishReceipt | None) -> str | None:
    """Wait for the answer to a message. There is no receipt for one that is too large to be sent."""
    if receipt is None:
        return refusal_of(topic, _TOO_LARGE)
    try:
        await receipt.wait()
    except mqttium.PublishRejectedError as error:
        return refusal_of(topic, error.reason_code)
    return None


async def _require_taken(topic: str, receipt: PublishReceipt) -> None:
    async with asyncio.timeout(TIMEOUT_S):
        if refusal := await _refusal(topic, receipt):
            raise RefusedError(refusal)


@contextmanager
def _as_link_error(what_happened: str) -> Iterator[None]:
    try:
        yield
    except (mqttium.MQTTError, OSError) as error:
        raise LinkError(f"{what_happened} ({_cause(error)}).") from error


def _cause(error: Exception) -> str:
    """Say why something failed, in words that are the same each time that it does."""
    if isinstance(error, TimeoutError):
        return "Operation timed out"
    if isinstance(error, mqttium.ConnectError):
        return str(error.__cause__)
    return _REASONS.get(getattr(error, "reason_code", 0), str(error))
