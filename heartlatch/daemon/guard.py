"""One door's replay guard."""

from collections.abc import Sequence

from heartlatch.access.attempts import Judge, Sign
from heartlatch.access.replay import Trace, replayed
from heartlatch.daemon.memory import MAX_TOUCH_FRAMES, Memory, Touch
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.tracker import Beat, Contact
from heartlatch.errors import StoreError
from heartlatch.models.matcher import Verdict

_REPLAY = Verdict("replay", detail="This signal was heard before. On a test door, set replay_guard = false.")


class NotRecalledError(Exception):
    """A person's traces must be fetched from disk before a verdict on them can stand."""


class Guard:
    """Gathers each touch for the memory, and holds a match against what is remembered of that person."""

    def __init__(self, sensor: str, memory: Memory) -> None:
        self._sensor, self._memory = sensor, memory
        self._touch = Touch(sensor, ended=True)
        self._lesson = False
        self._held: dict[
            object, Verdict
        ] = {}  # the look that waits for a recall, so that it is not taken twice
        self._recalled: dict[str, Trace | None] = {}  # None where the store has failed

    def vet(self, judge: Judge, frames: Sequence[Frame], *, final: bool) -> Verdict | None:
        """The judge's verdict, unless it is a match on a signal that is, or may yet prove to be, a replay."""
        look = *frames, final
        verdict = self._held.pop(look, None) or judge(frames, final=final)
        if not (verdict and verdict.person):
            return verdict
        if verdict.person not in self._recalled:
            self._held = {look: verdict}
            raise NotRecalledError(verdict.person)
        if (seen := self._recalled[verdict.person]) is None:
            return Verdict("store_error")
        replay = replayed(frames, seen, final=final) if len(seen) else False
        return None if replay is None else _REPLAY if replay else verdict

    async def recall(self, name: str) -> None:
        """Fetch what `vet` has asked for."""
        try:
            self._recalled[name] = await self._memory.recall(name)
        except StoreError:
            self._recalled[name] = None

    def forget(self) -> None:
        """Drop what was fetched, which would be out of date by the next attempt."""
        self._recalled.clear()
        self._held.clear()

    def hear(self, sign: Sign) -> None:
        """Follow the touch, also after its decision."""
        if isinstance(sign, Contact):
            self.begin()
        elif not isinstance(sign, Beat) or len(self._touch.frames) >= MAX_TOUCH_FRAMES:
            self.end()
        elif not (sign.flaw or self._touch.ended):
            self._touch.frames.append(sign.frame)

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
