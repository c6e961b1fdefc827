"""The default demonstration, in which each visitor touches a door once."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from heartlatch.access.events import Payload
from heartlatch.access.people import Person
from heartlatch.demo.installation import Say, set_up
from heartlatch.errors import RecordingError
from heartlatch.simulator import Recording, SyntheticPerson, read

_SPEED = 10.0
_CONFIG = 'doors.lab = { sensor = "lab", mode = "identify", allow = ["everyone"] }'
_NAMES = ("alice", "bob", "carol", "dave")
_REAL_MEMBERS, _STRANGERS = 8, 2


@dataclass(frozen=True, slots=True)
class Visitor:
    """A person, their enrolment recording (None for a stranger) and a later recording to touch with."""

    name: str
    enrolment: Recording | None
    touch: Recording


async def run(visitors: Sequence[Visitor], say: Say) -> AsyncIterator[tuple[Visitor, Payload]]:
    """Enrol the visitors, have each touch a door, and yield the events that a subscriber receives."""
    enrolments = {Person(name=visitor.name): visitor.enrolment for visitor in visitors if visitor.enrolment}
    async with set_up(enrolments, _CONFIG, _SPEED, say) as installation:
        say(f"Visitors come at {_SPEED:.0f} times real time.")
        for visitor, sensor in zip(visitors, cycle(installation.sensors.values()), strict=False):
            await sensor.play(visitor.touch)
            with suppress(TimeoutError):  # a recording with no heartbeat in it makes no event
                yield visitor, await asyncio.wait_for(installation.events.get(), 3)
            while not installation.events.empty():
                yield visitor, installation.events.get_nowait()


def synthetic() -> list[Visitor]:
    """Generate four members and two strangers from fixed seeds."""
    people = [SyntheticPerson(seed) for seed in range(len(_NAMES) + _STRANGERS)]
    known = [
        Visitor(name, who.record(50), who.record(visit=1)) for name, who in zip(_NAMES, people, strict=False)
    ]
    return known + [Visitor("a stranger", None, who.record()) for who in people[len(_NAMES) :]]


def from_ecg_id(folder: Path) -> list[Visitor]:
    """Take ECG-ID's first people. Their first record enrols them and their second is the touch."""
    people = [record.parent for record in sorted(folder.glob("Person_*/rec_2.hea"))]
    if len(people) < _REAL_MEMBERS + _STRANGERS:
        raise RecordingError(f"{folder} is not ECG-ID: it should hold Person_01/rec_1.hea and so on.")
    members, strangers = people[:_REAL_MEMBERS], people[_REAL_MEMBERS:][:_STRANGERS]
    known = [Visitor(person.name, read(person / "rec_1"), read(person / "rec_2")) for person in members]
    return known + [Visitor("a stranger", None, read(person / "rec_2")) for person in strangers]
