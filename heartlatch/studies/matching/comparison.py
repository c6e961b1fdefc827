"""Add the BioSPPy baseline and the paper's experiments to an evaluation."""

from dataclasses import dataclass
from importlib.util import find_spec

from heartlatch.evaluation.folds import Folds
from heartlatch.evaluation.measurement import Measurement
from heartlatch.evaluation.outcome import BIOSPPY, RRIF, Outcome
from heartlatch.evaluation.protocols import PAPER, Protocol
from heartlatch.studies.matching.biosppy_baseline import BiosppyBaseline
from heartlatch.studies.matching.regression import Information, Regression, study_regression
from heartlatch.studies.matching.security_check import DRAWS, SweepPoint, assess_check, split, sweep
from heartlatch.workers import Workers

NO_BIOSPPY = "The BioSPPy baseline was skipped, since biosppy is not installed (it is in the research extra)."


@dataclass(frozen=True, slots=True)
class PaperExperiments:
    """The paper's experiments on its own method."""

    enrolled: int
    unknown: int
    draws: int
    sweep: list[SweepPoint]
    best: SweepPoint
    regressions: list[Regression]
    information: Information


@dataclass(frozen=True)
class ComparedOutcome(Outcome):
    """An outcome with the paper's experiments, which only the paper's own protocol has."""

    paper: PaperExperiments | None


class Comparison:
    """Measures protocols with our matcher and with the baselines."""

    def __init__(self, workers: Workers, folds: Folds | None = None) -> None:
        self._workers, self._folds = workers, folds
        self._biosppy = BiosppyBaseline(workers) if find_spec("biosppy") else None

    def measure(self, protocol: Protocol) -> ComparedOutcome:
        """Measure one protocol. On the paper's protocol, its security check takes the place of the doors."""
        measurement = Measurement.prepare(protocol, self._folds, self._workers)
        outcome = measurement.outcome(self._workers, doors=protocol.key != PAPER)
        paper = self._reproduce(measurement, outcome) if protocol.key == PAPER else None
        if self._biosppy:
            outcome.methods[BIOSPPY] = self._biosppy.assess(measurement.groups)
        else:
            outcome.notes.append(NO_BIOSPPY)
        return ComparedOutcome(**vars(outcome), paper=paper)

    def _reproduce(self, measurement: Measurement, outcome: Outcome) -> PaperExperiments:
        for method, cohorts in measurement.cohorts.items():
            assess_check(cohorts, outcome.methods[method], self._workers)
        points = sweep(measurement.cohorts[RRIF], self._workers)
        return PaperExperiments(
            *split(min(outcome.galleries)),
            DRAWS * len(outcome.galleries),
            points,
            max(points, key=lambda point: point.op),
            *study_regression(measurement.people, self._workers),
        )
