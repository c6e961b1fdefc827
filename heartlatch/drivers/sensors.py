"""How a sensor is attached, and what it speaks."""

from typing import Literal, Self

from pydantic import Field, model_validator

from heartlatch.drivers.broker import Topic
from heartlatch.drivers.formats import Decoder
from heartlatch.drivers.formats.array import ArrayDecoder
from heartlatch.drivers.formats.text import TextDecoder
from heartlatch.ecg.signal import MAX_RATE_HZ, MIN_RATE_HZ
from heartlatch.settings import File, Settings


class SensorSettings(Settings):
    """A `[sensors.<id>]` table."""

    rate: float = Field(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)
    serial: File | None = None
    baud: int = Field(115200, ge=1200, le=4_000_000)
    format: Literal["text"] = "text"
    mqtt: Topic | None = None
    trust_broker: bool = False

    @model_validator(mode="after")
    def _one_link(self) -> Self:
        if (self.serial is None) == (self.mqtt is None):
            raise ValueError("give either serial (a port) or mqtt (a topic)")
        if self.mqtt and not self.trust_broker:
            raise ValueError(
                "whoever can publish to this topic can play a heartbeat into it; "
                "restrict that in the broker's ACL, then set trust_broker = true"
            )
        return self

    def decoder(self) -> Decoder:
        """A decoder for a new connection."""
        return TextDecoder() if self.serial else ArrayDecoder()
