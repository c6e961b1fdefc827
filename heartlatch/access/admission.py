"""From a badge and the decision on a heartbeat to a grant or a deny."""

from heartlatch.access.attempts import Decision
from heartlatch.access.events import Event, EventType, Moment, Reason, coarse
from heartlatch.access.lockout import Lockouts, Subject
from heartlatch.access.people import Person
from heartlatch.access.rules import Policy, Rules
from heartlatch.models.matcher import Question

_FAILURES = {Reason.NO_MATCH, Reason.REPLAY}
_BROKEN_OFF = {Reason.POOR_SIGNAL, Reason.TIMEOUT, Reason.INTERRUPTED}
_BEATS_THAT_COUNT = 3  # a matcher could have granted by then, so breaking off must not be a free try
_ADVICE = {
    Reason.REPLAY: "This signal was heard before. On a test door, set replay_guard = false.",
    Reason.STORE_ERROR: "The list of people is out of date or cannot be read. Check the store or the site.",
}


class Admission:
    """One door's grants and denies. A grant here moves no lock: the latch does that, once it is on record."""

    def __init__(self, door: str, policy: Policy, lockouts: Lockouts) -> None:
        self._door, self._policy, self._lockouts = door, policy, lockouts
        # Whose badge is waiting for a heartbeat, as they were when they showed it.
        self.claim: Person | None = None
        self.claim_ends = 0.0

    @property
    def listening(self) -> bool:
        """Whether a heartbeat would be judged now. It is not while the door waits for a badge."""
        return bool(self.claim) or self._policy.mode == "identify"

    def question(self, now: Moment, rules: Rules) -> Question:
        """What to ask the matcher: whether this is the badge's holder, or else who of those who may come in."""
        if self.claim:
            return Question(self.claim.id, self._policy.false_accept)
        return Question(None, self._policy.false_accept, rules.admissible(self._policy, now))

    def barrier(self, now: Moment, rules: Rules, claim: Person | None = None) -> Reason | None:
        """The reason why no heartbeat would be heard now, if there is one."""
        if rules.in_lockdown(self._door):
            return Reason.LOCKDOWN
        if any(self._lockouts.remaining(subject, now) > 0 for subject in self._subjects(claim)):
            return Reason.LOCKED_OUT
        return None

    def badge(self, holder: Person | None, now: Moment, rules: Rules) -> Event | None:
        """Take a badge as a claim, or deny it at once."""
        self.claim = None
        if not holder:
            return self._event(Reason.UNKNOWN_BADGE, Decision(), now)
        if reason := self.barrier(now, rules, holder) or rules.refusal(holder, self._policy, now):
            return self._event(reason, Decision(), now, claim=holder)
        self.claim, self.claim_ends = holder, now.tick + self._policy.badge_seconds
        return None

    def decide(self, decision: Decision, now: Moment, rules: Rules) -> Event:
        """Apply the rules to the decision on an attempt."""
        claim, self.claim = self.claim, None
        # A barrier hides the verdict, or someone who is locked out could go on trying heartbeats.
        if barrier := self.barrier(now, rules, claim):
            return self._event(barrier, decision, now, claim=claim)
        person = rules.people.get(decision.verdict.person or "")
        if person and (claim.id == person.id if claim else self._policy.mode == "identify"):
            withdrawn = claim and claim.badge != person.badge
            if refusal := Reason.UNKNOWN_BADGE if withdrawn else rules.refusal(person, self._policy, now):
                return self._event(refusal, decision, now, person=person)
            for subject in self._subjects(person):
                self._lockouts.clear(subject)
            return self._event(Reason.MATCH, decision, now, person=person)
        reason = Reason.NO_MATCH if decision.reason is Reason.MATCH else decision.reason
        if reason in _FAILURES or (reason in _BROKEN_OFF and decision.beats_heard >= _BEATS_THAT_COUNT):
            for subject in self._subjects(claim):
                self._lockouts.fail(subject, now)
        return self._event(reason, decision, now, claim=claim)

    def _subjects(self, claim: Person | None) -> list[Subject]:
        subjects = [Subject("door", self._door), *([Subject("person", claim.id)] if claim else [])]
        return subjects if self._policy.lockout else []

    def _event(
        self,
        reason: Reason,
        decision: Decision,
        now: Moment,
        *,
        person: Person | None = None,
        claim: Person | None = None,
    ) -> Event:
        return Event(
            EventType.GRANT if reason is Reason.MATCH else EventType.DENY,
            reason,
            now.wall,
            self._door,
            self._policy.sensor,
            person,
            claim,
            coarse(decision.seconds),
            detail=decision.verdict.detail if reason is Reason.POOR_SIGNAL else _ADVICE.get(reason),
        )
