"""What a host keeps of touches: their traces for the replay guard, and now and then a new enrolment."""

import asyncio
import logging
from collections import ChainMap
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from heartlatch.access.events import timestamp
from heartlatch.access.replay import Trace, trace
from heartlatch.daemon.batches import Batch
from heartlatch.daemon.fitter import fit_apart
from heartlatch.daemon.tasks import abandonable
from heartlatch.daemon.uplink import Uplink
from heartlatch.ecg.frames import Frame
from heartlatch.errors import EnrolmentError, NoSuchPersonError
from heartlatch.models.adaptation import learnable
from heartlatch.models.matcher import Question
from heartlatch.store import Store
from heartlatch.store.roster import Roster

_MAX_TOUCH_FRAMES = 120  # after which a worn sensor is no longer remembered
_ATTEMPT_FRAMES = 20
_SAVE_S = 1.0
_MAX_UNSAVED = 10_000
_LEARN_EVERY = timedelta(hours=20)  # once a day, for someone who keeps regular hours
_MAX_LESSONS = 20  # waiting; anyone past these is learned from on another day
_LENIENT = Question(false_accept=0.05)

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class Touch:
    """The frames from a contact or a badge to a release, and whose they turned out to be."""

    sensor: str
    frames: list[Frame] = field(default_factory=list)  # the first few, to judge and to learn from
    person: str | None = None
    ended: bool = False
    _traced: Trace = field(default_factory=lambda: trace([]))  # later frames are kept only in this form

    @property
    def full(self) -> bool:
        """Whether it is as long as is worth remembering."""
        return len(self._traced) >= _MAX_TOUCH_FRAMES

    def add(self, frame: Frame) -> None:
        """Take the next frame."""
        if len(self.frames) < _ATTEMPT_FRAMES:
            self.frames.append(Frame(frame.slots.astype(np.float32), frame.rr))  # half the size
        else:
            self._traced = np.concatenate([self.trace(), trace([frame])])

    def trace(self) -> Trace:
        """What is remembered of it."""
        if len(traced := self._traced) < len(self.frames):
            self._traced = np.concatenate([traced, trace(self.frames[len(traced) :])])
        return self._traced


class _Recall(NamedTuple):
    name: str
    recent: list[Trace]  # taken before the store is read, so that a touch saved meanwhile is not missed
    tell: Callable[[Trace | None], None]


class Memory:
    """A touch is known to every door from its decision on, and is saved soon after it ends."""

    def __init__(self, store: Store, roster: Roster, uplink: Uplink | None) -> None:
        self._store, self._roster, self._uplink = store, roster, uplink
        self._unsaved: dict[Touch, None] = {}
        self._recalls = Batch(self._fetch)
        self._lessons: asyncio.Queue[Touch] = asyncio.Queue(_MAX_LESSONS)

    def recall(self, name: str, tell: Callable[[Trace | None], None]) -> None:
        """Fetch every beat remembered of a person. `tell` gets them, or None if the store has failed."""
        recent = [touch.trace() for touch in self._unsaved if touch.person == name]
        self._recalls.add(_Recall(name, recent, tell))

    def keep(self, touch: Touch) -> None:
        """Remember a touch, with whatever frames it goes on to get."""
        if len(self._unsaved) < _MAX_UNSAVED:
            self._unsaved[touch] = None

    def learn(self, touch: Touch) -> None:
        """Offer a finished touch that a badge has confirmed."""
        with suppress(asyncio.QueueFull):
            self._lessons.put_nowait(touch)

    async def run_saving(self) -> None:
        """Save finished touches, many to a commit."""
        while True:
            await asyncio.sleep(_SAVE_S)
            await self.save()

    async def save(self) -> None:
        """Save the touches that have ended."""
        if ended := [touch for touch in self._unsaved if touch.ended]:
            await asyncio.to_thread(self._write, ended)
            for touch in ended:
                self._unsaved.pop(touch, None)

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

    def _fetch(self, recalls: list[_Recall]) -> None:
        def fetched(reading: asyncio.Future[dict[str, Trace]]) -> None:
            for name, recent, tell in recalls:
                stored = reading.result().get(name)
                tell(np.concatenate([stored, *recent]) if recent and stored is not None else stored)

        names = {recall.name for recall in recalls}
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

    def _write(self, touches: list[Touch]) -> None:
        traces = [(name, touch.trace()) for touch in touches if touch.frames and (name := self._whose(touch))]
        self._store.traces.add_touches(traces)
        if self._uplink:
            self._uplink.touches.extend(traces)

    def _whose(self, touch: Touch) -> str | None:
        """A denied touch is remembered too if it might pass for someone, on another day or with their badge."""
        if touch.person:
            return touch.person
        verdict = self._roster.snapshot.gallery.judge(touch.frames, _LENIENT, final=True)
        return verdict.person if verdict else None

    def _vouchers(self, person_id: str, frames: list[Frame]) -> list[str]:
        """The ids of the supervised enrolments that vouch for a touch, if it is time to learn from one."""
        entries, recently = self._store.own_people.get(person_id).entries, datetime.now(UTC) - _LEARN_EVERY
        if any(entry.created > timestamp(recently) for entry in entries):
            return []
        vouched = learnable(self._roster.matcher, self._store.own_people.enrolments(person_id), frames)
        return [entry.id for entry in entries if vouched and not entry.adapted]
