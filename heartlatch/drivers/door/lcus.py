"""LCUS USB relay boards. They answer nothing and have no timer, so a relay stays on until it is told."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import Field

from heartlatch.drivers.door.output import Unlock
from heartlatch.drivers.port import Port, open_port
from heartlatch.errors import LinkError
from heartlatch.settings import File, Settings

_BAUD = 9600


def command(channel: int, *, on: bool) -> bytes:
    """Four bytes, of which the last is the sum of the others."""
    return bytes([0xA0, channel, on, (0xA0 + channel + on) % 256])


@dataclass(slots=True)
class _Board:
    """Several doors may have a channel each. Whichever has the turn holds the port for all."""

    channels: set[int] = field(default_factory=set)
    port: Port | None = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def all_off(self, port: Port) -> None:
        port.write(b"".join(command(channel, on=False) for channel in sorted(self.channels)))


@cache
def _board(_path: Path) -> _Board:
    return _Board()


class LcusRelay(Settings):
    """One channel of a board."""

    type: Literal["lcus"]
    serial: File
    channel: int = Field(1, ge=1, le=16)

    async def run(self) -> None:
        """Hold the port. Every relay goes off when it is opened and before it is closed."""
        board = _board(self.serial)
        board.channels.add(self.channel)
        try:
            if board.port:
                await self.lock()
            async with board.turn, open_port(self.serial, _BAUD) as port:
                board.port = port
                try:
                    board.all_off(port)
                    while True:
                        await port.read()  # to learn of an unplugging
                finally:
                    board.port = None
                    with suppress(LinkError):
                        board.all_off(port)
        finally:
            board.channels.discard(self.channel)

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
