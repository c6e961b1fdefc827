"""MQTT connections. Everything that depends on aiomqtt is here."""

import asyncio
import logging
import socket
import ssl
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated, Any, Literal, Self

import aiomqtt
from paho.mqtt.client import MQTTMessage, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from pydantic import AfterValidator, Field, model_validator

from heartlatch.drivers.mqtt.sieve import AT_SPEED, Sieve, SievedSocket
from heartlatch.errors import ConfigError, LinkError
from heartlatch.settings import File, Settings, read_secret

MAX_LAG_S = 2.0  # a message that has taken longer than this is stale
MUTE_S = 5.0
_PROBE_S = 0.4
_PATIENCE_S = 1.0  # when it has been behind for this long, look for a flood
_MESSAGE_BYTES = 100  # what a message costs to receive, apart from its payload
_FLOOD_BYTES = 250_000  # a second: more than 2,000 Hz takes with one sample in each message
_TIMEOUT_S = 5.0
_REFUSED = 0x80
_UNSUPPORTED_VERSION = 0x84
_EXPIRY_S = 1  # Mosquitto counts whole seconds, so it keeps such a message for 1 to 2 s

log = logging.getLogger(__name__)


def _topic(text: str) -> str:
    if not 0 < len(text) <= 256 or not text.isprintable() or {"+", "#"} & set(text):
        raise ValueError("a topic has 1 to 256 printable characters, and no + or #")
    return text


Topic = Annotated[str, AfterValidator(_topic)]
Handler = Callable[[bytes, bool], None]
"""Takes a payload, and whether the broker had retained it."""


class BrokerSettings(Settings):
    """The `[mqtt]` table."""

    host: str = Field("127.0.0.1", pattern=r"^[\w:%-]{1,63}(\.[\w:%-]{1,63})*\.?$")
    port: int | None = Field(None, ge=1, le=65535)
    prefix: Topic = "heartlatch"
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
        """The host and port."""
        return self.host, self.port or (8883 if self.encrypted else 1883)

    def credentials(self) -> tuple[str | None, ssl.SSLContext | None]:
        """The password and the TLS context, from their files."""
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


def _properties(**values: object) -> Properties:
    properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        setattr(properties, name, value)
    return properties


_PERISHABLE, _AT_SPEED = _properties(MessageExpiryInterval=_EXPIRY_S), _properties(UserProperty=AT_SPEED)


class _Client(aiomqtt.Client):
    """Heeds the answers of an MQTT 5 broker that aiomqtt passes over."""

    _refusal = 0  # the last code that was logged

    def _on_connect(self, *answer: Any) -> None:  # noqa: ANN401
        """A broker may hang up on a client that has more messages unconfirmed than it allows."""
        self._client._max_inflight_messages = getattr(answer[-1], "ReceiveMaximum", 0)  # noqa: SLF001
        super()._on_connect(*answer)

    def _on_disconnect(self, *answer: Any) -> None:  # noqa: ANN401
        """Some brokers hang up without a word on a version that they do not know."""
        if not self._connected.done():
            self._connected.set_exception(aiomqtt.MqttCodeError(None, "It hung up without an answer"))
        super()._on_disconnect(*answer)

    def _on_publish(self, *answer: Any) -> None:  # noqa: ANN401
        """A refusal does not end the connection, which the doors need whatever becomes of their events."""
        if (code := answer[-2]).is_failure and code.value != self._refusal:
            self._refusal = code.value
            log.warning("broker: it refuses messages (%s), so they reach nobody; check its ACL", code)
        super()._on_publish(*answer)


class Connection:
    """One connection. Nothing sent on it is ever sent again on a later one."""

    def __init__(self, client: aiomqtt.Client) -> None:
        self._client, self._paho = client, client._client  # noqa: SLF001
        self.has_properties = self._paho.protocol == MQTTv5
        sieve = Sieve(self._deliver, properties=self.has_properties)
        self._socket = SievedSocket(self._paho.socket(), sieve)  # type: ignore[arg-type]
        self._paho._sock = self._socket  # type: ignore[assignment]  # noqa: SLF001
        self._paho.on_message = self._on_message
        self._paho.on_socket_register_write = self._on_output
        self._handlers: dict[str, Handler] = {}
        self._muted: set[str] = set()
        self._load: defaultdict[str, int] = defaultdict(int)
        self._heard = time.monotonic()

    @property
    def lag(self) -> float:
        """At most how old a message is that arrives now: the age of the last round trip that `watch` began."""
        return time.monotonic() - self._heard

    async def subscribe(self, handlers: Mapping[str, Handler]) -> None:
        """Have these topics' messages, and no others, handed over as they arrive and at most once."""
        old, self._handlers = self._handlers, dict(handlers)
        new, gone = [topic for topic in handlers if topic not in old], list(old.keys() - handlers.keys())
        try:
            if gone:
                await self._client.unsubscribe(gone)
            codes = await self._client.subscribe([(topic, 0) for topic in new]) if new else ()
        except aiomqtt.MqttError as error:
            raise LinkError(f"The broker did not take a subscription ({error}).") from error
        for topic, code in zip(new, codes, strict=True):
            if getattr(code, "is_failure", code == _REFUSED):
                raise LinkError(f"The broker refuses a subscription to {topic}. Check its ACL.")

    def post(
        self, topic: str, payload: str, qos: Literal[0, 1] = 0, *, retain: bool = False, expires: bool = False
    ) -> None:
        """Publish without waiting. A broker's receipts come in order, so a later one stands for this too.

        An MQTT 5 broker throws away a message that `expires` if it cannot deliver it within 2 s.
        """
        properties = _PERISHABLE if expires and self.has_properties else None
        if failure := self._paho.publish(topic, payload, qos, retain, properties).rc:
            raise LinkError(f"The broker did not take a message ({aiomqtt.MqttCodeError(failure)}).")

    async def publish(
        self,
        topic: str,
        payload: str | bytes,
        qos: Literal[0, 1] = 0,
        *,
        retain: bool = False,
        at_speed: bool = False,
    ) -> None:
        """Publish, and at QoS 1 wait for the broker's receipt. Only MQTT 5 can mark a message as `at_speed`."""
        properties = _AT_SPEED if at_speed and self.has_properties else None
        try:
            await self._client.publish(topic, payload, qos, retain, properties)
        except aiomqtt.MqttError as error:
            raise LinkError(f"The broker did not take a message ({error}).") from error

    async def watch(self) -> None:
        """Measure the lag, and mute any topic that causes it, until the connection fails. Then raise."""
        loss = asyncio.ensure_future(anext(self._client.messages))  # gets no message, but fails with the link
        requests: set[asyncio.Future[Any]] = {loss}
        try:
            while True:
                self._load.clear()
                requests.add(asyncio.ensure_future(self._probe()))
                done, _ = await asyncio.wait(requests, timeout=_PROBE_S, return_when=asyncio.FIRST_EXCEPTION)
                for request in done:
                    request.result()
                requests -= done
                # A broker may keep the lag short by dropping messages, so a socket that never runs dry counts.
                if time.monotonic() - min(self._heard, self._socket.drained) > _PATIENCE_S:
                    floods = [topic for topic, load in self._load.items() if load > _FLOOD_BYTES * _PROBE_S]
                    requests.update(asyncio.ensure_future(self._mute(topic)) for topic in floods)
        finally:
            for request in requests:
                _discard(request)

    def _on_output(self, _client: object, _userdata: object, sock: Any) -> None:  # noqa: ANN401
        """Write after a turn of the loop, as aiomqtt does, but not if the socket has been closed meanwhile."""

        def await_room() -> None:
            if sock.fileno() >= 0:
                loop.add_writer(sock.fileno(), self._paho.loop_write)

        (loop := asyncio.get_running_loop()).call_soon(await_room)

    def _on_message(self, _client: object, _userdata: object, message: MQTTMessage) -> None:
        """The sieve leaves to paho what a broker sends at a higher QoS than was asked for."""
        self._deliver(message.topic.encode(), bytes(message.payload), message.retain)

    def _deliver(self, topic: bytes, payload: bytes, retained: bool) -> None:  # noqa: FBT001
        name = topic.decode(errors="replace")
        if name not in self._muted and (handler := self._handlers.get(name)):
            self._load[name] += len(payload) + _MESSAGE_BYTES
            try:
                handler(payload, retained)
            except Exception:  # would end the connection that every other topic needs
                log.exception("topic %s: unexpected failure", name)

    async def _probe(self) -> None:
        """Time a request that is answered in turn with the messages, and that needs no rights."""
        sent = time.monotonic()
        await self._client.unsubscribe("heartlatch/ping")
        self._heard = sent

    async def _mute(self, topic: str) -> None:
        log.warning("broker: %s is flooding, so it is not read for %g s", topic, MUTE_S)
        self._muted.add(topic)
        await asyncio.gather(self._client.unsubscribe(topic), asyncio.sleep(MUTE_S))
        self._muted.discard(topic)
        if topic in self._handlers:
            await self._client.subscribe(topic)


def _not_an_echo(record: logging.LogRecord) -> bool:
    """Aiomqtt logs these when a connection breaks, which reaches its user as an error anyway."""
    return record.name != "mqtt" and "exception=Mqtt" not in record.getMessage()


def _discard(request: asyncio.Future[Any]) -> None:
    if not request.cancel() and not request.cancelled():
        request.exception()


@asynccontextmanager
async def connect(settings: BrokerSettings, will: tuple[str, str] | None = None) -> AsyncIterator[Connection]:
    """Connect, with a clean session and a retained will. Any failure, then or later, is a `LinkError`.

    It speaks MQTT 5, or 3.1.1 if the broker turns that down. A broker that is only slow is not asked for less.
    """
    for name in ("asyncio", "mqtt"):
        logging.getLogger(name).addFilter(_not_an_echo)
    password, context = await asyncio.to_thread(settings.credentials)
    host, port = settings.address

    def client_for(version: aiomqtt.ProtocolVersion) -> _Client:
        client = _Client(
            host,
            port,
            username=settings.username,
            password=password,
            protocol=version,
            tls_context=context,
            will=aiomqtt.Will(*will, qos=1, retain=True) if will else None,
            timeout=_TIMEOUT_S,
            keepalive=15,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
        client.pending_calls_threshold = 2**16
        return client

    try:
        async with AsyncExitStack() as stack:
            try:
                client = await stack.enter_async_context(client_for(aiomqtt.ProtocolVersion.V5))
            except aiomqtt.MqttCodeError as refusal:
                if refusal.rc is not None and refusal.rc != _UNSUPPORTED_VERSION:
                    raise
                client = await stack.enter_async_context(client_for(aiomqtt.ProtocolVersion.V311))
            yield Connection(client)
    except aiomqtt.MqttError as error:
        raise LinkError(f"No connection to the broker at {host}:{port} ({error}).") from error
