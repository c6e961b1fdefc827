"""The learned matcher's decision rule: when the beats so far are enough to name someone."""

from collections.abc import Mapping, Sequence

import numpy as np

from heartlatch.ecg.frames import Frame
from heartlatch.models.calibration import Calibration
from heartlatch.models.encoder import Encoder, Floats, compare
from heartlatch.models.matcher import (
    IDENTIFY_FALSE_ACCEPT,
    VERIFY_FALSE_ACCEPT,
    Question,
    Template,
    Verdict,
)
from heartlatch.models.portrait import Portrait

MIN_BEATS = 3
HASTE = 1.5  # taken off a score, over its beats: early looks are noisy, and must leave the rate to later ones
LEAD_DECADES = 1.0  # a stranger reaches the winner's score ten times less often than the runner-up's
CONFIDENT_FALSE_ACCEPT = 1e-4  # for a match to be learned from
HOPELESS_BEATS, HOPELESS_RATE = 10, 0.3  # by then, a score that so many strangers reach no longer recovers

LIKENESS_QUANTILE = 0.9
LIKENESS_PEOPLE = (6, 300)  # the fewest that say anything of a site, and the most that are compared

_NO_MATCH = Verdict("no_match")
_TOO_FEW = Verdict("poor_signal", detail="Too few steady heartbeats: keep still, and hold on for longer.")


class LearnedGallery:
    """Everyone's templates in one matrix, whose rows are each a signature and then its caution."""

    def __init__(self, encoder: Encoder, calibration: Calibration, templates: Mapping[str, Template]) -> None:
        self._encoder, self._calibration = encoder, calibration
        usable = {name: template for name, template in templates.items() if len(template)}
        self._names = list(usable)
        sizes = np.array([len(template) for template in usable.values()], np.intp)
        self._owners, self._firsts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
        self._rows = np.concatenate([*usable.values()] or [np.zeros((0, 1), np.float32)])
        self._spans = dict(zip(usable, map(slice, self._firsts, self._firsts + sizes), strict=True))
        self.likeness = _likeness(self._rows[self._firsts, :-1])
        # A sensor that blurs what tells people apart makes the enrolled alike, just as it does strangers.
        self._shift = max(0.0, self.likeness - calibration.likeness)

    def scores(self, frames: Sequence[Frame]) -> dict[str, float]:
        """How close the frames are to each person; empty if the gate accepts no beat."""
        if not self._names or not (portrait := Portrait.of(frames)):
            return {}
        return self._by_name(self._compare(portrait, self._rows))

    def best_looks(self, frames: Sequence[Frame]) -> dict[str, float]:
        """The most evidence for each person at any look of an attempt: what a threshold has to hold back."""
        portraits = (Portrait.of(frames[:count]) for count in range(MIN_BEATS, len(frames) + 1))
        enough = [portrait for portrait in portraits if portrait and portrait.beats >= MIN_BEATS]
        if not self._names or not enough:
            return {}
        return self._by_name(np.max([self._evidence(portrait, self._rows) for portrait in enough], axis=0))

    def judge(self, frames: Sequence[Frame], question: Question, *, final: bool) -> Verdict | None:
        """The verdict on an attempt's frames so far, or None to wait for more. A final look never waits."""
        portrait = Portrait.of(frames) if len(frames) >= MIN_BEATS else None
        if not portrait or portrait.beats < MIN_BEATS:
            return _TOO_FEW if final else None
        rows = self._rows if question.claim is None else self._rows_of(question.claim)
        if not len(rows):
            return _NO_MATCH

        evidence = self._evidence(portrait, rows)
        best, rate = float(evidence.max()), question.false_accept
        if rate is None:
            rate = IDENTIFY_FALSE_ACCEPT if question.claim is None else VERIFY_FALSE_ACCEPT
        threshold = self._threshold(rate, rows)
        if best >= threshold:
            person = self._winner(evidence, threshold) if question.claim is None else question.claim
            if person is not None:
                confident = best >= self._threshold(min(rate, CONFIDENT_FALSE_ACCEPT), rows)
                return Verdict("match", person, confident=confident, score=best, threshold=threshold)
        hopeless = portrait.beats >= HOPELESS_BEATS and best < self._calibration.threshold(HOPELESS_RATE)
        return Verdict("no_match", score=best, threshold=threshold) if final or hopeless else None

    def lookalikes(self, name: str) -> list[str]:
        """The other people whose enrolments a default ECG-alone door would take for this one."""
        if not len(own := self._rows_of(name)):
            return []
        scores = compare(own[:, :-1], self._rows[:, :-1]).max(axis=0) - self._rows[:, -1]
        close = np.unique(self._owners[scores >= self._threshold(IDENTIFY_FALSE_ACCEPT, self._rows)])
        return [self._names[owner] for owner in close if self._names[owner] != name]

    def _rows_of(self, name: str) -> Floats:
        return self._rows[self._spans.get(name, slice(0))]

    def _threshold(self, rate: float, rows: Floats) -> float:
        """Every signature is another chance for a stranger, so they share the rate."""
        return self._calibration.threshold(rate / len(rows)) + self._shift

    def _winner(self, evidence: Floats, threshold: float) -> str | None:
        """The closest person, unless someone else could be meant."""
        owner = self._owners[evidence.argmax()]
        runner_up = evidence[self._owners != owner].max(initial=-np.inf)
        clear = runner_up < min(threshold, evidence.max() - LEAD_DECADES * self._calibration.per_decade)
        return self._names[owner] if clear and not self.lookalikes(self._names[owner]) else None

    def _evidence(self, portrait: Portrait, rows: Floats) -> Floats:
        return self._compare(portrait, rows) - rows[:, -1] - np.float32(HASTE / portrait.beats)

    def _compare(self, portrait: Portrait, rows: Floats) -> Floats:
        probes = self._encoder.signatures(self._encoder.embed(portrait.views()))
        return np.asarray(compare(probes, rows[:, :-1]).max(axis=0))

    def _by_name(self, scores: Floats) -> dict[str, float]:
        return dict(zip(self._names, np.maximum.reduceat(scores, self._firsts).tolist(), strict=True))


def _likeness(signatures: Floats) -> float:
    """A high score between two different people of these, if there are enough to tell."""
    if len(signatures) < LIKENESS_PEOPLE[0]:
        return -np.inf
    sample = signatures[:: len(signatures) // LIKENESS_PEOPLE[1] + 1]
    return float(np.quantile(compare(sample, sample)[np.triu_indices(len(sample), 1)], LIKENESS_QUANTILE))
