"""The accuracy report, with a section for the paper's experiments."""

from collections.abc import Sequence

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from heartlatch.evaluation import report
from heartlatch.evaluation.page import BLUE, FULL_WIDTH, GREY, HALF_WIDTH, INK, STYLE, canvas, inline_svg
from heartlatch.studies.matching.comparison import ComparedOutcome, PaperExperiments
from heartlatch.studies.matching.regression import TRAINING_BEATS, Information

_PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def render(outcomes: Sequence[ComparedOutcome]) -> str:
    """Return the report as HTML."""
    return report.render(
        outcomes, "studies/matching/report.html", draw_paper=_charts, training_beats=TRAINING_BEATS
    )


def _charts(paper: PaperExperiments) -> dict[str, str]:
    with mpl.rc_context(STYLE):
        return {
            "sweep": inline_svg(_sweep(paper)),
            "information": inline_svg(_information(paper.information)),
        }


def _sweep(paper: PaperExperiments) -> Figure:
    figure, panels = canvas(1, 3, FULL_WIDTH, 2.7)
    ucls = [point.ucl for point in paper.sweep]
    curves = {
        "accuracy": "Figure 5: accuracy",
        "accepted": "Figure 6: samples accepted",
        "op": "Figure 7: OP",
    }
    for axes, (field, title) in zip(panels, curves.items(), strict=True):
        axes.plot(ucls, [getattr(point, field) for point in paper.sweep], "o-", color=BLUE)
        axes.axvline(paper.best.ucl, color=INK, linestyle=":", linewidth=1)
        axes.set(xscale="log", xlabel="UCL, as a share of a beat's power")
        axes.set_title(title, loc="left", fontsize=10)
        axes.xaxis.set(major_formatter=_PLAIN, minor_locator=NullLocator())
        axes.yaxis.set_major_formatter(_PLAIN if field == "op" else PercentFormatter(1, 0, " %"))
    return figure


def _information(information: Information) -> Figure:
    figure, (beat, bits) = canvas(2, 1, HALF_WIDTH, 3.5)
    beat.plot(information.mean_beat, color=GREY)
    beat.set(ylabel="mean beat", yticks=[], xticklabels=[], xmargin=0)
    bits.plot(information.slots, color=BLUE)
    bits.set(ylabel="bits about the person", xlabel="slot, from one R-peak to the next", xmargin=0)
    return figure
