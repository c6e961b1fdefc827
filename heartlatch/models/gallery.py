"""The learned matcher's gallery, which decides when the beats so far are enough to name someone.

A probe is an attempt's encoded mean beat. Its evidence for a person is its score, less two penalties: one for an
uncalibrated sensor, and one for having few beats.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import Frame
from heartlatch.models.calibration import Calibration
from heartlatch.models.encoder import Encoder, Floats, compare
from heartlatch.models.matcher import (
    IDENTIFY_FALSE_ACCEPT,
    VERIFY_FALSE_ACCEPT,
    Gallery,
    MatchRequest,
    Question,
    Template,
    Verdict,
)
from heartlatch.models.mean_beat import MeanBeat, views

MIN_BEATS = 3
FEW_BEATS_PENALTY = 1.5  # divided by the number of beats, since early scores are noisy
LEAD_DECADES = 1.0  # a stranger reaches the winner's score ten times less often than the runner-up's
CONFIDENT_FALSE_ACCEPT = 1e-4  # for a match to be learned from
HOPELESS_BEATS, HOPELESS_RATE = 10, 0.3  # by then, a score that so many strangers reach no longer recovers

LIKENESS_QUANTILE = 0.9
LIKENESS_HEARTS = 6  # the fewest that say anything of a site
# A gallery is rebuilt whenever someone is enrolled, so a large one is judged from a sample.
LIKENESS_NAMES = 300
MOST_COMPARISONS = 300_000  # in the search for lookalikes; a few milliseconds
CHANCE_LINK = 0.1  # the share of galleries in which two different people may be taken for one heart

_NO_MATCH = Verdict("no_match")
_TOO_FEW = Verdict("poor_signal", detail="Too few steady heartbeats: keep still, and hold on for longer.")


class _Probe(NamedTuple):
    signatures: Floats  # (orientations, dimensions + 1)
    beats: int

    def scores(self, rows: Floats) -> Floats:
        return np.asarray(compare(self.signatures, rows[:, :-1]).max(axis=0))

    def evidence(self, rows: Floats) -> Floats:
        return self.scores(rows) - rows[:, -1] - np.float32(FEW_BEATS_PENALTY / self.beats)


class LearnedGallery(Gallery):
    """Everyone's templates in one matrix, in which each row is a signature followed by its sensor penalty."""

    fewest_frames = MIN_BEATS

    def __init__(self, encoder: Encoder, calibration: Calibration, templates: Mapping[str, Template]) -> None:
        self._encoder, self._calibration = encoder, calibration
        usable = {name: template for name, template in templates.items() if len(template)}
        self._names = list(usable)
        sizes = np.array([len(template) for template in usable.values()], np.intp)
        self._owners, self._firsts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
        self._rows = np.concatenate([*usable.values()] or [np.zeros((0, 1), np.float32)])
        self._spans = dict(zip(usable, map(slice, self._firsts, self._firsts + sizes), strict=True))
        self.likeness = _likeness(list(usable.values())[:: len(usable) // LIKENESS_NAMES + 1], calibration)
        # A sensor that blurs what tells people apart makes the enrolled alike, just as it does strangers.
        self.shift = max(0.0, self.likeness - calibration.likeness)
        self._distinct_rows = self._count_distinct_rows()
        # `scores` keeps its last probe, since verdicts on the same frames often follow.
        self._last_scored: dict[tuple[Frame, ...], _Probe | None] = {}

    def scores(self, frames: Sequence[Frame]) -> dict[str, float]:
        """Score the frames against each person. The result is empty if the gate accepts no beat."""
        (probe,) = self._probes([frames], fewest=1)
        self._last_scored = {tuple(frames): probe}
        return self._by_name(probe.scores(self._rows)) if probe and self._names else {}

    def best_evidence(self, frames: Sequence[Frame]) -> dict[str, float]:
        """Return the highest evidence for each person after any beat of an attempt, for calibration."""
        probes = self._probes([frames[: count + 1] for count in range(len(frames))], fewest=MIN_BEATS)
        if not (self._names and any(probes)):
            return {}
        return self._by_name(np.max([probe.evidence(self._rows) for probe in probes if probe], axis=0))

    def judge_each(self, requests: Sequence[MatchRequest]) -> list[Verdict | None]:
        """Return the verdict on each request, or None to wait for more frames."""
        probes = self._probes([request.frames for request in requests], fewest=MIN_BEATS)
        return [
            self._verdict(probe, question, final=final) if probe else _TOO_FEW if final else None
            for probe, (_, question, final) in zip(probes, requests, strict=True)
        ]

    def lookalikes(self, name: str) -> list[str]:
        """List the other people whose enrolments a default ECG-alone door would take for this one."""
        if not len(own := self._rows_of(name)):
            return []
        scores = compare(own[:, :-1], self._rows[:, :-1]).max(axis=0) - self._rows[:, -1]
        close = np.unique(self._owners[scores >= self._threshold(IDENTIFY_FALSE_ACCEPT, self._distinct_rows)])
        return [self._names[owner] for owner in close if self._names[owner] != name]

    def _probes(self, groups: Sequence[Sequence[Frame]], fewest: int) -> list[_Probe | None]:
        """Encode each distinct group of frames once. A group with too few accepted beats gives None."""
        keys, probes = [tuple(group) for group in groups], self._last_scored.copy()
        new = [key for key in dict.fromkeys(keys) if len(key) >= fewest and key not in probes]
        usable = [
            (key, mean_beat.beats, mean_beat.orientations())
            for key, mean_beat in zip(new, MeanBeat.of_each(new), strict=True)
            if mean_beat and mean_beat.beats >= fewest
        ]
        if usable:
            inputs = views([one for *_, orientations in usable for one in orientations])
            signatures = self._encoder.signatures(self._encoder.embed(inputs))
            for key, beats, orientations in usable:
                probes[key] = _Probe(signatures[: len(orientations)], beats)
                signatures = signatures[len(orientations) :]
        return [probe if probe and probe.beats >= fewest else None for probe in map(probes.get, keys)]

    def _verdict(self, probe: _Probe, question: Question, *, final: bool) -> Verdict | None:
        rows = self._rows if question.claim is None else self._rows_of(question.claim)
        if not len(rows):
            return _NO_MATCH

        evidence = probe.evidence(rows)
        best, rate = float(evidence.max()), question.false_accept
        if rate is None:
            rate = IDENTIFY_FALSE_ACCEPT if question.claim is None else VERIFY_FALSE_ACCEPT
        targets = self._distinct_rows if question.claim is None else len(rows)
        threshold = self._threshold(rate, targets)
        if best >= threshold:
            person = self._winner(evidence, threshold) if question.claim is None else question.claim
            if person is not None:
                confident = best >= self._threshold(min(rate, CONFIDENT_FALSE_ACCEPT), targets)
                return Verdict("match", person, confident=confident, score=best, threshold=threshold)
        hopeless = probe.beats >= HOPELESS_BEATS and best < self._calibration.threshold(HOPELESS_RATE)
        return Verdict("no_match", score=best, threshold=threshold) if final or hopeless else None

    def _rows_of(self, name: str) -> Floats:
        return self._rows[self._spans.get(name, slice(0))]

    def _threshold(self, rate: float, targets: float) -> float:
        """Return the score to ask for when a stranger could match any of so many signatures."""
        return self._calibration.threshold(rate / targets) + self.shift

    def _count_distinct_rows(self) -> float:
        """Count the signatures that a stranger could match without a badge. Lookalikes count as one together.

        Nobody who has a lookalike is admitted that way, so the rate still holds. A lower count lowers the
        threshold and may reveal more lookalikes, so it is repeated until it settles.
        """
        targets = float(len(self._rows))
        if len(self._names) < 2:
            return targets
        step = len(self._rows) ** 2 // MOST_COMPARISONS + 1
        sample = self._rows[::step]
        scores = compare(self._rows[:, :-1], sample[:, :-1]) - sample[:, -1]
        scores[self._owners[:, None] == self._owners[::step]] = -np.inf
        while True:
            lookalikes = step * (scores >= self._threshold(IDENTIFY_FALSE_ACCEPT, targets)).sum(axis=1)
            fewer = max(1.0, float(np.sum(1 / (1 + lookalikes))))
            if fewer >= targets:
                return targets
            targets = fewer

    def _winner(self, evidence: Floats, threshold: float) -> str | None:
        """Name the closest person, unless the runner-up is too close or the person has a lookalike."""
        owner = self._owners[evidence.argmax()]
        runner_up = evidence[self._owners != owner].max(initial=-np.inf)
        clear = runner_up < min(threshold, evidence.max() - LEAD_DECADES * self._calibration.per_decade)
        return self._names[owner] if clear and not self.lookalikes(self._names[owner]) else None

    def _by_name(self, scores: Floats) -> dict[str, float]:
        return dict(zip(self._names, np.maximum.reduceat(scores, self._firsts).tolist(), strict=True))


def _likeness(templates: Sequence[Template], calibration: Calibration) -> float:
    """Measure how alike different hearts are, as a high quantile of their scores. Too few give minus infinity."""
    if len(templates) < LIKENESS_HEARTS:
        return -np.inf
    hearts = np.array([templates[first][0, :-1] for first in distinct_hearts(templates, calibration)])
    if len(hearts) < LIKENESS_HEARTS:
        return -np.inf
    return float(np.quantile(compare(hearts, hearts)[np.triu_indices(len(hearts), 1)], LIKENESS_QUANTILE))


def distinct_hearts(templates: Sequence[Template], calibration: Calibration, shift: float = 0.0) -> list[int]:
    """Return the index of the first template of each heart. No template may be empty.

    One heart under several names would make strangers seem more alike than they are, and raise every threshold.
    Two names are linked if they score higher than any two of that many strangers would be expected to, and a
    chain of links is one heart. Each merger leaves fewer strangers, so it is repeated until nothing changes.
    `shift` is added to the score that a link needs, for a sensor that makes everyone alike.
    """
    if len(templates) < 2:
        return list(range(len(templates)))
    rows, starts = np.concatenate(templates), np.cumsum([0, *map(len, templates[:-1])])
    scores = compare(rows[:, :-1], rows[:, :-1]) - np.add.outer(rows[:, -1], rows[:, -1])
    scores = np.maximum.reduceat(np.maximum.reduceat(scores, starts, axis=0), starts, axis=1)
    firsts = list(range(len(templates)))
    while (count := len(firsts)) > 1:
        pairs = count * (count - 1) / 2
        firsts = _first_of_each_group(scores >= calibration.threshold(CHANCE_LINK / pairs) + shift)
        if len(firsts) == count:
            break
    return firsts


def _first_of_each_group(links: NDArray[np.bool_]) -> list[int]:
    """Return the lowest index in each connected group, given (names, names) links."""
    firsts, seen = [], np.zeros(len(links), bool)
    for first in range(len(links)):
        if not seen[first]:
            firsts.append(first)
            reached = np.array([first])
            while len(reached):
                seen[reached] = True
                reached = np.flatnonzero(links[reached].any(axis=0) & ~seen)
    return firsts
