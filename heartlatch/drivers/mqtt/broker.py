"""The connection to an MQTT broker. No other module imports mqttium.

Messages are always read with MQTT 3.1.1, in which the broker strips their properties. Brokers pass on properties
that MQTT 5 forbids, and mqttium hangs up on those, so one sensor could otherwise cut off all the others. Messages
are published by a second client with MQTT 5, if the broker has it, because only then can a command expire.
"""

import asyncio
import logging
import secrets
import ssl
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import mqttium
from mqttium.api import AsyncClient, Message, Properties, PublishMessage, PublishReceipt
from pydantic import AfterValidator, Field, model_validator

from heartlatch.errors import ConfigError, LinkError
from heartlatch.settings import File, Settings, read_secret

MAX_LAG_S = 2.0  # a message that has taken longer than this is stale
MUTE_S = 5.0
_KEPT_BYTES = 2**20  # of a payload; every handler refuses far less, so it sees that a cut one is too long
_PROBE_S = 0.4
_PATIENCE_S = 1.0  # when the connection has been behind for this long, look for a flood
_MESSAGE_BYTES = 100  # what a message costs to receive, apart from its payload
_FLOOD_BYTES = 250_000  # a second: more than 2,000 Hz takes with one sample in each message
_BACKLOG_BYTES = 2**16  # a probe whose answer waited behind this much shows that the connection is behind
_TIMEOUT_S = 5.0

_AT_SPEED = b"at-speed:"  # the simulator puts this before a payload, and it is taken off on arrival
_EXPIRING = Properties({"message_expiry_interval": 1})  # Mosquitto counts whole seconds, so 1 to 2 s

_MQTT_5, _MQTT_3_1_1 = mqttium.MQTTProtocolVersion.MQTTv5, mqttium.MQTTProtocolVersion.MQTTv311
_LOOPBACK = {"127.0.0.1", "::1", "localhost"}
_LOCAL_ANSWER_S, _REMOTE_ANSWER_S = 0.2, 2.0  # over a network, a lost packet may have to be sent again
_UNSUPPORTED_VERSION = 0x84
_NO_CONNECTION = "No connection to the broker at {}:{}"
_REASONS = {  # the usual refusals, by their codes in MQTT 3.1.1 and in MQTT 5
    **dict.fromkeys((3, 0x88), "Server unavailable"),
    **dict.fromkeys((4, 0x86), "Bad user name or password"),
    **dict.fromkeys((5, 0x87), "Not authorized"),
    0x8A: "Banned",
    0x95: "Packet too large",
    0x97: "Quota exceeded",
}

log = logging.getLogger(__name__)


def _topic(text: str) -> str:
    if not 0 < len(text) <= 256 or not text.isprintable() or {"+", "#"} & set(text):
        raise ValueError("a topic has 1 to 256 printable characters, and no + or #")
    return text


Topic = Annotated[str, AfterValidator(_topic)]
type Handler = Callable[[bytes, bool], None]
"""A function that is called with each payload on a topic, and with whether the broker had retained it."""


class AtSpeed(bytes):
    """The payload of a message whose sender says that it is playing a recording, and not in real time."""

    __slots__ = ()


class BrokerSettings(Settings):
    """The `[mqtt]` table of the configuration."""

    host: str = Field("127.0.0.1", pattern=r"^[\w:%-]{1,63}(\.[\w:%-]{1,63})*\.?$")
    port: int | None = Field(None, ge=1, le=65535)
    prefix: Topic = "heartlatch"
    mqtt5: bool = True  # if false, MQTT 5 is not even tried
    username: str | None = None
    password_file: File | None = None
    tls: bool = False
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        return self

    @property
    def encrypted(self) -> bool:
        """Whether TLS is used. Naming a certificate is enough: it is never silently ignored."""
        return bool(self.tls or self.ca_file or self.cert_file)

    @property
    def address(self) -> tuple[str, int]:
        """The broker's host and port."""
        return self.host, self.port or (8883 if self.encrypted else 1883)

    def credentials(self) -> tuple[str | None, ssl.SSLContext | None]:
        """Read the password and the TLS context from their files."""
        password = read_secret(self.password_file) if self.password_file else None
        if not self.encrypted:
            return password, None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise ConfigError(
                f"mqtt: cannot load ca_file, cert_file or key_file: {error.strerror}."
            ) from error
        return password, context


class Connection:
    """One connection, which `connect` opens. Nothing sent on it is ever sent again on a later one."""

    def __init__(self, reader: AsyncClient, writer: AsyncClient, address: tuple[str, int]) -> None:
        self.has_properties = writer is not reader  # whether it publishes with MQTT 5
        self._reader, self._writer, self._address = reader, writer, address
        self._clients = {reader, writer}
        self._handlers: dict[str, Handler] = {}
        self._muted: set[str] = set()
        self._load: defaultdict[str, int] = defaultdict(int)  # bytes on each topic since the latest probe
        self._received = 0  # bytes on all topics since the connection began
        self._answered = time.monotonic()  # when the latest probe that has been answered was sent
        self._caught_up = self._answered  # the same, for the latest probe that met no backlog
        self._logged_refusal: int | None = None
        self._loss: asyncio.Queue[BaseException | None] = asyncio.Queue()
        reader.on_message = self._deliver
        reader.on_disconnect = writer.on_disconnect = self._loss.put_nowait

    @property
    def lag(self) -> float:
        """The most seconds for which a message that arrives now can have waited. `watch` measures it."""
        return time.monotonic() - self._answered

    async def subscribe(self, handlers: Mapping[str, Handler]) -> None:
        """Read these topics and no others. Each message goes to its handler as it arrives, at most once."""
        old, self._handlers = self._handlers, dict(handlers)
        new, gone = [topic for topic in handlers if topic not in old], list(old.keys() - handlers.keys())
        with _as_link_error("The broker did not take a subscription"):
            if gone:
                await self._reader.unsubscribe(gone)
            try:
                if new:
                    await self._reader.subscribe(new)
            except mqttium.SubscribeError as error:
                topic = new[error.result.granted_qos.index(None)]
                raise LinkError(f"The broker refuses a subscription to {topic}. Check its ACL.") from error

    def post(
        self, topic: str, payload: str, qos: Literal[0, 1] = 0, *, retain: bool = False, expires: bool = False
    ) -> None:
        """Publish without waiting. A broker's receipts come in order, so a later one stands for this too.

        An MQTT 5 broker throws away a message that `expires` if it cannot deliver it within 2 s.
        """
        properties = _EXPIRING if expires and self.has_properties else None
        with _as_link_error("The broker did not take a message"):
            self._require_connection()
            receipt = self._writer.publish_nowait(
                topic, payload, qos=qos, retain=retain, properties=properties
            )
        if qos:
            receipt.add_done_callback(self._log_refusal)

    async def publish(
        self,
        topic: str,
        payload: str | bytes,
        qos: Literal[0, 1] = 0,
        *,
        retain: bool = False,
        at_speed: bool = False,
    ) -> None:
        """Publish, and at QoS 1 wait for the broker's receipt. A message `at_speed` arrives as `AtSpeed`."""
        if at_speed:
            payload = _AT_SPEED + (payload.encode() if isinstance(payload, str) else payload)
        with _as_link_error("The broker did not take a message"):
            self._require_connection()
            async with asyncio.timeout(_TIMEOUT_S):
                receipt = await self._writer.publish(topic, payload, qos=qos, retain=retain)
                with suppress(mqttium.PublishRejectedError):
                    await receipt.wait()
        self._log_refusal(receipt)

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

    def _require_connection(self) -> None:
        """Raise if the connection has ended, since the client would keep a QoS 1 message for the next one."""
        if not self._writer.is_connected:
            raise ConnectionError("Connection closed")

    def _log_refusal(self, receipt: PublishReceipt) -> None:
        """Log a refusal unless it is a repeat. It ends nothing, because the doors still need the connection."""
        error = receipt.exception()
        if isinstance(error, mqttium.PublishRejectedError) and error.reason_code != self._logged_refusal:
            self._logged_refusal = error.reason_code
            log.warning(
                "broker: it refuses messages (%s), so they reach nobody; check its ACL", _cause(error)
            )

    async def _raise_when_lost(self) -> None:
        raise await self._loss.get() or ConnectionError("Connection closed")

    async def _probe(self) -> None:
        """Time a request that needs no rights, and whose answer queues behind the messages.

        The writer is asked too, because its link can stall alone, and a command must not be sent into that.
        """
        sent, received = time.monotonic(), self._received
        await asyncio.gather(*(client.unsubscribe("heartlatch/ping") for client in self._clients))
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
        if topic in self._handlers:
            await self._reader.subscribe(topic)


@asynccontextmanager
async def connect(settings: BrokerSettings, will: tuple[str, str] | None = None) -> AsyncIterator[Connection]:
    """Connect with a clean session. Any failure, then or later, is a `LinkError`.

    The `will` is a topic and a payload, which the broker publishes and retains if the connection breaks.
    It publishes with MQTT 5, or 3.1.1 if the broker cannot. A broker that is only slow is not asked for less.
    """
    connector = _Connector(settings, *await asyncio.to_thread(settings.credentials))
    with _as_link_error(_NO_CONNECTION.format(*settings.address)):
        writer = await connector.try_mqtt_5(will) if settings.mqtt5 else None
    reader = connector.client(_MQTT_3_1_1, None if writer else will)
    connection = Connection(reader, writer or reader, settings.address)
    try:
        with _as_link_error(_NO_CONNECTION.format(*settings.address)):
            await connector.open(reader)
        yield connection
    finally:
        await connection.close()


@dataclass(frozen=True, slots=True, repr=False)
class _Connector:
    """Opens connections to one broker, and finds out which version of MQTT it speaks."""

    settings: BrokerSettings
    password: str | None
    tls: ssl.SSLContext | None

    def client(self, version: mqttium.MQTTProtocolVersion, will: tuple[str, str] | None) -> AsyncClient:
        """Make a client. In MQTT 3.1.1 it has no packet limit, since a larger packet would end its connection."""
        return AsyncClient(
            f"heartlatch{secrets.token_hex(6)}",  # every broker takes up to 23 letters and digits
            protocol=version,
            username=self.settings.username,
            password=self.password,
            will=PublishMessage(*will, qos=1, retain=True) if will else None,
            keepalive=15,
            connect_timeout=_TIMEOUT_S,
            subscribe_timeout=_TIMEOUT_S,
            message_delivery="callback",
            max_unacknowledged_messages=None,
            max_write_queue_messages=2**16,  # room for the states of every door at once
            max_write_queue_bytes=2**26,
        )

    async def open(self, client: AsyncClient) -> AsyncClient:
        await client.connect(*self.settings.address, ssl=self.tls)
        return client

    async def try_mqtt_5(self, will: tuple[str, str] | None) -> AsyncClient | None:
        """Connect with MQTT 5, or return None if the broker refuses that version, hangs up or ignores it."""
        try:
            async with asyncio.timeout(None) as deadline:
                trial = asyncio.create_task(self._set_if_3_1_1_answers(deadline))
                try:
                    return await self.open(self.client(_MQTT_5, will))
                finally:
                    trial.cancel()
        except mqttium.ConnectRefusedError as refusal:
            if refusal.reason_code != _UNSUPPORTED_VERSION:
                raise
        except mqttium.ConnectError, mqttium.MQTTTimeoutError:
            raise
        except mqttium.MQTTError, ConnectionError, TimeoutError:
            pass
        return None

    async def _set_if_3_1_1_answers(self, deadline: asyncio.Timeout) -> None:
        """Tell a broker that ignores MQTT 5, as amqtt does, from a slow one: it answers a later 3.1.1 first."""
        wait_s = _LOCAL_ANSWER_S if self.settings.host in _LOOPBACK else _REMOTE_ANSWER_S
        await asyncio.sleep(wait_s)
        with suppress(mqttium.MQTTError, OSError):
            with suppress(mqttium.ConnectRefusedError):  # a refusal is an answer too
                await (await self.open(self.client(_MQTT_3_1_1, will=None))).disconnect()
            with suppress(RuntimeError):  # the attempt with MQTT 5 has just ended
                deadline.reschedule(asyncio.get_running_loop().time() + wait_s)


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
