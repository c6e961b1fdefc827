"""When a touch at a door may become an enrolment."""

from collections.abc import Sequence

from heartlatch.ecg.frames import Frame
from heartlatch.models.enrolment import MIN_FRAMES, Enrolment
from heartlatch.models.matcher import Matcher, Question


def learnable(matcher: Matcher, enrolments: Sequence[Enrolment], frames: Sequence[Frame]) -> bool:
    """Whether a touch is confidently the person whom an operator enrolled.

    What doors have learned has no say in this. Each step is measured from the same anchor, so small steps
    cannot add up to someone else.
    """
    anchor = matcher.gallery({"anchor": matcher.template([one for one in enrolments if not one.adapted])})
    verdict = anchor.judge(frames, Question("anchor"), final=True)
    return len(frames) >= MIN_FRAMES and bool(verdict and verdict.confident)
