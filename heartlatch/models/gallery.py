"""The learned matcher's decision rule: when the beats so far are enough to name someone."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from heartlatch.ecg.frames import Frame
from heartlatch.models.calibration import Calibration
from heartlatch.models.encoder import Encoder, Floats, compare
from heartlatch.models.hearts import distinct_hearts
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
EARLY_LOOK_PENALTY = (
    1.5  # taken off a score, over its beats: early looks are noisy, and must leave the rate to later ones
)
LEAD_DECADES = 1.0  # a stranger reaches the winner's score ten times less often than the runner-up's
CONFIDENT_FALSE_ACCEPT = 1e-4  # for a match to be learned from
HOPELESS_BEATS, HOPELESS_RATE = 10, 0.3  # by then, a score that so many strangers reach no longer recovers

LIKENESS_QUANTILE = 0.9
LIKENESS_HEARTS = 6  # the fewest that say anything of a site
# A gallery is rebuilt whenever someone is enrolled, so a large one is judged from a sample.
LIKENESS_NAMES = 300
MOST_COMPARISONS = 300_000  # in the search for lookalikes; a few milliseconds

_NO_MATCH = Verdict("no_match")
_TOO_FEW = Verdict("poor_signal", detail="Too few steady heartbeats: keep still, and hold on for longer.")


class _Probe(NamedTuple):
    signatures: Floats  # one for each pose
    beats: int

    def scores(self, rows: Floats) -> Floats:
        return np.asarray(compare(self.signatures, rows[:, :-1]).max(axis=0))

    def evidence(self, rows: Floats) -> Floats:
        return self.scores(rows) - rows[:, -1] - np.float32(EARLY_LOOK_PENALTY / self.beats)


class LearnedGallery(Gallery):
    """Everyone's templates in one matrix, whose rows are each a signature and then its caution."""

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
        self._chances = self._count_chances()
        self._last_scored: dict[tuple[Frame, ...], _Probe | None] = {}  # since verdicts on them often follow

    def scores(self, frames: Sequence[Frame]) -> dict[str, float]:
        """How close the frames are to each person; empty if the gate accepts no beat."""
        (probe,) = self._probes([frames], fewest=1)
        self._last_scored = {tuple(frames): probe}
        return self._by_name(probe.scores(self._rows)) if probe and self._names else {}

    def best_looks(self, frames: Sequence[Frame]) -> dict[str, float]:
        """The most evidence for each person at any look of an attempt: what a threshold has to hold back."""
        probes = self._probes([frames[: count + 1] for count in range(len(frames))], fewest=MIN_BEATS)
        if not (self._names and any(probes)):
            return {}
        return self._by_name(np.max([probe.evidence(self._rows) for probe in probes if probe], axis=0))

    def judge_each(self, looks: Sequence[MatchRequest]) -> list[Verdict | None]:
        """The verdict on each look, or None to wait for more frames."""
        probes = self._probes([look.frames for look in looks], fewest=MIN_BEATS)
        return [
            self._verdict(probe, question, final=final) if probe else _TOO_FEW if final else None
            for probe, (_, question, final) in zip(probes, looks, strict=True)
        ]

    def lookalikes(self, name: str) -> list[str]:
        """The other people whose enrolments a default ECG-alone door would take for this one."""
        if not len(own := self._rows_of(name)):
            return []
        scores = compare(own[:, :-1], self._rows[:, :-1]).max(axis=0) - self._rows[:, -1]
        close = np.unique(self._owners[scores >= self._threshold(IDENTIFY_FALSE_ACCEPT, self._chances)])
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
            embeddings = self._encoder.embed(
                views([one for *_, orientations in usable for one in orientations])
            )
            signatures = self._encoder.signatures(embeddings)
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
        chances = self._chances if question.claim is None else len(rows)
        threshold = self._threshold(rate, chances)
        if best >= threshold:
            person = self._winner(evidence, threshold) if question.claim is None else question.claim
            if person is not None:
                confident = best >= self._threshold(min(rate, CONFIDENT_FALSE_ACCEPT), chances)
                return Verdict("match", person, confident=confident, score=best, threshold=threshold)
        hopeless = probe.beats >= HOPELESS_BEATS and best < self._calibration.threshold(HOPELESS_RATE)
        return Verdict("no_match", score=best, threshold=threshold) if final or hopeless else None

    def _rows_of(self, name: str) -> Floats:
        return self._rows[self._spans.get(name, slice(0))]

    def _threshold(self, rate: float, chances: float) -> float:
        """The score to ask for when a stranger has this many signatures to match, which share the rate."""
        return self._calibration.threshold(rate / chances) + self.shift

    def _count_chances(self) -> float:
        """How many signatures a stranger could match without a badge, if lookalikes count as one together.

        Nobody who has a lookalike is admitted that way, so the rate still holds. A lower count lowers the
        threshold and may reveal more lookalikes, so it is repeated until it settles.
        """
        chances = float(len(self._rows))
        if len(self._names) < 2:
            return chances
        step = len(self._rows) ** 2 // MOST_COMPARISONS + 1
        sample = self._rows[::step]
        scores = compare(self._rows[:, :-1], sample[:, :-1]) - sample[:, -1]
        scores[self._owners[:, None] == self._owners[::step]] = -np.inf
        while True:
            lookalikes = step * (scores >= self._threshold(IDENTIFY_FALSE_ACCEPT, chances)).sum(axis=1)
            fewer = max(1.0, float(np.sum(1 / (1 + lookalikes))))
            if fewer >= chances:
                return chances
            chances = fewer

    def _winner(self, evidence: Floats, threshold: float) -> str | None:
        """The closest person, unless someone else could be meant."""
        owner = self._owners[evidence.argmax()]
        runner_up = evidence[self._owners != owner].max(initial=-np.inf)
        clear = runner_up < min(threshold, evidence.max() - LEAD_DECADES * self._calibration.per_decade)
        return self._names[owner] if clear and not self.lookalikes(self._names[owner]) else None

    def _by_name(self, scores: Floats) -> dict[str, float]:
        return dict(zip(self._names, np.maximum.reduceat(scores, self._firsts).tolist(), strict=True))


def _likeness(templates: Sequence[Template], calibration: Calibration) -> float:
    """A high score between two different hearts of these, if there are enough to tell."""
    if len(templates) < LIKENESS_HEARTS:
        return -np.inf
    hearts = np.array([templates[first][0, :-1] for first in distinct_hearts(templates, calibration)])
    if len(hearts) < LIKENESS_HEARTS:
        return -np.inf
    return float(np.quantile(compare(hearts, hearts)[np.triu_indices(len(hearts), 1)], LIKENESS_QUANTILE))
