"""Checks that new frames are the same person's, before an operator or a door adds them to the enrolments.

A door refuses in doubt. `is_another_heart` passes in doubt, since an operator is present and a person's second
day must go through. Its limits were chosen with `benchmarks/identity.py`, so that about 97 % of such days do.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from heartlatch.ecg.frames import Frame
from heartlatch.models.enrolment import MIN_FRAMES, Enrolment
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.learned.encoder import Encoder, Floats, closeness
from heartlatch.models.learned.gallery import MIN_BEATS
from heartlatch.models.matcher import Matcher, Question
from heartlatch.models.mean_beat import MeanBeat, views

LEARNING_FALSE_ACCEPT = 3e-3  # the rate at which a stranger with the badge would be learned from, at most

SAME_HEART = 0.58  # the closeness below which a sitting is refused; six strangers in seven stay under it

# Noise excuses a low closeness, so more is asked of two sittings that are both unusually steady.
STEADY_FROM = 2.6  # the closeness between stretches of a sitting; nine real sittings in ten stay under it
STRETCH_BEATS = 3  # fixed, so that a long sitting seems no steadier than a short one


class _Summary(NamedTuple):
    """What is compared of a sitting."""

    embeddings: Floats  # a row for each orientation, the upright one first
    steadiness: float


def learnable(matcher: Matcher, enrolments: Sequence[Enrolment], frames: Sequence[Frame]) -> bool:
    """Whether a touch is so clearly the person whom an operator enrolled that a door may learn from it.

    What doors have learned has no say in this. Each step is measured from the same anchor, so small steps
    cannot add up to someone else. Each half of the touch must match, so that no other person's beats slip in.
    """
    anchor = matcher.gallery({"anchor": matcher.template([one for one in enrolments if not one.adapted])})
    verdict = anchor.judge(frames, Question("anchor", LEARNING_FALSE_ACCEPT), final=True)
    if len(frames) < MIN_FRAMES or not verdict or verdict.threshold is None:
        return False
    half = len(frames) // 2
    parts = anchor.scores_each([frames, frames[:half], frames[half:]])
    return all(scores and scores["anchor"] >= verdict.threshold for scores in parts)


def is_another_heart(
    known: Sequence[Sequence[Frame]], frames: Sequence[Frame], matcher: LearnedMatcher | None = None
) -> bool:
    """Whether the frames are clearly from another heart than each of a person's known sittings.

    Too few usable beats on either side show nothing, so the answer is then False. The shipped matcher is used,
    unless a measurement gives one that has never seen the people.
    """
    encoder = (matcher or LearnedMatcher()).model.encoder
    if not (new := _summarise(frames, encoder)):
        return False
    scores = [_score(old, new) for sitting in known if (old := _summarise(sitting, encoder))]
    return bool(scores) and max(scores) < SAME_HEART


def _score(old: _Summary, new: _Summary) -> float:
    steadiness = max(0.0, min(old.steadiness, new.steadiness) - STEADY_FROM)
    return float(closeness(new.embeddings @ old.embeddings[0]).max() - steadiness)


def _summarise(frames: Sequence[Frame], encoder: Encoder) -> _Summary | None:
    mean_beat = MeanBeat.of(frames)
    if not mean_beat or mean_beat.beats < MIN_BEATS:
        return None
    return _Summary(encoder.signatures(views(mean_beat.orientations()))[:, :-1], _steadiness(frames, encoder))


def _steadiness(frames: Sequence[Frame], encoder: Encoder) -> float:
    """Return the median closeness between two stretches of a sitting, or zero if it has only one."""
    starts = range(0, len(frames) - STRETCH_BEATS + 1, STRETCH_BEATS)
    mean_beats = MeanBeat.of_each([frames[start : start + STRETCH_BEATS] for start in starts])
    stretches = np.array([mean_beat.view() for mean_beat in mean_beats if mean_beat])
    if len(stretches) < 2:
        return 0.0
    embeddings = encoder.signatures(stretches)[:, :-1]
    return float(np.median(closeness(embeddings @ embeddings.T)[np.triu_indices(len(embeddings), 1)]))
