"""The sensors, doors and broker of a configuration, changed in place when the configuration changes."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from heartlatch.access.events import Payload
from heartlatch.access.lockout import Lockouts
from heartlatch.access.messages import Fault
from heartlatch.access.visits import Weeks
from heartlatch.daemon.clock import Clock
from heartlatch.daemon.config import Config
from heartlatch.daemon.doors.denials import Denials
from heartlatch.daemon.doors.devices import build_runner, door_topics
from heartlatch.daemon.doors.emergencies import EmergencyInputs
from heartlatch.daemon.doors.enrolling import LiveEnrolment
from heartlatch.daemon.doors.learning import Learner
from heartlatch.daemon.doors.matching import BatchedMatcher
from heartlatch.daemon.doors.replay_history import ReplayHistory
from heartlatch.daemon.doors.runner import DoorRunner, DoorServices
from heartlatch.daemon.doors.sensor import Sensor, track_together
from heartlatch.daemon.events.home_assistant import discovery
from heartlatch.daemon.events.journal import Journal
from heartlatch.daemon.events.publisher import Publisher
from heartlatch.daemon.events.topics import doors_on, retained_topics, unlock_topics
from heartlatch.daemon.rules import RulesFollower
from heartlatch.daemon.tasks import Batch, Tasks, abandonable
from heartlatch.daemon.uplink import Uplink
from heartlatch.drivers.door.relays import note_relays
from heartlatch.drivers.formats.signed import Challenges
from heartlatch.drivers.sensors import keep_challenging
from heartlatch.errors import StoreError
from heartlatch.store import Store
from heartlatch.store.notes import CLOCK, LOCKOUTS
from heartlatch.store.site.hosts import hosts_of
from heartlatch.store.visits import VisitCounter

_REST_S = 0.008  # between batches of samples: a decision needs a dozen turns of the loop, so keep some short
_PORTS_S = 1.0  # how long "ready" waits for the ports to open


class Wiring:
    """Builds the daemon's parts and joins them. What a new configuration leaves as it was goes on undisturbed."""

    def __init__(self, store: Store, config: Config) -> None:
        store.database.examine(quick=True)
        self.store, self.clock, self.journal = store, Clock(store.notes.get(CLOCK)), Journal(store.audit)
        self.publisher = Publisher(store, self.journal)
        self.uplink = Uplink(store, store.site, self.clock.now()) if store.site else None
        self.rules = RulesFollower(store, config.matcher, self.uplink)
        roster, lockouts = self.rules.roster, Lockouts()
        lockouts.restore(store.notes.get(LOCKOUTS) or {}, self.clock.now())
        history = ReplayHistory(store, roster, self.uplink)
        self.services = DoorServices(
            self.clock,
            self.rules,
            lockouts,
            BatchedMatcher(roster),
            history,
            self.journal,
            self.publisher,
            Learner(store, roster),
            Denials(wanted=bool(config.console)),
            store.holds,
            Challenges(),
        )
        self.enrolment = LiveEnrolment(store, roster, history)
        self.visits = VisitCounter(store.primary)
        self.config = config.model_copy(update={"mqtt": None, "sensors": {}, "doors": {}})
        self.sensors: dict[str, Sensor] = {}
        self.doors: dict[str, DoorRunner] = {}
        self._emergencies = EmergencyInputs(self.doors)
        self._ports: dict[str, Tasks] = {}
        self._broker = Tasks()
        self._refused: dict[str, str] = {}  # the broker's refusals, as the doors were last told of them
        self._arrivals = Batch(track_together, _REST_S)
        self._challenger = Tasks()
        self.wanted, self._turn = config, asyncio.Lock()

    async def apply(self, config: Config) -> None:
        """Take up a configuration. In a site, that is only as much of it as the site has given to this host."""
        async with self._turn:
            if uplink := self.uplink:
                await uplink.claim(config)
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

    def weeks(self) -> Weeks:
        """The weeks in which visits are counted now."""
        return Weeks.up_to(self.clock.now().wall, self.rules.now().calendar.timezone)

    def _declare(self, config: Config) -> None:
        """A failure is left to the alarm that a failing disk raises anyway."""
        with suppress(StoreError):
            self.store.declare(config.doors, None if self.uplink else config.calendar, "configuration")

    async def _rewire(self, config: Config) -> None:
        """Stop what has gone or changed, then start what is new."""
        old, old_doors, publisher = self.config, dict(self.doors), self.publisher
        await self._retire(config)
        self.rules.configure(config.calendar)
        self.config = config
        publisher.prefix = config.mqtt.prefix if config.mqtt else publisher.prefix
        await publisher.events.follow_from_now(follow=bool(config.mqtt))
        publisher.states.declare(retained_topics(config))
        for topic, entity in (dict.fromkeys(discovery(old)) | discovery(config)).items():
            publisher.retain(topic, entity)
        for name in config.sensors.keys() - self.sensors.keys():
            self._add_sensor(name)
        for name, door in config.doors.items():
            if name not in self.doors:
                self.doors[name] = build_runner(
                    name, config, self.sensors[door.sensor], self.services, old_doors.get(name)
                )
        with suppress(TimeoutError):
            async with asyncio.timeout(_PORTS_S):
                await asyncio.gather(
                    *(one.tried.wait() for one in self.sensors.values() if one.settings.serial)
                )
        await self._subscribe(reconnect=config.mqtt != old.mqtt)
        await self._challenge()
        self._report_refusals()
        self.tick()
        await asyncio.to_thread(self._declare, config)

    def door_summaries(self) -> list[Payload]:
        """Each door's summary, in order of name."""
        return [door.summary() for _, door in sorted(self.doors.items())]

    def door_of(self, sensor: Sensor) -> DoorRunner | None:
        """The door that a sensor serves."""
        return sensor.door if isinstance(sensor.door, DoorRunner) else None

    def tick(self) -> None:
        """Let time pass for everything."""
        if self.publisher.refused != self._refused:
            self._report_refusals()
        now, rules = time.monotonic(), self.rules.now()
        self.clock.standstill.tick(now)
        for sensor in self.sensors.values():
            sensor.tick(now)
        for door in self.doors.values():
            door.tick(now, rules)
        self.services.denials.forget_all_but(rules.people)

    def save_clock(self) -> None:
        """Remember how far the clock has come, to know after a restart if it has gone back."""
        self.journal.note(CLOCK, lambda: self.clock.latest)

    async def close(self) -> None:
        """Lock every door, get the last events out, and go offline."""
        for door in self.doors.values():  # all of them first, since closing one may wait for the disk
            door.stop()
        for door in self.doors.values():
            await door.close()
        for tasks in (*self._ports.values(), self._challenger):
            await tasks.stop()
        await self._emergencies.stop()
        await self.journal.flush()
        await self._broker.stop()
        await self.journal.flush()
        with suppress(StoreError):
            await self.services.history.save()

    async def _retire(self, new: Config) -> None:
        old, publisher = self.config, self.publisher
        outputs = [output for door in new.doors.values() for output in door.outputs]
        await asyncio.to_thread(note_relays, new.state, outputs)  # first: if this fails, nothing has changed
        changed = {name for name, sensor in old.sensors.items() if sensor != new.sensors.get(name)}
        leaving = [
            self.doors.pop(name)
            for name, settings in old.doors.items()
            if settings != new.doors.get(name) or settings.sensor in changed or old.mqtt != new.mqtt
        ]
        for door in leaving:
            door.stop()
        for door in leaving:
            await door.close()
            publisher.retain(door.topic, None)
        for name in changed:
            await self._ports.pop(name).stop()
            publisher.retain(self.sensors.pop(name).topic, None)
        if new.mqtt != old.mqtt:
            await self._broker.stop()
            publisher.forget_refusals()

    def _add_sensor(self, name: str) -> None:
        settings = self.config.sensors[name]
        sensor = Sensor(name, settings, self.publisher, self.services.challenges, self._arrivals)
        self.sensors[name] = sensor
        self._ports[name] = Tasks()
        if sensor.settings.serial:
            self._ports[name].supervise(f"sensor {name}", sensor.read_port)

    async def _subscribe(self, *, reconnect: bool) -> None:
        publisher = self.publisher
        handlers = await self._emergencies.rewire()
        for sensor in self.sensors.values():
            if sensor.settings.mqtt:
                handlers[sensor.settings.mqtt] = sensor.on_message
        for door in self.doors.values():
            handlers |= door_topics(door, publisher)
        await publisher.listen(handlers, commands=unlock_topics(self.config))
        if self.config.mqtt and reconnect:
            self._broker.supervise(
                "broker", partial(publisher.run, self.config.mqtt, self.config.status_topic)
            )
            self._broker.supervise("old topics", self._clear_leftovers)

    async def _clear_leftovers(self) -> None:
        """Clear what an earlier run has retained for doors and sensors that are gone, unless to another host."""
        states, site = self.publisher.states, self.store.site
        claims = await abandonable(hosts_of, site) if site and states.leftovers else {}
        async with self._turn:
            elsewhere = {part for claim in claims.values() for part in claim["has"]} - {*self.config.parts}
            states.clear_leftovers(but_for=elsewhere)

    def _report_refusals(self) -> None:
        """Raise an alarm at each door that a refused topic serves. One that serves no door concerns the host."""
        self._refused = self.publisher.refused
        details: dict[str | None, str] = {}
        for topic, doors in doors_on(self.config, self._refused).items():
            for owner in doors or (None,):
                details.setdefault(owner, self._refused[topic])
        self.rules.broker_refusal = details.get(None)
        for name, door in self.doors.items():
            door.tell(Fault("broker", details.get(name)))

    async def _challenge(self) -> None:
        publisher = self.publisher
        await self._challenger.stop()
        if self.config.signed:
            job = partial(
                keep_challenging, self.services.challenges, self.config.host_prefix, publisher.send_now
            )
            self._challenger.supervise("challenges", job)
