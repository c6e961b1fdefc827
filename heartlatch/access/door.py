"""A whole door as a state machine. It does no I/O and reads no clock, so any runner can drive it.

One grant goes through it like this:

    Badge          the rules are checked, and the badge becomes a claim         admission.py
    Contact, Beat  an attempt gathers frames, and asks the matcher about them   attempts.py
    MatchResult    a match makes the door ask for that person's history
    HistoryResult  the frames are checked for a replay, and the rules again     replay.py, admission.py
    Recorded       the grant is durable, so the door unlocks                    latch.py

A door in "either" mode also starts at the second line, and a `Pin` takes the place of the three in the middle.
"""

import math
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from heartlatch.access.admission import Admission
from heartlatch.access.attempts import LIMIT_S, Attempts, Decision, Evidence
from heartlatch.access.events import Alarm, Event, Moment, Reason, timestamp
from heartlatch.access.latch import FRESH_S, Latch
from heartlatch.access.learning import LearningCandidate
from heartlatch.access.lockout import Lockouts, Subject
from heartlatch.access.messages import (
    Abort,
    Action,
    Badge,
    ClearLockout,
    CreditFrames,
    Decided,
    DoorState,
    Gap,
    HistoryRequest,
    HistoryResult,
    Input,
    MatchResult,
    OrderedInput,
    Pin,
    PrefetchHistory,
    Prompt,
    Record,
    Recorded,
    Show,
    SignalTime,
    Tick,
)
from heartlatch.access.people import badge_number
from heartlatch.access.replay import Trace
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
        self.name, self._policy, self._lockouts = name, policy, lockouts
        self.attempts, self.latch = Attempts(guarded=policy.replay_guard), Latch(name, policy)
        self.attempt_start = -math.inf  # in seconds of signal; an attempt is compared only with earlier beats
        self._admission, self._candidate = Admission(name, policy, lockouts), LearningCandidate()
        self._queue: deque[tuple[float, OrderedInput]] = deque()  # each with the tick at which it came
        self._wait: _Wait | None = None
        self._recording: Record | None = None  # the latest decision, until it is durable
        self._attempt_ends = 0.0
        self._lockout_ends = math.inf  # the tick at which to look at those that began here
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
        if not self._shown:
            return -math.inf
        return min(
            self.latch.due,
            self._lockout_ends,
            self._wait.since + FRESH_S if self._wait else math.inf,
            self._attempt_ends if self.attempts.open else math.inf,
            self._admission.claim_ends if self._admission.claim else math.inf,
        )

    def handle(self, message: Input, now: Moment, rules: Rules) -> list[Action]:
        """Take one input, and return what is to be done about it, in order."""
        match message:
            case Beat() | Contact() | Release() | SignalTime() | Gap() | Badge() | Pin():
                actions = self._enqueue(message, now, rules)
            case MatchResult() | HistoryResult():
                actions = self._resume(message, now, rules)
            case Tick():
                actions = self._tick(now, rules)
            case Abort(reason):
                actions = self._abort(reason, now, rules)
            case ClearLockout():
                self._lockouts.clear(Subject("door", self.name))
                actions = self._follow_lockouts(now, rules)
            case _:
                if isinstance(message, Recorded) and message.record is self._recording:
                    self._recording = None
                actions = self.latch.handle(message, now, rules)
        while self._queue and not self._wait:
            actions += self._take_next(now, rules)
        if (state := self.state(now, rules)) != self._shown:
            self._shown = state
            # First, since an action may be answered at once with a newer state.
            actions.insert(0, Show(state))
        return actions

    def state(self, now: Moment, rules: Rules) -> DoorState:
        """What an LED, a display or a dashboard should show."""
        latch = self.latch
        return {
            "prompt": self._prompt(now, rules),
            "lock": "unlocked" if latch.unlocked else "locked",
            "open": latch.open,
            "held_until": timestamp(latch.hold.until) if latch.hold else None,
            "lockdown": rules.in_lockdown(self.name),
            "alarms": sorted(latch.alarms),
        }

    def is_new_badge(self, text: str, now: Moment, rules: Rules) -> bool:
        """Whether a reader's text is a badge that nobody has, and cannot be meant as a PIN."""
        number = _number(text)
        return bool(number) and number not in rules.badges and not self._admission.wants_pin(now, rules)

    def _prompt(self, now: Moment, rules: Rules) -> Prompt:
        admission, latch = self._admission, self.latch
        if self.attempts.open and admission.listening:
            return Prompt.HOLD_STILL
        if admission.claim:
            return Prompt.PIN if admission.wants_pin(now, rules) else Prompt.TOUCH
        if self._recording and self._shown:  # no prompt flickers between a decision and its answer
            return self._shown["prompt"]
        if latch.answer or latch.hold:
            return latch.answer or Prompt.OPEN
        barrier = admission.barrier(now, rules)
        if barrier is Reason.LOCKED_OUT and self._policy.mode == "either":
            return Prompt.BADGE
        return Prompt(barrier or (Prompt.TOUCH if admission.listening else Prompt.BADGE))

    def _enqueue(self, message: OrderedInput, now: Moment, rules: Rules) -> list[Action]:
        if isinstance(message, Badge):
            (last, shown), number = self._last_badge, _number(message.text)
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
                return self._badge(message, came, now, rules)
            case Pin(text):
                return self._pin(text, came, now, rules)
            case Gap(at):
                self.attempts.gap(at)
                return []
            case SignalTime(at):
                evidence = self.attempts.advance(at)
            case Contact():
                self._admission.touched(came)
                evidence, actions = self.attempts.follow(message), self._begin(message.since, now)
            case Beat():
                evidence, actions = self.attempts.follow(message), self._candidate.add(message)
            case _:
                evidence = self.attempts.follow(message)
                actions = [] if evidence else self._candidate.end()  # with evidence, `_judged` ends it
        return actions + (self._ask_matcher(evidence, came, now, rules) if evidence else [])

    def _badge(self, badge: Badge, came: float, now: Moment, rules: Rules) -> list[Action]:
        number, admission = _number(badge.text), self._admission
        holder, claim = rules.badges.get(number), admission.claim
        if badge.keypad and admission.is_pin(badge.text, number, now, rules):
            return self._pin(badge.text, came, now, rules)
        if claim == (holder, number):
            return []
        actions = (
            self._end_claim(Reason.INTERRUPTED, now, rules) + self._follow_lockouts(now, rules)
            if claim
            else []
        )
        if denial := admission.badge(number, now, rules):
            return [*actions, Record(denial, now.tick), *self._alarms_for(denial, None, now, rules)]
        if (
            self.attempts.open
        ):  # the badge ends a touch without one, which has had its chance at an "either" door
            admission.count(Reason.INTERRUPTED, self.attempts.beats_judged, None, now)
            actions += self._follow_lockouts(now, rules)
        self.attempts.restart(badge.at, touching=badge.touching)
        if holder and self._policy.replay_guard:
            actions.append(PrefetchHistory(holder.id))  # while the person reaches for the sensor
        return actions + self._begin(badge.at, now)

    def _pin(self, text: str, came: float, now: Moment, rules: Rules) -> list[Action]:
        """A PIN ends the claim of a badge that may have one, and means nothing otherwise."""
        if not self._admission.wants_pin(now, rules):
            return []
        if not rules.current or came > self._admission.claim_ends:
            return self._end_claim(Reason.TIMEOUT if rules.current else Reason.STORE_ERROR, now, rules)
        self.attempts.stop(Reason.INTERRUPTED)
        return self._decided(Decision(), now, rules, text)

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
        replay = self.attempts.is_replay(wait.evidence, seen)
        credit = CreditFrames(wait.match.person, wait.evidence.frames, fresh=replay is False)
        if replay:
            return [credit, *self._decided(self.attempts.stop(Reason.REPLAY), now, rules)]
        return [credit, *self._judged(wait.evidence, None if replay is None else wait.match, now, rules)]

    def _judged(self, evidence: Evidence, verdict: Verdict | None, now: Moment, rules: Rules) -> list[Action]:
        if not rules.current:  # they may have gone stale during the wait
            return self._decided(self.attempts.stop(Reason.STORE_ERROR), now, rules)
        actions = self._decided(self.attempts.judged(evidence, verdict), now, rules)
        return actions + self._candidate.end() if evidence.final else actions

    def _decided(
        self, decision: Decision | None, now: Moment, rules: Rules, pin: str | None = None
    ) -> list[Action]:
        if not decision or decision.repeated:  # one touch gets one answer
            return []
        claim = self._admission.claim
        was_free = self._admission.delay(now, claim) <= 0
        event = self._admission.decide(decision, now, rules, pin)
        learns = event.reason is Reason.MATCH and self._policy.adapt and self._policy.replay_guard
        self._candidate.decided(claim.holder.id if claim and learns else None)
        actions: list[Action] = [Decided(event, decision)]
        if not self._admission.repeats_refusal(event):  # a badge and its touch get one denial
            self._recording = Record(event, now.tick)
            actions.append(self._recording)
        delay = self._admission.delay(now, claim) if was_free else None
        return actions + self._alarms_for(event, delay, now, rules)

    def _alarms_for(self, event: Event, delay: float | None, now: Moment, rules: Rules) -> list[Action]:
        """Raise the alarm for a lost badge, or for the `delay` that an attempt has started."""
        holder = event.claim or event.person
        if event.reason is Reason.LOST_BADGE:
            return self.latch.alert(
                Alarm.LOST_BADGE, now, holder, "A badge that was reported lost was tried."
            )
        if not delay or delay < 0:
            return []
        length = f"for {delay:.0f} s" if delay < math.inf else "until an operator clears it"
        detail = f"{'The badge' if holder else 'A touch without a badge'} is locked out {length}."
        return self.latch.alert(Alarm.LOCKED_OUT, now, holder, detail) + self._follow_lockouts(now, rules)

    def _follow_lockouts(self, now: Moment, rules: Rules) -> list[Action]:
        """The alarm stands for as long as any lockout that began here, also after a restart."""
        self._lockouts.follow(rules.people)
        if (left := self._lockouts.remaining_at(self.name, now)) <= 0:
            self._lockout_ends = math.inf
            return self.latch.clear(Alarm.LOCKED_OUT, now)
        own = self._admission.delay(now, None)  # whose end changes the prompt
        self._lockout_ends = now.tick + (own if own > 0 else left)
        if Alarm.LOCKED_OUT in self.latch.alarms:
            return []
        return self.latch.alert(Alarm.LOCKED_OUT, now, None, "There were too many failures in a row.")

    def _tick(self, now: Moment, rules: Rules) -> list[Action]:
        actions = self.latch.tick(now, rules) + self._follow_lockouts(now, rules)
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
        unanswered = self.attempts.untouched(reason) if self._admission.claim else None
        return self._decided(self.attempts.stop(reason) or unanswered, now, rules)


def _number(text: str) -> str:
    """A badge's number, or nothing if the text is none."""
    with suppress(ValueError):
        return badge_number(text)
    return ""
