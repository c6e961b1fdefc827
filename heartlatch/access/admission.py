"""From a badge, and a PIN or the decision on a heartbeat, to a grant or a deny."""

from typing import NamedTuple

from heartlatch.access.attempts import Decision
from heartlatch.access.events import Event, EventType, Moment, Reason, coarse
from heartlatch.access.lockout import Lockouts, Subject, badge_subject
from heartlatch.access.people import Person
from heartlatch.access.pins import pin_matches
from heartlatch.access.rules import Policy, Rules
from heartlatch.ecg.watermark import WATERMARKED
from heartlatch.models.matcher import Question

_FAILURES = {Reason.NO_MATCH, Reason.REPLAY, Reason.WRONG_PIN}
_BROKEN_OFF = {Reason.POOR_SIGNAL, Reason.TIMEOUT, Reason.INTERRUPTED}
_BEATS_THAT_COUNT = 3  # a matcher could have granted by then, so breaking off must not be a free try
_ABOUT_THE_SIGNAL = {Reason.POOR_SIGNAL, Reason.NO_MATCH, Reason.TIMEOUT}  # which its flaws may explain
_ON_A_TEST_DOOR = "On a test door, set replay_guard = false."
_ADVICE = {
    Reason.REPLAY: f"This signal was heard before. {_ON_A_TEST_DOOR}",
    Reason.STORE_ERROR: "The list of people is out of date or cannot be read. Check the store or the site.",
    Reason.NOT_ENROLLED: "This person has no heartbeat enrolled, and no PIN that this door takes now.",
}


class Claim(NamedTuple):
    """A badge that was shown, and its holder as they were then."""

    holder: Person
    number: str


class Admission:
    """One door's grants and denies. A grant here moves no lock: the latch does that, once it is on record."""

    def __init__(self, door: str, policy: Policy, lockouts: Lockouts) -> None:
        self._door, self._policy, self._lockouts = door, policy, lockouts
        self.claim: Claim | None = None  # which is waiting for a heartbeat or a PIN
        self.claim_ends = 0.0  # the tick until which the last badge, taken or refused, waits for its touch
        self._refusal: Event | None = None  # of the last badge, until the touch that goes with it has ended

    @property
    def listening(self) -> bool:
        """Whether a heartbeat would be judged now. It is not while the door waits for a badge."""
        return bool(self.claim) or self._policy.mode != "verify"

    def wants_pin(self, now: Moment, rules: Rules) -> bool:
        """Whether a badge is waiting whose holder may key in a PIN here."""
        return bool(self.claim and rules.takes_pin(self.claim.holder, self._policy, now))

    def is_pin(self, text: str, number: str, now: Moment, rules: Rules) -> bool:
        """Whether a keypad's text, which would be this badge number, is meant as a PIN.

        Another badge's number is tried as one too, and counts as a wrong guess if it is not the PIN.
        """
        if not (self.claim and self.wants_pin(now, rules)) or number == self.claim.number:
            return False
        if number not in rules.badges or pin_matches(text, self.claim.holder.pin_hash or ""):
            return True
        self.count(Reason.WRONG_PIN, 0, self.claim, now)
        return False

    def question(self, now: Moment, rules: Rules) -> Question:
        """What to ask the matcher."""
        return rules.question(self._policy, now, self.claim.holder.id if self.claim else None)

    def barrier(self, now: Moment, rules: Rules, claim: Claim | None = None) -> Reason | None:
        """The reason why no heartbeat and no PIN would be heard now, if there is one."""
        if rules.in_lockdown(self._door):
            return Reason.LOCKDOWN
        return Reason.LOCKED_OUT if self.delay(now, claim) > 0 else None

    def delay(self, now: Moment, claim: Claim | None) -> float:
        """The seconds for which this badge, or else a touch without one, is locked out."""
        return self._lockouts.remaining(subject, now) if (subject := self._subject(claim)) else 0.0

    def badge(self, number: str, now: Moment, rules: Rules) -> Event | None:
        """Take a badge as a claim, or deny it at once."""
        claim = Claim(holder, number) if (holder := rules.badges.get(number)) else None
        reason = self._obstacle(claim, now, rules) if claim else Reason.UNKNOWN_BADGE
        self._refusal = self._event(reason, Decision(), now, claim) if reason else None
        self.claim, self.claim_ends = None if reason else claim, now.tick + self._policy.badge_seconds
        return self._refusal

    def touched(self, tick: float) -> None:
        """A touch has begun. If it is too late for the last badge, it has nothing to do with its refusal."""
        if tick > self.claim_ends:
            self._refusal = None

    def repeats_refusal(self, event: Event) -> bool:
        """Whether the event of a touch says no more than the refusal of the badge before it has said."""
        refusal, self._refusal = self._refusal, None
        if not refusal or event.reason not in {Reason.NO_BADGE, refusal.reason}:
            return False
        return not event.person or event.person == refusal.claim

    def decide(self, decision: Decision, now: Moment, rules: Rules, pin: str | None = None) -> Event:
        """Apply the rules to the decision on an attempt, or to the PIN that has ended it."""
        claim, self.claim = self.claim, None
        # A barrier hides the verdict, or someone who is locked out could go on trying.
        if barrier := self.barrier(now, rules, claim):
            return self._event(barrier, decision, now, claim)
        if person := self._proven(decision, claim, pin, now, rules):
            refusal = (claim and _withdrawn(claim.number, person)) or rules.refusal(person, self._policy, now)
            if not refusal:
                self._lockouts.clear(Subject("door", self._door))
                self._lockouts.clear(self._subject(claim) or Subject("door", self._door))
            return self._event(
                refusal or (Reason.MATCH if pin is None else Reason.PIN), decision, now, claim, person
            )
        reason = Reason.NO_MATCH if decision.reason is Reason.MATCH else decision.reason
        reason = reason if pin is None else Reason.WRONG_PIN
        self.count(reason, decision.beats_judged, claim, now)
        inconclusive = reason is Reason.NO_MATCH and not claim and self._policy.mode == "either"
        return self._event(Reason.NO_BADGE if inconclusive else reason, decision, now, claim)

    def count(self, reason: Reason, beats: int, claim: Claim | None, now: Moment) -> None:
        """Count an attempt that has ended for this reason toward a lockout, if it was a failure."""
        failed = reason in _FAILURES or (reason in _BROKEN_OFF and beats >= _BEATS_THAT_COUNT)
        if failed and (subject := self._subject(claim)):
            self._lockouts.fail(subject, now, self._door)

    def _obstacle(self, claim: Claim, now: Moment, rules: Rules) -> Reason | None:
        """The reason why a known badge is refused at once, if there is one."""
        return (
            _withdrawn(claim.number, claim.holder)
            or self.barrier(now, rules, claim)
            or rules.refusal(claim.holder, self._policy, now)
        )

    def _proven(
        self, decision: Decision, claim: Claim | None, pin: str | None, now: Moment, rules: Rules
    ) -> Person | None:
        """The person, as they are now, who has shown all that this door asks for."""
        if not claim:
            return None if self._policy.mode == "verify" else rules.people.get(decision.verdict.person or "")
        if not (person := rules.people.get(claim.holder.id)):
            return None
        if pin is None:
            return person if decision.verdict.person == person.id else None
        right = rules.takes_pin(person, self._policy, now) and pin_matches(pin, person.pin_hash or "")
        return person if right else None

    def _subject(self, claim: Claim | None) -> Subject | None:
        """What a failure counts against: the badge, or else the door if that judges touches without one."""
        if not self._policy.lockout or not (claim or self._policy.mode != "verify"):
            return None
        return badge_subject(*claim) if claim else Subject("door", self._door)

    def _event(
        self,
        reason: Reason,
        decision: Decision,
        now: Moment,
        claim: Claim | None = None,
        person: Person | None = None,
    ) -> Event:
        return Event(
            EventType.GRANT if reason in {Reason.MATCH, Reason.PIN} else EventType.DENY,
            reason,
            now.wall,
            self._door,
            self._policy.sensor,
            person,
            claim.holder if claim and not person else None,
            coarse(decision.seconds),
            detail=_detail(reason, decision.verdict.detail),
            badge=claim.number if claim else None,
        )


def _withdrawn(number: str, person: Person) -> Reason | None:
    if number in person.numbers:
        return None
    return Reason.LOST_BADGE if number in person.lost_numbers else Reason.UNKNOWN_BADGE


def _detail(reason: Reason, of_the_signal: str | None) -> str | None:
    """What an event says beside its reason."""
    if reason is Reason.REPLAY and of_the_signal == WATERMARKED:
        return f"{WATERMARKED} {_ON_A_TEST_DOOR}"
    return of_the_signal if reason in _ABOUT_THE_SIGNAL else _ADVICE.get(reason)
