"""The layout and chart style of the reports, each of which is a self-contained HTML file."""

import io
import re
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from heartlatch.evaluation import metrics

RED, BLUE, OCHRE = "#b3203f", "#2b6ca3", "#b07d12"
INK, GREY, RULE = "#1f2430", "#8a90a0", "#e6e8ee"
HALF_WIDTH, FULL_WIDTH = 5.0, 10.2  # of a chart, in inches
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "heartlatch",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "legend.frameon": False,
    "text.color": INK,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
}


def canvas(rows: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """Return a figure of this size in inches, and its panels row by row."""
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def inline_svg(figure: Figure) -> str:
    """Return the figure as an SVG element that takes its size and font from the page."""
    text = io.StringIO()
    with mpl.rc_context(STYLE):
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    _, box, drawing = re.split(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', text.getvalue())
    return f'<svg {box} role="img">{re.sub(r"font-family:[^;]*;", "", drawing)}'


def fill(template: str, **values: object) -> str:
    """Render a template, given its path in the package. Values are escaped, because users supply names."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("heartlatch", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(
        values,
        confidence=f"{100 * metrics.CONFIDENCE:.0f} %",
        resamples=f"{metrics.RESAMPLES:,}",
        version=version("heartlatch"),
        date=datetime.now(UTC).date(),
    )
