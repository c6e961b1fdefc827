"""Whether a new sitting is clearly not the person whose name it is offered under."""

from collections.abc import Sequence

from heartlatch.ecg.frames import Frame
from heartlatch.models.encoder import compare
from heartlatch.models.gallery import MIN_BEATS
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.portrait import Portrait, views

SAME_HEART_RATE = 0.1  # a score that this share of strangers reach is no reason to refuse


def is_another_heart(known: Sequence[Sequence[Frame]], frames: Sequence[Frame]) -> bool:
    """Whether the frames are clearly from another heart than every one of the known sittings."""
    matcher = LearnedMatcher()
    *portraits, new = Portrait.of_each([*known, frames])
    poses = [pose for portrait in portraits if portrait for pose in portrait.poses()]
    if not poses or not new or new.beats < MIN_BEATS:
        return False
    signatures = matcher.encoder.signatures(matcher.encoder.embed(views([*poses, *new.poses()])))
    score = compare(signatures[: len(poses)], signatures[len(poses) :]).max()
    return bool(score < matcher.calibration.threshold(SAME_HEART_RATE))
