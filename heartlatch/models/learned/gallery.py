"""The learned matcher's gallery, which decides when the beats so far are enough to name someone.

A probe's heart rate picks one leaf of each person's tree, and the probe is compared with that leaf's reference
beat. The evidence is one log likelihood ratio, and a door's false-accept rate sets the threshold on it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import Frame
from heartlatch.models import gate
from heartlatch.models.half_beats import Wave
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
    Template,
    Verdict,
)
from heartlatch.models.mean_beat import Turned, errors, views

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
    """Some probes beside some leaves, pair by pair."""

    evidence: Evidence
    crowding: Numbers  # what the site's own people take off the ratio


class _Candidate(NamedTuple):
    """The leaf that is closest to a probe, among those that a request asks about."""

    probe: Probe
    orientation: int  # the probe's row that came closest
    leaf: int
    score: float
    scores: Floats  # (orientations, leaves): against all the leaves that were asked about
    request: MatchRequest


class LearnedGallery(Gallery):
    """The leaves of everyone's trees, in the order of their owners."""

    fewest_frames = MIN_BEATS

    def __init__(self, model: Model, templates: Mapping[str, Template]) -> None:
        self._model, self._calibration = model, model.calibration
        usable = {name: template for name, template in templates.items() if len(template)}
        self.names, self._leaves = list(usable), Leaves.of(list(usable.values()))
        sizes = np.array([len(template) for template in usable.values()], np.intp)
        self._owners, self._firsts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
        self._spans = dict(
            zip(usable, map(slice, self._firsts, self._firsts + sizes, strict=True), strict=True)
        )
        self._cohort = SiteCohort(
            self._leaves.signatures[self._firsts], self._leaves.signatures, self._calibration
        )
        trees = np.bincount(self._owners[self._leaves.rr_from == 0], minlength=len(self.names))
        self._trees, self._targets = (
            dict(zip(usable, trees.tolist(), strict=True)),
            self._count_targets(trees),
        )
        self._lookalikes: dict[str, list[str]] = {}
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
        verdicts = [_TOO_FEW if request.final else None for request in requests]
        candidates = {}
        for number, (probe, request) in enumerate(zip(probes, requests, strict=True)):
            if probe and (candidate := self._closest(probe, request)):
                candidates[number] = candidate
            elif probe:
                verdicts[number] = _NO_MATCH
        for number, verdict in zip(candidates, self._verdicts(list(candidates.values())), strict=True):
            verdicts[number] = verdict
        return verdicts

    def lookalikes(self, name: str) -> list[str]:
        """List the other people whose enrolments a default ECG-alone door would take for this one."""
        if name not in self._lookalikes:
            signatures = self._leaves.signatures
            scores = compare(signatures[self._spans.get(name, slice(0))], signatures).max(
                axis=0, initial=-1e3
            )
            close = self._calibration.ratios(Evidence(scores)) >= self._lookalike_ratio(
                self._targets_among[None]
            )
            names = (self.names[owner] for owner in np.unique(self._owners[close]))
            self._lookalikes[name] = [other for other in names if other != name]
        return self._lookalikes[name]

    def _probes(self, attempts: Sequence[Sequence[Frame]]) -> list[Probe | None]:
        return probes_of(attempts, self._model.encoder, self._model.handover.weights, MIN_BEATS)

    def _closest(self, probe: Probe, request: MatchRequest) -> _Candidate | None:
        """Search the leaves of the person who is claimed, or else everyone's. Return None if there are none."""
        claim = request.question.claim
        span = slice(0, len(self._owners)) if claim is None else self._spans.get(claim, slice(0, 0))
        if span.start == span.stop:
            return None
        scores = self._scores(probe, span)
        orientation, place = divmod(int(scores.argmax()), scores.shape[1])
        return _Candidate(probe, orientation, span.start + place, scores[orientation, place], scores, request)

    def _verdicts(self, candidates: Sequence[_Candidate]) -> list[Verdict | None]:
        """Match those whose ratio reaches its threshold and whose single beats agree. Most must wait."""
        ratios, thresholds = self._ratios_of(candidates), list(map(self._threshold, candidates))
        passing = [number for number, ratio in enumerate(ratios) if ratio >= thresholds[number]]
        latest = dict(zip(passing, self._latest_ratios([candidates[n] for n in passing]), strict=True))
        verdicts: list[Verdict | None] = []
        for number, (one, ratio, threshold) in enumerate(zip(candidates, ratios, thresholds, strict=True)):
            if (
                number in latest
                and latest[number] >= min(threshold - LATEST_NATS, 0)
                and self._beats_within_limit(one) >= MIN_BEATS
                and (one.request.question.claim is not None or self._is_clear_winner(one))
            ):
                verdicts.append(Verdict("match", self._owner(one), score=ratio, threshold=threshold))
            else:
                hopeless = one.probe.mean_beat.beats >= HOPELESS_BEATS and ratio < threshold - HOPELESS_NATS
                denial = Verdict("no_match", score=ratio, threshold=threshold)
                verdicts.append(denial if one.request.final or hopeless else None)
        return verdicts

    def _owner(self, candidate: _Candidate) -> str:
        return self.names[int(self._owners[candidate.leaf])]

    def _scores(self, probe: Probe, span: slice) -> Floats:
        """Return (orientations, leaves). A leaf for another heart rate than the probe's scores minus infinity."""
        leaves, rr = self._leaves, probe.mean_beat.rr
        scores = compare(probe.signatures, leaves.signatures[span])
        scores[:, (rr < leaves.rr_from[span]) | (rr >= leaves.rr_until[span])] = -np.inf
        return scores

    def _against_all(self, probe: Probe) -> Comparison:
        """Compare a probe with each person, by the leaf and the orientation that suit it best."""
        scores = self._scores(probe, slice(None))
        best = scores.max(axis=0)
        leaves = np.lexsort((-best, self._owners))[self._firsts]
        orientations = scores.argmax(axis=0)[leaves]
        return Comparison(
            self._evidence(best[leaves], probe.views[orientations], probe.mean_beat.beats, leaves),
            self._cohort.crowding(probe.signatures, orientations, leaves),
        )

    def _ratios_of(self, candidates: Sequence[_Candidate]) -> list[float]:
        """Return the log likelihood ratio of each candidate."""
        if not candidates:
            return []
        scores, seen, signatures, beats, leaves = map(
            np.array,
            zip(
                *(
                    (score, probe.views[row], probe.signatures[row], probe.mean_beat.beats, leaf)
                    for probe, row, leaf, score, *_ in candidates
                ),
                strict=True,
            ),
        )
        crowding = self._cohort.crowding(signatures, np.arange(len(leaves)), leaves)
        return list(
            map(float, self._ratios(Comparison(self._evidence(scores, seen, beats, leaves), crowding)))
        )

    def _evidence(self, scores: Floats, seen: Wave, beats: Numbers | int, leaves: Indices) -> Evidence:
        """Complete the scores of some views with their errors against these leaves."""
        trees = self._leaves
        misses = errors(seen, trees.references[leaves]) / trees.limits[leaves]
        return Evidence(scores, misses, beats, trees.days[leaves])

    def _ratios(self, comparison: Comparison) -> Numbers:
        return self._calibration.ratios(comparison.evidence) - comparison.crowding

    def _latest_ratios(self, candidates: Sequence[_Candidate]) -> list[float]:
        """Compare each one's latest beat alone with its leaf, since a mean could hide that it is someone else's."""
        if not candidates:
            return []
        beats = [
            Turned(probe.mean_beat.latest, probe.mean_beat.rr, probe.orientations[row])
            for probe, row, *_ in candidates
        ]
        leaves = self._leaves.signatures[[one.leaf for one in candidates]]
        scores = compare(self._model.encoder.signatures(views(beats)), leaves).diagonal()
        return list(map(float, self._calibration.ratios(Evidence(scores))))

    def _beats_within_limit(self, candidate: _Candidate) -> int:
        """Count the single beats whose error against the leaf's reference beat is under its UCL."""
        probe, orientation, leaf, *_ = candidate
        misses = errors(
            probe.mean_beat.single_views(probe.orientations[orientation]), self._leaves.references[leaf]
        )
        return int(np.sum(misses <= self._leaves.limits[leaf] + OTHER_DAY))

    def _is_clear_winner(self, candidate: _Candidate) -> bool:
        """Whether the leaf's owner leads everyone else who is enrolled, at this door or not, and has no lookalike."""
        runner_up = candidate.scores[:, self._owners != self._owners[candidate.leaf]].max(initial=-np.inf)
        return bool(runner_up < candidate.score - LEAD) and not self.lookalikes(self._owner(candidate))

    def _threshold(self, candidate: _Candidate) -> float:
        """Divide the door's false-accept rate among the trees that a stranger could match there.

        Someone whom the door cannot admit is named only on as much evidence as a door for everyone would ask.
        """
        question, person = candidate.request.question, self._owner(candidate)
        if question.claim is not None:
            default, targets = VERIFY_FALSE_ACCEPT, self._trees[person]
        else:
            among = question.among if question.among and person in question.among else None
            if among not in self._targets_among:
                self._targets_among[among] = max(1, sum(self._targets.get(name, 0) for name in among or ()))
            default, targets = IDENTIFY_FALSE_ACCEPT, self._targets_among[among]
        rate = default if question.false_accept is None else question.false_accept
        return self._calibration.threshold(rate / targets)

    def _count_targets(self, trees: NDArray[np.intp]) -> dict[str, int]:
        """Count each person's trees, leaving out people with a lookalike, whom nobody can pass for without a badge.

        A higher count raises the threshold and leaves fewer lookalikes, so it is raised from 0 until it settles.
        A large gallery is searched only in part, which can only leave the count too high.
        """
        signatures, owners = self._leaves.signatures, self._owners
        step = len(owners) ** 2 // MOST_COMPARISONS + 1
        scores = compare(signatures, signatures[::step])
        scores[owners[:, None] == owners[::step]] = -1e3
        closest = np.full(len(self.names), -np.inf)
        np.maximum.at(closest, owners, self._calibration.ratios(Evidence(scores.max(axis=1, initial=-1e3))))
        counted = np.zeros_like(trees)
        while (more := trees * (closest < self._lookalike_ratio(int(counted.sum())))).sum() > counted.sum():
            counted = more
        return dict(zip(self.names, counted.tolist(), strict=True))

    def _lookalike_ratio(self, targets: int) -> float:
        return self._calibration.threshold(IDENTIFY_FALSE_ACCEPT / max(targets, 1))

    def _best_by_name(self, comparisons: Sequence[Comparison]) -> dict[str, float]:
        if not comparisons:
            return {}
        return dict(
            zip(self.names, np.max(list(map(self._ratios, comparisons)), axis=0).tolist(), strict=True)
        )
