"""The replay memory as the daemon uses it, with its reading and writing done in threads."""

import asyncio
from collections.abc import Sequence
from weakref import WeakSet

from heartlatch.access.replay import Trace
from heartlatch.daemon.doors.replay_memory import ReplayMemory, SavedTraces
from heartlatch.daemon.doors.segments import Segmenter
from heartlatch.daemon.doors.sensor import Sensor
from heartlatch.daemon.uplink import Uplink
from heartlatch.store import Store
from heartlatch.store.roster import Roster
from heartlatch.store.traces import HeardTrace

_SAVE_S = 1.0


class ReplayHistory(ReplayMemory):
    """It saves a touch soon after its end, and passes it on to the site."""

    def __init__(self, store: Store, roster: Roster, uplink: Uplink | None) -> None:
        super().__init__(store, roster)
        self._uplink, self._saving = uplink, asyncio.Lock()
        self._fetches: list[tuple[SavedTraces, asyncio.Future[SavedTraces]]] = []
        self._fetching: asyncio.Task[None] | None = None
        self._held = WeakSet[SavedTraces]()

    def listen(self, sensor: Sensor, false_accept: float | None = None) -> Segmenter:
        """Remember every beat of a sensor from now on, if that is not done yet. `false_accept` is its door's."""
        self.allow_for(false_accept)
        for tap in sensor.taps:
            if isinstance(tap, Segmenter):
                return tap
        sensor.taps.add(segmenter := self.segmenter())
        return segmenter

    def fetch(self, person_id: str) -> asyncio.Future[SavedTraces]:
        """Read what is saved of a person, and of those who may be the same heart under another name."""
        saved = SavedTraces(self.hearts_of(person_id))
        self._held.add(saved)  # before the store is read, so that a segment saved meanwhile is not missed
        self._fetches.append((saved, fetched := asyncio.get_running_loop().create_future()))
        if not self._fetching or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        return fetched

    async def run_saving(self) -> None:
        """Save finished segments, many to a commit."""
        while True:
            await asyncio.sleep(_SAVE_S)
            await self.save(stopping=False)

    async def save(self, *, stopping: bool = True) -> None:
        """Save the segments that are complete or, when the daemon is stopping, all that there are."""
        async with self._saving:
            snapshot, ready = self._roster.snapshot, self.ready(stopping=stopping)
            if ready or snapshot.people is not self._people:
                self._pass_on(await asyncio.to_thread(self.write, ready, snapshot))
            self.written(ready, snapshot.people)

    async def _fetch(self) -> None:
        """Read for all who are waiting. It takes one thread at a time, since more would starve the event loop."""
        while self._fetches:
            fetches, self._fetches = self._fetches, []
            stored = await asyncio.to_thread(self.read, {one for saved, _ in fetches for one in saved.people})
            for saved, future in fetches:
                saved.take(stored)
                future.set_result(saved)

    def _pass_on(self, new: Sequence[HeardTrace]) -> None:
        """Pass new traces on to the site, and to the doors that fetched their person before."""
        if self._uplink:
            self._uplink.touches.extend(new)
        by_person: dict[str, list[Trace]] = {}
        for person, rows, _ in new:
            by_person.setdefault(person, []).append(rows)
        for saved in self._held:
            saved.traces += [rows for person in saved.people for rows in by_person.get(person, ())]
