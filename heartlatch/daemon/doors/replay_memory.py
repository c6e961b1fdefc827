"""The beats that each person has been heard to make, saved and unsaved, for the doors' replay guards."""

import logging
import time
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from heartlatch.access.keepers import Touch, keepers, passing
from heartlatch.access.people import Person
from heartlatch.access.replay import Trace, trace, unheard
from heartlatch.daemon.doors.segments import Segment, Segmenter, Unsaved
from heartlatch.models.matcher import VERIFY_FALSE_ACCEPT
from heartlatch.store.records import Records
from heartlatch.store.roster import Roster, Snapshot
from heartlatch.store.traces import HeardTrace, Source

_BATCH = 100  # segments that are matched together
_MAX_LOOKALIKES = 3  # whose traces are fetched with a person's own
_MAX_UNOWNED = 256  # segments that are kept whole in case their owner enrols, at 30 kB each
_UNOWNED_S = 24 * 3600.0  # and for how long: someone who gives up may come back the next day
_FEW_CHANGED = 8  # people, up to which asking about each of them is cheaper than ranking everyone

log = logging.getLogger(__name__)


@dataclass(eq=False)
class SavedTraces:
    """The saved traces of a person and their lookalikes. Later saves are added for as long as it is held."""

    people: list[str]
    traces: list[Trace] = field(default_factory=list)
    failed: bool = False

    def take(self, stored: Mapping[str, Trace]) -> None:
        """Add what `ReplayMemory.read` has found."""
        self.failed = any(person not in stored for person in self.people)
        self.traces += [stored[person] for person in self.people if person in stored]


class ReplayMemory:
    """A beat is known to a host's doors from when it is heard, and can be saved once its touch has ended.

    `read` and `write` use the store, and may be called from a thread. `clock` gives monotonic seconds.
    """

    def __init__(self, store: Records, roster: Roster, clock: Callable[[], float] = time.monotonic) -> None:
        self._store, self._roster, self._unsaved = store, roster, Unsaved(clock)
        self._unowned: list[Segment] = []  # saved for whomever they resemble, and never matched; oldest first
        self._people: Mapping[str, Person] = roster.snapshot.people  # whom those have been tried against
        self._loosest = VERIFY_FALSE_ACCEPT

    @property
    def backlog(self) -> int:
        """The number of segments that are not saved yet."""
        return len(self._unsaved)

    def segmenter(self) -> Segmenter:
        """Make what gathers the beats of one more sensor."""
        return Segmenter(self._unsaved)

    def allow_for(self, false_accept: float | None) -> None:
        """Keep each touch for everyone whom it could pass for at a door of this false-accept rate."""
        self._loosest = max(self._loosest, false_accept or 0)

    def hearts_of(self, person_id: str) -> list[str]:
        """List a person, and those who may be the same heart under another name."""
        return [person_id, *self._roster.snapshot.gallery.lookalikes(person_id)[:_MAX_LOOKALIKES]]

    def read(self, names: Collection[str]) -> dict[str, Trace]:
        """These people's traces in one trip to the disk, but for those that cannot be read."""
        try:
            stored = self._store.traces.of(names)
            return {name: np.concatenate([trace([]), *stored[name]]) for name in names}
        except Exception as error:  # noqa: BLE001
            if len(names) > 1:
                return dict(ChainMap(*(self.read([name]) for name in names)))
            log.warning("replay guard: %s", error)
            return {}

    def seen(self, saved: SavedTraces, own: Segmenter, frames: int) -> Trace | None:
        """Every beat, saved or not, that an attempt of so many frames at this sensor could be repeating.

        It is None if the saved ones could not be read.
        """
        if saved.failed:
            return None
        others = [one for one in self._unsaved.sources(saved.people, frames) if one.segmenter is not own]
        person = saved.people[0]
        if self._roster.snapshot.people.get(person) is not self._people.get(person):  # only just enrolled
            others += self._unowned
        traces = [*saved.traces, *own.before_attempt(), *(segment.trace() for segment in others)]
        return traces[0] if len(traces) == 1 else np.concatenate(traces)

    def ready(self, *, stopping: bool) -> list[Segment]:
        """List the unsaved segments that are complete or, when the host is stopping, all that there are."""
        ready = [one for one in list(self._unsaved) if one.segmenter.settle(one, stopping=stopping)]
        return sorted(ready, key=lambda segment: segment.heard)

    def write(self, segments: list[Segment], snapshot: Snapshot) -> list[HeardTrace]:
        """Save these segments, and any earlier ones that could pass for someone who has enrolled since."""
        segments, given = self._reconsidered(snapshot) + segments, dict[Segment, Sequence[str]]()
        for start in range(0, len(segments), _BATCH):
            batch = segments[start : start + _BATCH]
            for segment, found in zip(batch, self._keepers(batch, snapshot), strict=True):
                holder = segment.holder
                if (matched := segment.person or holder.person) and matched not in snapshot.people:
                    given[segment] = []  # erased meanwhile
                else:  # if its own beats name nobody, it goes with the rest of its touch
                    given[segment] = holder.keepers = found or holder.keepers
        saved = []
        for segment, people in given.items():
            for rank, person in enumerate(people):
                if person not in segment.keepers and len(rows := self._lacking(person, segment)):
                    saved.append(HeardTrace(person, rows, _source(segment, rank)))
        self._store.traces.add_touches(saved)
        for segment, people in given.items():
            segment.keepers.update(people)
        return saved

    def written(self, saved: Sequence[Segment], people: Mapping[str, Person]) -> None:
        """These segments are saved. Keep those that matched nobody, unless an erased person was keeping them."""
        for segment in saved:
            segment.segmenter.saved(segment)
        self._people, oldest = people, self._unsaved.clock() - _UNOWNED_S
        unowned = self._unowned + [segment for segment in saved if not segment.holder.person]
        unowned = [one for one in unowned if one.heard > oldest and one.keepers <= people.keys()]
        # Those of worn sensors leave first.
        leaving = set(sorted(unowned, key=lambda segment: not segment.worn)[:-_MAX_UNOWNED])
        self._unowned = [segment for segment in unowned if segment not in leaving]

    def _reconsidered(self, snapshot: Snapshot) -> list[Segment]:
        """The unowned segments that may pass for someone who is new or has changed since the last save."""
        if snapshot.people is self._people:
            return []
        changed = [key for key, person in snapshot.people.items() if person is not self._people.get(key)]
        if len(changed) > _FEW_CHANGED:
            return self._unowned
        found = passing(snapshot.gallery, [one.evidence for one in self._unowned], changed, self._loosest)
        return list(compress(self._unowned, found))

    def _keepers(self, segments: Sequence[Segment], snapshot: Snapshot) -> list[list[str]]:
        """For whom each segment could pass. A failure costs only the segment that caused it its lookalikes."""
        touches = [Touch(one.evidence, one.person, one.holder.person) for one in segments]
        try:
            return keepers(snapshot.gallery, touches, self._loosest)
        except Exception:  # or these beats would hold up every later save
            if len(segments) > 1:
                return [self._keepers([segment], snapshot)[0] for segment in segments]
            log.exception("replay guard: unexpected failure")
            return [[matched] if (matched := touches[0].owner or touches[0].earlier) else []]

    def _lacking(self, person: str, segment: Segment) -> Trace:
        """The rows of a segment that are new to a person, so that repeating a recording pushes nothing out."""
        if segment.fresh:
            return segment.trace()
        if (seen := self.read([person]).get(person)) is None:
            self._store.database.revision()  # raises if the whole store has failed, and all is tried again
            return trace([])  # only their traces are damaged, for which no door admits them
        return unheard(segment.trace(), seen)


def _source(segment: Segment, rank: int) -> Source:
    """Which part of a person's memory takes a segment, given how many people it is likelier to belong to."""
    if segment.worn and not segment.person:
        return "worn"
    return "alike" if rank else "door"
