"""Track, enrol and probe a group of people, with the same functions that a door uses."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from heartlatch.access.attempts import Decision
from heartlatch.access.playback import TrackedRecording, decisions, enrol_on, track_recording
from heartlatch.errors import EnrolmentError, RecordingError
from heartlatch.evaluation.protocols import Excerpt, Participant
from heartlatch.evaluation.scoring import Scored
from heartlatch.models.enrolment import Enrolment
from heartlatch.models.matcher import Matcher, Question, Template
from heartlatch.workers import Workers

NOT_ENROLLED = "not_enrolled"


@dataclass(slots=True)
class TrackedPerson:
    """One person's enrolments and tracked probes."""

    name: str
    enrolments: list[Enrolment] = field(default_factory=list)
    probes: list[TrackedRecording] = field(default_factory=list)
    refusal: str | None = None  # why the enrolment of a visit was refused
    unreadable: list[str] = field(default_factory=list)

    def track(self, excerpt: Excerpt) -> TrackedRecording:
        """Track a recording. If it cannot be read, note the error and count it as having no heartbeat."""
        try:
            recording = excerpt.read()
        except RecordingError as error:
            self.unreadable.append(str(error))
            return TrackedRecording([], 0.0, None)
        return track_recording(recording.samples, recording.rate)


def enrol_people(people: Sequence[Participant], workers: Workers) -> list[TrackedPerson]:
    """Track everyone's recordings and enrol them. It is an error if fewer than two people enrol."""
    tracked = workers.map("enrolling", _enrol_person, people)
    if sum(bool(person.enrolments) for person in tracked) < 2:
        causes = [error for person in tracked for error in person.unreadable]
        causes += [f"{person.name}: {person.refusal}" for person in tracked if person.refusal]
        raise EnrolmentError(" ".join(["Fewer than two people could be enrolled.", *causes[:1]]))
    return tracked


def _enrol_person(participant: Participant) -> TrackedPerson:
    person = TrackedPerson(
        participant.name, refusal=None if any(participant.visits) else "There is no recording."
    )
    for visit in filter(None, participant.visits):
        try:
            person.enrolments.append(enrol_on(map(person.track, visit), "file"))
        except EnrolmentError as error:
            person.refusal = str(error)
    person.probes = list(map(person.track, participant.probes))
    return person


class ProbeResult(NamedTuple):
    """The first attempt of one probe at one door."""

    person: str
    claim: str | None
    member: bool  # whether the door should have let them in
    reason: str
    granted_as: str | None = None
    seconds: float = 0.0
    compared: bool = False  # whether any beat reached the matcher

    @property
    def admitted(self) -> bool:
        """Whether the person was let in under their own name."""
        return self.granted_as == self.person


@dataclass(frozen=True, slots=True)
class ProbeRun:
    """Probes to try at a door with certain members. This is one item of work for a process."""

    matcher: Matcher
    members: Mapping[str, Template | None]  # None for someone who failed to enrol
    probes: Sequence[tuple[str, TrackedRecording]]
    claims: Sequence[str | None] = (None,)

    def scores(self) -> list[dict[str, float]]:
        """Score each whole probe against every member."""
        return self.matcher.gallery(self._templates).scores_each(
            [tracked.frames for _, tracked in self.probes]
        )

    def attempts(self) -> list[ProbeResult]:
        """Try each probe under each claim. A claim of None is a door that takes no badge."""
        trials = [(person, tracked, claim) for person, tracked in self.probes for claim in self.claims]
        gallery = self.matcher.gallery(self._templates)
        ended = decisions(gallery, [(tracked, Question(claim)) for _, tracked, claim in trials])
        return [
            self._result(person, claim, one) for (person, _, claim), one in zip(trials, ended, strict=True)
        ]

    def _result(self, person: str, claim: str | None, decision: Decision) -> ProbeResult:
        member = person == claim if claim else person in self.members
        if claim and self.members[claim] is None:
            return ProbeResult(person, claim, member, NOT_ENROLLED)
        verdict, compared = decision.verdict, bool(decision.frames)
        return ProbeResult(person, claim, member, verdict.reason, verdict.person, decision.seconds, compared)

    @property
    def _templates(self) -> dict[str, Template]:
        return {name: template for name, template in self.members.items() if template is not None}


@dataclass(frozen=True, slots=True)
class Cohort:
    """The people who are measured with one matcher, and who can therefore share a gallery."""

    matcher: Matcher
    templates: Mapping[str, Template | None]
    probes: Mapping[str, Sequence[TrackedRecording]]

    @classmethod
    def of(cls, matcher: Matcher, people: Sequence[TrackedPerson]) -> Self:
        """Derive everyone's template."""
        templates = {one.name: matcher.template(one.enrolments) if one.enrolments else None for one in people}
        return cls(matcher, templates, {one.name: one.probes for one in people})

    @property
    def names(self) -> list[str]:
        """Everyone's name, including those who failed to enrol."""
        return list(self.templates)

    def without(self, name: str) -> list[str]:
        """Everyone else's name."""
        return [other for other in self.templates if other != name]

    def probe_run(
        self,
        members: Iterable[str],
        visitors: Iterable[str],
        *,
        claims: Sequence[str | None] = (None,),
        which: slice = slice(None),
    ) -> ProbeRun:
        """Prepare the visitors' probes for a door with these members. `which` selects among each one's probes."""
        probes = [(name, tracked) for name in visitors for tracked in self.probes[name][which]]
        return ProbeRun(self.matcher, {name: self.templates[name] for name in members}, probes, claims)


def attempts_of(runs: Sequence[ProbeRun], description: str, workers: Workers) -> list[ProbeResult]:
    """Carry out the runs and return all of their attempts."""
    return [attempt for attempts in workers.map(description, ProbeRun.attempts, runs) for attempt in attempts]


def scores_of(cohorts: Sequence[Cohort], workers: Workers) -> list[Scored]:
    """Score every probe against everyone in its cohort."""
    visitors = [(cohort, name) for cohort in cohorts for name in cohort.names if cohort.probes[name]]
    return [
        probe for probes in workers.map("scores", lambda one: _scores(*one), visitors) for probe in probes
    ]


def _scores(cohort: Cohort, name: str) -> list[Scored]:
    """Score one person's probes. As a stranger they are not enrolled, since a matcher could tell them by that."""
    as_member, as_stranger = (
        cohort.probe_run(members, [name]).scores() for members in (cohort.names, cohort.without(name))
    )
    return [(name, own | others or None) for own, others in zip(as_member, as_stranger, strict=True)]
