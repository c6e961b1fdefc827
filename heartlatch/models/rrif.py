"""The published method (Kim, Yeun and Yoo, 2019): each beat votes for the tree that predicts it best.

The paper's tree predicts an amplitude from the slot and the sitting's mean RR interval. The latter is a constant,
so the tree's prediction is exactly the mean of each slot, which is `Enrolment.reference`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.models.enrolment import Enrolment, standardised
from heartlatch.models.matcher import Gallery, MatchRequest, Question, Template, Verdict

MIN_APR = 0.52  # the winner's share of the votes must be above this
# Of a beat's power. An enrolment's own UCL lets in every second stranger (ECG-ID, 30 enrolled). This is the
# loosest cap that holds them to 1 in 100 there, and it turns most members away: see docs/accuracy.md.
MAX_UCL = 0.04
MIN_BEATS = 6  # so that the share rests on more than luck
SURE_BEATS = 8  # this many votes for one person end an attempt early


@dataclass(frozen=True, slots=True)
class RrifMatcher:
    """The published matcher. `ucl` replaces each enrolment's own limit, as in the paper's sweeps."""

    ucl: float | None = None

    def template(self, enrolments: Sequence[Enrolment]) -> Template:
        """Return (enrolments, SLOTS + 1): each reference beat, followed by its control limit."""
        return np.array(
            [[*enrolment.reference, enrolment.limit] for enrolment in enrolments], np.float32
        ).reshape(-1, SLOTS + 1)

    def gallery(self, templates: Mapping[str, Template]) -> RrifGallery:
        """Stack everyone's reference beats."""
        rows = np.concatenate([np.empty((0, SLOTS + 1), np.float32), *templates.values()])
        owners = np.repeat(list(templates), [len(template) for template in templates.values()])
        limits = np.minimum(rows[:, -1], MAX_UCL) if self.ucl is None else np.full(len(rows), self.ucl)
        return RrifGallery(owners, rows[:, :-1], limits)


@dataclass(frozen=True, slots=True, eq=False)
class RrifGallery(Gallery):
    """Reference beats, each with its owner and its limit. The method has no rate, so ignores `false_accept`."""

    fewest_frames = SURE_BEATS

    owners: NDArray[np.str_]
    references: NDArray[np.float32]
    limits: NDArray[np.floating]

    def scores_each(self, groups: Sequence[Sequence[Frame]]) -> list[dict[str, float]]:
        """Score each person by the median beat's error against their closest reference, negated."""
        return list(map(self._scores, groups))

    def _scores(self, frames: Sequence[Frame]) -> dict[str, float]:
        if not frames:
            return {}
        errors = np.median(self._errors(standardised(frames)), axis=0)
        worst_first = np.argsort(-errors)  # so that a person's best reference has the last word
        return dict(
            sorted(zip(self.owners[worst_first].tolist(), (-errors[worst_first]).tolist(), strict=True))
        )

    def judge_each(self, requests: Sequence[MatchRequest]) -> list[Verdict | None]:
        """Let the beats of each request vote. A split vote counts as a poor signal."""
        return [self._verdict(frames, question, final=final) for frames, question, final in requests]

    def _verdict(self, frames: Sequence[Frame], question: Question, *, final: bool) -> Verdict | None:
        if len(frames) < (MIN_BEATS if final else SURE_BEATS):
            return Verdict("poor_signal", detail="Too few heartbeats: hold on longer.") if final else None
        winner, votes = Counter(self._votes(frames, question.claim)).most_common(1)[0]
        if votes / len(frames) <= MIN_APR:
            return Verdict("poor_signal", detail="The heartbeats disagree: hold still.") if final else None
        if winner and (final or votes >= SURE_BEATS):
            return Verdict("match", winner)
        return Verdict("no_match") if final else None

    def lookalikes(self, name: str) -> list[str]:
        """List the people within whose limit one of this person's reference beats lies."""
        within = self._errors(self.references[self.owners == name]) < self.limits
        return sorted(set(self.owners[within.any(axis=0)].tolist()) - {name})

    def _votes(self, frames: Sequence[Frame], claim: str | None) -> list[str | None]:
        candidates = np.flatnonzero(self.owners == claim) if claim else np.arange(len(self.owners))
        if not len(candidates):
            return [None] * len(frames)
        errors = self._errors(standardised(frames))[:, candidates]
        nearest = candidates[errors.argmin(axis=1)]
        known = errors.min(axis=1) < self.limits[nearest]
        return [str(owner) if vote else None for owner, vote in zip(self.owners[nearest], known, strict=True)]

    def _errors(self, beats: NDArray[np.floating]) -> NDArray[np.float64]:
        """Return the mean squared errors of (beats, SLOTS), as (beats, references)."""
        powers = np.mean(beats**2, axis=1)[:, None] + np.mean(self.references**2, axis=1)
        return np.asarray(powers - 2 / SLOTS * beats.astype(np.float32) @ self.references.T, np.float64)
