"""Measure doors with their default settings, both after a badge and with the ECG alone."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from heartlatch.access.attempts import LIMIT_S
from heartlatch.evaluation.cohort import Cohort, ProbeResult, ProbeRun, attempts_of
from heartlatch.evaluation.metrics import Estimate, median, share
from heartlatch.evaluation.outcome import DoorResults, Figures, Mistake, PersonResults
from heartlatch.models.matcher import IDENTIFY_FALSE_ACCEPT, VERIFY_FALSE_ACCEPT
from heartlatch.workers import Workers

STOLEN_BADGES = 60  # each person tries at most so many, which keeps the work linear on a large site
WEAK_BADGE = 3 * VERIFY_FALSE_ACCEPT  # no one badge should let in more strangers than this
GALLERY_SIZES = (1, 5, 10, 20, 30, 40, 100, 300, 1000)
HEADLINE_SIZE = 20  # a small office
DRAWS = 9  # galleries of each size from each cohort


def assess_doors(
    cohorts: Sequence[Cohort], doubles: Sequence[tuple[str, str]], workers: Workers
) -> tuple[Figures, DoorResults]:
    """Send every probe to both kinds of door. `doubles` are pairs of names that may be one person."""
    badged = attempts_of([t for cohort in cohorts for t in badge_runs(cohort)], "badge + ECG", workers)
    members = [attempt for attempt in badged if attempt.member]
    waits = [attempt.seconds if attempt.admitted else LIMIT_S for attempt in members]
    figures: Figures = {
        "badge_admitted": share_of(members, lambda attempt: attempt.admitted),
        "badge_seconds": median(waits, [attempt.person for attempt in members]),
        "badge_false_accept": false_accepts(badged, VERIFY_FALSE_ACCEPT),
        **_per_badge_figures(people := _per_person(badged)),
        "stranger_seconds": _stranger_seconds(badged),
    }
    alone = {
        size: attempts_of(runs, f"ECG alone, {size} enrolled", workers)
        for size in GALLERY_SIZES
        if (runs := [run for cohort in cohorts for run in _open_set_runs(cohort, size)])
    }
    by_size = {size: _open_set_figures(attempts) for size, attempts in alone.items()}
    enrolled = max(size for size in alone if size <= HEADLINE_SIZE)
    figures |= by_size[enrolled]
    if doubles:
        pairs = [set(pair) for pair in doubles]
        others = [attempt for attempt in alone[enrolled] if {attempt.person, attempt.granted_as} not in pairs]
        figures["alone_false_accept_without_doubles"] = false_accepts(others, IDENTIFY_FALSE_ACCEPT)
    mistakes = Counter((a.person, a.granted_as) for a in alone[enrolled] if a.granted_as and not a.admitted)
    return figures, DoorResults(
        sorted(round(attempt.seconds, 2) for attempt in members if attempt.admitted),
        dict(Counter(attempt.reason for attempt in members if not attempt.admitted)),
        enrolled,
        by_size,
        [Mistake(person, other, count) for (person, other), count in mistakes.most_common()],
        people,
    )


def badge_runs(cohort: Cohort) -> Iterator[ProbeRun]:
    """Have each person try their own badge where everyone is enrolled, and others' where they themselves are not."""
    ring = _shuffled(cohort)
    for place, name in enumerate(ring):
        if cohort.probes[name]:
            yield cohort.probe_run(ring, [name], claims=[name])
            yield cohort.probe_run(
                cohort.without(name), [name], claims=_around(ring, place, 1 + STOLEN_BADGES)[1:]
            )


def share_of(attempts: Sequence[ProbeResult], test: Callable[[ProbeResult], bool]) -> Estimate | None:
    """Estimate the share of attempts that pass a test."""
    people, claims = [a.person for a in attempts], [a.claim or a.person for a in attempts]
    return share(list(map(test, attempts)), people, claims)


def false_accepts(attempts: Sequence[ProbeResult], stated: float) -> Estimate | None:
    """Estimate the share of strangers' attempts that were granted, at a door that states this rate."""
    strangers = _strangers(attempts)
    found = share_of(strangers, lambda attempt: attempt.granted_as is not None)
    return found and found.resolving(stated, len(strangers))


def _strangers(attempts: Sequence[ProbeResult]) -> list[ProbeResult]:
    """Keep the attempts of strangers that reached the matcher."""
    return [attempt for attempt in attempts if attempt.compared and not attempt.member]


def _stranger_seconds(attempts: Sequence[ProbeResult]) -> Estimate | None:
    denied = [attempt for attempt in _strangers(attempts) if not attempt.granted_as]
    return median([one.seconds for one in denied], [one.person for one in denied]) if denied else None


def _per_person(badged: Sequence[ProbeResult]) -> dict[str, PersonResults]:
    people = {name: PersonResults() for name in sorted({attempt.claim or "" for attempt in badged})}
    for attempt in badged:
        results = people[attempt.claim or ""]
        if attempt.member:
            results.attempts += 1
            results.admitted += attempt.admitted
        elif attempt.compared:
            results.strangers += 1
            results.strangers_granted += attempt.granted_as is not None
    return people


def _per_badge_figures(people: Mapping[str, PersonResults]) -> Figures:
    if not (tried := {name: one for name, one in people.items() if one.strangers}):
        return {}
    rates = {name: one.strangers_granted / one.strangers for name, one in tried.items()}
    worst = tried[max(rates, key=rates.__getitem__)]
    usual = int(np.median([one.strangers for one in tried.values()]))
    weak = share([rate > WEAK_BADGE for rate in rates.values()], list(rates))
    highest = Estimate(max(rates.values()), count=worst.strangers_granted, of=worst.strangers)
    return {
        "worst_badge": highest.resolving(WEAK_BADGE, usual),
        "weak_badges": weak and weak.resolving(WEAK_BADGE, usual),
    }


def _open_set_figures(attempts: Sequence[ProbeResult]) -> Figures:
    members = [attempt for attempt in attempts if attempt.member]
    return {
        "alone_admitted": share_of(members, lambda attempt: attempt.admitted),
        "alone_wrong_name": share_of(members, lambda a: a.granted_as is not None and not a.admitted),
        "alone_false_accept": false_accepts(attempts, IDENTIFY_FALSE_ACCEPT),
    }


def _open_set_runs(cohort: Cohort, size: int) -> Iterator[ProbeRun]:
    """Have everyone try doors with `size` members. The galleries are spaced evenly through the cohort."""
    ring = _shuffled(cohort)
    if size < len(ring):
        for place in sorted({draw * len(ring) // DRAWS for draw in range(DRAWS)}):
            yield cohort.probe_run(_around(ring, place, size), ring)


def _shuffled(cohort: Cohort) -> list[str]:
    names = cohort.names
    return [names[index] for index in np.random.default_rng(0).permutation(len(names))]


def _around(ring: Sequence[str], place: int, count: int) -> list[str]:
    return [*ring[place:], *ring[:place]][:count]
