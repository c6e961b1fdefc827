"""The demonstration that ends by itself: each visitor touches a door once."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from itertools import cycle

from heartlatch.access.events import Payload
from heartlatch.access.people import Person
from heartlatch.demo.stage import Say, set_up
from heartlatch.demo.visitors import Visitor

_SPEED = 10.0
_CONFIG = 'doors.lab = { sensor = "lab", mode = "identify", allow = ["everyone"] }'


async def perform(visitors: Sequence[Visitor], say: Say) -> AsyncIterator[tuple[Visitor, Payload]]:
    """Enrol the visitors, have each touch a door, and yield the events that a subscriber receives."""
    enrolments = {Person(name=visitor.name): visitor.enrolment for visitor in visitors if visitor.enrolment}
    async with set_up(enrolments, _CONFIG, _SPEED, say) as stage:
        say(f"Visitors come at {_SPEED:.0f} times real time.")
        for visitor, sensor in zip(visitors, cycle(stage.sensors.values()), strict=False):
            await sensor.play(visitor.touch)
            with suppress(TimeoutError):  # a recording with no heartbeat in it makes no event
                yield visitor, await asyncio.wait_for(stage.events.get(), 3)
            while not stage.events.empty():
                yield visitor, stage.events.get_nowait()
