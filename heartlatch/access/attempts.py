"""Attempts: each starts with a touch, gathers its usable beats, and ends with exactly one decision."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from heartlatch.access.events import Reason
from heartlatch.access.replay import Trace, replayed
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.tracker import Beat, Contact, TrackerEvent
from heartlatch.ecg.watermark import SURE, SUSPECT, WATERMARKED, evidence_of_watermark
from heartlatch.models.matcher import Verdict

LIMIT_S = 15.0
NO_MATCH = Verdict("no_match")
_MOST_LOST_IN_A_ROW = 2  # beats; the replay guard cannot follow a recording across more
_LINK_ADVICE = Flaw.LOST_SAMPLES.advice


@dataclass(frozen=True, slots=True)
class Resumed(Contact):
    """A contact straight after the sensor's link had stalled in the middle of a touch, so perhaps the same."""


class Evidence(NamedTuple):
    """An attempt's frames so far, on which a verdict is wanted. If it is `final`, no more will come."""

    frames: tuple[Frame, ...]
    final: bool


class Judge(Protocol):
    """A matcher that answers at once, and already knows what is being asked."""

    def __call__(self, frames: Sequence[Frame], *, final: bool) -> Verdict | None:
        """The verdict so far, or None to wait for another beat."""


@dataclass(frozen=True, slots=True)
class Decision:
    """How an attempt ended, and on what evidence."""

    verdict: Verdict = NO_MATCH  # of the matcher
    frames: tuple[Frame, ...] = ()
    seconds: float = 0.0
    beats_judged: int = 0  # the most that were evidence at one time, perhaps before a gap
    repeated: bool = False  # the touch went on after a stall, and this person has had their answer
    stopped: Reason | None = None  # why the door ended it without a verdict
    flaws: Counter[Flaw] = field(default_factory=Counter, compare=False)  # of the beats that were spoilt

    @property
    def reason(self) -> Reason:
        """Why it ended."""
        return self.stopped or Reason(self.verdict.reason)


@dataclass(slots=True)
class _Attempt:
    start: float
    counts_from: float  # beats that began earlier are no evidence
    frames: list[Frame] = field(default_factory=list)
    flaws: Counter[Flaw] = field(default_factory=Counter)
    beats_judged: int = 0
    lost_in_a_row: int = 0  # beats, since the last usable one

    def add(self, beat: Beat) -> None:
        """Take a beat as evidence, or count its flaw."""
        if beat.flaw:
            self.flaws[beat.flaw] += 1
            self.lost_in_a_row += beat.flaw is Flaw.LOST_SAMPLES
            return
        if self.lost_in_a_row > _MOST_LOST_IN_A_ROW:
            self.lose_frames()
        self.frames.append(beat.frame)
        self.beats_judged, self.lost_in_a_row = max(self.beats_judged, len(self.frames)), 0

    def lose_frames(self) -> None:
        """Give up the evidence so far, through the link's fault."""
        self.flaws[Flaw.LOST_SAMPLES] += len(self.frames) + 1
        self.frames.clear()

    def explained(self, verdict: Verdict) -> Verdict:
        """Add advice to a denial, if more beats were spoilt than were left."""
        if verdict.person or self.flaws.total() <= len(self.frames):
            return verdict
        if 3 * self.flaws[Flaw.LOST_SAMPLES] >= self.flaws.total():  # holes also pass for noise
            return replace(verdict, detail=_LINK_ADVICE)
        commonest = self.flaws.most_common(1)[0][0]
        return replace(verdict, detail=commonest.advice) if verdict.reason == "poor_signal" else verdict


class Attempts:
    """One sensor's attempts. All times are the tracker's, in seconds of signal.

    Whenever `follow` or `advance` returns evidence, its verdict must go to `judged` before anything else comes.
    """

    def __init__(self, *, guarded: bool = True) -> None:
        self._guarded = guarded  # against de-identified recordings; only a test door is not
        self._attempt: _Attempt | None = None
        self._now = self._counts_from = 0.0
        self._gap_since_restart = False
        # The id of the person whom the present touch was already found to be.
        self._matched: str | None = None

    @property
    def open(self) -> bool:
        """Whether an attempt is waiting for its decision."""
        return self._attempt is not None

    @property
    def beats_judged(self) -> int:
        """The most beats that the open attempt has had as evidence at one time."""
        return self._attempt.beats_judged if self._attempt else 0

    def overdue(self, now: float) -> bool:
        """Whether the open attempt has run out of time."""
        return self._attempt is not None and now > self._attempt.start + LIMIT_S

    def progress(self, now: float) -> tuple[float, int]:
        """The seconds that the open attempt has taken, and its usable beats."""
        return (now - self._attempt.start, len(self._attempt.frames)) if self._attempt else (0.0, 0)

    def follow(self, event: TrackerEvent) -> Evidence | None:
        """Take the next thing that the tracker has found, and return the evidence if a verdict is due."""
        last_chance, attempt = self.advance(event.at), self._attempt
        if isinstance(event, Contact):
            self._matched = self._matched if isinstance(event, Resumed) else None
            self._attempt = _Attempt(event.since, self._counts_from)
            return None
        if last_chance or not attempt:
            return last_chance
        if not isinstance(event, Beat):
            return Evidence(tuple(attempt.frames), final=True)
        if event.peak < attempt.counts_from:
            return None
        attempt.add(event)
        return None if event.flaw else Evidence(tuple(attempt.frames), final=False)

    def advance(self, now: float) -> Evidence | None:
        """Let the signal go on to this time, and return the final evidence if the attempt has run out."""
        self._now = now
        return (
            Evidence(tuple(self._attempt.frames), final=True) if self._attempt and self.overdue(now) else None
        )

    def gap(self, now: float) -> None:
        """Enough was lost to hide a change of hands. The attempt goes on, but what came before no longer counts."""
        self._counts_from, self._gap_since_restart = now, True
        if self._attempt:
            self._attempt.counts_from = now
            self._attempt.lose_frames()

    def restart(self, now: float, *, touching: bool) -> None:
        """Count from here, with no release. A new badge does this, so that a worn sensor works."""
        self._now = self._counts_from = now
        self._gap_since_restart = False
        self._attempt, self._matched = _Attempt(now, now) if touching else None, None

    def is_replay(self, evidence: Evidence, seen: Trace) -> bool | None:
        """Whether the evidence repeats any of these beats, or None while that is in doubt.

        An attempt that has lost beats never gets the benefit of the doubt, since they might have settled it.
        """
        replay = replayed(evidence.frames, seen, final=evidence.final)
        if not replay and evidence.final and self._attempt and self._attempt.flaws[Flaw.LOST_SAMPLES]:
            return replayed(evidence.frames, seen, final=False)
        return replay

    def judged(self, evidence: Evidence, verdict: Verdict | None) -> Decision | None:
        """Take the verdict on some evidence. None waits for another beat, if there can be one."""
        attempt = self._attempt
        if not attempt or not (verdict or evidence.final):
            return None
        watermark = evidence_of_watermark(evidence.frames) if self._guarded else 0.0
        if watermark > SURE:
            denial = replace(NO_MATCH, detail=WATERMARKED)
            return replace(self._stopped(attempt, Reason.REPLAY), verdict=denial)
        if watermark > SUSPECT and not evidence.final:  # more beats will settle it
            return None
        verdict = attempt.explained(verdict or NO_MATCH)
        repeated = verdict.person is not None and verdict.person == self._matched
        self._attempt, self._matched = None, verdict.person or self._matched
        frames, seconds = tuple(attempt.frames), self._seconds(attempt)
        return Decision(verdict, frames, seconds, attempt.beats_judged, repeated, flaws=attempt.flaws)

    def decide(self, evidence: Evidence | None, judge: Judge) -> Decision | None:
        """Have a matcher that answers at once judge the evidence, if there is any."""
        return self.judged(evidence, judge(evidence.frames, final=evidence.final)) if evidence else None

    def stop(self, reason: Reason) -> Decision | None:
        """End the open attempt, if there is one, whatever it has shown."""
        return self._stopped(self._attempt, reason) if self._attempt else None

    def untouched(self, reason: Reason) -> Decision:
        """The decision on a badge that no touch has followed, perhaps because the link has lost it."""
        detail = _LINK_ADVICE if self._gap_since_restart else None
        return Decision(replace(NO_MATCH, detail=detail), stopped=reason)

    def reset(self) -> None:
        """Forget the time of the signal, which may start again."""
        self._attempt, self._counts_from = None, 0.0

    def _stopped(self, attempt: _Attempt, reason: Reason) -> Decision:
        self._attempt = None
        verdict, frames = attempt.explained(NO_MATCH), tuple(attempt.frames)
        return Decision(verdict, frames, self._seconds(attempt), attempt.beats_judged, stopped=reason)

    def _seconds(self, attempt: _Attempt) -> float:
        return min(self._now - attempt.start, LIMIT_S)
