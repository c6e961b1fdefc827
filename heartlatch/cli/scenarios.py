"""`heartlatch test`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from heartlatch.cli import options
from heartlatch.cli.output import BAD_INPUT, DENIED, complain, remark, result, tracked
from heartlatch.errors import HeartlatchError
from heartlatch.extras import require

if TYPE_CHECKING:
    from heartlatch.testing.scenario import StepResult

MAX_PLOTS = 10  # for each scenario


def test(
    scenarios: Annotated[list[Path], typer.Argument(metavar="SCENARIO...", help="TOML files.")],
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the results as JUnit XML.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw the touch of each failed step into this folder.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run scenarios on a virtual clock, without the configuration's ports, broker or state folder."""
    from heartlatch.testing.junit import JunitReport
    from heartlatch.testing.scenario import Scenario

    if plot:
        require("plot", "matplotlib")
        plot.mkdir(parents=True, exist_ok=True)
    report, status = JunitReport(), 0
    for file in scenarios:
        began, outcomes, problem = time.perf_counter(), list["StepResult"](), None
        try:
            scenario = Scenario(file)
            for outcome in tracked(scenario.results(), file.name, len(scenario.steps)):
                outcomes.append(outcome)
        except HeartlatchError as error:
            problem, status = error, BAD_INPUT
        report.add(str(file), outcomes, str(problem) if problem else None, time.perf_counter() - began)
        _show(file, outcomes, finished=not problem, as_json=as_json)
        if problem:
            complain(problem)
        if failed := [outcome for outcome in outcomes if outcome.failure]:
            status = max(status, DENIED)
        if plot:
            _draw(file, failed, plot)
    if junit:
        report.write(junit)
    raise typer.Exit(status)


def _show(file: Path, outcomes: list[StepResult], *, finished: bool, as_json: bool) -> None:
    """A program gets each step. A person gets each failure, and the whole story of the first."""
    failures = 0
    for number, name, step, checked, failure in outcomes:
        fields = {
            "scenario": str(file),
            "step": number,
            "name": name,
            "passed": not failure if checked else None,
        }
        fields |= {"failure": failure and failure.summary, "decision": step.decision, "events": step.events}
        if failure or as_json:
            told = failure.summary if failure and failures else f"{failure}\n"
            result(fields, f"{file}, step {number} ({name}): {told}", as_json=as_json)
        failures += bool(failure)
    if finished:
        count = sum(outcome.checked for outcome in outcomes)
        summary = (
            f"{'FAILED' if failures else 'passed'} {file}: {count - failures} of {count} steps as expected"
        )
        if as_json:
            remark(summary)
        else:
            result({}, summary, as_json=False)


def _draw(file: Path, failed: list[StepResult], folder: Path) -> None:
    from heartlatch.ecg.peaks import find_peaks
    from heartlatch.evaluation.beat_plot import draw_beats

    touches = [(one, signal) for one in failed if (signal := one.step.recording)]
    for outcome, signal in touches[:MAX_PLOTS]:
        title = f"Step {outcome.number}: {outcome.name}\n{outcome.failure and outcome.failure.summary}"
        picture = folder / f"{file.stem}-step-{outcome.number}.png"
        draw_beats([(title, signal, find_peaks(signal.samples, signal.rate))], picture)
        remark(f"Wrote {picture}")
