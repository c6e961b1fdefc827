"""The learned matcher's gallery, which decides when the beats so far are enough to name someone.

A probe's heart rate picks one leaf of each person's tree, and the probe is compared with that leaf's reference
beat. The evidence is one log likelihood ratio, and a door's false-accept rate sets the threshold on it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from heartlatch.ecg.frames import Frame
from heartlatch.models import gate
from heartlatch.models.learned.calibration import Evidence, Numbers
from heartlatch.models.learned.cohort import Indices, SiteCohort
from heartlatch.models.learned.encoder import Floats, compare
from heartlatch.models.learned.model import Model
from heartlatch.models.learned.probe import Probe, probes_of
from heartlatch.models.learned.tree import Leaves
from heartlatch.models.matcher import (
    IDENTIFY_FALSE_ACCEPT,
    VERIFY_FALSE_ACCEPT,
    Gallery,
    MatchRequest,
    Question,
    Template,
    Verdict,
)
from heartlatch.models.mean_beat import errors

MIN_BEATS = 3
# A tree has not seen today's skin and posture, so this share of a beat's power is added to its UCL at the gate.
OTHER_DAY = 0.3
LATEST_NATS = 3.5  # by which the latest beat, taken alone, may fall short of a badge door's threshold
LEAD = math.log(10)  # of the winner's score over the runner-up's, without a badge
HOPELESS_BEATS, HOPELESS_NATS = 7, 4.5  # by then, a ratio this far under the threshold hardly ever recovers
MOST_COMPARISONS = 1_000_000  # in the search for lookalikes; a few milliseconds

_NO_MATCH = Verdict("no_match")
_TOO_FEW = Verdict("poor_signal", detail="Too few steady heartbeats: keep still, and hold on for longer.")


class Comparison(NamedTuple):
    """A probe beside one leaf, or beside one leaf of each person."""

    evidence: Evidence
    crowding: Numbers  # what the site's own people take off the ratio


class LearnedGallery(Gallery):
    """The leaves of everyone's trees, in the order of their owners."""

    fewest_frames = MIN_BEATS

    def __init__(self, model: Model, templates: Mapping[str, Template]) -> None:
        self._model, self._calibration = model, model.calibration
        usable = {name: template for name, template in templates.items() if len(template)}
        self.names, self._leaves = list(usable), Leaves.of(list(usable.values()))
        sizes = np.array([len(template) for template in usable.values()], np.intp)
        self._owners, self._firsts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
        self._spans = dict(zip(usable, map(slice, self._firsts, self._firsts + sizes), strict=True))
        self._cohort = SiteCohort(
            self._leaves.signatures[self._firsts], self._leaves.signatures, self._calibration
        )
        self._targets = self._count_targets()
        self._targets_among: dict[frozenset[str] | None, int] = {None: max(1, sum(self._targets.values()))}

    def scores_each(self, groups: Sequence[Sequence[Frame]]) -> list[dict[str, float]]:
        """Give each person's log likelihood ratio for each group as a whole, or none if the gate accepts no beat."""
        probes = probes_of(groups, self._model.encoder, gate.weights, fewest=1)
        return [self._best_by_name([self._against_all(probe)]) if probe else {} for probe in probes]

    def looks(self, frames: Sequence[Frame]) -> list[Comparison]:
        """Compare an attempt with everyone after each of its beats, for calibration. Arrays follow `names`."""
        probes = self._probes([frames[: count + 1] for count in range(len(frames))])
        return [self._against_all(probe) for probe in probes if probe]

    def best_ratios(self, frames: Sequence[Frame]) -> dict[str, float]:
        """Return each person's highest ratio after any beat of an attempt."""
        return self._best_by_name(self.looks(frames))

    def judge_each(self, requests: Sequence[MatchRequest]) -> list[Verdict | None]:
        """Return the verdict on each request, or None to wait for more frames."""
        probes = self._probes([request.frames for request in requests])
        return [
            self._verdict(probe, question, final=final) if probe else _TOO_FEW if final else None
            for probe, (_, question, final) in zip(probes, requests, strict=True)
        ]

    def lookalikes(self, name: str) -> list[str]:
        """List the other people whose enrolments a default ECG-alone door would take for this one."""
        signatures = self._leaves.signatures
        scores = compare(signatures[self._spans.get(name, slice(0))], signatures).max(axis=0, initial=-1e3)
        close = self._calibration.ratios(Evidence(scores)) >= self._lookalike_ratio(self._targets_among[None])
        return [self.names[owner] for owner in np.unique(self._owners[close]) if self.names[owner] != name]

    def _probes(self, attempts: Sequence[Sequence[Frame]]) -> list[Probe | None]:
        return probes_of(attempts, self._model.encoder, self._model.handover.weights, MIN_BEATS)

    def _verdict(self, probe: Probe, question: Question, *, final: bool) -> Verdict | None:
        span = (
            slice(0, len(self._owners))
            if question.claim is None
            else self._spans.get(question.claim, slice(0, 0))
        )
        if span.start == span.stop:
            return _NO_MATCH
        scores = self._scores(probe, span)
        orientation, place = np.unravel_index(scores.argmax(), scores.shape)
        leaf = span.start + place
        ratio = float(self._ratios(self._compare(probe, scores[orientation, place], orientation, leaf)))
        person = self.names[self._owners[leaf]]

        rate = question.false_accept
        if rate is None:
            rate = IDENTIFY_FALSE_ACCEPT if question.claim is None else VERIFY_FALSE_ACCEPT
        threshold = self._calibration.threshold(rate / self._targets_for(question, person))
        if (
            ratio >= threshold
            and self._latest_ratio(probe, orientation, leaf) >= min(threshold - LATEST_NATS, 0)
            and self._beats_within_limit(probe, orientation, leaf) >= MIN_BEATS
            and (question.claim is not None or self._is_clear_winner(scores, leaf))
        ):
            return Verdict("match", person, score=ratio, threshold=threshold)
        hopeless = probe.mean_beat.beats >= HOPELESS_BEATS and ratio < threshold - HOPELESS_NATS
        return Verdict("no_match", score=ratio, threshold=threshold) if final or hopeless else None

    def _scores(self, probe: Probe, span: slice) -> Floats:
        """Return (orientations, leaves). A leaf for another heart rate than the probe's scores minus infinity."""
        leaves, rr = self._leaves, probe.mean_beat.rr
        scores = compare(probe.signatures, leaves.signatures[span])
        scores[:, (rr < leaves.rr_from[span]) | (rr >= leaves.rr_until[span])] = -np.inf
        return scores

    def _compare(self, probe: Probe, scores: Floats, orientations: Indices, leaves: Indices) -> Comparison:
        """Complete the scores of these orientations against these leaves."""
        trees = self._leaves
        misses = errors(probe.views[orientations], trees.references[leaves]) / trees.limits[leaves]
        return Comparison(
            Evidence(scores, misses, probe.mean_beat.beats, trees.days[leaves]),
            self._cohort.crowding(probe.signatures, orientations, leaves),
        )

    def _against_all(self, probe: Probe) -> Comparison:
        """Compare a probe with each person, by the leaf and the orientation that suit it best."""
        scores = self._scores(probe, slice(None))
        best = scores.max(axis=0)
        leaves = np.lexsort((-best, self._owners))[self._firsts]
        return self._compare(probe, best[leaves], scores.argmax(axis=0)[leaves], leaves)

    def _ratios(self, comparison: Comparison) -> Numbers:
        return self._calibration.ratios(comparison.evidence) - comparison.crowding

    def _latest_ratio(self, probe: Probe, orientation: Indices, leaf: Indices) -> float:
        """Compare the latest beat alone with a leaf, since a mean could hide that it is someone else's."""
        score = compare(probe.latest[orientation, None], self._leaves.signatures[leaf, None])
        return float(self._calibration.ratios(Evidence(score[0, 0])))

    def _beats_within_limit(self, probe: Probe, orientation: Indices, leaf: Indices) -> int:
        """Count the single beats whose error against a leaf's reference beat is under its UCL."""
        misses = errors(
            probe.mean_beat.single_views(probe.orientations[orientation]), self._leaves.references[leaf]
        )
        return int(np.sum(misses <= self._leaves.limits[leaf] + OTHER_DAY))

    def _is_clear_winner(self, scores: Floats, leaf: Indices) -> bool:
        """Whether a leaf's owner leads everyone else who is enrolled, at this door or not, and has no lookalike."""
        owner = self._owners[leaf]
        runner_up = scores[:, self._owners != owner].max(initial=-np.inf)
        return bool(runner_up < scores.max() - LEAD) and not self.lookalikes(self.names[owner])

    def _targets_for(self, question: Question, person: str) -> int:
        """Count the trees that a stranger could match, among which the door's false-accept rate is divided.

        Someone whom the door cannot admit is named only on as much evidence as a door for everyone would ask.
        """
        if question.claim is not None:
            return int(np.sum(self._leaves.rr_from[self._spans[person]] == 0))
        among = question.among if question.among and person in question.among else None
        if among not in self._targets_among:
            self._targets_among[among] = max(1, sum(self._targets.get(name, 0) for name in among or ()))
        return self._targets_among[among]

    def _count_targets(self) -> dict[str, int]:
        """Count each person's trees, leaving out people with a lookalike, whom nobody can pass for without a badge.

        A lower count lowers the threshold and may reveal more lookalikes, so it is repeated until it settles.
        A large gallery is searched only in part, which can only leave the count too high.
        """
        signatures, owners = self._leaves.signatures, self._owners
        step = len(owners) ** 2 // MOST_COMPARISONS + 1
        scores = compare(signatures, signatures[::step])
        scores[owners[:, None] == owners[::step]] = -1e3
        closest = np.full(len(self.names), -np.inf)
        np.maximum.at(closest, owners, self._calibration.ratios(Evidence(scores.max(axis=1, initial=-1e3))))
        trees = np.bincount(owners[self._leaves.rr_from == 0], minlength=len(self.names))
        while (alike := (trees > 0) & (closest >= self._lookalike_ratio(trees.sum()))).any():
            trees[alike] = 0
        return dict(zip(self.names, trees.tolist(), strict=True))

    def _lookalike_ratio(self, targets: int) -> float:
        return self._calibration.threshold(IDENTIFY_FALSE_ACCEPT / max(targets, 1))

    def _best_by_name(self, comparisons: Sequence[Comparison]) -> dict[str, float]:
        if not comparisons:
            return {}
        return dict(
            zip(self.names, np.max(list(map(self._ratios, comparisons)), axis=0).tolist(), strict=True)
        )
