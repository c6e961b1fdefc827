"""How a sensor is attached, what format it speaks, and the challenges that it signs."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from heartlatch.drivers.formats import Codec
from heartlatch.drivers.formats.bitalino import Bitalino
from heartlatch.drivers.formats.chords import Chords
from heartlatch.drivers.formats.messages import Messages, Paths, is_heart_rate
from heartlatch.drivers.formats.olimex import Olimex
from heartlatch.drivers.formats.packed import TYPES, Packed, Polar
from heartlatch.drivers.formats.protocentral import Ads1292r, HealthyPi4, HealthyPi5, Max30003
from heartlatch.drivers.formats.signed import CHALLENGE_EVERY_S, Challenges, Verifier
from heartlatch.drivers.formats.text import Text
from heartlatch.drivers.formats.thinkgear import Bmd101
from heartlatch.drivers.mqtt.settings import Topic
from heartlatch.ecg.signal import MAX_RATE_HZ, MIN_RATE_HZ
from heartlatch.errors import LinkError
from heartlatch.settings import File, Key, Settings

SERIAL_FORMATS: dict[str, type[Codec]] = {
    "text": Text,
    "olimex": Olimex,
    "bitalino": Bitalino,
    "max30003": Max30003,
    "ads1292r": Ads1292r,
    "healthypi4": HealthyPi4,
    "healthypi5": HealthyPi5,
    "bmd101": Bmd101,
    "chords": Chords,
}
MQTT_FORMATS = ("text", "polar", *TYPES)
_WITH_CHANNELS: dict[str, Callable[[int | str | None], Codec]] = {
    "text": Text,
    "olimex": Olimex,
    "chords": Chords,
}
RATE_TOLERANCE = 0.02  # less than lies between 250 and 256
PULSE_HZ = 5.0  # a sensor that sends fewer values a second sends a heart rate
_TICKS_PER_S = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}

_Path = Annotated[str, Field(pattern=r"^[^.]+(\.[^.]+){0,7}$", max_length=256)]


def usual_rate(name: str | None) -> float | None:
    """The rate at which the boards of a format usually send, if there is one."""
    return Polar.rate if name == "polar" else SERIAL_FORMATS.get(name or "", Codec).rate


def rate_advice(measured: float, configured: float) -> str | None:
    """What to do if a sensor does not send at the rate that it is set to."""
    if abs(measured / configured - 1) <= RATE_TOLERANCE:
        return None
    if measured < PULSE_HZ:
        return f"sends {measured:g} values a second, so no waveform; a door needs the ECG, not a heart rate"
    return f"sends {measured:g} samples a second, but its rate is set to {configured:g}; correct that"


class SensorSettings(Settings):
    """A `[sensors.<id>]` table."""

    rate: float = Field(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)
    format: str = "text"
    channel: Annotated[int, Field(strict=True, ge=0, le=127)] | str | None = None
    serial: File | None = None
    baud: int | None = Field(None, ge=1200, le=4_000_000)
    mqtt: Topic | None = None
    path: _Path | None = None
    sequence: _Path | None = None
    time: _Path | None = None
    time_unit: Literal["s", "ms", "us", "ns"] = "ms"
    key_file: Key | None = None
    trust_broker: bool = False

    @model_validator(mode="after")
    def _one_link(self) -> Self:
        if (self.serial is None) == (self.mqtt is None):
            raise ValueError("give either serial (a port) or mqtt (a topic)")
        if self.serial and self.key_file:
            raise ValueError("key_file signs an MQTT link, and would do nothing on a serial port")
        if self.mqtt and not (self.trust_broker or self.key_file):
            raise ValueError(
                "whoever can publish to this topic can play a heartbeat into it; give the sensor a key_file, "
                "or restrict that in the broker's ACL and set trust_broker = true"
            )
        return self

    @model_validator(mode="after")
    def _one_format(self) -> Self:
        if self.format not in (known := SERIAL_FORMATS if self.serial else MQTT_FORMATS):
            raise ValueError(
                f"format on {'a port' if self.serial else 'a topic'} is one of {', '.join(known)}"
            )
        if (self.path or self.sequence or self.time) and (self.serial or self.format != "text"):
            raise ValueError("path, sequence and time are for JSON objects on a topic")
        if self.channel is not None and self.format not in {*_WITH_CHANNELS, "bitalino"}:
            raise ValueError(f"{self.format} has only one channel")
        if any(is_heart_rate(str(name)) for name in (self.path, self.channel)):
            raise ValueError("a heart rate is no waveform; a door needs the ECG's samples")
        self.codec()
        return self

    @property
    def port_baud(self) -> int:
        """The baud that is set, or else the format's."""
        return self.baud or SERIAL_FORMATS[self.format].baud

    @property
    def port_bauds(self) -> tuple[int, ...]:
        """The baud that is set, or else all that the format's boards use."""
        return (self.baud,) if self.baud else (self.port_baud, *SERIAL_FORMATS[self.format].other_bauds)

    @property
    def tick_s(self) -> float | None:
        """The unit of the time in its messages, if they carry one."""
        if self.format == "polar":
            return 1 / _TICKS_PER_S["ns"]
        return 1 / _TICKS_PER_S[self.time_unit] if self.time else None

    def verifier(self, challenges: Challenges, now: float) -> Verifier | None:
        """Make the verifier of its messages, if it signs them."""
        return (
            Verifier(self.key_file.secret, self.mqtt, challenges, now)
            if self.key_file and self.mqtt
            else None
        )

    def codec(self) -> Codec:
        """A decoder or an encoder for a new connection."""
        match self.format:
            case "text" if self.mqtt:
                ticks = _TICKS_PER_S[self.time_unit] / self.rate
                return Messages(Paths(self.path, self.sequence, self.time, ticks), self.channel)
            case "polar":
                return Polar(self.rate)
            case "bitalino":
                return Bitalino(self.channel, self.rate)
            case name if name in _WITH_CHANNELS:
                return _WITH_CHANNELS[name](self.channel)
            case name:
                return Packed(name) if name in TYPES else SERIAL_FORMATS[name]()


def challenge_topic(prefix: str) -> str:
    """Return the topic that signing sensors read."""
    return f"{prefix}/challenge"


async def keep_challenging(challenges: Challenges, prefix: str, publish: Callable[[str, str], None]) -> None:
    """Issue challenges until cancelled, whenever the broker is there."""
    while True:
        with suppress(LinkError):
            publish(challenge_topic(prefix), challenges.issue(time.monotonic()))
        await asyncio.sleep(CHALLENGE_EVERY_S)
