"""The study's charts."""

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, ScalarFormatter

from heartlatch.evaluation.page import BLUE, FULL_WIDTH, GREY, OCHRE, RED, STYLE, canvas
from heartlatch.privacy.choice import DEFAULT_STRENGTH, Method
from heartlatch.studies.deid.published import PUBLISHED
from heartlatch.studies.deid.replication import CUT_OFFS_HZ, Results
from heartlatch.studies.deid.tradeoff import LIMITS

_COLOURS = (RED, BLUE, "#6fb0dd", OCHRE, "#3f8f5f", "#7b5ea7", GREY)
_PANELS = (
    ("Linking, one lead from a door", "heartprint", "retrained", "sensor", "rank-1 on Heartprint"),
    ("Age, twelve leads", "twelve_leads", "age_change", "twelve_leads", "AUC above the diagnosis alone"),
    ("Sex, twelve leads", "twelve_leads", "sex_change", "twelve_leads", "AUC above the diagnosis alone"),
)


def draw(results: Results) -> dict[str, Figure]:
    """Every chart that there are figures for, by name."""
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
        axes.axhline(raw[1] + LIMITS["diagnosis_change"], color="k", linestyle=":", linewidth=1)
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
