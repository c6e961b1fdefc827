"""Fit thresholds to a site's own people, and compare them with those in force."""

from collections.abc import Mapping, Sequence

from heartlatch.models.enrolment import Enrolment
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.learned.calibration import Calibration
from heartlatch.models.matcher import IDENTIFY_FALSE_ACCEPT, VERIFY_FALSE_ACCEPT, Question

type People = Mapping[str, Sequence[Enrolment]]


def refit(people: People) -> tuple[Calibration, list[str]]:
    """Return a calibration for these people, and the names that are too alike to tell apart."""
    matcher = LearnedMatcher()
    gallery = matcher.gallery({name: matcher.template(own) for name, own in people.items()})
    return matcher.calibrated(people), [name for name in people if gallery.lookalikes(name)]


def changes(old: Calibration | None, new: Calibration | None, people: People) -> list[dict[str, object]]:
    """Compare the score that each default door requires of the first person. None is the shipped calibration."""
    templates = {name: LearnedMatcher().template(own) for name, own in people.items()}
    galleries = [LearnedMatcher(calibration=calibration).gallery(templates) for calibration in (old, new)]
    name, (enrolment, *_) = next(iter(people.items()))
    doors = {
        "badge + ECG": Question(name, VERIFY_FALSE_ACCEPT),
        f"ECG alone, {len(people)} enrolled": Question(None, IDENTIFY_FALSE_ACCEPT),
    }
    rows: list[dict[str, object]] = []
    for door, question in doors.items():
        verdicts = (gallery.judge(enrolment.frames, question, final=True) for gallery in galleries)
        before, after = (round(verdict.threshold or 0, 2) if verdict else 0 for verdict in verdicts)
        change = "stricter" if after > before else "looser" if after < before else "none"
        rows.append(
            {
                "door": door,
                "false_accept": question.false_accept,
                "before": before,
                "after": after,
                "change": change,
            }
        )
    return rows
