"""Which touch a door offers as a new enrolment: one that a badge has confirmed, once it has ended."""

import numpy as np

from heartlatch.access.messages import Action, Learn
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.tracker import Beat

WORN_FRAMES = 120  # a touch longer than this is a worn sensor, which may never be let go
_KEPT_FRAMES = 20  # the first ones of a touch, which are enough for an enrolment


class LearningCandidate:
    """The usable frames from the start of an attempt to the end of its touch, and whose they proved to be."""

    def __init__(self) -> None:
        self._frames: list[Frame] | None = None  # None once the touch cannot be learned from
        self._person_id: str | None = None
        self._beats = 0

    def begin(self) -> list[Action]:
        """An attempt starts, so the touch before it has ended."""
        actions, self._frames, self._beats = self.end(), [], 0
        return actions

    def add(self, beat: Beat) -> list[Action]:
        """Take the next beat, also after the attempt's decision."""
        if self._frames is None or beat.flaw:
            return []
        self._beats += 1
        if len(self._frames) < _KEPT_FRAMES:
            self._frames.append(Frame(beat.frame.slots.astype(np.float32), beat.frame.rr))  # half the size
        return self.end() if self._beats >= WORN_FRAMES else []

    def decided(self, confirmed: str | None) -> None:
        """The attempt has ended. `confirmed` is the person's id if it was granted after their badge."""
        self._person_id = confirmed or self._person_id
        if not self._person_id:
            self._frames = None

    def end(self) -> list[Action]:
        """No more beats belong to this touch."""
        person_id, frames, self._person_id, self._frames = self._person_id, self._frames, None, None
        return [Learn(person_id, frames)] if person_id and frames else []
