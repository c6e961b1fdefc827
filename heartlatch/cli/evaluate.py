"""`heartlatch evaluate`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from heartlatch.cli import options
from heartlatch.cli.output import remark, result, table, tracked
from heartlatch.errors import HeartlatchError
from heartlatch.extras import require

if TYPE_CHECKING:
    from heartlatch.studies.matching.comparison import ComparedOutcome

Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes. Default: one for each core.")]
Models = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Cross-validation models, to measure public data on unseen people."),
]


def evaluate(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DIR",
            help="A subfolder for each person, whose first recording or visit subfolder enrols them; "
            "or Heartprint, ECG-ID, or a folder that holds the public data sets.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where results.json and report.html go.")] = Path(
        "evaluation"
    ),
    models: Models = None,
    rate: options.Rate = None,
    channel: options.Lead = None,
    jobs: Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Measure error rates on recordings, through the same path as a door."""
    from heartlatch.evaluation.folds import Folds
    from heartlatch.evaluation.protocols import protocols_in
    from heartlatch.studies.matching.comparison import Comparison
    from heartlatch.workers import Workers

    protocols = protocols_in(folder, rate, channel)
    comparison = Comparison(Workers(jobs, tracked), Folds.load(models) if models else None)
    out.mkdir(parents=True, exist_ok=True)
    outcomes = []
    for protocol in protocols:
        remark(f"Measuring: {protocol.title} ({len({person.name for person in protocol.people})} people)")
        outcomes.append(comparison.measure(protocol))
        _show(outcomes[-1], as_json=as_json)
    _write(outcomes, out)


def require_reports() -> None:
    """Stop with advice if an HTML report cannot be written."""
    for module in ("matplotlib", "jinja2"):
        require("plot", module)


def _payload(outcome: ComparedOutcome) -> dict[str, Any]:
    from heartlatch.evaluation.targets import rows

    targets = {
        row.key: {"target": row.target, "measured": row.ours.value, "met": row.met}
        for row in rows(outcome)
        if row.target is not None
    }
    return asdict(outcome) | {"targets": targets}


def _show(outcome: ComparedOutcome, *, as_json: bool) -> None:
    from heartlatch.evaluation.outcome import OURS
    from heartlatch.evaluation.targets import rows

    for error in outcome.unreadable:
        remark(f"warning: counted as a failure: {error}")
    for note in outcome.notes:
        remark(f"note: {note}")
    if as_json:
        result(_payload(outcome), "", as_json=True)
        return
    lines = [
        {
            outcome.title: row.measure.label,
            OURS: row.measure.write(row.ours.value),
            "interval": row.measure.write_interval(row.ours) or None,
            "count": row.measure.write_count(row.ours) or None,
            **{name: found and row.measure.write(found.value) for name, found in row.baselines.items()},
            "target": row.wanted and f"{row.wanted} {'met' if row.met else 'MISSED'}",
        }
        for row in rows(outcome)
    ]
    table(lines, [column for column in lines[0] if any(line[column] for line in lines)], as_json=False)


def _write(outcomes: Sequence[ComparedOutcome], out: Path) -> None:
    results, report = out / "results.json", out / "report.html"
    results.write_text(json.dumps({"protocols": list(map(_payload, outcomes))}) + "\n")
    remark(f"Wrote {results}")
    try:
        require_reports()
    except HeartlatchError as error:
        remark(f"warning: no HTML report. {error}")
    else:
        from heartlatch.studies.matching.report import render

        report.write_text(render(outcomes), "utf-8", "replace")
        remark(f"Wrote {report}")
