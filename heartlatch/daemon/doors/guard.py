"""One door's replay guard."""

import math
from collections.abc import Callable

import numpy as np

from heartlatch.access.replay import replayed
from heartlatch.daemon.doors.replay_history import Recall, ReplayHistory, Touch
from heartlatch.daemon.doors.segments import WORN_FRAMES
from heartlatch.daemon.doors.sensor import Sensor
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.tracker import Beat, Contact, TrackerEvent
from heartlatch.models.matcher import MatchRequest, Verdict

_LESSON_FRAMES = 20  # the first ones of a touch, which are enough for an enrolment
_REPLAY = Verdict("replay", detail="This signal was heard before. On a test door, set replay_guard = false.")


class Guard:
    """Holds a match against what is remembered of that person, and offers confirmed touches to learn from.

    `judging` tells whether the door has an open attempt, or signs that it has not looked at yet.
    """

    def __init__(self, sensor: Sensor, memory: ReplayHistory, judging: Callable[[], bool]) -> None:
        self._sensor, self._memory, self._segmenter = sensor.name, memory, memory.listen(sensor)
        self._segmenter.judging = judging
        self._recalled: dict[str, Recall] = {}
        self._lesson: Touch | None = None  # the touch in progress, while it may still become one
        self._beats = 0

    def knows(self, name: str) -> bool:
        """Whether a person's traces have been fetched for this attempt."""
        return name in self._recalled

    def vet(self, match: Verdict, look: MatchRequest) -> Verdict | None:
        """A match on someone whom it `knows`, unless the signal is, or may yet prove to be, a replay."""
        person = match.person or ""
        if (recall := self._recalled[person]).failed:
            return Verdict("store_error")
        seen = self._memory.seen(recall, self._segmenter, len(look.frames))
        replay = replayed(look.frames, seen, final=look.final)
        self._segmenter.credit(person, look.frames, fresh=replay is False)
        return None if replay is None else _REPLAY if replay else match

    def recall(self, name: str, then: Callable[[], None]) -> None:
        """Fetch a person's traces."""

        def recalled(recall: Recall) -> None:
            self._recalled[name] = recall
            then()

        self._memory.recall(name, recalled)

    def forget(self) -> None:
        """Drop what was fetched, which would be out of date by the next attempt."""
        self._recalled.clear()

    def hear(self, tracker_event: TrackerEvent) -> None:
        """Follow the touch, also after its decision."""
        if isinstance(tracker_event, Contact):
            self.begin(tracker_event.since)
        elif not isinstance(tracker_event, Beat) or self._beats >= WORN_FRAMES:
            self._offer_lesson()
        elif self._lesson and not tracker_event.flaw:
            self._beats += 1
            if len(self._lesson.frames) < _LESSON_FRAMES:
                self._lesson.frames.append(
                    Frame(tracker_event.frame.slots.astype(np.float32), tracker_event.frame.rr)
                )

    def decided(self, verdict: Verdict, *, lesson: bool) -> None:
        """The attempt is over. `lesson` offers the touch, once it ends, as a new enrolment."""
        self.forget()
        if self._lesson and lesson:
            self._lesson.person = verdict.person
        elif self._lesson and not self._lesson.person:
            self._lesson = None

    def begin(self, start: float) -> None:
        """An attempt starts at this second of the signal: a new touch, or a new badge on a worn sensor."""
        self._offer_lesson()
        self._segmenter.attempt_start, self._lesson, self._beats = start, Touch(self._sensor), 0

    def end(self) -> None:
        """The door has dropped its attempt, and the sensor's clock may start again."""
        self._offer_lesson()
        self._segmenter.attempt_start = -math.inf

    def _offer_lesson(self) -> None:
        if self._lesson and self._lesson.person:
            self._memory.learn(self._lesson)
        self._lesson = None
