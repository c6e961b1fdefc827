"""Starting boards, against a pty that behaves as their bootloaders' and sketches' sources say."""

import asyncio
import os
import pty
import termios
import time
import tty
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import numpy as np

from heartlatch.drivers.formats.chords import Chords
from heartlatch.drivers.probe import Capture, probe_port
from heartlatch.drivers.probe.ports import capture_port

SECOND = 1.0  # for which both a Mega's bootloader and `Serial.readString` wait after each byte
SAMPLES = 512 + 100 * np.sin(np.arange(50) / 3)


class Board:
    """A Chords board that has just been reset. An `old` sketch reads until there is silence, a new one a line."""

    def __init__(self, name, baud, *, old):
        self.name, self.speed, self.old = name, getattr(termios, f"B{baud}"), old
        self.bytes_in_bootloader = 0
        self.end, self.host = pty.openpty()
        tty.setraw(self.host)
        os.set_blocking(self.end, False)

    async def run(self):
        booting, streaming, heard, last, encoder = True, False, b"", time.monotonic(), Chords()
        while True:
            await asyncio.sleep(0.01)
            with suppress(BlockingIOError):
                data, last = os.read(self.end, 256), time.monotonic()
                self.bytes_in_bootloader += booting * len(data)
                heard += b"" if booting else self.over_the_wire(data)
            quiet = time.monotonic() - last > SECOND
            booting &= not quiet
            if quiet or (not self.old and b"\n" in heard):
                command, heard = heard.strip(), b""
                streaming |= command == b"START"
                if command == b"WHORU":
                    os.write(self.end, self.over_the_wire(f"{self.name}\r\n".encode()))
            if streaming:
                with suppress(BlockingIOError):
                    os.write(self.end, self.over_the_wire(encoder.encode(SAMPLES)))

    def over_the_wire(self, data):
        return data if termios.tcgetattr(self.end)[5] == self.speed else b"\xf8" * len(data)


@asynccontextmanager
async def plugged_in(board):
    running = asyncio.create_task(board.run())
    try:
        async with asyncio.timeout(40):
            yield Path(os.ttyname(board.host))
    finally:
        running.cancel()
        os.close(board.end)
        os.close(board.host)


def test_chords_boards_start_after_their_bootloader_at_the_baud_at_which_they_answer():
    def flowing(captures):
        return captures[0].count > 100

    async def configured(board):
        async with plugged_in(board) as path:
            await capture_port(capture := Capture.from_keys(serial=path, format="chords"), flowing)
        return set(capture.samples[:100]) <= set(SAMPLES.round()), board.bytes_in_bootloader

    async def probed(board):
        async with plugged_in(board) as path:
            capture = await probe_port(path, flowing)
        return capture.board, capture.settings.format, capture.settings.baud, board.bytes_in_bootloader

    async def together():
        return await asyncio.gather(
            configured(Board("MEGA-2560-R3", 115200, old=False)),
            configured(Board("UNO-R4", 115200, old=True)),
            configured(Board("UNO-R3", 230400, old=True)),
            probed(Board("UNO-R3", 230400, old=True)),
        )

    assert asyncio.run(together()) == [(True, 0)] * 3 + [("UNO-R3", "chords", 230400, 0)]
