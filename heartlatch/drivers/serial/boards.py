"""Reading a board on a serial port, with the commands that start and stop it."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

from heartlatch.drivers.formats import Codec
from heartlatch.drivers.serial.port import Port
from heartlatch.errors import LinkError

_COMMAND_S = 0.1  # that a board gets for each command
_FIRST_WAIT_S = 0.3  # for a board that is still sending from before
_RESTART_S = 1.5  # without a sample: the board was booting, or has been reset


async def command(port: Port, commands: Iterable[bytes]) -> None:
    """Send commands, slowly enough for a board."""
    for one in commands:
        port.write(one)
        await asyncio.sleep(_COMMAND_S)


async def stream(port: Port, codec: Codec, receive: Callable[[bytes], bool]) -> None:
    """Hand a port's bytes to `receive`, which says whether they held samples, until the port goes away.

    The board is started only while no samples come, since on some any byte ends the stream.
    """
    loop, patience = asyncio.get_running_loop(), _FIRST_WAIT_S
    try:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience if codec.start else None) as timer:
                    while True:
                        if receive(await port.read()) and codec.start:
                            timer.reschedule(loop.time() + _RESTART_S)
            await command(port, codec.start)
            patience = _RESTART_S
    finally:
        with suppress(LinkError):
            for one in codec.stop:
                port.write(one)
