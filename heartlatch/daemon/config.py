"""The configuration file."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from heartlatch.access.rules import Calendar, Policy
from heartlatch.daemon.web.console.settings import ConsoleSettings
from heartlatch.drivers.door.hardware import Hardware
from heartlatch.drivers.door.lcus import LcusRelay
from heartlatch.drivers.mqtt.settings import BrokerSettings, Topic
from heartlatch.drivers.sensors import SensorSettings
from heartlatch.errors import ConfigError
from heartlatch.models.choice import DEFAULT_MATCHER, MatcherName
from heartlatch.settings import File, Id, Secret, Settings, read_toml
from heartlatch.store.site.postgres import SiteSettings


class DoorSettings(Policy, Hardware):
    """A `[doors.<id>]` table."""

    @property
    def unsigned_numbers(self) -> list[str]:
        """Which of "badge" and "pin" it takes from the topics of those names."""
        taken = {
            "badge": self.mode != "identify" and self.takes_unsigned_badges,
            "pin": self.pin and self.trust_broker,
        }
        return [key for key, wanted in taken.items() if wanted]

    @model_validator(mode="after")
    def _has_keypad(self) -> Self:
        if self.pin and not (self.readers or self.trust_broker):
            raise ValueError(
                "no PIN can reach it; add readers. For a keypad on MQTT, let nobody else read or write "
                "its topic in the broker's ACL, then set trust_broker = true"
            )
        return self


class HomeAssistant(Settings):
    """The `[home_assistant]` table, which turns discovery on."""

    prefix: Topic = "homeassistant"


class Config(Calendar):
    """The whole file."""

    state: File
    matcher: MatcherName = DEFAULT_MATCHER
    audit_days: int | None = Field(None, ge=1, le=36500)
    mqtt: BrokerSettings | None = None
    site: SiteSettings | None = None
    console: ConsoleSettings | None = None
    home_assistant: HomeAssistant | None = None
    sensors: dict[Id, SensorSettings] = Field(default_factory=dict)
    doors: dict[Id, DoorSettings] = Field(default_factory=dict)

    @classmethod
    def load(cls, file: Path, *, read_keys: bool = True) -> Self:
        """Read and check a file. Relative paths in it start from its folder."""
        table = read_toml(file, "`heartlatch init` writes one.")
        try:
            return cls.parse(table, file.absolute().parent, read_keys=read_keys)
        except ConfigError as error:
            raise ConfigError(f"{file}: {error}") from error

    @property
    def host_prefix(self) -> str:
        """What the topics begin with that are about this daemon, and not about one of its doors."""
        host = f"/host/{self.site.name}" if self.site else ""
        return f"{(self.mqtt or BrokerSettings()).prefix}{host}"

    @property
    def status_topic(self) -> str:
        """Where the daemon says whether it is online."""
        return f"{self.host_prefix}/status"

    @property
    def calendar(self) -> Calendar:
        """What the rules need to know about time."""
        return Calendar.parse(self.model_dump(include=set(Calendar.model_fields)))

    @property
    def parts(self) -> list[str]:
        """The doors and sensors, as a site lists them."""
        return [f"door {name}" for name in self.doors] + [f"sensor {name}" for name in self.sensors]

    @property
    def signed(self) -> bool:
        """Whether any device needs the daemon's challenges."""
        return bool(_values(self.sensors.values(), "key_file") or _values(self.doors.values(), "wireless"))

    @property
    def secret_files(self) -> list[Path]:
        """The keys and passwords that it names."""
        return self._files("key_file", "password_file")

    @property
    def named_files(self) -> list[Path]:
        """Those, and its certificates."""
        return self._files("key_file", "password_file", "cert_file", "ca_file")

    def _files(self, *keys: str) -> list[Path]:
        devices = [device for door in self.doors.values() for device in door.devices]
        tables = [*filter(None, (self.mqtt, self.console, self.site)), *self.sensors.values(), *devices]
        return [one.file if isinstance(one, Secret) else one for key in keys for one in _values(tables, key)]

    def only(self, parts: Collection[str]) -> Self:
        """This configuration with none but these of its `parts`."""
        sensors = {name: one for name, one in self.sensors.items() if f"sensor {name}" in parts}
        doors = {
            name: one for name, one in self.doors.items() if f"door {name}" in parts and one.sensor in sensors
        }
        return self.model_copy(update={"sensors": sensors, "doors": doors})

    @model_validator(mode="after")
    def _doors_complete(self) -> Self:
        for name, door in self.doors.items():
            _require(f"doors.{name}.sensor", door.sensor, "sensors", self.sensors)
            for entry in () if self.site else door.entries:  # a site has its own schedules
                if entry.schedule:
                    key = "hold_open" if entry is door.hold_open else "allow"
                    _require(f"doors.{name}.{key}", entry.schedule, "schedules", self.schedules)
            readers = door.readers or door.has("reader")
            if door.mode != "identify" and not (readers or door.takes_unsigned_badges):
                raise ValueError(
                    f'doors.{name}: a wireless door takes no unsigned badges; add "reader" to what a device has, '
                    'set trust_broker = true, or set mode = "identify"'
                )
            if door.mode != "identify" and not (self.mqtt or readers):
                raise ValueError(
                    f'doors.{name}: no badge can reach it; add [mqtt] or readers, or set mode = "identify"'
                )
            if door.mode == "identify" and readers:
                raise ValueError(f'doors.{name}: its readers would be ignored; set mode = "verify"')
        return self

    @model_validator(mode="after")
    def _nothing_shared(self) -> Self:
        devices = [device for door in self.doors.values() for device in door.devices]
        devices += {*_values(self.doors.values(), "emergency")}
        topics = [*_values(self.sensors.values(), "mqtt"), *_values(devices, "topic")]
        if (topics or self.home_assistant) and not self.mqtt:
            raise ValueError(
                f"{f'the topic {topics[0]}' if topics else 'home_assistant'} needs an [mqtt] table"
            )
        relays = [device for device in devices if isinstance(device, LcusRelay)]
        others = [
            device for device in (*self.sensors.values(), *devices) if not isinstance(device, LcusRelay)
        ]
        _once("topic", [*topics, *_values(devices, "report_topic"), *_values(devices, "command_topic")])
        _once("port", map(Path.resolve, [*_values(others, "serial"), *{relay.serial for relay in relays}]))
        _once("relay", (f"{relay.channel} on {relay.serial}" for relay in relays))
        wireless = [device for door in self.doors.values() for device in door.wireless]
        if len({device.key_file.secret for device in wireless}) < len(wireless):
            raise ValueError(
                "two wireless devices have the same key, so one could act as the other; give each its own"
            )
        _once("GPIO line", _values(devices, "line"))
        _once("sensor", (door.sensor for door in self.doors.values()))
        return self


def _require(place: str, name: str, table: str, known: Collection[str]) -> None:
    if name not in known:
        raise ValueError(
            f"{place}: there is no {name!r} in [{table}], which has {', '.join(known) or 'nothing'}"
        )


def _once(kind: str, names: Iterable[object]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"the {kind} {name} is used twice; each use needs its own")


def _values(tables: Iterable[Settings], key: str) -> list[Any]:
    return [value for table in tables if (value := getattr(table, key, None))]
