"""Finding a serial sensor's baud, format and channels."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from heartlatch.drivers.formats import Channel, chords, olimex
from heartlatch.drivers.formats.messages import is_heart_rate
from heartlatch.drivers.formats.text import fields
from heartlatch.drivers.probe.capture import Capture, Until, best, listen
from heartlatch.drivers.sensors import SERIAL_FORMATS
from heartlatch.drivers.serial import boards
from heartlatch.drivers.serial.port import Port, open_port
from heartlatch.errors import LinkError

BAUDS = (115200, 57600, 9600, 230400, 38400, 19200, 460800, 500000, 921600)  # the commonest first
_STARTS = (("bitalino", 115200), ("chords", 230400), ("chords", 115200))
_ROUNDS = 2  # since the first may have met only a board's boot messages
_BOOT_S = boards.QUIET_S + 0.5  # opening the port resets many boards, and some then set up slowly
_TRIAL_S = 0.7
_FEWEST_SAMPLES = 20
_MOST_COLUMNS = 16


async def probe_port(path: Path, until: Until) -> Capture:
    """Try each baud and format, then the start commands, and take in the channel with the best heartbeat."""
    async with open_port(path, BAUDS[0]) as port:
        captures = await _find(port, path)

        def receive(data: bytes) -> bool:
            return sum(capture.receive(data) for capture in captures) > 0

        first = captures[0]
        await listen(boards.stream(port, first.codec, first.settings.port_bauds, receive), captures, until)
    return best(captures)


async def capture_port(capture: Capture, until: Until) -> None:
    """Take in a sensor whose settings are known. A board that must be started is given the time for that."""
    assert capture.settings.serial  # noqa: S101
    codec, bauds = capture.codec, capture.settings.port_bauds
    started = time.monotonic() + boards.longest_start_s(codec, bauds)

    def enough(captures: Sequence[Capture]) -> bool:
        return until(captures) and (capture.count > 0 or time.monotonic() > started)

    async with open_port(capture.settings.serial, bauds[0]) as port:
        await listen(boards.stream(port, codec, bauds, capture.receive), [capture], enough)


def text_channels(data: bytes) -> list[Channel]:
    """The labels and columns that many lines of this text have."""
    lines = [fields(line.strip()) for line in data.decode("latin-1").splitlines()]
    counts = Counter(key for line in lines for key in line if not is_heart_rate(str(key)))
    return [key for key, count in counts.most_common(_MOST_COLUMNS) if 8 * count > len(lines)]


async def _find(port: Port, path: Path) -> list[Capture]:
    heard = b""
    for _ in range(_ROUNDS):
        with suppress(TimeoutError):
            heard = await asyncio.wait_for(port.read(), _BOOT_S)
        for baud in BAUDS if heard else ():
            if found := await _try(port, path, baud):
                name = found[0].settings.format
                if name == "text" or (usual := SERIAL_FORMATS[name].baud) == baud:
                    return found
                # A native USB port works at any baud, so prefer the format's own.
                return await _try(port, path, usual) or await _try(port, path, baud) or found
        for name, baud in _STARTS:
            if found := await _try(port, path, baud, name):
                return found
    if heard:
        raise LinkError(
            f"{path} sends something, but no ECG in a known format at {min(BAUDS)} to {max(BAUDS)} baud. "
            "If it prints a heart rate, it has no waveform. See docs/sensors.md, or load the sketch in firmware/."
        )
    raise LinkError(
        f"{path} is silent, even after start commands. Check that the board has power and a sketch."
    )


async def _try(port: Port, path: Path, baud: int, started: str | None = None) -> list[Capture]:
    """New captures for each channel that makes sense at this baud, after a format's start commands."""
    try:
        port.set_baud(baud)
    except LinkError:
        return []
    board = None
    if started:
        board = await boards.start(port, Capture.from_keys(serial=path, format=started).codec, [baud])
        try:
            await asyncio.wait_for(port.read(), boards.ANSWER_S)
        except TimeoutError:
            return []
    await _gather(port, 0.05)  # which came at the last baud
    data = await _gather(port, _TRIAL_S)
    for name in SERIAL_FORMATS:
        trials = [
            Capture.from_keys(serial=path, baud=baud, format=name, channel=channel)
            for channel in _channels(name, data)
        ]
        found = [one for one in trials if one.receive(data) and one.sound and one.count >= _FEWEST_SAMPLES]
        if found:
            captures = [Capture(one.settings) for one in found]
            for capture in captures:
                capture.board = board
            return captures
    return []


def _channels(name: str, data: bytes) -> Iterator[Channel]:
    yield None
    if name == "text":
        yield from text_channels(data)
    yield from range(1, {"olimex": olimex.CHANNELS, "chords": chords.CHANNELS}.get(name, 1))


async def _gather(port: Port, seconds: float) -> bytes:
    data = b""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while True:
                data += await port.read()
    return data
