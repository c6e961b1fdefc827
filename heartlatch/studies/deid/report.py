"""The study as one HTML file."""

from pathlib import Path

from heartlatch.evaluation.page import fill, inline_svg
from heartlatch.evaluation.targets import Measure
from heartlatch.privacy import thesis
from heartlatch.studies.deid import charts
from heartlatch.studies.deid.published import PUBLISHED
from heartlatch.studies.deid.replication import GAIN_COUNT, Results


def write(results: Results, folder: Path) -> None:
    """Save `report.html`, and the privacy and utility curve as `curve.png`."""
    figures = charts.draw(results)
    figures["curve"].savefig(folder / "curve.png", dpi=110)
    page = fill(
        "studies/deid/report.html",
        **results,
        charts={name: inline_svg(figure) for name, figure in figures.items()},
        published=PUBLISHED,
        features=thesis.FEATURES,
        gain_count=GAIN_COUNT,
        share=Measure(""),
        number=Measure("", unit=""),
    )
    (folder / "report.html").write_text(page, "utf-8")
