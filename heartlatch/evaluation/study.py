"""One protocol from start to finish: our matcher, and the baselines on the same people and galleries."""

from collections.abc import Sequence
from importlib.util import find_spec

from heartlatch.evaluation import paper
from heartlatch.evaluation.cohort import Cohort, Trial, hear_people
from heartlatch.evaluation.doors import assess_doors
from heartlatch.evaluation.findings import BIOSPPY, OURS, RRIF, Findings, Outcome, PaperExperiments
from heartlatch.evaluation.folds import Folds, matchers_for
from heartlatch.evaluation.peer import Peer
from heartlatch.evaluation.protocols import OWN, PAPER, Participant, Protocol
from heartlatch.evaluation.regression import study_regression
from heartlatch.evaluation.scoring import assess_scores
from heartlatch.evaluation.workers import Workers
from heartlatch.models.rrif import RrifMatcher

MAY_HAVE_TRAINED_ON = (
    "The shipped model was trained and calibrated on this public data set, so it may know these very people. "
    "These figures flatter it and are no claim of accuracy: give --models for people it never saw."
)
NO_BIOSPPY = "The BioSPPy baseline was skipped, since biosppy is not installed (it is in the research extra)."


class Study:
    """Measures protocols with the cross-validation models, or else with the shipped one."""

    def __init__(self, workers: Workers, folds: Folds | None = None) -> None:
        self._workers, self._folds = workers, folds
        self._peer = Peer(workers) if find_spec("biosppy") else None

    def measure(self, protocol: Protocol) -> Outcome:
        """Everything that the protocol shows."""
        matchers, groups = zip(*matchers_for(protocol, self._folds), strict=True)
        people = [person for group in groups for person in group]
        heard = {person.name: person for person in hear_people(people, self._workers)}
        heard_groups = [[heard[person.name] for person in group] for group in groups]
        ours = list(map(Cohort.of, matchers, heard_groups))
        published = [Cohort.of(RrifMatcher(), group) for group in heard_groups]
        methods = {OURS: self._assess(protocol, ours), RRIF: self._assess(protocol, published)}
        seen = not self._folds and protocol.key != OWN
        notes = ([MAY_HAVE_TRAINED_ON] if seen else []) + _notes(protocol, people)
        if self._peer:
            methods[BIOSPPY] = self._peer.assess(groups)
        else:
            notes.append(NO_BIOSPPY)
        return Outcome(
            protocol=protocol.key,
            title=protocol.title,
            method=protocol.method,
            people=len(people),
            probes=sum(len(person.probes) for person in people),
            galleries=list(map(len, groups)),
            may_have_trained_on=seen,
            notes=notes,
            not_enrolled={
                name: one.refusal for name, one in heard.items() if one.refusal and not one.enrolments
            },
            unreadable=[error for person in heard.values() for error in person.unreadable],
            methods=methods,
            paper=self._reproduce(people, published) if protocol.key == PAPER else None,
        )

    def _assess(self, protocol: Protocol, cohorts: Sequence[Cohort]) -> Findings:
        trials = [cohort.trial(cohort.names, cohort.names) for cohort in cohorts]
        scored = [probe for probes in self._workers.map("scores", Trial.scores, trials) for probe in probes]
        templates = {name: template for cohort in cohorts for name, template in cohort.templates.items()}
        enrolled = {name for name, template in templates.items() if template is not None}
        findings = assess_scores(scored, list(templates), enrolled)
        if protocol.key == PAPER:
            attempts = paper.security_check(cohorts, self._workers)
            figures, findings.confusion = paper.paper_figures(attempts), paper.confusion(attempts)
        else:
            figures, findings.doors = assess_doors(cohorts, protocol.doubles, self._workers)
        findings.figures |= figures
        return findings

    def _reproduce(self, people: Sequence[Participant], cohorts: Sequence[Cohort]) -> PaperExperiments:
        sweep = paper.sweep(cohorts, self._workers)
        return PaperExperiments(
            *paper.split(min(len(cohort.names) for cohort in cohorts)),
            paper.DRAWS * len(cohorts),
            sweep,
            max(sweep, key=lambda point: point.op),
            *study_regression(people, self._workers),
        )


def _notes(protocol: Protocol, measured: Sequence[Participant]) -> list[str]:
    """What a reader must know about who and what was counted."""
    notes = []
    if left_out := len(protocol.people) - len(measured):
        notes.append(f"People left out because no model lists them as unseen: {left_out}.")
    if copies := sum(person.copies for person in measured):
        owners = ", ".join(person.name for person in measured if person.copies)
        notes.append(f"Probes left out because they are copies of the files that enrol: {copies} ({owners}).")
    if protocol.doubles:
        pairs = ", ".join(map("/".join, protocol.doubles))
        notes.append(
            f"The doubtful pairs {pairs} match as closely as one person does. "
            "They count as different people, except in the one figure that says otherwise."
        )
    return notes
