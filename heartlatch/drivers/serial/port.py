"""Serial ports, opened exclusively."""

import asyncio
import errno
import os
import termios
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from serial_asyncio_fast import open_serial_connection

from heartlatch.errors import LinkError

_READ_BYTES = 4096  # so little that decoding it never holds up another sensor
_ADVICE = {
    errno.ENOENT: "it is not there. Check the cable and the path",
    errno.EACCES: "permission denied. Add this user to the port's group, usually dialout",
    errno.EPERM: "the service is confined. Add DeviceAllow= for it with `systemctl edit heartlatch`",
    errno.EAGAIN: "another program has it open. Close that one",
    errno.EBUSY: "another program has it open. Close that one",
}


@dataclass(frozen=True, slots=True)
class Port:
    """An open port."""

    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    async def read(self) -> bytes:
        """Wait for the next bytes. Unplugging raises."""
        await asyncio.sleep(0)  # a read from a full buffer does not yield by itself
        if data := await self._reader.read(_READ_BYTES):
            return data
        raise ConnectionResetError

    def set_baud(self, baud: int) -> None:
        """Change speed without closing, which would reset many boards."""
        try:
            self._writer.get_extra_info("serial").baudrate = baud
        except (ValueError, termios.error) as error:
            raise LinkError(f"The port cannot do {baud} baud.") from error

    def write(self, data: bytes) -> None:
        """Send bytes."""
        if self._writer.is_closing():
            raise LinkError("The port is closed.")
        self._writer.write(data)


@asynccontextmanager
async def open_port(path: Path, baud: int) -> AsyncIterator[Port]:
    """Open a port, discarding what it had buffered. Any failure, then or later, is a `LinkError`."""
    try:
        reader, writer = await open_serial_connection(url=os.fspath(path), baudrate=baud, exclusive=True)
    except (OSError, ValueError, termios.error) as error:
        advice = _ADVICE.get(getattr(error, "errno", 0), f"{error}. Check that it is a serial port")
        raise LinkError(f"Cannot open {path}: {advice}.") from error
    try:
        yield Port(reader, writer)
    except OSError as error:
        raise LinkError(f"Lost {path}. Was it unplugged?") from error
    finally:
        writer.close()
        with suppress(OSError, termios.error, TimeoutError):
            await asyncio.wait_for(writer.wait_closed(), 1)
