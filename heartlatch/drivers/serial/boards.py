"""Reading a board on a serial port, with the commands that start and stop it."""

import asyncio
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count

from heartlatch.drivers.formats import Codec
from heartlatch.drivers.serial.port import Port
from heartlatch.errors import LinkError

# Opening a port resets many boards. A Mega's bootloader then waits for 1 s, and starts to wait again with each byte.
QUIET_S = 2.0
ANSWER_S = 1.5  # older Chords sketches take a command only after 1 s of silence
_COMMAND_S = 0.1  # that a board gets for each command
_NAME = re.compile(rb"([A-Z][A-Z0-9]{2,15}(?:-[A-Z0-9]{1,15}){1,4})\r?\n")  # such as UNO-R3
_NAME_BYTES = 100

log = logging.getLogger(__name__)


async def start(port: Port, codec: Codec, bauds: Sequence[int]) -> str | None:
    """Start a silent board at the baud at which it answers, or else at the last. Return its name, if it gives one."""
    name = None
    for baud in bauds if codec.ask_name else ():
        port.set_baud(baud)
        if name := await _ask(port, codec.ask_name):
            log.info("a board called %s answers at %d baud", name, baud)
            break
    for command in codec.start:
        port.write(command)
        await asyncio.sleep(_COMMAND_S)
    return name


async def stream(port: Port, codec: Codec, bauds: Sequence[int], receive: Callable[[bytes], bool]) -> None:
    """Hand a port's bytes to `receive`, which says whether they held samples, until the port goes away.

    The board is started only after `QUIET_S` with no samples: it may be in its bootloader, and on some boards any
    byte ends the stream. Each time, another of the `bauds` comes first.
    """
    loop = asyncio.get_running_loop()
    try:
        for turn in count():
            with suppress(TimeoutError):
                async with asyncio.timeout(QUIET_S if codec.start else None) as timer:
                    while True:
                        if receive(await port.read()) and codec.start:
                            timer.reschedule(loop.time() + QUIET_S)
            first = turn % len(bauds)
            await start(port, codec, [*bauds[first:], *bauds[:first]])
    finally:
        with suppress(LinkError):
            for command in codec.stop:
                port.write(command)


def longest_start_s(codec: Codec, bauds: Sequence[int]) -> float:
    """The seconds from opening a port within which a board that is started at the first try sends samples."""
    return QUIET_S + ANSWER_S * (1 + len(bauds) * bool(codec.ask_name)) if codec.start else 0.0


async def _ask(port: Port, question: bytes) -> str | None:
    port.write(question)
    heard = b""
    with suppress(TimeoutError):
        async with asyncio.timeout(ANSWER_S):
            while not (answer := _NAME.search(heard)):
                heard = heard[-_NAME_BYTES:] + await port.read()
            return answer[1].decode()
    return None
