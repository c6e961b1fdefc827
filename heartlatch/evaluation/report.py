"""The HTML report: one file that needs nothing else."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

import jinja2

from heartlatch.evaluation import charts, metrics, regression, targets
from heartlatch.evaluation.findings import Outcome


def template(name: str) -> jinja2.Template:
    """A page by its path in the package. Everything but the charts is escaped, since users write names."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("heartlatch", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    stamps = {
        "confidence": metrics.CONFIDENCE,
        "resamples": metrics.RESAMPLES,
        "version": version("heartlatch"),
        "date": datetime.now(UTC).date(),
    }
    return environment.get_template(name, globals=stamps)


def render(outcomes: Sequence[Outcome]) -> str:
    """The page."""
    return template("evaluation/report.html").render(
        outcomes=outcomes,
        rows=targets.rows,
        draw=charts.draw,
        names=charts.NAMES,
        training_beats=regression.TRAINING_BEATS,
    )
