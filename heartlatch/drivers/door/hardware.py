"""Everything that can be wired to one door."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from heartlatch.drivers.door.gpio import GpioRelay, GpioSwitch
from heartlatch.drivers.door.inputs import SerialReader
from heartlatch.drivers.door.lcus import LcusRelay
from heartlatch.drivers.door.osdp import OsdpOutput, OsdpReader
from heartlatch.drivers.door.webhook import Webhook
from heartlatch.drivers.door.wireless import Part, WirelessDevice
from heartlatch.drivers.mqtt.settings import Topic
from heartlatch.settings import Settings

_ON = {b"on", b"1", b"true", b"open", b"pressed"}
_OFF = {b"off", b"0", b"false", b"closed", b"released"}


class MqttSwitch(Settings):
    """A switch that reports to a topic: on for an open door, a pressed button or an emergency, and then off again."""

    type: Literal["mqtt"]
    topic: Topic
    trust_broker: bool = False

    @staticmethod
    def reading(payload: bytes) -> bool | None:
        """Whether a message says on or off, if it says either."""
        word = payload[:32].strip().lower()
        return word in _ON if word in _ON | _OFF else None


OutputSettings = Annotated[GpioRelay | LcusRelay | OsdpOutput | Webhook, Field(discriminator="type")]
Switch = Annotated[GpioSwitch | MqttSwitch, Field(discriminator="type")]


class Hardware(Settings):
    """The keys of a `[doors.<id>]` table that name devices."""

    mqtt_unlock: bool = True
    outputs: tuple[OutputSettings, ...] = ()
    readers: tuple[Annotated[SerialReader | OsdpReader, Field(discriminator="type")], ...] = ()
    contact: Switch | None = None
    exit_button: Switch | None = None
    emergency: Switch | None = None  # several doors may share one
    wireless: tuple[WirelessDevice, ...] = ()
    trust_broker: bool = False  # with PINs, and at a wireless door with unsigned badges

    def has(self, part: Part) -> bool:
        """Whether a wireless device has this part, or the door has a switch of that name."""
        return bool(getattr(self, part, None)) or any(part in device.has for device in self.wireless)

    @property
    def takes_unsigned_badges(self) -> bool:
        """Whether its badge topic is read. A wireless door does not trust the broker unless it is told to."""
        return self.trust_broker or not self.wireless

    @property
    def named_wireless(self) -> dict[str, WirelessDevice]:
        """The wireless devices by the names that their alarms use."""
        return {f"wireless{number if number > 1 else ''}": one for number, one in enumerate(self.wireless, 1)}

    @property
    def wireless_locks(self) -> dict[str, WirelessDevice]:
        """Those of them that are outputs."""
        return {name: device for name, device in self.named_wireless.items() if "lock" in device.has}

    @property
    def devices(self) -> list[Settings]:
        """Every device that is this door's alone."""
        return [*self.outputs, *self.readers, *self.wireless, *filter(None, (self.contact, self.exit_button))]

    @property
    def named_outputs(self) -> dict[str, OutputSettings]:
        """The outputs by the names that their alarms use: the type, and a number too from the second of a type."""
        named: dict[str, OutputSettings] = {}
        for number, output in enumerate(self.outputs, 1):
            named[f"{output.type}{number}" if output.type in named else output.type] = output
        return named

    @model_validator(mode="after")
    def _one_of_each_switch(self) -> Self:
        for part, switch in (("contact", self.contact), ("exit_button", self.exit_button)):
            if bool(switch) + sum(part in device.has for device in self.wireless) > 1:
                raise ValueError(f"it has more than one {part}; keep one, and wire the others to it")
        return self

    @model_validator(mode="after")
    def _trusted_button(self) -> Self:
        if isinstance(self.exit_button, MqttSwitch) and not self.exit_button.trust_broker:
            raise ValueError(
                "whoever can publish to exit_button's topic can open the door; "
                "restrict that in the broker's ACL, then set trust_broker = true in it"
            )
        return self
