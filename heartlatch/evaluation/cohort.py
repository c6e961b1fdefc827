"""People measured together: heard, enrolled and judged by the very functions that a door uses."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from heartlatch.access.playback import TrackedRecording, enrol_on, track_recording
from heartlatch.errors import EnrolmentError, RecordingError
from heartlatch.evaluation.protocols import Excerpt, Participant
from heartlatch.evaluation.scoring import Scored
from heartlatch.models.enrolment import Enrolment
from heartlatch.models.matcher import Gallery, Matcher, Question, Template
from heartlatch.workers import Workers

NOT_ENROLLED = "not_enrolled"


@dataclass(slots=True)
class Heard:
    """What the tracker and the enrolment made of one person's recordings."""

    name: str
    enrolments: list[Enrolment] = field(default_factory=list)
    probes: list[TrackedRecording] = field(default_factory=list)
    refusal: str | None = None  # why a visit made no enrolment
    unreadable: list[str] = field(default_factory=list)

    def sitting(self, excerpt: Excerpt) -> TrackedRecording:
        """A recording that cannot be read is noted, and counts as one with no heartbeat in it."""
        try:
            recording = excerpt.read()
        except RecordingError as error:
            self.unreadable.append(str(error))
            return TrackedRecording([], 0.0, None)
        return track_recording(recording.samples, recording.rate)


def hear_people(people: Sequence[Participant], workers: Workers) -> list[Heard]:
    """Hear everyone's recordings, and enrol them. At least two people must enrol."""
    heard = workers.map("hearing people", _hear_person, people)
    if sum(bool(person.enrolments) for person in heard) < 2:
        causes = [error for person in heard for error in person.unreadable]
        causes += [f"{person.name}: {person.refusal}" for person in heard if person.refusal]
        raise EnrolmentError(" ".join(["Fewer than two people could be enrolled.", *causes[:1]]))
    return heard


def _hear_person(participant: Participant) -> Heard:
    heard = Heard(participant.name, refusal=None if any(participant.visits) else "There is no recording.")
    for visit in filter(None, participant.visits):
        try:
            heard.enrolments.append(enrol_on(map(heard.sitting, visit), "file"))
        except EnrolmentError as error:
            heard.refusal = str(error)
    heard.probes = list(map(heard.sitting, participant.probes))
    return heard


class Attempt(NamedTuple):
    """One probe at one door."""

    person: str
    claim: str | None
    member: bool  # whether the door should have let them in
    reason: str
    granted_as: str | None = None
    seconds: float = 0.0
    compared: bool = False  # whether any beat reached the matcher

    @property
    def admitted(self) -> bool:
        """Whether they were let in under their own name."""
        return self.granted_as == self.person


@dataclass(frozen=True, slots=True)
class Trial:
    """Some probes at a door that has some members. It carries all that a worker process needs."""

    matcher: Matcher
    members: Mapping[str, Template | None]  # None for someone who failed to enrol
    probes: Sequence[tuple[str, TrackedRecording]]
    claims: Sequence[str | None] = (None,)

    def scores(self) -> list[Scored]:
        """Each probe's scores, over the whole recording."""
        gallery = self.matcher.gallery(self._templates)
        return [(person, gallery.scores(sitting.frames) or None) for person, sitting in self.probes]

    def attempts(self) -> list[Attempt]:
        """The first attempt of each probe under each claim."""
        gallery = self.matcher.gallery(self._templates)
        return [self._attempt(gallery, *probe, claim) for probe in self.probes for claim in self.claims]

    def _attempt(
        self, gallery: Gallery, person: str, sitting: TrackedRecording, claim: str | None
    ) -> Attempt:
        member = person == claim if claim else person in self.members
        if claim and self.members[claim] is None:
            return Attempt(person, claim, member, NOT_ENROLLED)
        decision = sitting.decision(gallery, Question(claim))
        verdict, compared = decision.verdict, bool(decision.frames)
        return Attempt(person, claim, member, verdict.reason, verdict.person, decision.seconds, compared)

    @property
    def _templates(self) -> dict[str, Template]:
        return {name: template for name, template in self.members.items() if template is not None}


@dataclass(frozen=True, slots=True)
class Cohort:
    """The people who are measured with one matcher, and so can meet in a gallery."""

    matcher: Matcher
    templates: Mapping[str, Template | None]
    probes: Mapping[str, Sequence[TrackedRecording]]

    @classmethod
    def of(cls, matcher: Matcher, people: Sequence[Heard]) -> Self:
        """Derive everyone's template."""
        templates = {one.name: matcher.template(one.enrolments) if one.enrolments else None for one in people}
        return cls(matcher, templates, {one.name: one.probes for one in people})

    @property
    def names(self) -> list[str]:
        """Everyone, enrolled or not."""
        return list(self.templates)

    def trial(
        self,
        members: Iterable[str],
        visitors: Iterable[str],
        *,
        claims: Sequence[str | None] = (None,),
        which: slice = slice(None),
    ) -> Trial:
        """The visitors' probes, or a slice of each one's, at a door with these members."""
        probes = [(name, sitting) for name in visitors for sitting in self.probes[name][which]]
        return Trial(self.matcher, {name: self.templates[name] for name in members}, probes, claims)


def attempts_of(trials: Sequence[Trial], description: str, workers: Workers) -> list[Attempt]:
    """Every attempt of these trials."""
    return [attempt for attempts in workers.map(description, Trial.attempts, trials) for attempt in attempts]


def scores_of(cohorts: Sequence[Cohort], workers: Workers) -> list[Scored]:
    """Score every probe against everyone in its cohort."""
    trials = [cohort.trial(cohort.names, cohort.names) for cohort in cohorts]
    return [probe for probes in workers.map("scores", Trial.scores, trials) for probe in probes]
