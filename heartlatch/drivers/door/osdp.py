"""OSDP, both ways: as a reader on an access panel's bus, and as the panel for a badge reader.

The secure channel is enforced. libosdp runs the protocol on a thread of its own, but only the event loop touches
the port, so a credential's deadline is checked at the moment when its bytes would be written.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from pydantic import Field, field_validator

from heartlatch.access.messages import Unlock
from heartlatch.drivers.door.inputs import Keypad
from heartlatch.drivers.serial.port import Port, open_port
from heartlatch.errors import LinkError
from heartlatch.settings import File, Key, Secret, Settings

if TYPE_CHECKING:
    import osdp

_STEP_S = 0.02
_MAX_BYTES = 4096
CREDENTIAL_SENT = "credential_sent"
_KEY_BYTES = 16


def encode_wiegand(number: int, bits: int) -> bytes:
    """Put a badge number between an even and an odd parity bit, and pad the frame to whole bytes."""
    half = bits // 2 - 1
    even, odd = (number >> half).bit_count() % 2, 1 - (number % 2**half).bit_count() % 2
    frame: int = even << bits - 1 | number << 1 | odd
    return (frame << -bits % 8).to_bytes(-(-bits // 8))


def decode_wiegand(data: bytes, bits: int) -> int | None:
    """Return the badge number, or None if the parity is wrong. Other lengths have no parity bits."""
    frame = int.from_bytes(data) >> max(8 * len(data) - bits, 0)
    if bits not in {26, 34}:
        return frame
    number: int = (frame >> 1) % 2 ** (bits - 2)
    return number if int.from_bytes(encode_wiegand(number, bits)) >> -bits % 8 == frame else None


class _Bus:
    """A port as the channel that libosdp wants. Its thread calls `read`, `write` and `flush`."""

    def __init__(self, port: Port) -> None:
        self.deadline = math.inf  # nothing is written from this time on
        self._port, self._loop = port, asyncio.get_running_loop()
        self._received: deque[int] = deque(maxlen=_MAX_BYTES)

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self.deadline

    async def listen(self) -> None:
        """Wait for bytes from the port, but for no longer than one of libosdp's steps."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_STEP_S):
                self._received.extend(await self._port.read())

    @asynccontextmanager
    async def served_by(self, device: osdp.PeripheralDevice | osdp.ControlPanel) -> AsyncIterator[None]:
        """Run the device's thread on this bus. Once the block is left, nothing more is written."""
        device.start()
        try:
            yield
        finally:
            self.deadline = -math.inf
            await asyncio.shield(self._loop.run_in_executor(None, device.teardown))

    def read(self, max_bytes: int) -> bytes:
        return bytes(self._received.popleft() for _ in range(min(max_bytes, len(self._received))))

    def write(self, data: bytes) -> int:
        self._loop.call_soon_threadsafe(self._write_in_time, bytes(data))
        return len(data)

    def flush(self) -> None:
        self._received.clear()

    def _write_in_time(self, data: bytes) -> None:
        if not self.expired:
            with suppress(LinkError):  # the next `listen` reports it
                self._port.write(data)


class _Link(Settings):
    type: Literal["osdp"]
    serial: File
    key_file: Key
    address: int = Field(0, ge=0, le=126)
    baud: Literal[9600, 19200, 38400, 57600, 115200, 230400] = 9600

    @field_validator("key_file")
    @classmethod
    def _aes_128(cls, key: Secret) -> Secret:
        if len(key.secret) != _KEY_BYTES:
            raise ValueError(f"an OSDP key has {2 * _KEY_BYTES} hexadecimal digits")
        return key

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[tuple[_Bus, osdp.PDInfo]]:
        import osdp

        async with open_port(self.serial, self.baud) as port:
            bus, flags = _Bus(port), [osdp.LibFlag.EnforceSecure]
            channel = cast("osdp.Channel", bus)
            yield (
                bus,
                osdp.PDInfo(self.address, channel, self.key_file.secret, flags=flags, baud_rate=self.baud),
            )


@dataclass(slots=True)
class _Session:
    """This end of a panel's bus, and the one credential that may be on its way."""

    reader: osdp.PeripheralDevice
    bus: _Bus
    sent: asyncio.Future[bool] | None = None

    def finish(self, *, sent: bool) -> None:
        """Settle the credential. libosdp reports it after its write, so if this is in time, that was too."""
        if sent := sent and not self.bus.expired:
            self.bus.deadline = math.inf
        if self.sent and not self.sent.done():
            self.sent.set_result(sent)


_sessions: dict[Path, _Session] = {}


class OsdpOutput(_Link):
    """Hands a person's badge number to a panel, which then decides."""

    bits: Literal[26, 34] = 26

    async def run(self) -> None:
        """Answer the panel. If a credential misses its deadline, end the session so that it is never sent."""
        import osdp

        async with self._open() as (bus, info):
            abilities = osdp.PDCapabilities(
                [(osdp.Capability.LEDControl, 1, 1), (osdp.Capability.AudibleControl, 1, 1)]
            )
            reader = osdp.PeripheralDevice(info, abilities, osdp.LogLevel.Emergency)
            session, loop = _Session(reader, bus), asyncio.get_running_loop()

            def on_completion(_event: object, status: osdp.CompletionStatus) -> None:
                loop.call_soon_threadsafe(lambda: session.finish(sent=status is osdp.CompletionStatus.Ok))

            reader.set_event_completion_handler(on_completion)
            async with bus.served_by(reader):
                _sessions[self.serial] = session
                try:
                    while not bus.expired:
                        while reader.get_command(timeout=0):  # libosdp would keep them for ever
                            pass
                        await bus.listen()
                finally:
                    del _sessions[self.serial]
                    session.finish(sent=False)
                    reader.set_event_completion_handler(None)
                    reader.flush_events()

    def credential(self, command: Unlock) -> int | None:
        """The number that the panel is to get. An exit request has none, and is the panel's own affair."""
        if not command.person:
            return None
        if not (command.badge and command.badge.isdigit() and int(command.badge) < 2 ** (self.bits - 2)):
            raise LinkError(f"{command.person} has no badge number that fits Wiegand {self.bits}.")
        return int(command.badge)

    async def unlock(self, command: Unlock) -> str | None:
        """Report the badge as if it had been read."""
        import osdp

        if (number := self.credential(command)) is None:
            return None
        session = _sessions.get(self.serial)
        if not session or not session.reader.is_sc_active() or session.bus.deadline < math.inf:
            raise LinkError(
                f"The panel on {self.serial} has no secure channel. Check its wiring, address and key."
            )
        session.sent, session.bus.deadline = asyncio.Future(), command.deadline
        session.reader.submit_event(
            osdp.events.CardRead(data=encode_wiegand(number, self.bits), bits=self.bits),
        )
        if not await session.sent:
            raise LinkError(
                f"The panel on {self.serial} did not take the credential in time, so it was withdrawn."
            )
        return CREDENTIAL_SENT

    async def lock(self) -> None:
        """Do nothing, because the panel times the lock."""


class OsdpReader(_Link):
    """A badge reader or keypad."""

    async def watch(self, badge: Callable[[str], None]) -> None:
        """Poll the reader, and pass on each number."""
        import osdp

        keypad = Keypad()
        async with self._open() as (bus, info):
            panel = osdp.ControlPanel([info], osdp.LogLevel.Emergency)
            async with bus.served_by(panel):
                while True:
                    match panel.get_event(self.address, timeout=0):
                        case osdp.events.CardRead(data=data, bits=bits):
                            if (number := decode_wiegand(data, bits or 8 * len(data))) is not None:
                                badge(str(number))
                        case osdp.events.KeyPress(data=keys):
                            for text in keypad.press(keys, time.monotonic()):
                                badge(text)
                    await bus.listen()
