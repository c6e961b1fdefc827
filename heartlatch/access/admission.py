"""From a badge and a heartbeat to a grant or a deny."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from heartlatch.access.attempts import Decision
from heartlatch.access.events import Event, Moment, coarse
from heartlatch.access.latch import Latch
from heartlatch.access.lockout import Lockouts, Subject
from heartlatch.access.people import Person
from heartlatch.access.rules import Calendar, Policy, refusal
from heartlatch.models.matcher import Question, Verdict

_BARRIERS = {"lockdown", "locked_out"}
_BROKEN_OFF = {"poor_signal", "timeout", "interrupted"}
_LOOKS_THAT_COUNT = 3  # a matcher could have granted by then, so breaking off must not be a free try


@dataclass(slots=True)
class Admission:
    """One door's decisions. A grant here moves no lock: the latch does that, once it is on record."""

    latch: Latch
    calendar: Callable[[], Calendar]
    lockouts: Lockouts
    ambiguous: Callable[[], Container[str]] = frozenset
    claim: Person | None = None  # whose badge is waiting for a heartbeat, as they were when they showed it
    claim_ends: float = 0.0

    @property
    def policy(self) -> Policy:
        """The door's."""
        return self.latch.policy

    @property
    def question(self) -> Question | None:
        """What to ask the matcher, or None while the door waits for a badge."""
        if self.policy.mode == "verify" and not self.claim:
            return None
        return Question(self.claim.id if self.claim else None, self.policy.false_accept)

    def barrier(self, now: Moment, claim: Person | None = None) -> str | None:
        """The reason why no heartbeat would be heard now, if there is one."""
        if self.latch.lockdown:
            return "lockdown"
        if any(self.lockouts.remaining(subject, now) > 0 for subject in self._subjects(claim)):
            return "locked_out"
        return None

    def badge(self, holder: Person | None, now: Moment) -> Event | None:
        """Take a badge as a claim, or deny it at once."""
        self.claim = None
        if not holder:
            return self._event("unknown_badge", Decision(Verdict("no_match")), None, now)
        if reason := self.barrier(now, holder) or self._refusal(holder, now):
            return self._event(reason, Decision(Verdict("no_match")), holder, now)
        self.claim, self.claim_ends = holder, now.tick + self.policy.badge_seconds
        return None

    def decide(self, decision: Decision, person: Person | None, now: Moment) -> Event:
        """Apply the rules to an attempt. `person` is whom its verdict names, as the store has them now."""
        claim, self.claim = self.claim, None
        if barrier := self.barrier(now, claim):  # says nothing of the heartbeat, or it would be a free try
            return self._event(barrier, decision, claim, now)
        reason = decision.verdict.reason
        if (
            reason == "match"
            and person
            and (claim.id == person.id if claim else self.policy.mode == "identify")
        ):
            withdrawn = claim and claim.badge != person.badge
            if refused := "unknown_badge" if withdrawn else self._refusal(person, now):
                return self._event(refused, decision, person, now)
            for subject in self._subjects(person):
                self.lockouts.clear(subject)
            return self._event("match", decision, person, now)
        reason = "no_match" if reason == "match" else reason
        broken_off = reason in _BROKEN_OFF and decision.looks >= _LOOKS_THAT_COUNT
        if broken_off or reason in {"no_match", "replay"}:
            for subject in self._subjects(claim):
                self.lockouts.fail(subject, now)
        return self._event(reason, decision, claim, now)

    def _refusal(self, person: Person, now: Moment) -> str | None:
        return refusal(person, self.policy, self.calendar(), now, self.ambiguous())

    def _subjects(self, claim: Person | None) -> list[Subject]:
        subjects = [Subject("door", self.latch.door), *([Subject("person", claim.id)] if claim else [])]
        return subjects if self.policy.lockout else []

    def _event(self, reason: str, decision: Decision, person: Person | None, now: Moment) -> Event:
        confirmed = reason not in _BARRIERS and person and person.id == decision.verdict.person
        return Event(
            "grant" if reason == "match" else "deny",
            reason,
            now.wall,
            self.latch.door,
            self.policy.sensor,
            person=person if confirmed else None,
            claim=None if confirmed else person,
            seconds=coarse(decision.seconds),
            detail=decision.verdict.detail if reason == decision.verdict.reason else None,
        )
