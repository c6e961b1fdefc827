"""A site's own thresholds, and how they differ from those in force."""

from collections.abc import Mapping, Sequence

from heartlatch.models.calibration import Calibration
from heartlatch.models.enrolment import Enrolment
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.matcher import IDENTIFY_FALSE_ACCEPT, VERIFY_FALSE_ACCEPT

People = Mapping[str, Sequence[Enrolment]]


def refit(people: People) -> tuple[Calibration, list[str]]:
    """A calibration from these people, and those of them who may be there under two names."""
    matcher = LearnedMatcher()
    gallery = matcher.gallery({name: matcher.template(own) for name, own in people.items()})
    return matcher.calibrated(people), [name for name in people if gallery.lookalikes(name)]


def changes(old: Calibration | None, new: Calibration | None, enrolled: People) -> list[dict[str, object]]:
    """The score that each kind of default door asks for, before and after. None is the shipped calibration."""
    shipped = LearnedMatcher()
    likeness = shipped.gallery({name: shipped.template(own) for name, own in enrolled.items()}).likeness
    doors = {
        "badge + ECG": (VERIFY_FALSE_ACCEPT, 1),
        f"ECG alone, {len(enrolled)} enrolled": (IDENTIFY_FALSE_ACCEPT, max(len(enrolled), 1)),
    }
    rows: list[dict[str, object]] = []
    for door, (rate, chances) in doors.items():
        before, after = (
            round(calibration.threshold(rate / chances) + max(0.0, likeness - calibration.likeness), 2)
            for calibration in (old or shipped.calibration, new or shipped.calibration)
        )
        change = "stricter" if after > before else "looser" if after < before else "none"
        rows.append({"door": door, "false_accept": rate, "before": before, "after": after, "change": change})
    return rows
