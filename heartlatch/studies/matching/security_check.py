"""The security check of Kim, Yeun and Yoo (2019): its confusion matrix, OP, and the sweep of the UCL."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from heartlatch.evaluation.cohort import Cohort, ProbeResult, ProbeRun, attempts_of
from heartlatch.evaluation.doors import false_accepts, share_of
from heartlatch.evaluation.outcome import Figures, MethodResults
from heartlatch.evaluation.protocols import PAPER_PROBE_STARTS_S
from heartlatch.models.matcher import IDENTIFY_FALSE_ACCEPT
from heartlatch.models.rrif import RrifMatcher
from heartlatch.workers import Workers

ENROLLED, UNKNOWN = 60, 10
DRAWS = 12  # the paper drew its people once; more draws leave less to luck
UCLS = tuple(np.geomspace(0.005, 1, 24).round(4).tolist())  # of a beat's power, where the paper's are in mV²

ANSWERS = ("right_name", "wrong_name", "unknown", "rejected")


@dataclass(frozen=True, slots=True)
class SweepPoint:
    """The results of the published method with one upper control limit (UCL) for everyone."""

    ucl: float
    accuracy: float | None
    accepted: float
    op: float
    confusion: dict[str, dict[str, int]]


def split(people: int) -> tuple[int, int]:
    """Return how many to enrol and how many to leave unknown. Fewer people keep the paper's ratio."""
    unknown = min(UNKNOWN, max(1, people * UNKNOWN // (ENROLLED + UNKNOWN)))
    return min(ENROLLED, people - unknown), unknown


def assess_check(cohorts: Sequence[Cohort], findings: MethodResults, workers: Workers) -> None:
    """Add the figures and the confusion matrix of the security check to the findings."""
    attempts = _attempts(cohorts, workers)
    findings.figures |= paper_figures(attempts)
    findings.confusion = confusion(attempts)


def _attempts(cohorts: Sequence[Cohort], workers: Workers) -> list[ProbeResult]:
    """Try one probe from each person, for several random draws of who is enrolled and who is unknown."""
    return attempts_of([run for cohort in cohorts for run in _runs(cohort)], "security check", workers)


def paper_figures(attempts: Sequence[ProbeResult]) -> Figures:
    """Compute the paper's figures. Its overall performance (OP) is the share of samples answered rightly."""
    return {
        "op": share_of(attempts, _is_right),
        "accepted": share_of(attempts, _is_accepted),
        "accuracy": share_of(list(filter(_is_accepted, attempts)), _is_right),
        "unknown_admitted": false_accepts(attempts, IDENTIFY_FALSE_ACCEPT),
    }


def confusion(attempts: Sequence[ProbeResult]) -> dict[str, dict[str, int]]:
    """Count each answer, separately for known and unknown people."""
    counts = Counter((attempt.member, _answer(attempt)) for attempt in attempts)
    truths = {"known": True, "unknown": False}
    return {truth: {answer: counts[known, answer] for answer in ANSWERS} for truth, known in truths.items()}


def sweep(cohorts: Sequence[Cohort], workers: Workers) -> list[SweepPoint]:
    """Repeat the check for each UCL, as in Figures 5 to 7. The cohorts must hold rrif templates."""
    return workers.map("UCL sweep", lambda ucl: _sweep_point(ucl, cohorts), UCLS)


def _sweep_point(ucl: float, cohorts: Sequence[Cohort]) -> SweepPoint:
    attempts = _attempts([replace(cohort, matcher=RrifMatcher(ucl)) for cohort in cohorts], Workers(1))
    accepted, right = sum(map(_is_accepted, attempts)), sum(map(_is_right, attempts))
    accuracy = right / accepted if accepted else None
    return SweepPoint(ucl, accuracy, accepted / len(attempts), right / len(attempts), confusion(attempts))


def _runs(cohort: Cohort) -> Iterator[ProbeRun]:
    enrolled, unknown = split(len(cohort.names))
    for draw in range(DRAWS):
        drawn = np.random.default_rng(draw).permutation(cohort.names).tolist()[: enrolled + unknown]
        probe = draw % len(PAPER_PROBE_STARTS_S)
        yield cohort.probe_run(drawn[:enrolled], drawn, which=slice(probe, probe + 1))


def _answer(attempt: ProbeResult) -> str:
    if attempt.granted_as:
        return "right_name" if attempt.admitted else "wrong_name"
    return "rejected" if attempt.reason == "poor_signal" else "unknown"


def _is_accepted(attempt: ProbeResult) -> bool:
    return _answer(attempt) != "rejected"


def _is_right(attempt: ProbeResult) -> bool:
    return _answer(attempt) == ("right_name" if attempt.member else "unknown")
