"""What badge readers, keypads and switches send, over a serial port or in an MQTT message."""

import time
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import Field

from heartlatch.drivers.door.reader import ReaderDoor
from heartlatch.drivers.formats import without_nul
from heartlatch.drivers.formats.messages import parse_object
from heartlatch.drivers.mqtt.settings import MAX_LAG_S
from heartlatch.drivers.serial.port import open_port
from heartlatch.settings import File, Settings

_MAX_WORD_BYTES = 64  # twice any badge, so that what is cut short is still no badge
_MAX_OBJECT_BYTES = 1024
_ENTER = b"\r\n#\x03"  # ETX ends an RFID module's number, as STX begins it
_CLEAR = b"*\x7f\x02"  # OSDP sends its * key as DEL
_PATIENCE_S = 10.0
_MAX_KEYS = 64  # twice any badge, so that what is cut short is still no badge


@dataclass(slots=True)
class Keypad:
    """Gathers keys until Enter. What someone left half typed is forgotten."""

    _keys: bytes = b""
    _pressed: float = 0.0

    def press(self, keys: bytes, now: float) -> list[str]:
        """Take these keys, and return the numbers that they complete."""
        if now - self._pressed > _PATIENCE_S:
            self._keys = b""
        self._pressed, numbers = now, []
        for key in keys:
            if key in _ENTER and self._keys:
                numbers.append(self._keys.decode(errors="replace"))
            self._keys = b"" if key in _ENTER + _CLEAR else (self._keys + bytes([key]))[:_MAX_KEYS]
        return numbers


class SerialReader(Settings):
    """A reader that prints each number as text."""

    type: Literal["serial"]
    serial: File
    baud: int = Field(9600, ge=1200, le=4_000_000)

    async def watch(self, door: ReaderDoor) -> None:
        """Pass on each number."""
        keypad = Keypad()
        async with open_port(self.serial, self.baud) as port:
            door.report(None)
            while True:
                for text in keypad.press(await port.read(), time.monotonic()):
                    door.badge(text)


class Report(NamedTuple):
    """A badge's number or a switch's state. `on_time` is None if the device did not say when it was."""

    word: bytes
    on_time: bool | None = None


def read_report(payload: bytes, key: str, now: float) -> Report:
    """Read a bare word, or a JSON object with the word under `key`. `now` is in Unix seconds."""
    payload = without_nul(payload)
    message = parse_object(payload) if len(payload) <= _MAX_OBJECT_BYTES else None
    if not isinstance(message, dict) or key not in message:
        return Report(payload[:_MAX_WORD_BYTES])
    word, time = str(message[key]).encode(errors="replace")[:_MAX_WORD_BYTES], message.get("time")
    if "time" not in message:
        return Report(word)
    return Report(word, isinstance(time, int | float) and now - MAX_LAG_S <= time <= now + MAX_LAG_S)
