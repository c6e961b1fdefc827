"""The sensors, doors and broker of a configuration, changed in place when the configuration changes."""

import asyncio
from contextlib import suppress
from functools import partial

from heartlatch.access.events import Moment
from heartlatch.daemon.config import Config
from heartlatch.daemon.doors.batches import Batch
from heartlatch.daemon.doors.devices import build_door, door_topics
from heartlatch.daemon.doors.runner import Door
from heartlatch.daemon.doors.sensor import Sensor, track_together
from heartlatch.daemon.events.home_assistant import discovery
from heartlatch.daemon.host import Host
from heartlatch.daemon.tasks import Tasks
from heartlatch.daemon.uplink import Uplink
from heartlatch.drivers.door.relays import note_relays
from heartlatch.drivers.formats.signed import Challenges
from heartlatch.drivers.mqtt.broker import Handler
from heartlatch.drivers.sensors import keep_challenging
from heartlatch.errors import StoreError

_REST_S = 0.008  # between batches of samples: a decision needs a dozen turns of the loop, so keep some short
_PORTS_S = 1.0  # how long "ready" waits for the ports to open


class Wiring:
    """Whatever a new configuration leaves as it was goes on undisturbed."""

    def __init__(self, host: Host, config: Config) -> None:
        self.host = host
        self.config = config.model_copy(update={"mqtt": None, "sensors": {}, "doors": {}})
        self.sensors: dict[str, Sensor] = {}
        self.doors: dict[str, Door] = {}
        self._ports: dict[str, Tasks] = {}
        self._broker = Tasks()
        self._arrivals = Batch(track_together, _REST_S)
        self._challenges, self._challenger = Challenges(), Tasks()
        self.wanted, self._turn = config, asyncio.Lock()
        self._alarms: dict[str, str] | None = None  # that the doors show

    async def apply(self, config: Config) -> None:
        """Take up a configuration. In a site, that is only as much of it as the site has given to this host."""
        async with self._turn:
            if uplink := self.host.uplink:
                await uplink.claim(config)
            else:
                await asyncio.to_thread(self._declare, config)
            await self._rewire(config.only(uplink.held) if uplink else config)
            self.wanted = config

    async def follow_site(self, uplink: Uplink) -> None:
        """Start and stop doors as the site gives them to this host or takes them away."""
        while True:
            await uplink.changed.wait()
            uplink.changed.clear()
            async with self._turn:
                if (served := self.wanted.only(uplink.held)).parts != self.config.parts:
                    await self._rewire(served)

    def _declare(self, config: Config) -> None:
        with (
            suppress(StoreError),
            self.host.store.database.writing() as connection,
        ):  # a full disk has its own alarm
            self.host.store.allow_lists.declare(connection, "", config.allow_lists)

    async def _rewire(self, config: Config) -> None:
        """Stop what has gone or changed, then start what is new."""
        old, old_doors, publisher = self.config, dict(self.doors), self.host.publisher
        await self._retire(config)
        self.host.configured_calendar = config.calendar
        self.config, self.host.audit_days = config, config.audit_days
        publisher.prefix = config.mqtt.prefix if config.mqtt else publisher.prefix
        await publisher.follow_from_now(follow=bool(config.mqtt))
        for topic, entity in (dict.fromkeys(discovery(old)) | discovery(config)).items():
            publisher.retain(topic, entity)
        for name in config.sensors.keys() - self.sensors.keys():
            self._add_sensor(name)
        for name, door in config.doors.items():
            if name not in self.doors:
                self.doors[name] = build_door(
                    name, config, self.sensors[door.sensor], self.host, old_doors.get(name)
                )
        with suppress(TimeoutError):
            async with asyncio.timeout(_PORTS_S):
                await asyncio.gather(
                    *(one.tried.wait() for one in self.sensors.values() if one.settings.serial)
                )
        await self._subscribe(reconnect=config.mqtt != old.mqtt)
        await self._challenge()
        self._alarms = None

    def door_of(self, sensor: Sensor) -> Door | None:
        """The door that a sensor serves."""
        return sensor.door if isinstance(sensor.door, Door) else None

    def tick(self, now: Moment) -> None:
        """Let time pass for everything."""
        self.host.standstill.tick(now.tick)
        if (alarms := self.host.alarms) != self._alarms:
            self._alarms = alarms
            for door in self.doors.values():
                door.show_alarms(alarms, now)
        for sensor in self.sensors.values():
            sensor.tick(now.tick)
        for door in self.doors.values():
            door.tick(now)

    async def close(self) -> None:
        """Lock every door, get the last events out, and go offline."""
        for door in self.doors.values():
            await door.close()
        for tasks in (*self._ports.values(), self._challenger):
            await tasks.stop()
        await self.host.journal.flush()
        await self._broker.stop()
        await self.host.journal.flush()
        with suppress(StoreError):
            await self.host.memory.save()

    async def _retire(self, new: Config) -> None:
        old, publisher = self.config, self.host.publisher
        outputs = [output for door in new.doors.values() for output in door.outputs]
        await asyncio.to_thread(note_relays, new.state, outputs)  # first: if this fails, nothing has changed
        changed = {name for name, sensor in old.sensors.items() if sensor != new.sensors.get(name)}
        for name, settings in old.doors.items():
            if settings != new.doors.get(name) or settings.sensor in changed or old.mqtt != new.mqtt:
                await (door := self.doors.pop(name)).close()
                publisher.retain(door.topic, None)
        for name in changed:
            await self._ports.pop(name).stop()
            publisher.retain(self.sensors.pop(name).topic, None)
        if new.mqtt != old.mqtt:
            await self._broker.stop()

    def _add_sensor(self, name: str) -> None:
        settings = self.config.sensors[name]
        sensor = Sensor(name, settings, self.host.publisher, self._challenges, self._arrivals)
        self.sensors[name] = sensor
        self._ports[name] = Tasks()
        if sensor.settings.serial:
            self._ports[name].supervise(f"sensor {name}", sensor.read_port)

    async def _subscribe(self, *, reconnect: bool) -> None:
        publisher = self.host.publisher
        handlers: dict[str, Handler] = {}
        for sensor in self.sensors.values():
            if sensor.settings.mqtt:
                handlers[sensor.settings.mqtt] = sensor.on_message
        for door in self.doors.values():
            handlers |= door_topics(door, publisher)
        await publisher.listen(handlers)
        if self.config.mqtt and reconnect:
            self._broker.supervise(
                "broker", partial(publisher.run, self.config.mqtt, self.config.status_topic)
            )

    async def _challenge(self) -> None:
        publisher = self.host.publisher
        await self._challenger.stop()
        if any(sensor.key_file for sensor in self.config.sensors.values()):
            job = partial(keep_challenging, self._challenges, self.config.host_prefix, publisher.send_now)
            self._challenger.supervise("challenges", job)
