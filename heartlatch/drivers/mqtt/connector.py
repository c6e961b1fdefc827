"""Making the clients of a connection, and finding out which version of MQTT their broker speaks."""

import asyncio
import ssl
from contextlib import suppress
from dataclasses import dataclass

import mqttium
from mqttium.api import AsyncClient, PublishMessage

from heartlatch.drivers.mqtt.settings import BrokerSettings

TIMEOUT_S = 5.0
_MQTT_5, MQTT_3_1_1 = mqttium.MQTTProtocolVersion.MQTTv5, mqttium.MQTTProtocolVersion.MQTTv311
_LOOPBACK = {"127.0.0.1", "::1", "localhost"}
_LOCAL_ANSWER_S, _REMOTE_ANSWER_S = 0.2, 2.0  # over a network, a lost packet may have to be sent again
_READER_SUFFIX = "r"  # to the client id of the connection that only reads
_UNSUPPORTED_VERSION = 0x84


@dataclass(frozen=True, slots=True, repr=False)
class Connector:
    """Opens connections to one broker, and finds out which version of MQTT it speaks."""

    settings: BrokerSettings
    client_id: str
    password: str | None
    tls: ssl.SSLContext | None

    def reader(self) -> AsyncClient:
        """Make the client that reads while another one publishes."""
        return self.client(MQTT_3_1_1, None, _READER_SUFFIX)

    def client(
        self, version: mqttium.MQTTProtocolVersion, will: tuple[str, str] | None, suffix: str = ""
    ) -> AsyncClient:
        """Make a client. In MQTT 3.1.1 it has no packet limit, since a larger packet would end its connection."""
        return AsyncClient(
            self.client_id + suffix,
            protocol=version,
            username=self.settings.username,
            password=self.password,
            will=PublishMessage(*will, qos=1, retain=True) if will else None,
            keepalive=15,
            connect_timeout=TIMEOUT_S,
            subscribe_timeout=TIMEOUT_S,
            message_delivery="callback",
            max_unacknowledged_messages=None,
            max_write_queue_messages=2**16,  # room for the states of every door at once
            max_write_queue_bytes=2**26,
        )

    async def open(self, client: AsyncClient) -> AsyncClient:
        """Connect a client, and return it."""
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
                await (await self.open(self.reader())).disconnect()
            with suppress(RuntimeError):  # the attempt with MQTT 5 has just ended
                deadline.reschedule(asyncio.get_running_loop().time() + wait_s)
