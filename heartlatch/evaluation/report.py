"""The HTML report: one file that needs nothing else."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

import jinja2

from heartlatch.evaluation import charts, metrics, regression, targets
from heartlatch.evaluation.findings import Outcome


def render(outcomes: Sequence[Outcome]) -> str:
    """The page. Everything but the charts is escaped, since names come from a user's folders."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("heartlatch.evaluation", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        outcomes=outcomes,
        rows=targets.rows,
        draw=charts.draw,
        names=charts.NAMES,
        confidence=metrics.CONFIDENCE,
        resamples=metrics.RESAMPLES,
        training_beats=regression.TRAINING_BEATS,
        version=version("heartlatch"),
        date=datetime.now(UTC).date(),
    )
