"""The label, target and number format of each figure."""

from dataclasses import dataclass
from typing import NamedTuple

from heartlatch.evaluation.metrics import Estimate
from heartlatch.evaluation.outcome import OURS, Figures, Outcome
from heartlatch.evaluation.protocols import ECG_ID, EXERCISE, ONE_VISIT, PAPER, PTB_XL, TWO_VISITS
from heartlatch.models.matcher import IDENTIFY_FALSE_ACCEPT, VERIFY_FALSE_ACCEPT


class Measure(NamedTuple):
    """The label and unit of a figure."""

    label: str
    more_is_better: bool = False
    unit: str = "%"

    def write(self, value: float) -> str:
        """Format a value with its unit, and with enough digits to tell it from its target."""
        if self.unit != "%":
            return f"{value:.1f} {self.unit}" if self.unit else f"{value:.3f}"
        return f"{100 * value:.{2 if 0 < value < 0.015 else 1}f} %"

    def write_interval(self, found: Estimate) -> str:
        """Format the interval, or return an empty string if there is none."""
        if not found.interval:
            return ""
        low, high = map(self.write, found.interval)
        return f"{low.split()[0]} to {high}"

    def write_count(self, found: Estimate) -> str:
        """Format the count behind a figure, and say so if the sample is too small."""
        count = f"{found.count:,} of {found.of:,}" if found.of else ""
        return ", ".join(filter(None, [count, "too few to tell" if found.too_few else ""]))


MEASURES = {
    "eer": Measure("Equal error rate"),
    "fnmr_at_fmr_1_in_100": Measure("FNMR at FMR 1 %"),
    "fnmr_at_fmr_1_in_1000": Measure("FNMR at FMR 0.1 %"),
    "rank_1": Measure("Rank-1", more_is_better=True),
    "failure_to_enrol": Measure("Failure to enrol"),
    "failure_to_acquire": Measure("Failure to acquire"),
    "badge_admitted": Measure("Badge + ECG: admitted at first attempt", more_is_better=True),
    "badge_seconds": Measure("Badge + ECG: median time to admit", unit="s"),
    "badge_false_accept": Measure("Badge + ECG: strangers granted"),
    "worst_badge": Measure("Badge + ECG: strangers granted with the worst badge"),
    "weak_badges": Measure("Badge + ECG: badges above three times the stated rate"),
    "stranger_seconds": Measure("Badge + ECG: median time to deny a stranger", unit="s"),
    "alone_admitted": Measure("ECG alone, {enrolled} enrolled: admitted", more_is_better=True),
    "alone_wrong_name": Measure("ECG alone, {enrolled} enrolled: let in under a wrong name"),
    "alone_false_accept": Measure("ECG alone, {enrolled} enrolled: strangers granted"),
    "alone_false_accept_without_doubles": Measure("The same, but for the doubtful pairs"),
    "op": Measure("Overall performance (OP)", more_is_better=True, unit=""),
    "accepted": Measure("Samples accepted for quality", more_is_better=True),
    "accuracy": Measure("Accuracy on those", more_is_better=True),
    "unknown_admitted": Measure("Unknown people admitted"),
}

_STATED = {
    "badge_false_accept": VERIFY_FALSE_ACCEPT,
    "weak_badges": 0.0,
    "alone_wrong_name": IDENTIFY_FALSE_ACCEPT,
    "alone_false_accept": IDENTIFY_FALSE_ACCEPT,
    "alone_false_accept_without_doubles": IDENTIFY_FALSE_ACCEPT,
}
TARGETS = {
    ONE_VISIT: {
        "eer": 0.035,
        "fnmr_at_fmr_1_in_100": 0.05,
        "fnmr_at_fmr_1_in_1000": 0.15,
        "badge_admitted": 0.92,
        "badge_seconds": 3.0,
        "stranger_seconds": 8.0,
        **_STATED,
    },
    TWO_VISITS: {
        "fnmr_at_fmr_1_in_100": 0.025,
        "fnmr_at_fmr_1_in_1000": 0.08,
        "alone_admitted": 0.7,
        **_STATED,
    },
    EXERCISE: {"badge_admitted": 0.92, **_STATED},
    PTB_XL: {"badge_admitted": 0.8, **_STATED},
    ECG_ID: {"eer": 0.02},
    PAPER: {"op": 0.97, "unknown_admitted": 0.0},
}


@dataclass(frozen=True, slots=True)
class FigureRow:
    """One figure of a protocol, with our value, the baselines' values and the target."""

    key: str
    measure: Measure
    ours: Estimate
    baselines: Figures  # by method
    target: float | None

    @property
    def met(self) -> bool | None:
        """Whether our value reaches the target. The interval plays no part."""
        if self.target is None:
            return None
        return (
            self.ours.value >= self.target if self.measure.more_is_better else self.ours.value <= self.target
        )

    @property
    def wanted(self) -> str:
        """The target in words."""
        if self.target is None:
            return ""
        if not self.target:
            return "none"
        sign = "≥" if self.measure.more_is_better else "≤"
        return (
            f"{sign} {self.target * (100 if self.measure.unit == '%' else 1):g} {self.measure.unit}".strip()
        )


def rows(outcome: Outcome) -> list[FigureRow]:
    """Return a row for every figure that was measured."""
    ours, targets = outcome.methods[OURS], TARGETS.get(outcome.protocol, {})
    return [
        FigureRow(
            key,
            measure._replace(label=measure.label.format(enrolled=ours.doors and ours.doors.enrolled)),
            found,
            {name: method.figures.get(key) for name, method in outcome.methods.items() if name != OURS},
            targets.get(key),
        )
        for key, measure in MEASURES.items()
        if (found := ours.figures.get(key))
    ]
