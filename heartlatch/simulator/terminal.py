"""The board's end of a pty."""

import asyncio
import fcntl
import os
import pty
import select
import struct
import termios
import tty
from contextlib import suppress
from pathlib import Path

from heartlatch.errors import ConfigError, LinkError

_POLL_S = 0.005
_OUTPUT_SPEED = 5  # its place among a terminal's attributes


class Terminal:
    """Sends once a reader has opened the pty and sent `start`. A reader at the wrong baud gets noise."""

    def __init__(self, start: bytes = b"", baud: int | None = None) -> None:
        if baud and not hasattr(termios, f"B{baud}"):
            raise ConfigError(f"A pty has no baud of {baud}. Choose a standard one, such as 115200.")
        self._start, self._speed = start, baud and getattr(termios, f"B{baud}")
        self._board, host = pty.openpty()
        tty.setraw(host)
        self.path = Path(os.ttyname(host))
        os.close(host)
        os.set_blocking(self._board, False)
        self._poll = select.poll()
        self._poll.register(self._board, select.POLLHUP)
        self._reader_ready, self._heard = False, b""

    def link(self, link: Path) -> None:
        """Give the pty another name."""
        try:
            if link.is_symlink() and link.readlink().parent == self.path.parent:
                link.unlink()  # left by a simulator that was killed
            link.symlink_to(self.path)
        except OSError as error:
            raise LinkError(f"Cannot make the link {link}: {error.strerror}. Choose another path.") from error

    async def write(self, data: bytes) -> None:
        """Send all the bytes, however long that takes."""
        while data:
            if self._poll.poll(0):  # nobody has the port open
                self._reader_ready, self._heard = False, b""
                await asyncio.sleep(_POLL_S)
            elif not self._reader_ready:
                await asyncio.sleep(0.2)  # a reader empties the buffer as it opens the port
                self._reader_ready = True
            elif self._start not in self._heard:
                await asyncio.sleep(_POLL_S)
                with suppress(OSError):
                    self._heard = self._heard[-len(self._start) :] + self._garbled_if_wrong_baud(
                        os.read(self._board, 256)
                    )
            else:
                try:
                    data = data[os.write(self._board, self._garbled_if_wrong_baud(data)) :]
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

    def _garbled_if_wrong_baud(self, data: bytes) -> bytes:
        agreed = not self._speed or termios.tcgetattr(self._board)[_OUTPUT_SPEED] == self._speed
        return data if agreed else os.urandom(len(data))
