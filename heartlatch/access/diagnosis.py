"""What the beats of a touch that did not match say about who it was, and about their grip.

A score is a log likelihood ratio, in nats. The limits here were chosen on two of Heartprint's four folds, and
`benchmarks/conclusions.py` measures them on other people. They decide nothing at a door.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from heartlatch.access.attempts import Decision
from heartlatch.access.conclusions import (
    BY_REASON,
    CHECK_FIRST,
    FLAW_BY_ADVICE,
    Cause,
    Conclusion,
    Names,
    Wording,
    conclude,
    wording_of_flaw,
)
from heartlatch.access.events import Event, Reason
from heartlatch.ecg.quality import Flaw
from heartlatch.models.enrolment import Enrolment
from heartlatch.models.learned.gallery import LEAD
from heartlatch.models.matcher import Gallery

FEWEST_BEATS = 5  # from which anything is said about who it was
MOST_SPOILT = 0.25  # the share of a touch's beats that may have a flaw; a steady grip seldom spoils any
MOST_SCATTER = 0.3  # of a beat's power, around the touch's mean; 19 steady touches in 20 stay under it
LIKELY = 1.0  # about one stranger in 100 reaches this score against a given person
UNLIKELY = -2.5  # four strangers in five stay under this score against a given person
UNLIKELY_ALONE = 0.0  # if the best of all scores is lower, a stranger is likelier than anyone enrolled

_OF_THE_MATCHER = {Reason.NO_MATCH, Reason.POOR_SIGNAL, Reason.NO_BADGE}  # the last one at an "either" door

_NO_ENROLMENT = "Do not add an enrolment on the strength of this touch."
_BADGE_HELPS = "At this door, anyone who has a badge can show it before they touch."
_ANOTHER_HOLDER = Wording(
    Cause.SOMEONE_ELSE,
    "Probably someone else",
    "The beats were usable, and unlike those that {name} enrolled. Now and then a person's own beats differ this much.",
    f"Ask {{name}} whether it was them, and whether they still have their badge. {_NO_ENROLMENT}",
    ("person", "audit"),
)
_STRANGER = Wording(
    Cause.SOMEONE_ELSE,
    "Probably someone who is not enrolled",
    "The beats were usable, and unlike those of everyone who is enrolled.",
    f"Find out who was at the door. {_NO_ENROLMENT}",
    ("audit",),
)
_JUST_SHORT = Wording(
    Cause.JUST_SHORT,
    "Probably {name}, but just short of a match",
    "The beats were usable and like theirs, but not close enough for this door. A heartbeat varies from day to day.",
    f"{CHECK_FIRST} Then add an enrolment, so that the door knows more of their days.",
    ("enrol", "person"),
)
_TOO_ALIKE = Wording(
    Cause.TOO_ALIKE,
    "{name} and {other} are too alike",
    "The beats fit both of them, and without a badge a door does not guess.",
    "If one person is enrolled under both names, erase one. Otherwise both need a badge, and a door that takes it.",
    ("person",),
    "doors.{door}.mode",
)
_MISTAKEN = Wording(
    Cause.SOMEONE_ELSE,
    "Probably {other}, and not {name}",
    "The beats matched those that {other} enrolled.",
    "Check who is holding the sensor. If it is {name}, the wrong person may be enrolled as {other}.",
    ("person",),
)
_IN_BETWEEN = Wording(
    Cause.UNKNOWN,
    "There is no telling who this was",
    "The beats were usable, but they fit a stranger about as well as an enrolled person on a bad day.",
    f"Ask them to try again, with a light and steady grip. {_NO_ENROLMENT}",
    ("audit",),
)
_INCONSISTENT = _IN_BETWEEN._replace(
    story="The touch as a whole was close enough, but some of its beats were not. A grip may have shifted, "
    "or the sensor may have changed hands."
)
_UNSCORED = _IN_BETWEEN._replace(
    story="The heartbeat did not match, and there is no score to say by how much."
)


@dataclass(frozen=True)
class Diagnosis:
    """A touch that the matcher has judged, beside everyone who is enrolled now."""

    decision: Decision
    gallery: Gallery
    expected: str | None  # the id of the badge's holder, or of the person who is trying a touch
    alone: bool  # whether the matcher searched everyone, with no badge to go by

    @cached_property
    def subject(self) -> str | None:
        """The person who is expected or else, if the signal is good enough to say, the closest one."""
        return self.expected or (None if self._bad_signal else self._closest)

    def conclusion(self, names: Names, door: str | None) -> Conclusion:
        """Say why the touch was not taken for the subject's."""
        if other := self.decision.verdict.person:
            fits = self._score_of(self.subject) >= self._score_of(other) - LEAD
            return (_TOO_ALIKE if fits else _MISTAKEN).about([self.subject, other], names, door)
        if self._bad_signal:
            return self._bad_signal.about([self.expected], names, door)
        if twin := self._twin():
            return _TOO_ALIKE.about([self.subject, twin], names, door)
        wording = self._by_score()
        return wording.about([self.subject if wording is _JUST_SHORT else self.expected], names, door)

    @cached_property
    def _bad_signal(self) -> Wording | None:
        """What was wrong with the signal, if it was too poor to say who this was."""
        verdict, frames, flaws = self.decision.verdict, self.decision.frames, self.decision.flaws
        if flaw := FLAW_BY_ADVICE.get(verdict.detail):
            return wording_of_flaw(flaw)
        if flaws.total() > MOST_SPOILT * (flaws.total() + len(frames)):
            return wording_of_flaw(flaws.most_common(1)[0][0])
        if verdict.reason == "poor_signal" or len(frames) < FEWEST_BEATS:
            return BY_REASON[Reason.POOR_SIGNAL]
        scattered = np.median(Enrolment(frames, "").errors) > MOST_SCATTER
        return wording_of_flaw(Flaw.NOISE) if scattered else None

    def _twin(self) -> str | None:
        """Someone who keeps a door without badges from admitting the subject, whom the beats do fit."""
        subject, threshold = self.subject, self.decision.verdict.threshold
        if (
            not (self.alone and subject)
            or threshold is None
            or self._score_of(subject) < self._likely_among_all
        ):
            return None
        if self._score_of(subject) >= threshold and not self._leads:
            return self._rival
        return max(self.gallery.lookalikes(subject), key=self._score_of, default=None)

    def _by_score(self) -> Wording:
        score, threshold = self.decision.verdict.score, self.decision.verdict.threshold
        if score is None or threshold is None or self.subject not in self._scores:
            return _UNSCORED
        if score >= threshold:
            return _INCONSISTENT
        if score < (UNLIKELY_ALONE if self.alone else UNLIKELY):
            return _STRANGER if self.alone else _ANOTHER_HOLDER
        if self.alone:
            likely = score >= self._likely_among_all and self._leads
        else:  # a colleague who has borrowed the badge must not be enrolled under its holder's name
            likely = score >= LIKELY and self._score_of(self._rival) < max(score, self._likely_among_all)
        return _JUST_SHORT if likely else _IN_BETWEEN

    def _score_of(self, person_id: str | None) -> float:
        return self._scores.get(person_id or "", -math.inf)

    @property
    def _leads(self) -> bool:
        """Whether the subject is clearly closer than anyone else."""
        return self._score_of(self.subject) > self._score_of(self._rival) + LEAD

    @cached_property
    def _scores(self) -> dict[str, float]:
        return self.gallery.scores(self.decision.frames)

    @property
    def _closest(self) -> str | None:
        return max(self._scores, key=self._score_of, default=None)

    @cached_property
    def _rival(self) -> str | None:
        """The closest person other than the subject."""
        return max(self._scores.keys() - {self.subject}, key=self._score_of, default=None)

    @property
    def _likely_among_all(self) -> float:
        """The more people are searched, the higher a stranger's best score is by chance."""
        return LIKELY + math.log(len(self._scores) or 1)


def diagnose(
    event: Event, decision: Decision, gallery: Gallery, names: Names
) -> tuple[Conclusion, str | None]:
    """The conclusion on a denial whose beats are at hand, and the id of the person to compare them with.

    The beats have a say only if it was the matcher that refused them.
    """
    person = event.person or event.claim
    expected = person.id if person else None
    if event.reason not in _OF_THE_MATCHER or decision.stopped or decision.verdict.person:
        return conclude(event.payload(), names), expected
    diagnosis = Diagnosis(decision, gallery, expected, alone=not person)
    conclusion = diagnosis.conclusion(names, event.door)
    if event.reason is Reason.NO_BADGE:  # this door takes a badge too, which needs less of a heartbeat
        conclusion["step"], conclusion["setting"] = f"{conclusion['step']} {_BADGE_HELPS}", None
    return conclusion, diagnosis.subject
