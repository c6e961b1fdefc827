"""The accuracy report. Its charts are not escaped, so they must hold no text that a user wrote."""

from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from scipy.special import ndtr, ndtri

from heartlatch.access.attempts import LIMIT_S
from heartlatch.evaluation.doors import WEAK_BADGE
from heartlatch.evaluation.outcome import BIOSPPY, OURS, RRIF, DoorResults, Outcome
from heartlatch.evaluation.page import (
    BLUE,
    GREY,
    HALF_WIDTH,
    INK,
    OCHRE,
    RED,
    STYLE,
    canvas,
    fill,
    inline_svg,
)
from heartlatch.evaluation.targets import rows
from heartlatch.models.matcher import IDENTIFY_FALSE_ACCEPT

NAMES = {OURS: "heartlatch", RRIF: "rrif", BIOSPPY: "BioSPPy"}
_COLOURS = {OURS: RED, RRIF: BLUE, BIOSPPY: OCHRE}
_DET_TICKS = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8)
_PERCENT = FuncFormatter(lambda value, _: f"{100 * value:g} %")


def render(outcomes: Sequence[Outcome], template: str = "evaluation/report.html", **values: object) -> str:
    """Return the report as HTML. A template that extends the usual one may be given, with its own values."""
    return fill(template, outcomes=outcomes, rows=rows, draw=_charts, names=NAMES, **values)


def _charts(outcome: Outcome) -> dict[str, str]:
    """Draw every chart that the outcome has figures for, and return the SVG by name."""
    with mpl.rc_context(STYLE):
        charts = {"det": _det(outcome), "scores": _scores(outcome)}
        if doors := {name: found.doors for name, found in outcome.methods.items() if found.doors}:
            charts |= {"waits": _waits(doors), "open_set": _open_set(doors), "people": _people(doors[OURS])}
        return {name: inline_svg(figure) for name, figure in charts.items()}


def _canvas(panels: int = 1) -> tuple[Figure, list[Axes]]:
    return canvas(panels, 1, HALF_WIDTH, 3.5)


def _det(outcome: Outcome) -> Figure:
    figure, (axes,) = _canvas()
    for name, found in outcome.methods.items():
        fmr, fnmr = (np.clip(rates, 1e-6, 1 - 1e-6) for rates in (found.scores.fmr, found.scores.fnmr))
        axes.plot(fmr, fnmr, color=_COLOURS[name], label=NAMES[name])
        if eer := found.figures["eer"]:
            axes.plot(eer.value, eer.value, "o", color=_COLOURS[name], markersize=6)
    axes.plot([1e-4, 0.9], [1e-4, 0.9], ":", color=GREY, linewidth=1)
    axes.set(xlim=(5e-4, 0.6), ylim=(2e-3, 0.9), xlabel="false match rate", ylabel="false non-match rate")
    axes.set_xscale("function", functions=(ndtri, ndtr))
    axes.set_yscale("function", functions=(ndtri, ndtr))
    for axis, ticks in ((axes.xaxis, _DET_TICKS[:-1]), (axes.yaxis, _DET_TICKS[1:])):
        axis.set_ticks(ticks)
        axis.set_major_formatter(_PERCENT)
    axes.legend(loc="upper right")
    return figure


def _scores(outcome: Outcome) -> Figure:
    figure, panels = _canvas(len(outcome.methods))
    for axes, (name, found) in zip(panels, outcome.methods.items(), strict=True):
        scores = found.scores
        for shares, colour in ((scores.impostor, GREY), (scores.genuine, _COLOURS[name])):
            heights = np.divide(shares, max(shares) or 1)
            axes.stairs(heights, scores.edges, fill=True, color=colour, alpha=0.35)
            axes.stairs(heights, scores.edges, color=colour, linewidth=1.2)
        axes.set(yticks=[], ylabel=NAMES[name])
        axes.spines["left"].set_visible(False)
    panels[-1].set_xlabel("score (higher is closer)")
    return figure


def _waits(doors: Mapping[str, DoorResults]) -> Figure:
    figure, (axes,) = _canvas()
    for name, door in doors.items():
        count = len(door.admitted_after)
        admitted = np.append(np.arange(count + 1), count) / (count + sum(door.refusals.values()))
        seconds = [0, *door.admitted_after, LIMIT_S]
        axes.step(seconds, admitted, where="post", color=_COLOURS[name], label=NAMES[name])
    axes.set(
        xlim=(0, LIMIT_S),
        ylim=(0, 1.02),
        xlabel="seconds from the first heartbeat",
        ylabel="members admitted",
    )
    axes.yaxis.set_major_formatter(_PERCENT)
    axes.legend(loc="center right")
    return figure


def _people(door: DoorResults) -> Figure:
    figure, (axes,) = _canvas()
    people = [one for one in door.people.values() if one.attempts and one.strangers]
    granted = [one.strangers_granted / one.strangers for one in people]
    axes.plot(
        granted, [one.admitted / one.attempts for one in people], "o", color=RED, alpha=0.35, clip_on=False
    )
    axes.axvline(WEAK_BADGE, color=INK, linestyle=":", linewidth=1)
    axes.set(xlim=(0, 1.2 * max([WEAK_BADGE, *granted])), ylim=(0, 1))
    axes.set(xlabel="strangers granted with their badge", ylabel="own attempts admitted")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_PERCENT)
    return figure


def _open_set(doors: Mapping[str, DoorResults]) -> Figure:
    figure, (members, strangers) = _canvas(2)
    for axes, key in ((members, "alone_admitted"), (strangers, "alone_false_accept")):
        for name, door in doors.items():
            found = {size: one for size, figures in door.by_size.items() if (one := figures[key])}
            ends = np.reshape([one.interval or (one.value,) * 2 for one in found.values()], (-1, 2))
            values = [one.value for one in found.values()]
            axes.plot(list(found), values, "o-", color=_COLOURS[name], label=NAMES[name], clip_on=False)
            axes.fill_between(list(found), *ends.T, color=_COLOURS[name], alpha=0.12, linewidth=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=(1, 2, 5, 10)))
    strangers.set_yscale("symlog", linthresh=IDENTIFY_FALSE_ACCEPT)
    for axes in (members, strangers):
        axes.yaxis.set_major_formatter(_PERCENT)
    members.set(ylim=(0, 1), ylabel="members admitted")
    strangers.axhline(IDENTIFY_FALSE_ACCEPT, color=INK, linestyle=":", linewidth=1, label="stated rate")
    strangers.set(
        ylim=(0, max(0.1, strangers.get_ylim()[1])), xlabel="people enrolled", ylabel="strangers granted"
    )
    figure.legend(*strangers.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
