"""The accuracy report."""

from collections.abc import Sequence

from heartlatch.evaluation import charts, page, regression, targets
from heartlatch.evaluation.findings import Outcome


def render(outcomes: Sequence[Outcome]) -> str:
    """The page."""
    return page.fill(
        "evaluation/report.html",
        outcomes=outcomes,
        rows=targets.rows,
        draw=charts.draw,
        names=charts.NAMES,
        training_beats=regression.TRAINING_BEATS,
    )
