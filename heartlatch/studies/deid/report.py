"""Write the study as one HTML file, beside the figures that the thesis published."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, ScalarFormatter

from heartlatch.evaluation.page import BLUE, FULL_WIDTH, GREY, OCHRE, RED, STYLE, canvas, fill, inline_svg
from heartlatch.evaluation.targets import Measure
from heartlatch.privacy import DEFAULT_STRENGTH, Method, thesis
from heartlatch.studies.deid.replication import CUT_OFFS_HZ, GAIN_COUNT, Results
from heartlatch.studies.deid.tradeoff import LIMITS, ONE_LEAD_LIMITS

# The thesis's figures. Each pair is the accuracy for the private attribute and then for the diagnosis.
PUBLISHED: dict[str, Any] = {
    "raw_spectrum": {  # tables 3 to 6
        Method.SINUSOIDS_10: {"AdaBoost": (0.527, 0.226), "Neural net": (0.564, 0.299)},
        Method.SINUSOIDS_20: {"AdaBoost": (0.527, 0.226), "Neural net": (0.556, 0.278)},
    },
    "sinusoid_gains": {  # table 7, in the order of `CLASSIFIERS`
        Method.SINUSOIDS_10: (3.55, 15.45, 8.88, 5.32, 36.11, 2.49, 0.652),
        Method.SINUSOIDS_20: (3.43, 2.09, 13.85, 4.05, 19.44, 5.16, 0.989),
    },
    "low_pass": (  # table 8
        (0.635, 0.619, 0.656, 0.579, 0.623, 0.597, 0.587, 0.576, 0.583, 0.581, 0.522),
        (0.734, 0.733, 0.719, 0.732, 0.702, 0.687, 0.686, 0.682, 0.671, 0.670, 0.585),
    ),
    "low_pass_gain": 1.54,  # table 9
    "centroid": {"before": (0.607, 0.371), "after": (0.559, 1.0), "gain": 8.48},  # tables 10 and 11
    "order": (6, 1, 5, 7, 0, 4, 3, 2),  # table 12
    "steps": (
        (0.496, 0.516, 0.528, 0.592, 0.586, 0.597, 0.601, 0.607),
        (0.255, 0.298, 0.311, 0.347, 0.388, 0.382, 0.369, 0.371),
    ),
    "selection": {  # tables 13, 15 and 17
        "KNN": {"age": [7, 6, 5], "diagnosis": [5, 6], "hamming": 1, "gain": 4.73},
        "AdaBoost": {"age": [7, 6, 5], "diagnosis": [7, 5], "hamming": 1, "gain": 32.1},
        "GNB": {"age": [7, 5, 6], "diagnosis": [7, 5, 0, 6], "hamming": 1, "gain": 1.84},
    },
    "ages": {
        "NORM": (306, 47),
        "MI": (142, 211),
        "STTC": (144, 209),
        "CD": (143, 210),
        "HYP": (163, 190),
    },  # 14
}

_COLOURS = (RED, BLUE, "#6fb0dd", OCHRE, "#3f8f5f", "#7b5ea7", GREY)
_PANELS = (
    ("Linking, one lead", "heartprint", "retrained", "lead_i", "rank-1 on Heartprint"),
    ("Age, twelve leads", "twelve_leads", "age_change", "twelve_leads", "AUC above the diagnosis alone"),
    ("Sex, twelve leads", "twelve_leads", "sex_change", "twelve_leads", "AUC above the diagnosis alone"),
)


def write(results: Results, folder: Path) -> None:
    """Save `report.html`, and the privacy and utility curve as `curve.png`."""
    figures = _charts(results)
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


def _charts(results: Results) -> dict[str, Figure]:
    """Draw every chart that there are figures for, and return them by name."""
    thesis = results["thesis"]
    with mpl.rc_context(STYLE | {"axes.prop_cycle": f"cycler(color={_COLOURS})", "axes.titlesize": 10}):
        charts = {
            "curve": _curve(results["settings"]),
            "sinusoids": _sinusoids(thesis["sinusoids"]),
            "histograms": _histograms(thesis["histograms"]),
        }
        return charts | ({"low_pass": _low_pass(thesis["low_pass"]["sweep"])} if thesis["low_pass"] else {})


def _legend(figure: Figure, axes: Axes) -> Figure:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=8)
    return figure


def _curve(settings: list[Results]) -> Figure:
    figure, panels = canvas(1, len(_PANELS), FULL_WIDTH, 3.9)
    for axes, (title, source, leak, utility, label) in zip(panels, _PANELS, strict=True):
        curves: dict[Method | None, dict[float, tuple[float, float]]] = {}
        for one in settings:
            point = one[source][leak].value, one[utility]["diagnosis"].value
            curves.setdefault(one["method"], {})[one["strength"]] = point
        [raw] = curves.pop(None).values()
        for method, points in curves.items():
            ours = method is Method.PROTOTYPES
            axes.plot(*zip(*points.values(), strict=True), "o-", label=method, zorder=3 if ours else 2)
            if ours:
                axes.plot(*points[DEFAULT_STRENGTH], "o", color=RED, markersize=11, fillstyle="none")
        axes.plot(*raw, "k*", markersize=9, label="raw")
        axes.axvline(LIMITS[leak], color="k", linestyle=":", linewidth=1, label="targets")
        fall = (ONE_LEAD_LIMITS if utility == "lead_i" else LIMITS)["diagnosis_change"]
        axes.axhline(raw[1] + fall, color="k", linestyle=":", linewidth=1)
        axes.set(xlabel=label, ylim=(0.45, 0.93))
        axes.set_title(title, loc="left")
    panels[0].set_ylabel("diagnosis, macro-AUC")
    return _legend(figure, panels[0])


def _sinusoids(sweeps: Results) -> Figure:
    figure, panels = canvas(1, 2 * len(sweeps), FULL_WIDTH, 3.0)
    cases = [(method, *task) for method in sweeps for task in enumerate(("sex", "diagnosis"))]
    for axes, (method, task, name) in zip(panels, cases, strict=True):
        for classifier, found in sweeps[method].items():
            axes.plot(
                list(found["sweep"]),
                [pair[task] for pair in found["sweep"].values()],
                label=classifier,
                lw=1.2,
            )
        axes.set_xscale("symlog", linthresh=1)
        axes.set(xlabel="sinusoids", xticks=(0, 10, 1000), xlim=(0, None))
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
        axes.set_title(f"{method}: {name}", loc="left")
    panels[0].set_ylabel("accuracy")
    return _legend(figure, panels[0])


def _low_pass(sweep: Results) -> Figure:
    figure, panels = canvas(1, 2, FULL_WIDTH, 2.8)
    ticks = [str(hertz or "all") for hertz in CUT_OFFS_HZ]
    for task, (axes, title) in enumerate(zip(panels, ("Age", "NORM against MI"), strict=True)):
        axes.plot(ticks, [pair[task] for pair in sweep.values()], "o-", label="here")
        axes.plot(ticks, PUBLISHED["low_pass"][task], "o-", label="thesis")
        axes.set(xlabel="cut-off, Hz", ylabel="accuracy", ylim=(0.45, 0.85))
        axes.set_title(title, loc="left")
    return _legend(figure, panels[0])


def _histograms(histograms: Results) -> Figure:
    figure, panels = canvas(2, 4, FULL_WIDTH, 4.2)
    for number, (axes, (feature, found)) in enumerate(zip(panels, histograms.items(), strict=True)):
        for name, shares in found["shares"].items():
            axes.stairs(shares, found["edges"], label=name, linewidth=1.2)
        axes.set(xlabel=f"{number}: {feature}", yticks=[])
    return _legend(figure, panels[0])
