"""A link on loopback that can be stalled, and a device that sends through one as cheap firmware does."""

import json
import select
import socket
import threading
import time
from contextlib import AbstractContextManager, contextmanager, suppress

import numpy as np

from heartlatch.drivers.sensors import SensorSettings


class Proxy(AbstractContextManager):
    """Forwards connections to a port on loopback. While it is stalled, their bytes wait in the kernel."""

    def __init__(self, port):
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._peers, self._running, self._over = {}, threading.Lock(), False
        self._thread = threading.Thread(target=self._forward, daemon=True)
        self._stalling = False
        self._thread.start()

    @contextmanager
    def stalled(self):
        self._stalling = True
        with self._running:
            try:
                yield
            finally:
                self._stalling = False

    def cut(self):
        """Break every connection. Call this while it is stalled."""
        for end in self._peers:
            end.shutdown(socket.SHUT_RDWR)

    def _forward(self):
        while not self._over:
            ready = select.select([self._listener, *self._peers], [], [], 0.05)[0]
            if self._stalling:
                time.sleep(0.005)
                continue
            with self._running:
                for end in ready:
                    self._accept() if end is self._listener else self._carry(end)

    def _accept(self):
        near, far = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._target))
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peers |= {near: far, far: near}

    def _carry(self, end):
        if not (peer := self._peers.get(end)):
            return
        with suppress(OSError):
            if data := end.recv(2**20):
                peer.sendall(data)
                return
        for one in (end, peer):
            del self._peers[one]
            one.close()

    def __exit__(self, *_):
        self._over = True
        self._thread.join()
        for end in (self._listener, *self._peers):
            end.close()


class Board:
    """A sensor that never waits for its link. `send` takes each encoded block; `keys` are a sensor's."""

    def __init__(self, send, rate=250, **keys):
        link = {} if "serial" in keys else {"mqtt": "any", "trust_broker": True}
        self.send, self.rate = send, rate
        self._codec = SensorSettings.parse({"rate": rate, **link, **keys}).codec()
        self._block = 73 if keys.get("format") == "polar" else rate // 10
        self._due = 0.0

    def blocks(self, samples):
        """The messages for these samples, which the board then counts as sent."""
        starts = range(0, len(samples) - self._block + 1, self._block)
        return [self._codec.encode(samples[start : start + self._block]) for start in starts]

    def stream(self, samples, speed=1):
        """Send each block as it falls due."""
        if time.monotonic() - self._due > 0.5:
            self._due = time.monotonic()
        for data in self.blocks(samples):
            self._due += self._block / self.rate / speed
            time.sleep(max(self._due - time.monotonic(), 0))
            self.send(data)

    def idle(self, seconds):
        """Report a lead off, in real time."""
        self.stream(np.full(round(seconds * self.rate), np.nan))

    def touch(self, person, seconds, visit):
        """The samples of a touch, as its converter gives them."""
        return (2048 + 900 * person.record(seconds, self.rate, visit).samples).round()


def timed(key, word, age=0.0):
    """A badge's or a switch's message that says when it happened."""
    return json.dumps({key: word, "time": time.time() - age})
