"""Figures that show how well scores separate people, without choosing a threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from heartlatch.errors import HeartlatchError
from heartlatch.evaluation.metrics import ErrorCurve, Estimate, Numbers, estimate, share
from heartlatch.evaluation.outcome import MethodResults, ScoreCurves

_BINS = 50

type Scored = tuple[str, Mapping[str, float] | None]
"""A probe's owner and its score against each member. The scores are None if it had no usable beat."""


def assess_scores(probes: Sequence[Scored], enrolled: Sequence[tuple[str, bool]]) -> MethodResults:
    """Compute the error rates, given also whether each try to enrol someone succeeded.

    A failure to enrol or acquire is a false non-match, never a stranger kept out.
    """
    trials = [
        (person, claim, score)
        for person, scores in probes
        for claim, score in {person: -np.inf, **(scores or {})}.items()
    ]
    if all(person == claim for person, claim, _ in trials):
        raise HeartlatchError(
            "No probe could be compared with another person. Give each person a second recording of 15 s, "
            "and see what is found in them with `heartlatch beats --plot`."
        )
    persons, claims, values = zip(*trials, strict=True)
    genuine = np.equal(persons, claims)
    tradeoff, owners = ErrorCurve(values, genuine), [person for person, _ in probes]

    def fnmr_at(fmr: float) -> Estimate:
        found = estimate(partial(tradeoff.fnmr_at, fmr), persons, claims).resolving(
            fmr, int(np.sum(~genuine))
        )
        return replace(found, count=round(found.value * len(probes)), of=len(probes))

    figures = {
        "eer": estimate(tradeoff.eer, persons, claims),
        "fnmr_at_fmr_1_in_100": fnmr_at(1e-2),
        "fnmr_at_fmr_1_in_1000": fnmr_at(1e-3),
        "rank_1": rank_1(probes),
        "failure_to_enrol": share([not done for _, done in enrolled], [name for name, _ in enrolled]),
        "failure_to_acquire": share([scores is None for _, scores in probes], owners),
    }
    return MethodResults(figures, _curves(tradeoff, np.array(values)[genuine], np.array(values)[~genuine]))


def rank_1(probes: Sequence[Scored]) -> Estimate | None:
    """Estimate how often the right person scores above everyone else."""
    return share(
        [_is_first(person, scores or {}) for person, scores in probes], [person for person, _ in probes]
    )


def _is_first(person: str, scores: Mapping[str, float]) -> bool:
    return person in scores and all(scores[person] > scores[other] for other in scores if other != person)


def _curves(tradeoff: ErrorCurve, genuine: Numbers, impostor: Numbers) -> ScoreCurves:
    fmr, fnmr = tradeoff.rates()
    rises = np.diff(fnmr) > 0
    corners = np.append(rises, values=True) | np.append(arr=True, values=rises)
    scored = np.concatenate([genuine[np.isfinite(genuine)], impostor])
    edges = np.histogram_bin_edges(scored[scored >= np.quantile(scored, 0.01, method="lower")], _BINS)

    def shares(scores: Numbers) -> list[float]:
        finite = scores[np.isfinite(scores)]
        counts, _ = np.histogram(finite.clip(min=edges[0]), edges)
        return [count / len(scores) for count in counts.tolist()]

    return ScoreCurves(
        fmr[corners].tolist(), fnmr[corners].tolist(), edges.tolist(), shares(genuine), shares(impostor)
    )
