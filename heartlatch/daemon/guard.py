"""One door's replay guard."""

from collections.abc import Callable

from heartlatch.access.replay import Trace, replayed
from heartlatch.daemon.memory import Memory, Touch
from heartlatch.ecg.tracker import Beat, Contact, Sign
from heartlatch.models.matcher import Look, Verdict

_REPLAY = Verdict("replay", detail="This signal was heard before. On a test door, set replay_guard = false.")


class Guard:
    """Gathers each touch for the memory, and holds a match against what is remembered of that person."""

    def __init__(self, sensor: str, memory: Memory) -> None:
        self._sensor, self._memory = sensor, memory
        self._touch = Touch(sensor, ended=True)
        self._lesson = False
        self._recalled: dict[str, Trace | None] = {}  # None where the store has failed

    def knows(self, name: str) -> bool:
        """Whether a person's traces have been fetched for this attempt."""
        return name in self._recalled

    def vet(self, match: Verdict, look: Look) -> Verdict | None:
        """A match on someone whom it `knows`, unless the signal is, or may yet prove to be, a replay."""
        if (seen := self._recalled[match.person or ""]) is None:
            return Verdict("store_error")
        replay = replayed(look.frames, seen, final=look.final)
        return None if replay is None else _REPLAY if replay else match

    def recall(self, name: str, then: Callable[[], None]) -> None:
        """Fetch a person's traces."""

        def recalled(seen: Trace | None) -> None:
            self._recalled[name] = seen
            then()

        self._memory.recall(name, recalled)

    def forget(self) -> None:
        """Drop what was fetched, which would be out of date by the next attempt."""
        self._recalled.clear()

    def hear(self, sign: Sign) -> None:
        """Follow the touch, also after its decision."""
        if isinstance(sign, Contact):
            self.begin()
        elif not isinstance(sign, Beat) or self._touch.full:
            self.end()
        elif not (sign.flaw or self._touch.ended):
            self._touch.add(sign.frame)

    def decided(self, verdict: Verdict, *, lesson: bool) -> None:
        """The attempt is over. `lesson` offers the touch, once it ends, as a new enrolment."""
        self.forget()
        if verdict.reason != "replay" and not self._touch.ended:
            self._touch.person, self._lesson = verdict.person, lesson
            self._memory.keep(self._touch)

    def begin(self) -> None:
        """A new touch, or a new badge on a worn sensor."""
        self.end()
        self._touch = Touch(self._sensor)

    def end(self) -> None:
        """No more frames belong to this touch."""
        if self._lesson:
            self._memory.learn(self._touch)
        self._touch.ended, self._lesson = True, False
        self._touch = Touch(self._sensor, ended=True)
