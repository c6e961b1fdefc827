"""The demonstration with the web console, in which simulated people keep visiting the doors."""

import asyncio
import random
import secrets
import signal
import zlib
from collections.abc import Callable
from itertools import count

import aiohttp

from heartlatch.access.events import Payload
from heartlatch.access.people import Person
from heartlatch.daemon.tasks import first_to_end
from heartlatch.daemon.web.address import socket_address
from heartlatch.daemon.web.console.accounts import Accounts
from heartlatch.demo.installation import Installation, Say, set_up
from heartlatch.errors import LinkError
from heartlatch.simulator import Faults, SimulatedSensor, SyntheticPerson, pty_sensor
from heartlatch.store import Store

_OPERATOR = "demo"
_CONFIG = """
console.listen = "127.0.0.1:{port}"
sensors.desk = {{ serial = "desk.pty", rate = 250 }}
doors.lab = {{ sensor = "lab", mode = "verify", allow = ["research"] }}
"""
_STAFF = {
    "Amara Okafor": ("research",),
    "Ben Lindqvist": ("facilities", "research"),
    "Chloé Martin": ("research",),
    "Daniel Reyes": ("office",),
    "Emi Tanaka": ("research",),
    "Farid Haddad": ("office", "research"),
}
_STRANGER_EVERY, _FIDGET_EVERY = 5, 11  # visits; at the lab a stranger brings someone else's badge
_FIDGETING = Faults(noise=0.8)
_TOUCH_S, _SITTING_S = 10.0, 310.0
_PAUSE_S = (1.0, 3.0)
_POLL_S = 0.3


async def run(port: int, say: Say, report: Callable[[Payload], None]) -> None:
    """Run until SIGINT or SIGTERM, and report each event."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    staff = [
        Person(name=name, badges=(str(badge),), groups=groups, consent="A synthetic person")
        for badge, (name, groups) in enumerate(_STAFF.items(), 1001)
    ]
    enrolments = {person: _synthetic_person(person.name).record(50) for person in staff}
    async with (
        set_up(enrolments, _CONFIG.format(port=port), 1.0, say) as installation,
        pty_sensor(250, link=installation.folder / "desk.pty") as desk,
    ):
        with Store.open(installation.folder / "state") as store:
            Accounts(store).set_password(_OPERATOR, password := secrets.token_hex(6), "demo")
            say(f"\nOpen http://127.0.0.1:{port} and log in as {_OPERATOR} with the password {password}")
            say("Enrol any name, and someone will come and hold the sensor. Ctrl-C ends it.\n")
            crowd = _Crowd(installation, store)
            attending = (crowd.attend(*pair) for pair in (installation.sensors | {"desk": desk}).items())
            await first_to_end(
                stop.wait(), crowd.watch_loans(), _report_all(installation, report), *attending
            )


class _Crowd:
    """Simulates the people who visit the doors, and those who come to be enrolled."""

    def __init__(self, installation: Installation, store: Store) -> None:
        self._stage, self._store = installation, store
        self._random, self._visits = random.Random(0), count(1)  # noqa: S311
        self._loans: dict[str, Payload | None] = {}
        self._changed = asyncio.Condition()

    async def watch_loans(self) -> None:
        """Follow which sensors an operator has borrowed, and for whom."""
        try:
            with socket_address(self._stage.folder / "state") as address:
                async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(address)) as daemon:
                    while True:
                        sensors = await (await daemon.get("http://heartlatch/api/sensors")).json()
                        async with self._changed:
                            self._loans = {sensor["sensor"]: sensor["lent"] for sensor in sensors}
                            self._changed.notify_all()
                        await asyncio.sleep(_POLL_S)
        except aiohttp.ClientError as error:
            raise LinkError("The daemon has stopped.") from error

    async def attend(self, name: str, sensor: SimulatedSensor) -> None:
        """Keep one sensor busy. The current touch ends when an operator borrows the sensor or gives it back."""
        while True:
            loan = self._loans.get(name)
            touch = self._sit(sensor, loan["person"]) if loan else self._visit(name, sensor)
            await first_to_end(touch, self._wait_for_change(name, loan))

    async def _wait_for_change(self, name: str, loan: Payload | None) -> None:
        async with self._changed:
            await self._changed.wait_for(lambda: self._loans.get(name) != loan)

    async def _sit(self, sensor: SimulatedSensor, name: str) -> None:
        await sensor.release()
        await sensor.touch(_synthetic_person(name).record(_SITTING_S, visit=next(self._visits)))

    async def _visit(self, door: str, sensor: SimulatedSensor) -> None:
        await sensor.release(self._random.uniform(*_PAUSE_S))
        if door == "desk" or not (everyone := self._store.people.search()):
            return
        person, visit = self._random.choice(everyone).person, next(self._visits)
        if door == "lab":
            if not person.badges:
                return
            await self._stage.broker.publish("heartlatch/door/lab/badge", person.badges[0])
        heart = _synthetic_person(person.name if visit % _STRANGER_EVERY else f"stranger {visit}")
        await sensor.touch(heart.record(_TOUCH_S, visit=visit), None if visit % _FIDGET_EVERY else _FIDGETING)


def _synthetic_person(name: str) -> SyntheticPerson:
    return SyntheticPerson(zlib.crc32(name.encode()))


async def _report_all(installation: Installation, report: Callable[[Payload], None]) -> None:
    while True:
        report(await installation.events.get())
