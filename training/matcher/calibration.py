"""Fit the parts of a model that need people whom its encoder never saw."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.linalg
from sklearn.linear_model import LogisticRegression

from heartlatch.errors import EnrolmentError
from heartlatch.evaluation.datasets import HEARTPRINT_DOUBLES
from heartlatch.models import gate
from heartlatch.models.enrolment import enrol
from heartlatch.models.half_beats import HalfBeats
from heartlatch.models.learned import LearnedMatcher, one_attempt
from heartlatch.models.learned.calibration import DECADES, NATS_PER_DECADE, TERMS, Calibration, Evidence
from heartlatch.models.learned.handover import Handover, measures
from heartlatch.models.learned.model import Model
from training.matcher.corpus import Person, Source

UNCALIBRATED = Calibration([float(term == "score") for term in TERMS], [2.0 * decade for decade in DECADES])

PRIOR_ODDS = 1 / 300  # of a member, at which the ratio is fitted; doors decide near there
# A door looks again after every beat, so a stranger has many tries. The rate is best spent on the later, surer
# ones, so this many nats, divided by the number of beats, are taken off the ratio.
EARLY_NATS = 3.0
STRANGER_LOOKS = 100_000  # of one gallery, from which the weights are fitted
FEWEST_EVENTS = 3  # pairs of people beyond a threshold, for a group to have measured it
# The share of each stated rate that the average stranger may reach. Some groups of people are twice as alike as
# the average, and sensors differ, so a threshold that just held on average would often not hold.
MARGIN = 0.45

DIRECTIONS = 14  # of a half beat, in which a change of person is looked for


class Group(NamedTuple):
    """People who may be taken for each other, since they were recorded on one kind of sensor."""

    sources: tuple[Source, ...]
    enrolled: tuple[str, ...]  # for each gallery, the visits that enrol, with a digit for each
    weight: float  # in the fit of the ratio
    deepest: float = np.inf  # the most decades that it can measure


_HEALTHY = Source.HEALTHY_RETURNING, Source.HEALTHY
GROUPS = {
    "Heartprint": Group((Source.HEARTPRINT,), ("1", "2", "3", "12", "13", "23", "123"), 0.6),
    "PTB-XL, healthy": Group(_HEALTHY, ("1", "12"), 0.2),
    "PTB-XL, all": Group((*_HEALTHY, Source.RETURNING, Source.PATIENTS), ("1", "12"), 0.2),
    "CinC 2017": Group((Source.HAND_HELD,), ("1",), 0, deepest=3),  # one person may have several recordings
}


@dataclass(frozen=True, slots=True)
class Trials:
    """One gallery's evidence. Each attempt has an entry, whose arrays are (looks, people in the gallery)."""

    evidence: list[Evidence]
    own: list[np.ndarray]  # (people,): which of them made the attempt
    visits: str  # that enrolled
    pairs: int  # of a stranger and someone enrolled

    def terms(self, *, members: bool) -> np.ndarray:
        """Return (looks, len(TERMS)), for the members' looks or for the strangers'."""
        rows = [
            np.stack(np.broadcast_arrays(*evidence.terms()), axis=-1, dtype=np.float32)[:, own == members]
            for evidence, own in zip(self.evidence, self.own, strict=True)
        ]
        return np.concatenate([one.reshape(-1, len(TERMS)) for one in rows])

    def strangers(self, calibration: Calibration) -> np.ndarray:
        """Return the best ratio of each stranger's attempt, as a gallery of one person would give it."""
        found = zip(self.evidence, self.own, strict=True)
        return np.concatenate([calibration.ratios(evidence).max(axis=0)[~own] for evidence, own in found])


def trials(model: Model, people: Sequence[Person]) -> dict[str, list[Trials]]:
    """Try every sitting of these people against everyone else in their group, and against their other visits."""
    doubles = {second for _, second in HEARTPRINT_DOUBLES}
    people = [one for one in people if not (one.source is Source.HEARTPRINT and one.name in doubles)]
    return {
        title: list(_trials(LearnedMatcher(model), own, group.enrolled))
        for title, group in GROUPS.items()
        if (own := [person for person in people if person.source in group.sources])
    }


def _trials(matcher: LearnedMatcher, people: Sequence[Person], enrolled: Sequence[str]) -> Iterator[Trials]:
    for visits in enrolled:
        templates = {}
        for person in people:
            with suppress(EnrolmentError):
                templates[person.name] = matcher.template(
                    [enrol(_frames(person, visit), "") for visit in visits]
                )
        gallery, evidence, own = matcher.gallery(templates), [], []
        names = np.array(gallery.names)
        for person in people:
            for visit, frames in zip(person.visits, person.sittings, strict=True):
                if looks := gallery.looks(one_attempt(frames)):
                    kept = (names != person.name) | (
                        visit not in set(visits)
                    )  # no visit is tried against itself
                    scores, errors, beats, days = map(
                        np.array, zip(*(look.evidence for look in looks), strict=True)
                    )
                    scores, errors = scores[:, kept].astype(np.float32), errors[:, kept].astype(np.float32)
                    evidence.append(Evidence(scores, errors, beats[:, None], days[:1, kept]))
                    own.append(names[kept] == person.name)
        yield Trials(evidence, own, visits, len(names) * (len(people) - 1))


def _frames(person: Person, visit: str) -> list:
    sittings = zip(person.visits, person.sittings, strict=True)
    return [frame for own, frames in sittings if own == visit for frame in frames]


def calibration(found: Mapping[str, Sequence[Trials]]) -> Calibration:
    """Fit the ratio, and take for each rate the strictest threshold that any group needs.

    Heartprint needs the strictest, but is too small to measure the lowest rates. From one rate to the next, the
    threshold therefore rises by at least as much as it does for the groups that have measured both. It also rises
    at least as a true ratio's would, since Heartprint has closer pairs of people than the larger groups predict.
    """
    ratio = Calibration(_weights(found), UNCALIBRATED.thresholds)
    tails = np.array([_tail(ratio, own, GROUPS[title].deepest) for title, own in found.items()])
    thresholds = [float(np.nanmax(tails[:, 0]))]
    for (looser, stricter), decades in zip(pairwise(tails.T), np.diff(DECADES), strict=True):
        needed = np.nanmax(stricter)
        step = max(needed - looser[~np.isnan(stricter)].max(), NATS_PER_DECADE * decades)
        thresholds.append(float(max(needed, thresholds[-1] + step)))
    return Calibration(ratio.weights, thresholds)


def _tail(ratio: Calibration, found: Sequence[Trials], deepest: float) -> np.ndarray:
    """Return the threshold for each of the `DECADES`, or NaN where there are too few people to tell."""
    rates, ratios = 10.0 ** -np.array(DECADES), np.concatenate([one.strangers(ratio) for one in found])
    pairs = sum(one.pairs for one in found if one.visits == found[0].visits)  # other visits add no people
    measured = (rates * pairs >= FEWEST_EVENTS) & (np.array(DECADES) <= deepest)
    return np.where(measured, np.quantile(ratios, 1 - MARGIN * rates), np.nan)


def _weights(found: Mapping[str, Sequence[Trials]]) -> list[float]:
    """Fit a logistic regression. The constant and the score's weight are those of the first group, Heartprint.

    Every other group has a constant and a slope of its own on top, so that what sets it apart is not put down to
    its fewer beats or days. For the same reason, members have the same prior odds in every gallery.
    """
    rng, rows, labels, weights = np.random.default_rng(0), [], [], []
    titles = [title for title in found if GROUPS[title].weight]
    for title in titles:
        galleries = [(trials.terms(members=True), trials) for trials in found[title]]
        looks = sum(len(own) for own, _ in galleries)
        for own, trials in [gallery for gallery in galleries if len(gallery[0])]:
            share, others = 1e6 * GROUPS[title].weight * len(own) / looks, trials.terms(members=False)
            others = others[rng.choice(len(others), min(len(others), STRANGER_LOOKS), replace=False)]
            for terms, members, prior in ((own, True, PRIOR_ODDS), (others, False, 1)):
                rows.append(np.hstack([terms, *(terms[:, :2] * (title == other) for other in titles[1:])]))
                labels += [members] * len(terms)
                weights += [share * prior / len(terms)] * len(terms)
    regression = LogisticRegression(alpha=0, solver="newton-cholesky", fit_intercept=False)
    fitted = regression.fit(np.concatenate(rows, dtype=float), labels, weights).coef_[0, : len(TERMS)]
    fitted[TERMS.index("constant")] -= np.log(PRIOR_ODDS)
    fitted[TERMS.index("1/beats")] -= EARLY_NATS
    return fitted.tolist()


def handover(people: Sequence[Person]) -> Handover:
    """Find the directions in which half beats differ most between people, for their scatter within a sitting."""
    half_beats = HalfBeats.of(*(frames[:4] for person in people for frames in person.sittings))
    weights = gate.weights(half_beats)
    whole = (weights.heads > 0).all(axis=1) & (weights.tails > 0).all(axis=1)
    return Handover(*(_directions(rows[whole]) for rows in measures(half_beats, weights)))


def _directions(rows: np.ndarray) -> np.ndarray:
    """Return (samples, DIRECTIONS), given (sittings, frames, samples)."""
    steps = np.diff(rows, axis=1).reshape(-1, rows.shape[2]) / 2**0.5
    sizes = np.linalg.norm(steps, axis=1)
    within = np.cov(steps[sizes < np.quantile(sizes, 0.9)].T)
    within += 1e-3 * np.trace(within) / len(within) * np.eye(len(within))
    ratios, axes = scipy.linalg.eigh(np.cov(rows.mean(axis=1).T), within)
    directions = axes[:, -DIRECTIONS:] * np.sqrt(ratios / (ratios + 2))[-DIRECTIONS:]
    return (directions / np.median(np.linalg.norm(steps @ directions, axis=1))).astype(np.float32)
