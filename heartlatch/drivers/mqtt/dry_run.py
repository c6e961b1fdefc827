"""Asking a broker whether it would take a message, without letting it pass the message on.

A QoS 2 message is answered first and released afterwards, and Mosquitto holds it in between. Every client library
releases it at once, so the three packets of a session that ends before the release are written here.
"""

import asyncio
import ssl
from contextlib import closing

from heartlatch.drivers.mqtt.settings import BrokerSettings
from heartlatch.errors import LinkError

_CONNECT, _CONNACK, _PUBLISH_AT_QOS_2, _PUBREC, _DISCONNECT = 0x10, 0x20, 0x34, 0x50, 0xE0
_CLEAN_START, _HAS_PASSWORD, _HAS_USERNAME = 0x02, 0x40, 0x80
_FIRST_REFUSAL = 0x80  # among the reason codes
_NO_PROPERTIES, _PACKET_ID = b"\0", b"\0\1"
_MORE = 0x80  # in a byte of a packet's length
_TIMEOUT_S = 5


async def dry_run(
    settings: BrokerSettings,
    credentials: tuple[str | None, ssl.SSLContext | None],
    topic: str,
    payload: bytes,
) -> int | None:
    """Return the reason code with which an MQTT 5 broker refuses a message, or None if it takes it.

    MQTT also allows a broker to pass the message on before its release. Try that on a harmless topic first.
    """
    password, tls = credentials
    login = [text for text in (settings.new_client_id(), settings.username, password) if text is not None]
    flags = (
        _CLEAN_START
        | _HAS_USERNAME * (settings.username is not None)
        | _HAS_PASSWORD * (password is not None)
    )
    hello = _text("MQTT") + bytes([5, flags, 0, _TIMEOUT_S]) + _NO_PROPERTIES + b"".join(map(_text, login))
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            reader, writer = await asyncio.open_connection(*settings.address, ssl=tls)
            with closing(writer):
                writer.write(_packet(_CONNECT, hello))
                if (await _read(reader, _CONNACK))[1:2] != b"\0":
                    raise ConnectionRefusedError
                writer.write(_packet(_PUBLISH_AT_QOS_2, _text(topic) + _PACKET_ID + _NO_PROPERTIES + payload))
                code = int.from_bytes((await _read(reader, _PUBREC))[2:3])
                writer.write(_packet(_DISCONNECT, b""))
    except (OSError, EOFError) as error:
        raise LinkError("The broker did not answer a test message at QoS 2.") from error
    return code if code >= _FIRST_REFUSAL else None


def _text(text: str) -> bytes:
    return len(data := text.encode()).to_bytes(2) + data


def _packet(kind: int, body: bytes) -> bytes:
    head, length = [kind], len(body)
    while length >= _MORE:
        length, low = divmod(length, _MORE)
        head.append(low | _MORE)
    return bytes([*head, length]) + body


async def _read(reader: asyncio.StreamReader, kind: int) -> bytes:
    """The body of the next packet, which must be of this kind."""
    if await reader.readexactly(1) != bytes([kind]):
        raise ConnectionAbortedError
    length = 0
    for place in range(4):
        (byte,) = await reader.readexactly(1)
        length += byte % _MORE * _MORE**place
        if byte < _MORE:
            break
    return await reader.readexactly(length)
