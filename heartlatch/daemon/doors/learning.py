"""Turning touches that doors have confirmed into enrolments, one at a time."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from heartlatch.access.events import timestamp
from heartlatch.daemon.tasks import abandonable
from heartlatch.ecg.frames import Frame
from heartlatch.errors import EnrolmentError, NoSuchPersonError
from heartlatch.models.enrolment import enrol
from heartlatch.models.learned.same_person import learnable
from heartlatch.models.matcher import Matcher
from heartlatch.store import Store
from heartlatch.store.people import People
from heartlatch.store.roster import Roster

LEARN_EVERY = timedelta(hours=20)  # once a day, for someone who keeps regular hours
_MAX_WAITING = 20  # anyone past these is learned from on another day


class Learner:
    """Adds an enrolment if the person has had none lately, and their supervised ones vouch for the touch."""

    def __init__(self, store: Store, roster: Roster) -> None:
        self._store, self._roster = store, roster
        self._offers: asyncio.Queue[tuple[str, list[Frame], str]] = asyncio.Queue(_MAX_WAITING)

    def offer(self, person_id: str, frames: list[Frame], sensor: str) -> None:
        """Consider a finished touch."""
        with suppress(asyncio.QueueFull):
            self._offers.put_nowait((person_id, frames, sensor))

    async def run(self) -> None:
        """Work through the offers."""
        while True:
            person_id, frames, sensor = await self._offers.get()
            with suppress(EnrolmentError, NoSuchPersonError):
                if vouchers := await asyncio.to_thread(self._vouchers, person_id, frames):
                    enrolment = await asyncio.to_thread(enrol, frames, sensor, adapted=True)
                    await abandonable(
                        self._store.people.adapt, person_id, enrolment, f"sensor {sensor}", vouchers
                    )

    def _vouchers(self, person_id: str, frames: list[Frame]) -> list[str]:
        """The ids of the supervised enrolments that vouch for a touch, if it is time to learn from one."""
        people, recently = self._store.own_people, timestamp(datetime.now(UTC) - LEARN_EVERY)
        if any(entry.created > recently for entry in people.get(person_id).entries):
            return []
        return vouchers_for(people, self._roster.matcher, person_id, frames)


def vouchers_for(people: People, matcher: Matcher, person_id: str, frames: list[Frame]) -> list[str]:
    """List the ids of a person's supervised enrolments if they vouch for a touch, and otherwise none."""
    supervised = [entry.id for entry in people.get(person_id).entries if not entry.adapted]
    return supervised if learnable(matcher, people.enrolments(person_id), frames) else []
