"""A cheap way to publish for many sensors: MQTT packets that are made in advance."""

import socket
from contextlib import AbstractContextManager


def packet(topic: str, payload: bytes) -> bytes:
    """An MQTT 3.1.1 PUBLISH at QoS 0."""
    body = len(topic.encode()).to_bytes(2) + topic.encode() + payload
    left, length = len(body), b""
    while left > 127:
        left, digit = divmod(left, 128)
        length += bytes([digit | 128])
    return b"\x30" + length + bytes([left]) + body


class PacketSender(AbstractContextManager["PacketSender"]):
    """A connection to the broker on loopback that only sends ready-made packets."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")
        self._socket.recv(4)
        self.send = self._socket.sendall

    def wait_for_broker(self) -> None:
        """Wait until the broker has read all that was sent, which its answer to a ping shows."""
        self.send(b"\xc0\x00")
        self._socket.recv(2)

    def __exit__(self, *_: object) -> None:
        self._socket.close()
