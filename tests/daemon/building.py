"""The daemon's parts, run in the test's own process and without a broker."""

# ruff: noqa: SLF001

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager
from functools import wraps

import numpy as np
import pytest

from heartlatch.access.people import Person
from heartlatch.daemon.clock import Standstill
from heartlatch.daemon.config import Config
from heartlatch.daemon.tasks import Tasks
from heartlatch.daemon.wiring import Wiring
from heartlatch.drivers.formats.text import encode_text
from heartlatch.store import Store
from rig.programs import ALICE, Wire, enrolment_of, outcomes

BADGE_DOOR = """
sensors.{0} = {{ serial = "{0}.pty", rate = 250 }}
doors.{0} = {{ sensor = "{0}", mode = "verify", allow = ["everyone"], adapt = false{1} }}
"""
TOUCH = ALICE.record(12, visit=1)


class Building:
    """A host with the badge doors "a" and "b", run in this process. It saves only when it is told to."""

    def __init__(self, store, file):
        self.store, self.events, self._file = store, [], file
        config = self._config("")
        self.wiring = Wiring(store, config)
        self.wiring.journal.listeners.add(lambda event, _: self.events.append(event.payload()))

    def _config(self, settings, mode="verify"):
        doors = BADGE_DOOR.format("a", settings).replace("verify", mode) + BADGE_DOOR.format("b", "")
        self._file.write_text(f'state = "state"\nmqtt.port = 1\n{doors}')
        return Config.load(self._file).model_copy(update={"mqtt": None})  # so that no broker is looked for

    async def configure(self, settings="", mode="verify"):
        await self.wiring.apply(self._config(settings, mode))

    async def refresh(self):
        await asyncio.to_thread(self.wiring.rules.roster.refresh)
        for door in self.wiring.doors.values():
            door.tick(time.monotonic(), self.wiring.rules.now())

    async def enrol(self, name, badge, heart):
        enrolment = await asyncio.to_thread(enrolment_of, heart)
        self.store.people.enrol(Person(name=name, badge=badge), enrolment, "test")
        await self.refresh()

    def send(self, recording, door="a", *, release=True):
        sensor = self.wiring.sensors[door]
        sensor._ticked = sensor._heard = time.monotonic()  # a slow test is neither a stall nor a silence
        sensor.receive(encode_text(np.append(recording.samples, [np.nan] * 3 * release)))
        sensor.catch_up()

    async def hold(self, recording, door="a", *, release=True):
        """Play a touch, and wait until the door has dealt with it."""
        self.send(recording, door, release=release)
        await self.until(lambda: not self.wiring.doors[door].door.waiting)
        await self.wiring.journal.flush()

    async def badge(self, number="1001", door="a"):
        self.wiring.doors[door].door._last_badge = None, -np.inf  # no test waits for the echo to pass
        self.wiring.clock.standstill = Standstill()  # a slow test is no standstill
        self.wiring.doors[door].badge(number)
        await self.until(lambda: not self.wiring.doors[door].door.waiting)

    async def enter(self, recording, number="1001", door="a"):
        """The outcome of a badge and a touch."""
        await self.wiring.journal.flush()
        before = len(self.events)
        await self.badge(number, door)
        await self.hold(recording, door)
        return outcomes(self.events[before:])[0]

    async def save(self):
        await self.wiring.services.history.save(stopping=False)

    async def until(self, condition, seconds=10):
        async with asyncio.timeout(seconds):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.001)

    def key(self, badge):
        return self.wiring.rules.roster.snapshot.badges[badge].id

    def remembered(self, badge="1001"):
        """How many beats the store holds of someone."""
        return sum(map(len, self.store.traces.of([self.key(badge)])[self.key(badge)]))


@asynccontextmanager
async def running(state):
    async with AsyncExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr("heartlatch.daemon.rules._STALE_S", np.inf)  # a slow test is no silence of the store
        for door in "ab":
            stack.enter_context(Wire(state.with_name(f"{door}.pty")))
        building, tasks = Building(stack.enter_context(Store.open(state)), state.with_name("h.toml")), Tasks()
        stack.push_async_callback(tasks.stop)
        stack.push_async_callback(building.wiring.close)
        tasks.supervise("store", building.wiring.rules.run)
        await building.configure()
        yield building


def in_a_building(test):
    @wraps(test)
    def run(building, **fixtures):
        async def within():
            async with running(building) as started:
                await test(started, **fixtures)

        asyncio.run(within())

    return run
