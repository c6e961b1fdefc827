"""Numbers that arrive a character at a time, from a keypad or a serial badge reader."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from heartlatch.drivers.serial.port import open_port
from heartlatch.settings import File, Settings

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
        """The numbers that these keys complete."""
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

    async def watch(self, badge: Callable[[str], None]) -> None:
        """Pass on each number."""
        keypad = Keypad()
        async with open_port(self.serial, self.baud) as port:
            while True:
                for text in keypad.press(await port.read(), time.monotonic()):
                    badge(text)
