"""LCUS USB relay boards. They answer nothing and have no timer, so a relay stays on until it is told."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import Field

from heartlatch.access.messages import Unlock
from heartlatch.drivers.serial.port import Port, open_port
from heartlatch.errors import LinkError
from heartlatch.settings import File, Settings

_BAUD = 9600


def command(channel: int, *, on: bool) -> bytes:
    """Return the four bytes that switch a relay. The last is the sum of the others."""
    return bytes([0xA0, channel, on, (0xA0 + channel + on) % 256])


@dataclass(slots=True)
class _Board:
    """Several doors may have a channel each. The port stays open for as long as any of them does."""

    path: Path
    channels: set[int] = field(default_factory=set)
    port: Port | None = None
    holder: asyncio.Task[None] | None = None

    async def hold(self) -> None:
        async with open_port(self.path, _BAUD) as port:
            self.port = port
            try:
                port.write(b"".join(command(channel, on=False) for channel in sorted(self.channels)))
                while True:
                    await port.read()  # to learn of an unplugging
            finally:
                self.port = None


_board = cache(_Board)


class LcusRelay(Settings):
    """One channel of a board."""

    type: Literal["lcus"]
    serial: File
    channel: int = Field(1, ge=1, le=16)

    async def run(self) -> None:
        """Hold the port. The relay goes off when it is taken, and before it is given back."""
        board = _board(self.serial)
        board.channels.add(self.channel)
        if not board.holder or board.holder.done():
            board.holder = asyncio.create_task(board.hold())
        holder = board.holder
        try:
            with suppress(LinkError):  # a port that is still opening switches every channel off
                await self.lock()
            await asyncio.shield(holder)
        finally:
            with suppress(LinkError):
                await self.lock()
            board.channels.discard(self.channel)
            if not board.channels and holder.cancel():
                await asyncio.wait([holder])

    async def unlock(self, _command: Unlock) -> None:
        """Switch on."""
        self._switch(on=True)

    async def lock(self) -> None:
        """Switch off."""
        self._switch(on=False)

    async def reset(self) -> None:
        """Switch off, with no daemon running."""
        async with open_port(self.serial, _BAUD) as port:
            port.write(command(self.channel, on=False))

    def _switch(self, *, on: bool) -> None:
        if not (port := _board(self.serial).port):
            raise LinkError(f"The relay on {self.serial} is not connected.")
        port.write(command(self.channel, on=on))
