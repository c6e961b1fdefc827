"""Attempts: each starts with a touch and ends with exactly one decision."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from heartlatch.ecg.frames import Frame
from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.tracker import Beat, Contact, Release, TrackerEvent
from heartlatch.models.matcher import Verdict

LIMIT_S = 15.0


class Judge(Protocol):
    """A gallery's judgement, with the question already put."""

    def __call__(self, frames: Sequence[Frame], *, final: bool) -> Verdict | None:
        """The verdict so far, or None to wait. A final look never waits."""


@dataclass(frozen=True, slots=True)
class Resumed(Contact):
    """A contact straight after the sensor's link had stalled in the middle of a touch, so perhaps the same."""


@dataclass(frozen=True, slots=True)
class Decision:
    """How an attempt ended, and on what evidence."""

    verdict: Verdict
    frames: tuple[Frame, ...] = ()
    seconds: float = 0.0
    looks: int = 0  # how often the matcher was asked, which a gap does not reset
    repeated: bool = False  # the touch went on after a stall, and this person has had their answer


@dataclass(slots=True)
class _Attempt:
    start: float
    counts_from: float  # beats that began earlier are no evidence
    frames: list[Frame] = field(default_factory=list)
    flaws: Counter[Flaw] = field(default_factory=Counter)
    looks: int = 0


class Attempts:
    """One sensor's attempts. Time is the tracker's, in seconds of signal.

    If the judge raises, nothing has changed, and the same sign may be given again. `matched` is the person
    whom the present touch has already been found to be.
    """

    def __init__(self, judge: Judge, matched: str | None = None) -> None:
        self._judge, self.matched = judge, matched
        self._attempt: _Attempt | None = None
        self._counts_from = 0.0

    @property
    def open(self) -> bool:
        """Whether an attempt is waiting for its decision."""
        return self._attempt is not None

    def overdue(self, now: float) -> bool:
        """Whether the open attempt has run out of time."""
        return self._attempt is not None and now > self._attempt.start + LIMIT_S

    def progress(self, now: float) -> tuple[float, int]:
        """The seconds that the open attempt has taken, and its usable beats."""
        return (now - self._attempt.start, len(self._attempt.frames)) if self._attempt else (0.0, 0)

    def follow(self, tracker_events: Iterable[TrackerEvent], now: float) -> list[Decision]:
        """Take what the tracker has found up to `now`."""
        decisions = []
        for tracker_event in tracker_events:
            decisions += self._expire(tracker_event.at)
            match tracker_event:
                case Contact():
                    self.matched = self.matched if isinstance(tracker_event, Resumed) else None
                    self._attempt = _Attempt(tracker_event.since, self._counts_from)
                case Beat():
                    decisions += self._weigh(tracker_event)
                case Release():
                    decisions += self.conclude(tracker_event.at)
        return decisions + self._expire(now)

    def gap(self, now: float) -> None:
        """Samples were lost. The attempt goes on, but what came before no longer counts."""
        self._counts_from = now
        if self._attempt:
            self._attempt.counts_from = now
            self._attempt.frames.clear()

    def restart(self, now: float, *, touching: bool) -> None:
        """Count from here, with no release: a new badge does this, so that a worn sensor works."""
        self._counts_from, self.matched = now, None
        self._attempt = _Attempt(now, now) if touching else None

    def conclude(self, now: float, verdict: Verdict | None = None) -> list[Decision]:
        """End the open attempt, if any, with this verdict or else the matcher's last word."""
        if not (attempt := self._attempt):
            return []
        verdict = verdict or self._judge(attempt.frames, final=True) or Verdict("no_match")
        if verdict.reason == "poor_signal" and attempt.flaws.total() > len(attempt.frames):
            verdict = Verdict("poor_signal", detail=attempt.flaws.most_common(1)[0][0].advice)
        repeated = verdict.person is not None and verdict.person == self.matched
        self._attempt, self.matched = None, verdict.person or self.matched
        seconds = min(now - attempt.start, LIMIT_S)
        return [Decision(verdict, tuple(attempt.frames), seconds, attempt.looks, repeated)]

    def _expire(self, now: float) -> list[Decision]:
        return self.conclude(now) if self.overdue(now) else []

    def _weigh(self, beat: Beat) -> list[Decision]:
        attempt = self._attempt
        if not attempt or beat.peak < attempt.counts_from:
            return []
        if beat.flaw:
            attempt.flaws[beat.flaw] += 1
            return []
        verdict = self._judge([*attempt.frames, beat.frame], final=False)
        attempt.frames.append(beat.frame)
        attempt.looks += 1
        return self.conclude(beat.at, verdict) if verdict else []
