"""Every beat that a sensor hears, gathered for the replay guard's memory whatever its door makes of it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from heartlatch.access.learning import WORN_FRAMES
from heartlatch.access.replay import Trace, trace
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.signal import Samples
from heartlatch.ecg.tracker import Beat, TrackerEvent

_SEGMENT_FRAMES = 30  # so that an ordinary touch is one segment, and a sensor holds 26 kB at most
_FEWEST_USABLE = 6  # frames that any matcher can judge; with fewer, the flawed ones must help
_IDLE_S = 5.0  # with no beat and no release for this long, the sensor itself has gone
_MAX_UNSAVED = 5_000  # segments, which only pile up while the store cannot be written
_MAX_UNMATCHED = 64  # unsaved segments of other sensors, with which one attempt is compared


@dataclass(slots=True, eq=False)
class Holder:
    """What all the segments of one touch share."""

    beats: int = 0
    person: str | None = None  # whom the touch last matched
    keepers: Sequence[str] = ()  # of its latest segment that was saved


@dataclass(slots=True, eq=False)
class Segment:
    """Successive beats of one touch, flawed ones included: the unit that is given to people and saved."""

    segmenter: Segmenter
    holder: Holder
    worn: bool
    # The usable frames come first, so that they follow each other as they do in an attempt.
    frames: list[Frame] = field(default_factory=list)
    peaks: list[float] = field(default_factory=list)  # where each of them starts, in seconds of signal
    usable: int = 0
    heard: float = 0.0  # when the last beat came, on the monotonic clock
    closed: bool = False
    person: str | None = None  # whom some of these beats have matched
    fresh: bool = False  # whether the guard has found them new
    keepers: set[str] = field(default_factory=set)  # for whom it has been saved
    _traced: Trace | None = None

    @property
    def evidence(self) -> list[Frame]:
        """The frames by which to judge whose it is."""
        return self.frames[: self.usable] if self.usable >= _FEWEST_USABLE else self.frames

    def add(self, beat: Beat, now: float) -> None:
        """Take the next beat."""
        place = len(self.frames) if beat.flaw else self.usable
        self.frames.insert(place, Frame(beat.frame.slots.astype(np.float32), beat.frame.rr))  # half the size
        self.peaks.insert(place, beat.peak)
        self.usable += not beat.flaw
        self.heard, self._traced = now, None

    def trace(self) -> Trace:
        """What is remembered of it."""
        if self._traced is None:
            self._traced = trace(self.frames)
        return self._traced


class Unsaved:
    """The segments of all sensors that are not in the store yet, by the person whom they have matched."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock
        self._by_person: dict[str | None, dict[Segment, None]] = {}
        self._count = 0

    def __iter__(self) -> Iterator[Segment]:
        return (segment for segments in self._by_person.values() for segment in segments)

    def __len__(self) -> int:
        return self._count

    @property
    def full(self) -> bool:
        """Whether no more may be added."""
        return self._count >= _MAX_UNSAVED

    def add(self, segment: Segment) -> None:
        """List a segment as the latest."""
        self._by_person.setdefault(segment.person, {})[segment] = None
        self._count += 1

    def remove(self, segment: Segment) -> None:
        """Take a segment off the list."""
        del self._by_person[segment.person][segment]
        self._count -= 1
        if not self._by_person[segment.person]:
            del self._by_person[segment.person]

    def sources(self, people: Sequence[str], frames: int) -> list[Segment]:
        """The segments that an attempt of so many frames for one of these people could be a replay of.

        A touch that is no further on than the attempt cannot be what it repeats.
        """
        latest = islice(reversed(self._by_person.get(None, {})), _MAX_UNMATCHED)
        unmatched = [segment for segment in latest if segment.closed or segment.holder.beats > frames]
        return [segment for person in people for segment in self._by_person.get(person, ())] + unmatched


class Segmenter:
    """A tap on one sensor. It hears the same whether the door is waiting, barred, reloaded or lent out.

    A door's runner sets `attempt_start` and `judging`, so that an attempt is never compared with its own beats.
    """

    def __init__(self, unsaved: Unsaved) -> None:
        self.attempt_start = -math.inf  # in seconds of signal
        self.judging = False  # whether beats since then may yet be judged
        self._unsaved, self._holder = unsaved, Holder()
        self._segments: list[Segment] = []  # its own among the unsaved, oldest first
        self._postponements = 0

    def __call__(self, _samples: Samples, tracker_events: list[TrackerEvent]) -> None:
        """Take what the tracker has found."""
        for tracker_event in tracker_events:
            latest = self._segments[-1] if self._segments else None
            if not isinstance(tracker_event, Beat):
                self._holder = Holder()
                if latest:
                    self._close(latest)
            elif segment := latest if latest and not latest.closed else self._open():
                segment.add(tracker_event, self._unsaved.clock())
                self._holder.beats += 1
                if len(segment.frames) == _SEGMENT_FRAMES:
                    self._close(segment)

    def credit(self, person: str, frames: Sequence[Frame], *, fresh: bool = False) -> None:
        """These frames have proved to be this person's. With `fresh`, they are also known to be new."""
        intervals = {frame.rr for frame in frames}  # no two are equal to the last bit
        for segment in self._segments:
            if any(frame.rr in intervals for frame in segment.frames):
                self._unsaved.remove(segment)
                segment.person, segment.holder.person, segment.fresh = person, person, fresh
                self._unsaved.add(segment)

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """Save nothing meanwhile, since an enrolment is about to show whose the beats are."""
        self._postponements += 1
        try:
            yield
        finally:
            self._postponements -= 1

    def before_attempt(self) -> list[Trace]:
        """The traces of its unsaved beats that came before the door's attempt."""
        start = self.attempt_start
        return [one.trace()[np.less(one.peaks, start)] for one in self._segments if min(one.peaks) < start]

    def settle(self, segment: Segment, *, stopping: bool) -> bool:
        """Close one of its segments if no more beats will come, and say whether it may be saved now."""
        if stopping or self._unsaved.clock() - segment.heard > _IDLE_S:
            self._close(segment)
        held = self._postponements or (max(segment.peaks) >= self.attempt_start and self.judging)
        return segment.closed and (stopping or not held)

    def saved(self, segment: Segment) -> None:
        """One of its segments has reached the store."""
        self._segments.remove(segment)
        self._unsaved.remove(segment)

    def _open(self) -> Segment | None:
        if self._unsaved.full:
            return None
        segment = Segment(self, self._holder, worn=self._holder.beats >= WORN_FRAMES)
        self._segments.append(segment)
        self._unsaved.add(segment)
        return segment

    def _close(self, segment: Segment) -> None:
        if not segment.closed:
            segment.closed = True
            self._unsaved.remove(segment)
            self._unsaved.add(segment)  # as the latest
