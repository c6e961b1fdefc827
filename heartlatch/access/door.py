"""A whole door as a state machine. It does no I/O and reads no clock, so any runner can drive it.

One grant goes through it like this:

    Badge          the rules are checked, and the badge becomes a claim         admission.py
    Contact, Beat  an attempt gathers frames, and asks the matcher about them   attempts.py
    MatchResult    a match makes the door ask for that person's history
    HistoryResult  the frames are checked for a replay, and the rules again     replay.py, admission.py
    Recorded       the grant is durable, so the door unlocks                    latch.py
"""

import math
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from heartlatch.access.admission import Admission
from heartlatch.access.attempts import LIMIT_S, Attempts, Decision, Evidence
from heartlatch.access.events import EventType, Moment, Reason
from heartlatch.access.latch import FRESH_S, Latch
from heartlatch.access.learning import LearningCandidate
from heartlatch.access.lockout import Lockouts
from heartlatch.access.messages import (
    Abort,
    Action,
    Badge,
    CreditFrames,
    Decided,
    DoorState,
    Gap,
    HistoryRequest,
    HistoryResult,
    Input,
    MatchResult,
    OrderedInput,
    PrefetchHistory,
    Prompt,
    Record,
    Recorded,
    Show,
    SignalTime,
    Tick,
)
from heartlatch.access.people import badge_number
from heartlatch.access.replay import Trace, replayed
from heartlatch.access.rules import Policy, Rules
from heartlatch.ecg.tracker import Beat, Contact, Release
from heartlatch.models.matcher import MatchRequest, Verdict

MAX_QUEUED = 10_000  # inputs that wait while the door waits for an answer
ECHO_S = 2.0  # the same badge within this time is an echo
_BADGE_GAP_S = 0.05  # no two people present badges faster
_TRICKLE_S = LIMIT_S + 1  # an attempt that is still open after this long is getting its samples too slowly


class _Wait(NamedTuple):
    """The request whose answer the door is waiting for, and what it will do with it."""

    request: MatchRequest | HistoryRequest
    evidence: Evidence
    since: float  # the tick at which the input arrived that caused this request
    match: Verdict | None = None  # whose check for a replay needs the history


class Door:
    """One door. While it waits for the matcher or a history, the sensor's inputs and badges wait in order."""

    def __init__(self, name: str, policy: Policy, lockouts: Lockouts) -> None:
        self.name, self._policy = name, policy
        self.attempts, self.latch = Attempts(), Latch(name, policy)
        self.attempt_start = -math.inf  # in seconds of signal; an attempt is compared only with earlier beats
        self._admission, self._candidate = Admission(name, policy, lockouts), LearningCandidate()
        self._queue: deque[tuple[float, OrderedInput]] = deque()  # each with the tick at which it came
        self._wait: _Wait | None = None
        self._recording: Record | None = None  # the latest decision, until it is durable
        self._attempt_ends = 0.0
        self._last_badge: tuple[str | None, float] = None, -math.inf
        self._shown: DoorState | None = None

    @property
    def busy(self) -> bool:
        """Whether a badge or some beats may still lead to a decision."""
        return bool(self.attempts.open or self._admission.claim or self._queue)

    @property
    def waiting(self) -> bool:
        """Whether it needs an answer before it can go on."""
        return self._wait is not None

    @property
    def due(self) -> float:
        """The tick before which a `Tick` changes nothing, unless the rules have changed."""
        if not self._shown or self._shown["prompt"] is Prompt.LOCKED_OUT:
            return -math.inf
        return min(
            self.latch.due,
            self._wait.since + FRESH_S if self._wait else math.inf,
            self._attempt_ends if self.attempts.open else math.inf,
            self._admission.claim_ends if self._admission.claim else math.inf,
        )

    def handle(self, message: Input, now: Moment, rules: Rules) -> list[Action]:
        """Take one input, and return what is to be done about it, in order."""
        match message:
            case Beat() | Contact() | Release() | SignalTime() | Gap() | Badge():
                actions = self._enqueue(message, now, rules)
            case MatchResult() | HistoryResult():
                actions = self._resume(message, now, rules)
            case Tick():
                actions = self._tick(now, rules)
            case Abort(reason):
                actions = self._abort(reason, now, rules)
            case _:
                if isinstance(message, Recorded) and message.record is self._recording:
                    self._recording = None
                actions = self.latch.handle(message, now, rules)
        while self._queue and not self._wait:
            actions += self._take_next(now, rules)
        if (state := self.state(now, rules)) != self._shown:
            self._shown = state
            actions.insert(
                0, Show(state)
            )  # first, since an action may be answered at once with a newer state
        return actions

    def state(self, now: Moment, rules: Rules) -> DoorState:
        """What an LED, a display or a dashboard should show."""
        admission, latch = self._admission, self.latch
        if admission.claim or (self.attempts.open and admission.listening):
            prompt = Prompt.HOLD_STILL if self.attempts.open else Prompt.TOUCH
        elif self._recording and self._shown:  # no prompt flickers between a decision and its answer
            prompt = self._shown["prompt"]
        else:
            ready = Prompt.TOUCH if admission.listening else Prompt.BADGE
            prompt = latch.answer or Prompt(admission.barrier(now, rules) or ready)
        return {
            "prompt": prompt,
            "lock": "unlocked" if latch.unlocked else "locked",
            "open": latch.open,
            "lockdown": rules.in_lockdown(self.name),
            "alarms": sorted(latch.alarms),
        }

    def _enqueue(self, message: OrderedInput, now: Moment, rules: Rules) -> list[Action]:
        if isinstance(message, Badge):
            (last, shown), number = self._last_badge, _number(message)
            if now.tick - shown < (ECHO_S if number == last else _BADGE_GAP_S):
                return []
            self._last_badge = number, now.tick
        self._queue.append((now.tick, message))
        return self._abort(Reason.OVERLOAD, now, rules) if len(self._queue) > MAX_QUEUED else []

    def _take_next(self, now: Moment, rules: Rules) -> list[Action]:
        came, message = self._queue.popleft()
        actions: list[Action] = []
        match message:
            case Badge():
                return self._badge(message, now, rules)
            case Gap(at):
                self.attempts.gap(at)
                return []
            case SignalTime(at):
                evidence = self.attempts.advance(at)
            case Contact():
                evidence, actions = self.attempts.follow(message), self._begin(message.since, now)
            case Beat():
                evidence, actions = self.attempts.follow(message), self._candidate.add(message)
            case _:
                evidence = self.attempts.follow(message)
                actions = [] if evidence else self._candidate.end()  # with evidence, `_judged` ends it
        return actions + (self._ask_matcher(evidence, came, now, rules) if evidence else [])

    def _badge(self, badge: Badge, now: Moment, rules: Rules) -> list[Action]:
        holder, claim = rules.badges.get(_number(badge) or ""), self._admission.claim
        if holder and holder == claim:
            return []
        actions = self._end_claim(Reason.INTERRUPTED, now, rules) if claim else []
        if denial := self._admission.badge(holder, now, rules):
            return [*actions, Record(denial, now.tick)]
        self.attempts.restart(badge.at, touching=badge.touching)
        if holder and self._policy.replay_guard:
            actions.append(PrefetchHistory(holder.id))  # while the person reaches for the sensor
        return actions + self._begin(badge.at, now)

    def _begin(self, start: float, now: Moment) -> list[Action]:
        self.attempt_start, self._attempt_ends = start, now.tick + _TRICKLE_S
        return self._candidate.begin()

    def _ask_matcher(self, evidence: Evidence, came: float, now: Moment, rules: Rules) -> list[Action]:
        """Ask for a verdict, unless the door can tell without one that the attempt ends or goes on."""
        if barrier := self._admission.barrier(now, rules, self._admission.claim):
            return self._decided(self.attempts.stop(barrier), now, rules)
        if not self._admission.listening:
            return self._decided(self.attempts.stop(Reason.NO_BADGE), now, rules) if evidence.final else []
        if not rules.current:
            return self._decided(self.attempts.stop(Reason.STORE_ERROR), now, rules)
        if len(evidence.frames) < rules.fewest_frames and not evidence.final:
            return []
        request = MatchRequest(evidence.frames, self._admission.question(now, rules), evidence.final)
        self._wait = _Wait(request, evidence, came)
        return [request]

    def _resume(self, answer: MatchResult | HistoryResult, now: Moment, rules: Rules) -> list[Action]:
        """Go on with an answer. One for an attempt that has ended meanwhile is ignored."""
        if not (wait := self._wait) or answer.request is not wait.request:
            return []
        self._wait = None
        if now.tick - wait.since > FRESH_S:  # too late to open
            return self._abort(Reason.OVERLOAD, now, rules)
        if isinstance(answer, HistoryResult):
            return self._check_for_replay(wait, answer.seen, now, rules)
        if answer.failed:
            return self._end_claim(Reason.ERROR, now, rules)
        if (verdict := answer.verdict) and verdict.person and self._policy.replay_guard:
            request = HistoryRequest(verdict.person, len(wait.evidence.frames))
            self._wait = wait._replace(request=request, match=verdict)
            return [request]
        return self._judged(wait.evidence, verdict, now, rules)

    def _check_for_replay(self, wait: _Wait, seen: Trace | None, now: Moment, rules: Rules) -> list[Action]:
        """A match stands unless its signal is, or may yet prove to be, a replay."""
        if seen is None or not (wait.match and wait.match.person):
            return self._decided(self.attempts.stop(Reason.STORE_ERROR), now, rules)
        frames, final = wait.evidence
        replay = replayed(frames, seen, final=final)
        credit = CreditFrames(wait.match.person, frames, fresh=replay is False)
        if replay:
            return [credit, *self._decided(self.attempts.stop(Reason.REPLAY), now, rules)]
        return [credit, *self._judged(wait.evidence, None if replay is None else wait.match, now, rules)]

    def _judged(self, evidence: Evidence, verdict: Verdict | None, now: Moment, rules: Rules) -> list[Action]:
        if not rules.current:  # they may have gone stale during the wait
            return self._decided(self.attempts.stop(Reason.STORE_ERROR), now, rules)
        actions = self._decided(self.attempts.judged(evidence, verdict), now, rules)
        return actions + self._candidate.end() if evidence.final else actions

    def _decided(self, decision: Decision | None, now: Moment, rules: Rules) -> list[Action]:
        if not decision or decision.repeated:  # one touch gets one answer
            return []
        claim, event = self._admission.claim, self._admission.decide(decision, now, rules)
        learns = event.event_type is EventType.GRANT and self._policy.adapt and self._policy.replay_guard
        self._candidate.decided(claim.id if claim and learns else None)
        self._recording = Record(event, now.tick)
        return [Decided(event, decision), self._recording]

    def _tick(self, now: Moment, rules: Rules) -> list[Action]:
        actions = self.latch.tick(now, rules)
        if self._wait and now.tick - self._wait.since > FRESH_S:
            actions += self._abort(Reason.OVERLOAD, now, rules)
        if self.attempts.open and now.tick > self._attempt_ends:
            actions += self._abort(Reason.TIMEOUT, now, rules)
        if self._admission.claim and now.tick > self._admission.claim_ends:
            actions += self._end_claim(Reason.TIMEOUT, now, rules)
        return actions

    def _abort(self, reason: Reason, now: Moment, rules: Rules) -> list[Action]:
        """Deny whoever is there. A badge that has no touch yet ends too, since it may have been held up."""
        self._queue.clear()
        actions = self._end_claim(reason, now, rules) + self._candidate.end()
        self.attempts.reset()
        self.attempt_start = -math.inf
        return actions + self.latch.stop(now) if reason is Reason.STOPPING else actions

    def _end_claim(self, reason: Reason, now: Moment, rules: Rules) -> list[Action]:
        """Deny the open attempt, or else the badge that is waiting for one."""
        self._wait = None
        unanswered = Decision(stopped=reason) if self._admission.claim else None
        return self._decided(self.attempts.stop(reason) or unanswered, now, rules)


def _number(badge: Badge) -> str | None:
    with suppress(ValueError):
        return badge_number(badge.text)
    return None
