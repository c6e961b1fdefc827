"""Measure one protocol, with our matcher and with the published one on the same people and galleries."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

from heartlatch.evaluation.cohort import Cohort, TrackedPerson, enrol_people, scores_of
from heartlatch.evaluation.doors import assess_doors
from heartlatch.evaluation.folds import Folds, matchers_for
from heartlatch.evaluation.outcome import OURS, RRIF, Outcome
from heartlatch.evaluation.protocols import Participant, Protocol
from heartlatch.evaluation.scoring import assess_scores
from heartlatch.models.rrif import RrifMatcher
from heartlatch.workers import Workers

MAY_HAVE_TRAINED_ON = (
    "The shipped model was trained and calibrated on this public data set, so it may know these very people. "
    "These figures flatter it and are no claim of accuracy: give --models for people it never saw."
)


@dataclass(frozen=True, slots=True)
class Measurement:
    """A protocol's people, enrolled with each method and ready to be probed."""

    protocol: Protocol
    groups: Sequence[Sequence[Participant]]  # the people who are measured in each gallery
    tracked: Sequence[TrackedPerson]
    cohorts: dict[str, list[Cohort]]  # by method, one for each group
    may_have_trained_on: bool

    @classmethod
    def prepare(cls, protocol: Protocol, folds: Folds | None, workers: Workers) -> Self:
        """Enrol everyone with a cross-validation model that never saw them, or else with the shipped model."""
        matchers, groups = zip(*matchers_for(protocol, folds), strict=True)
        tracked = enrol_people([person for group in groups for person in group], workers)
        in_order = iter(tracked)
        galleries = [list(islice(in_order, len(group))) for group in groups]
        cohorts = {
            OURS: list(map(Cohort.of, matchers, galleries, strict=True)),
            RRIF: [Cohort.of(RrifMatcher(), gallery) for gallery in galleries],
        }
        return cls(protocol, groups, tracked, cohorts, protocol.trained_on and not folds)

    @property
    def people(self) -> list[Participant]:
        """Everyone who is measured."""
        return [person for group in self.groups for person in group]

    def outcome(self, workers: Workers, *, doors: bool = True) -> Outcome:
        """Score every probe with each method, and send it to the default doors unless `doors` is false."""
        protocol, people, seen = self.protocol, self.people, self.may_have_trained_on
        enrolled = [(person.name, bool(person.enrolments)) for person in self.tracked]
        methods = {}
        for method, cohorts in self.cohorts.items():
            found = assess_scores(scores_of(cohorts, workers), enrolled)
            if doors:
                figures, found.doors = assess_doors(cohorts, protocol.doubles, workers)
                found.figures |= figures
            methods[method] = found
        return Outcome(
            protocol=protocol.key,
            title=protocol.title,
            method=protocol.method,
            people=len({person.name for person in people}),
            probes=sum(len(person.probes) for person in people),
            galleries=list(map(len, self.groups)),
            may_have_trained_on=seen,
            notes=([MAY_HAVE_TRAINED_ON] if seen else []) + _notes(protocol, people),
            not_enrolled={
                one.name: one.refusal for one in self.tracked if one.refusal and not one.enrolments
            },
            unreadable=[error for person in self.tracked for error in person.unreadable],
            methods=methods,
        )


def _notes(protocol: Protocol, measured: Sequence[Participant]) -> list[str]:
    """Explain who and what was left out of the counts."""
    notes = []
    if left_out := len({person.name for person in protocol.people} - {person.name for person in measured}):
        notes.append(f"People left out because no model lists them as unseen: {left_out}.")
    if copies := sum(person.copies for person in measured):
        owners = ", ".join(sorted({person.name for person in measured if person.copies}))
        notes.append(f"Probes left out because they are copies of the files that enrol: {copies} ({owners}).")
    if protocol.doubles:
        pairs = ", ".join(map("/".join, protocol.doubles))
        notes.append(
            f"The doubtful pairs {pairs} match as closely as one person does. "
            "They count as different people, except in the one figure that says otherwise."
        )
    return notes
