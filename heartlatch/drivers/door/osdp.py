"""OSDP, both ways: as a reader on an access panel's bus, and as the panel for a badge reader.

The secure channel is enforced, except while an installer has a key set. libosdp runs the protocol on a thread of
its own, but only the event loop touches the port, so a credential's deadline is checked at the moment when its
bytes would be written.
"""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from pydantic import Field, field_validator

from heartlatch.access.latch import FRESH_S
from heartlatch.access.messages import Prompt, Unlock
from heartlatch.access.people import decimal_number
from heartlatch.drivers.door.inputs import Keypad
from heartlatch.drivers.door.panel_key import PanelKey
from heartlatch.drivers.door.reader import INDICATIONS, ReaderDoor
from heartlatch.drivers.serial.port import Port, open_port
from heartlatch.errors import LinkError, StoreError
from heartlatch.settings import File, Key, Secret, Settings

if TYPE_CHECKING:
    import osdp

_STEP_S = 0.02
_MAX_BYTES = 4096
CREDENTIAL_SENT = "credential_sent"
_KEY_BYTES = 16
_DEFAULT_KEY = bytes(range(0x30, 0x40))  # the standard publishes it, for install mode
_PATIENCE_S = 4.0  # with a reader: enough for a slow handshake, and a restarted one is still back within 10 s
_BACKLOG_S = 0.5  # several polls, each of which would fetch an event that the reader had kept
_KEYING_S = 12.0  # libosdp has given up on a silent reader by then

log = logging.getLogger(__name__)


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

    async def listen(self) -> bool:
        """Wait for bytes from the port, but for no longer than one of libosdp's steps. Return whether any came."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_STEP_S):
                self._received.extend(await self._port.read())
                return True
        return False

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

    def _info(self, bus: _Bus, key: bytes | None, *flags: osdp.LibFlag) -> osdp.PDInfo:
        import osdp

        if key == _DEFAULT_KEY:
            raise LinkError(
                f"{self.key_file.file} holds OSDP's default key, which is no secret. "
                "`openssl rand -hex 16` makes one."
            )
        return osdp.PDInfo(self.address, cast("osdp.Channel", bus), key, flags=[*flags], baud_rate=self.baud)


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

    def panel_key(self, state: Path) -> PanelKey:
        """The key of this link, which the panel may have changed."""
        return PanelKey(state, self.serial, self.key_file.secret)

    async def run(self, state: Path) -> None:
        """Answer the panel. If a credential misses its deadline, end the session so that it is never sent."""
        import osdp

        key = self.panel_key(state)
        async with open_port(self.serial, self.baud) as port:
            bus = _Bus(port)
            reader = _as_reader(self._info(bus, key.read(), osdp.LibFlag.EnforceSecure), key)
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

    async def take_key(self, state: Path, seconds: float) -> None:
        """Be a reader in install mode, until the panel has set a key and has then connected with it."""
        import osdp

        key, offered = self.panel_key(state), b""
        async with open_port(self.serial, self.baud) as port:
            bus, deadline = _Bus(port), time.monotonic() + seconds
            reader = _as_reader(
                self._info(bus, None, osdp.LibFlag.InstallMode, osdp.LibFlag.EnableNotification), key
            )
            async with bus.served_by(reader):
                while time.monotonic() < deadline:
                    match reader.get_command(timeout=0):
                        case osdp.commands.Keyset(data=data):
                            offered = data
                        case osdp.commands.Notification(
                            type=osdp.NotificationType.SecureChannelStatus, active=True
                        ) if offered and offered == key.read():
                            return
                    await bus.listen()
        if offered and offered != key.read():
            raise StoreError(
                f"The panel's key could not be kept. Run this as a user who may write to {state}."
            )
        outcome = "did not connect with the key that it set" if offered else "set no key"
        raise LinkError(
            f"The panel on {self.serial} {outcome} within {seconds:g} s. "
            "Check the wiring, address and baud, and turn on the secure channel for this reader at the panel."
        )

    def fits(self, badge: str) -> bool:
        """Whether the panel can be given this badge."""
        return (number := decimal_number(badge)) is not None and number.bit_length() <= self.bits - 2

    def credential(self, command: Unlock) -> int:
        """The number that the panel is to get."""
        if not (command.badge and self.fits(command.badge)):
            raise LinkError(f"{command.person} has no badge number that fits Wiegand {self.bits}.")
        return cast("int", decimal_number(command.badge))

    async def unlock(self, command: Unlock) -> str:
        """Report the badge as if it had been read."""
        import osdp

        number = self.credential(command)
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


def _as_reader(info: osdp.PDInfo, key: PanelKey) -> osdp.PeripheralDevice:
    """What a panel finds on its bus. libosdp calls `answer` on its own thread."""
    import osdp

    def answer(command: osdp.commands.Command) -> osdp.commands.Command | None:
        match command:
            case osdp.commands.Status(type=kind):  # no tampering, no loss of power and no further readers
                return osdp.commands.Status(
                    type=kind, report=bytes(2 if kind is osdp.StatusReportType.Local else 0)
                )
            case osdp.commands.Keyset(data=data):
                try:
                    key.keep(data)
                except StoreError as error:
                    log.warning("%s", error)
                    raise osdp.NakError(osdp.NakCode.Record) from error
                log.info("The panel has set a new key, which is kept in %s.", key.file)
            case osdp.commands.Comset():  # the address and the baud rate are the configuration's to set
                raise osdp.NakError(osdp.NakCode.Record)
        return None

    abilities = osdp.PDCapabilities(
        [
            (osdp.Capability.CardDataFormat, 1, 0),  # an array of bits
            (osdp.Capability.LEDControl, 1, 1),
            (osdp.Capability.AudibleControl, 1, 1),
        ]
    )
    return osdp.PeripheralDevice(info, abilities, osdp.LogLevel.Emergency, answer)


class _Entries:
    """Turns a reader's events into numbers.

    A reader may keep what was entered while the link was down. A late badge opens nothing by itself, but a late PIN
    would, so keys are dropped after a silence until the reader has nothing more to report.
    """

    def __init__(self) -> None:
        self._keypad, self._heard, self._backlog_ends = Keypad(), -math.inf, math.inf

    def heard(self, now: float) -> None:
        if now - self._heard > FRESH_S:
            self._keypad, self._backlog_ends = Keypad(), now + _BACKLOG_S
        self._heard = now

    def take(self, event: osdp.events.Event | None, now: float) -> list[str]:
        import osdp

        if (late := now < self._backlog_ends) and event:
            self._backlog_ends = now + _BACKLOG_S
        match event:
            case osdp.events.CardRead(data=data, bits=bits):
                number = decode_wiegand(data, bits or 8 * len(data))
                return [] if number is None else [str(number)]
            case osdp.events.KeyPress(data=keys) if not late:
                return self._keypad.press(keys, now)
        return []


class OsdpReader(_Link):
    """A badge reader or keypad."""

    async def watch(self, door: ReaderDoor) -> None:
        """Poll the reader. libosdp waits five minutes after losing one, so each loss starts a new session instead."""
        import osdp

        async with open_port(self.serial, self.baud) as port:
            while True:
                async with self._as_panel(port, osdp.LibFlag.EnforceSecure) as (panel, bus):
                    connected = await self._poll(panel, bus, door)
                    door.report(self._silent() if connected else self._refusal(panel))

    async def give_key(self) -> None:
        """Give the key to a reader in install mode, and prove that it then connects as the daemon needs it to."""
        import osdp

        async with open_port(self.serial, self.baud) as port:
            # Unless the secure channel is enforced, libosdp falls back on the default key and replaces that.
            for flags in ([], [osdp.LibFlag.EnforceSecure]):
                async with self._as_panel(port, *flags) as (panel, bus):
                    deadline = time.monotonic() + _KEYING_S
                    while not panel.is_online(self.address) and time.monotonic() < deadline:
                        await bus.listen()
                    if not (panel.is_online(self.address) and panel.is_sc_active(self.address)):
                        raise LinkError(self._refusal(panel))

    @asynccontextmanager
    async def _as_panel(
        self, port: Port, *flags: osdp.LibFlag
    ) -> AsyncIterator[tuple[osdp.ControlPanel, _Bus]]:
        import osdp

        bus = _Bus(port)
        panel = osdp.ControlPanel([self._info(bus, self.key_file.secret, *flags)], osdp.LogLevel.Emergency)
        async with bus.served_by(panel):
            yield panel, bus

    async def _poll(self, panel: osdp.ControlPanel, bus: _Bus, door: ReaderDoor) -> bool:
        """Pass on numbers and show prompts until the secure channel is quiet. Return whether it was ever up."""
        entries, shown, connected, quiet = _Entries(), None, False, 0.0
        while quiet < _PATIENCE_S:
            began, heard = time.monotonic(), await bus.listen()
            quiet += min(
                time.monotonic() - began, 5 * _STEP_S
            )  # our own standstill is not the reader's fault
            if not (panel.is_online(self.address) and panel.is_sc_active(self.address)):
                continue
            if not connected:
                door.report(None)
                connected = True
            if heard:
                entries.heard(time.monotonic())
                quiet = 0.0
            for text in entries.take(panel.get_event(self.address, timeout=0), time.monotonic()):
                door.badge(text)
            if door.prompt is not shown:
                self._show(panel, door.prompt, aloud=shown is not None)
                shown = door.prompt
        return connected

    def _show(self, panel: osdp.ControlPanel, prompt: Prompt, *, aloud: bool) -> None:
        """Set the LED and sound the buzzer, if the reader has them."""
        import osdp

        colour, blink, beeps = INDICATIONS[prompt]
        panel.flush_commands(self.address)  # an earlier prompt that has not got through is out of date
        if any(panel.check_capability(self.address, osdp.Capability.LEDControl)):
            light = osdp.commands.PermanentLEDParams(
                on_color=osdp.LEDColor[colour], on_count=blink or 1, off_count=blink
            )
            panel.submit_command(self.address, osdp.commands.LED(permanent=light))
        if aloud and beeps and any(panel.check_capability(self.address, osdp.Capability.AudibleControl)):
            panel.submit_command(self.address, osdp.commands.Buzzer(on_count=1, off_count=1, rep_count=beeps))

    def _refusal(self, panel: osdp.ControlPanel) -> str:
        """Why there is no secure channel. A reader tells its capabilities before it is asked for the key."""
        import osdp

        if not any(any(panel.check_capability(self.address, one)) for one in osdp.Capability if one):
            return self._silent()
        return (
            f"The reader on {self.serial} answers, but does not have the key in {self.key_file.file}. "
            "Put it into install mode, as its manual describes, and run `heartlatch doors key-reader`."
        )

    def _silent(self) -> str:
        return f"The reader on {self.serial} does not answer. Check its power, wiring, address and baud."
