"""Simulated sensors, which speak to the daemon exactly as real ones do."""

import asyncio
import fcntl
import os
import pty
import select
import struct
import termios
import tty
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from heartlatch.drivers.broker import BrokerSettings, connect
from heartlatch.drivers.formats.array import encode_array
from heartlatch.drivers.formats.text import encode_text
from heartlatch.drivers.recordings import Recording
from heartlatch.ecg.signal import Samples
from heartlatch.errors import LinkError
from heartlatch.simulator.faults import Faults

BLOCK = 25  # samples in a message: as many as fit a small board's packet
RELEASE_S = 1.0
_POLL_S = 0.005


@dataclass(slots=True)
class SimulatedSensor:
    """Plays recordings at `rate`, `speed` times faster than life; a speed of 0 is as fast as they are taken."""

    address: str  # the port or the topic to configure
    rate: float
    speed: float
    _send: Callable[[Samples], Awaitable[None]]

    async def play(
        self,
        recording: Recording,
        faults: Faults | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        """One person touches, and then lets go. `progress` is told the seconds of each block played."""
        await self.touch(recording, faults, progress)
        await self.release()

    async def touch(
        self,
        recording: Recording,
        faults: Faults | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        """Play a recording, resampled to this sensor's rate, with no release after it."""
        samples, sent = (faults or Faults()).apply(resampled(recording, self.rate))
        loop = asyncio.get_running_loop()
        began = loop.time()
        for start in range(0, len(samples), BLOCK):
            stop = min(start + BLOCK, len(samples))
            await asyncio.sleep(began + stop / self.rate / self.speed - loop.time() if self.speed else 0)
            if len(block := samples[start:stop][sent[start:stop]]):
                await self._send(block)
            if progress:
                progress((stop - start) / self.rate)

    async def release(self, seconds: float = RELEASE_S) -> None:
        """Report a lead off for a while."""
        blocks = max(1, round(seconds * self.rate / BLOCK))
        for _ in range(blocks):
            await self._send(np.full(BLOCK, np.nan))
            await asyncio.sleep(BLOCK / self.rate / self.speed if self.speed else 0)


def resampled(recording: Recording, rate: float) -> Recording:
    """The same signal at another rate. Leads stay off where they were off."""
    if recording.rate == rate:
        return recording
    from scipy.signal import resample_poly

    ratio = Fraction(rate / recording.rate).limit_denominator(1000)
    level = np.nanmedian(recording.samples)
    samples = resample_poly(recording.samples - level, ratio.numerator, ratio.denominator, padtype="edge")
    return Recording(np.asarray(samples + level, np.float64), rate)


@asynccontextmanager
async def mqtt_sensor(
    topic: str, rate: float, *, broker: BrokerSettings | None = None, speed: float = 1.0
) -> AsyncIterator[SimulatedSensor]:
    """A sensor that publishes to a topic, by default on this machine's broker."""
    async with connect(broker or BrokerSettings()) as connection:
        yield SimulatedSensor(
            topic, rate, speed, lambda block: connection.publish(topic, encode_array(block), 1)
        )


@asynccontextmanager
async def pty_sensor(
    rate: float, *, link: Path | None = None, speed: float = 1.0
) -> AsyncIterator[SimulatedSensor]:
    """A sensor on a new pty, which waits for a reader before it sends. Leaving the block unplugs it.

    `link` gives the pty a name that stays the same from one run to the next.
    """
    async with AsyncExitStack() as stack:
        terminal = _Terminal()
        stack.push_async_callback(terminal.close)
        if link:
            _link(link, terminal.path)
            stack.callback(link.unlink, missing_ok=True)
        yield SimulatedSensor(
            str(link or terminal.path), rate, speed, lambda block: terminal.write(encode_text(block))
        )


def _link(link: Path, target: Path) -> None:
    try:
        if link.is_symlink() and link.readlink().parent == target.parent:
            link.unlink()  # left by a simulator that was killed
        link.symlink_to(target)
    except OSError as error:
        raise LinkError(f"Cannot make the link {link}: {error.strerror}. Choose another path.") from error


class _Terminal:
    """The board's end of a pty."""

    def __init__(self) -> None:
        self._board, host = pty.openpty()
        tty.setraw(host)
        self.path = Path(os.ttyname(host))
        os.close(host)
        os.set_blocking(self._board, False)
        self._poll = select.poll()
        self._poll.register(self._board, select.POLLHUP)
        self._greeted = False

    async def write(self, data: bytes) -> None:
        while data:
            if self._poll.poll(0):  # nobody has the port open
                self._greeted = False
                await asyncio.sleep(_POLL_S)
            elif not self._greeted:
                await asyncio.sleep(0.2)  # a reader empties the buffer as it opens the port
                self._greeted = True
            else:
                try:
                    data = data[os.write(self._board, data) :]
                except BlockingIOError:
                    await asyncio.sleep(_POLL_S)

    async def close(self) -> None:
        """Hang up, but give the reader a second to take what it has not yet read."""
        host = os.open(self.path, os.O_RDONLY | os.O_NOCTTY)
        try:
            for _ in range(20):
                await asyncio.sleep(0.05)
                if not struct.unpack("i", fcntl.ioctl(host, termios.FIONREAD, bytes(4)))[0]:
                    break
        finally:
            os.close(host)
            os.close(self._board)
