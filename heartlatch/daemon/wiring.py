"""The sensors, doors and broker of a configuration, changed in place when the configuration changes."""

import asyncio
from contextlib import suppress
from functools import partial

from heartlatch.access.events import Moment
from heartlatch.daemon.config import Config
from heartlatch.daemon.door import Door
from heartlatch.daemon.host import Host
from heartlatch.daemon.publisher import UnlockTopic
from heartlatch.daemon.sensor import Sensor
from heartlatch.daemon.tasks import Tasks
from heartlatch.drivers.broker import Handler

_PORTS_S = 1.0  # how long "ready" waits for the ports to open
_MAX_BADGE_BYTES = 64


class Wiring:
    """Whatever a new configuration leaves as it was goes on undisturbed."""

    def __init__(self, host: Host, config: Config) -> None:
        self.host = host
        self.config = config.model_copy(update={"mqtt": None, "sensors": {}, "doors": {}})
        self.sensors: dict[str, Sensor] = {}
        self.doors: dict[str, Door] = {}
        self._ports: dict[str, Tasks] = {}
        self._broker = Tasks()
        self._handlers: dict[str, Handler] = {}

    async def apply(self, config: Config) -> None:
        """Stop what has gone or changed, then start what is new."""
        old, publisher = self.config, self.host.publisher
        changed = {name for name, sensor in old.sensors.items() if sensor != config.sensors.get(name)}
        for name, settings in old.doors.items():
            if settings != config.doors.get(name) or settings.sensor in changed or old.mqtt != config.mqtt:
                await (door := self.doors.pop(name)).close()
                publisher.retain(door.topic, None)
        for name in changed:
            await self._ports.pop(name).stop()
            publisher.retain(self.sensors.pop(name).topic, None)
        if config.mqtt != old.mqtt:
            await self._broker.stop()
        self.config, self.host.audit_days = config, config.audit_days
        publisher.prefix = config.mqtt.prefix if config.mqtt else publisher.prefix
        await publisher.follow_from_now(follow=bool(config.mqtt))
        for name in config.sensors.keys() - self.sensors.keys():
            self._add_sensor(name)
        for name in config.doors.keys() - self.doors.keys():
            self._add_door(name)
        for door in self.doors.values():
            door.admission.calendar = config.calendar
        with suppress(TimeoutError):
            async with asyncio.timeout(_PORTS_S):
                for sensor in self.sensors.values():
                    if sensor.settings.serial:
                        await sensor.tried.wait()
        await self._subscribe(reconnect=config.mqtt != old.mqtt)

    def tick(self, now: Moment) -> None:
        """Let time pass for everything."""
        for sensor in self.sensors.values():
            sensor.tick(now.tick)
        for door in self.doors.values():
            door.tick(now)

    async def close(self) -> None:
        """Lock every door, get the last events out, and go offline."""
        for door in self.doors.values():
            await door.close()
        for port in self._ports.values():
            await port.stop()
        await self.host.journal.flush()
        await self._broker.stop()
        await self.host.journal.flush()

    def _add_sensor(self, name: str) -> None:
        sensor = self.sensors[name] = Sensor(name, self.config.sensors[name], self.host.publisher)
        self._ports[name] = Tasks()
        if sensor.settings.serial:
            self._ports[name].supervise(f"sensor {name}", sensor.read_port)

    def _add_door(self, name: str) -> None:
        settings = self.config.doors[name]
        door = self.doors[name] = Door(
            name, settings, self.config.calendar, self.sensors[settings.sensor], self.host
        )
        if self.config.mqtt and settings.mqtt_unlock:
            door.outputs = {"mqtt": UnlockTopic(self.host.publisher)}

    async def _subscribe(self, *, reconnect: bool) -> None:
        publisher = self.host.publisher
        handlers: dict[str, Handler] = {}
        for sensor in self.sensors.values():
            if sensor.settings.mqtt:
                handlers[sensor.settings.mqtt] = sensor.on_message
        for name, door in self.doors.items():
            if door.settings.mode == "verify":
                handlers[f"{publisher.prefix}/door/{name}/badge"] = partial(self._on_badge, door)
        reconnect |= handlers.keys() != self._handlers.keys()
        self._handlers = handlers
        if self.config.mqtt and reconnect:
            await self._broker.stop()
            routes = {topic: partial(self._route, topic) for topic in handlers}
            self._broker.supervise("broker", partial(publisher.run, self.config.mqtt, routes))

    def _route(self, topic: str, payload: bytes, retained: bool) -> None:  # noqa: FBT001
        if handler := self._handlers.get(topic):
            handler(payload, retained)

    def _on_badge(self, door: Door, payload: bytes, retained: bool) -> None:  # noqa: FBT001
        if payload and not retained and self.host.publisher.fresh:
            door.badge(payload[:_MAX_BADGE_BYTES].decode(errors="replace").strip().strip('"'))
