"""What a host keeps of touches: their traces for the replay guard, and now and then a new enrolment."""

import asyncio
import logging
import time
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from weakref import WeakSet

import numpy as np

from heartlatch.access.events import timestamp
from heartlatch.access.keepers import keepers, passing
from heartlatch.access.people import Person
from heartlatch.access.replay import Trace, trace, unheard
from heartlatch.daemon.doors.batches import Batch
from heartlatch.daemon.doors.fitting import fit_apart
from heartlatch.daemon.doors.segments import Segment, Segmenter, Unsaved
from heartlatch.daemon.doors.sensor import Sensor
from heartlatch.daemon.tasks import abandonable
from heartlatch.daemon.uplink import Uplink
from heartlatch.ecg.frames import Frame
from heartlatch.errors import EnrolmentError, NoSuchPersonError
from heartlatch.models.matcher import VERIFY_FALSE_ACCEPT
from heartlatch.models.same_person import learnable
from heartlatch.store import Store
from heartlatch.store.roster import Roster, Snapshot
from heartlatch.store.traces import HeardTrace, Source

_SAVE_S = 1.0
_MAX_LOOKALIKES = 3  # whose traces are fetched with a person's own
_MAX_UNOWNED = 256  # segments that are kept whole in case their owner enrols, at 30 kB each
_UNOWNED_S = 24 * 3600.0  # and for how long: someone who gives up may come back the next day
_FEW_CHANGED = 8  # people, up to which asking about each of them is cheaper than ranking everyone
_LEARN_EVERY = timedelta(hours=20)  # once a day, for someone who keeps regular hours
_MAX_LESSONS = 20  # waiting; anyone past these is learned from on another day

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class Touch:
    """The first usable frames after a contact or a badge, and whose a badge has confirmed them to be."""

    sensor: str
    frames: list[Frame] = field(default_factory=list)
    person: str | None = None


@dataclass(eq=False)
class Recall:
    """The saved traces of a person and their lookalikes. Later saves are added for as long as it is held."""

    people: list[str]
    traces: list[Trace] = field(default_factory=list)
    failed: bool = False


class ReplayHistory:
    """A beat is known to this host's doors from when it is heard, and is saved soon after its touch ends."""

    def __init__(self, store: Store, roster: Roster, uplink: Uplink | None) -> None:
        self._store, self._roster, self._uplink = store, roster, uplink
        self._unsaved, self._saving = Unsaved(), asyncio.Lock()
        self._unowned: list[Segment] = []  # saved for whomever they resemble, and never matched; oldest first
        self._people: Mapping[str, Person] = roster.snapshot.people  # whom those have been tried against
        self._loosest = VERIFY_FALSE_ACCEPT
        self._recalls, self._held = Batch(self._fetch), WeakSet[Recall]()
        self._lessons: asyncio.Queue[Touch] = asyncio.Queue(_MAX_LESSONS)

    def listen(self, sensor: Sensor, false_accept: float | None = None) -> Segmenter:
        """Remember every beat of a sensor from now on, if that is not done yet. The rate is its door's."""
        self._loosest = max(self._loosest, false_accept or 0)
        for tap in sensor.taps:
            if isinstance(tap, Segmenter):
                return tap
        sensor.taps.add(segmenter := Segmenter(self._unsaved))
        return segmenter

    def recall(self, name: str, tell: Callable[[Recall], None]) -> None:
        """Fetch what is saved of a person, and of those who may be the same heart under another name."""
        recall = Recall([name, *self._roster.snapshot.gallery.lookalikes(name)[:_MAX_LOOKALIKES]])
        self._held.add(recall)  # before the store is read, so that a segment saved meanwhile is not missed
        self._recalls.add((recall, tell))

    def seen(self, recall: Recall, own: Segmenter, frames: int) -> Trace:
        """Every beat, saved or not, that an attempt of so many frames at this sensor could be repeating."""
        others = [one for one in self._unsaved.sources(recall.people, frames) if one.segmenter is not own]
        person = recall.people[0]
        if self._roster.snapshot.people.get(person) is not self._people.get(person):  # only just enrolled
            others += self._unowned
        traces = [*recall.traces, *own.before_attempt(), *(segment.trace() for segment in others)]
        return traces[0] if len(traces) == 1 else np.concatenate(traces)

    def learn(self, touch: Touch) -> None:
        """Offer a finished touch that a badge has confirmed."""
        with suppress(asyncio.QueueFull):
            self._lessons.put_nowait(touch)

    async def run_saving(self) -> None:
        """Save finished segments, many to a commit."""
        while True:
            await asyncio.sleep(_SAVE_S)
            await self.save(stopping=False)

    async def save(self, *, stopping: bool = True) -> None:
        """Save the segments that are complete or, when the daemon is stopping, all that there are."""
        async with self._saving:
            snapshot = self._roster.snapshot
            ready = [one for one in list(self._unsaved) if one.segmenter.settle(one, stopping=stopping)]
            if ready or snapshot.people is not self._people:
                ready.sort(key=lambda segment: segment.heard)
                self._tell(await asyncio.to_thread(self._write, ready, snapshot))
                for segment in ready:
                    segment.segmenter.saved(segment)
            self._keep_unowned(ready, snapshot.people)

    async def run_learning(self) -> None:
        """Turn touches into enrolments, one at a time."""
        while True:
            touch = await self._lessons.get()
            frames, name = touch.frames, touch.person or ""
            with suppress(EnrolmentError, NoSuchPersonError):
                if vouchers := await asyncio.to_thread(self._vouchers, name, frames):
                    enrolment = replace(await fit_apart(frames, touch.sensor), adapted=True)
                    await abandonable(
                        self._store.people.adapt, name, enrolment, f"sensor {touch.sensor}", vouchers
                    )

    def _fetch(self, recalls: list[tuple[Recall, Callable[[Recall], None]]]) -> None:
        def fetched(reading: asyncio.Future[dict[str, Trace]]) -> None:
            stored = reading.result()
            for recall, tell in recalls:
                recall.failed = any(person not in stored for person in recall.people)
                recall.traces += [stored[person] for person in recall.people if person in stored]
                tell(recall)

        names = {name for recall, _ in recalls for name in recall.people}
        asyncio.get_running_loop().run_in_executor(None, self._read, names).add_done_callback(fetched)

    def _read(self, names: Collection[str]) -> dict[str, Trace]:
        """These people's traces in one trip to the disk, but for those that cannot be read."""
        try:
            stored = self._store.traces.of(names)
            return {name: np.concatenate([trace([]), *stored[name]]) for name in names}
        except Exception as error:  # noqa: BLE001
            if len(names) > 1:
                return dict(ChainMap(*(self._read([name]) for name in names)))
            log.warning("replay guard: %s", error)
            return {}

    def _tell(self, saved: Sequence[HeardTrace]) -> None:
        """Pass new traces on to the site, and to the doors that fetched their person before."""
        if self._uplink:
            self._uplink.touches.extend(saved)
        by_person: dict[str, list[Trace]] = {}
        for person, rows, _ in saved:
            by_person.setdefault(person, []).append(rows)
        for recall in self._held:
            recall.traces += [rows for person in recall.people for rows in by_person.get(person, ())]

    def _keep_unowned(self, saved: Sequence[Segment], people: Mapping[str, Person]) -> None:
        """Add the segments that matched nobody. Drop the old, and any that an erased person was keeping."""
        self._people, oldest = people, time.monotonic() - _UNOWNED_S
        unowned = self._unowned + [segment for segment in saved if not segment.holder.person]
        unowned = [one for one in unowned if one.heard > oldest and one.keepers <= people.keys()]
        leaving = set(
            sorted(unowned, key=lambda segment: not segment.worn)[:-_MAX_UNOWNED]
        )  # worn ones first
        self._unowned = [segment for segment in unowned if segment not in leaving]

    def _write(self, segments: list[Segment], snapshot: Snapshot) -> list[HeardTrace]:
        """Save these segments, and any earlier ones that could pass for someone who has enrolled since."""
        given = {
            segment: self._keepers(segment, snapshot) for segment in self._reconsidered(snapshot) + segments
        }
        saved = []
        for segment, people in given.items():
            for rank, person in enumerate(people):
                if person not in segment.keepers and len(rows := self._lacking(person, segment)):
                    saved.append(HeardTrace(person, rows, _source(segment, rank)))
        self._store.traces.add_touches(saved)
        for segment, people in given.items():
            segment.keepers.update(people)
        return saved

    def _reconsidered(self, snapshot: Snapshot) -> list[Segment]:
        """The unowned segments that may pass for someone who is new or has changed since the last save."""
        if snapshot.people is self._people:
            return []
        changed = [key for key, person in snapshot.people.items() if person is not self._people.get(key)]
        if len(changed) > _FEW_CHANGED:
            return self._unowned
        return [
            one for one in self._unowned if passing(snapshot.gallery, one.evidence, changed, self._loosest)
        ]

    def _keepers(self, segment: Segment, snapshot: Snapshot) -> Sequence[str]:
        """For whom a segment is saved. If its own beats name nobody, it goes with the rest of its touch."""
        gallery, holder, frames, owner = snapshot.gallery, segment.holder, segment.evidence, segment.person
        if (matched := owner or holder.person) and matched not in snapshot.people:
            return []  # erased meanwhile
        try:
            if not owner and matched and passing(gallery, frames, [matched], self._loosest):
                owner = matched  # the sensor has not changed hands
            people = keepers(gallery, frames, self._loosest, owner)
        except Exception:  # or these beats would hold up every later save
            log.exception("replay guard: unexpected failure")
            people = [matched] if matched else []
        holder.keepers = people or holder.keepers
        return holder.keepers

    def _lacking(self, person: str, segment: Segment) -> Trace:
        """The rows of a segment that are new to a person, so that repeating a recording pushes nothing out."""
        if segment.fresh:
            return segment.trace()
        if (seen := self._read([person]).get(person)) is None:
            self._store.database.revision()  # raises if the whole store has failed, and all is tried again
            return trace([])  # only their traces are damaged, for which no door admits them
        return unheard(segment.trace(), seen)

    def _vouchers(self, person_id: str, frames: list[Frame]) -> list[str]:
        """The ids of the supervised enrolments that vouch for a touch, if it is time to learn from one."""
        entries, recently = self._store.own_people.get(person_id).entries, datetime.now(UTC) - _LEARN_EVERY
        if any(entry.created > timestamp(recently) for entry in entries):
            return []
        vouched = learnable(self._roster.matcher, self._store.own_people.enrolments(person_id), frames)
        return [entry.id for entry in entries if vouched and not entry.adapted]


def _source(segment: Segment, rank: int) -> Source:
    """Which part of a person's memory takes a segment, given how many people it is likelier to belong to."""
    if segment.worn and not segment.person:
        return "worn"
    return "alike" if rank else "door"
