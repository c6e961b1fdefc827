"""`heartlatch deid-study`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from heartlatch.cli import options
from heartlatch.cli.evaluate import Jobs, Models, require_reports
from heartlatch.cli.output import remark, table, tracked
from heartlatch.errors import HeartlatchError


def deid_study(
    data: Annotated[Path, typer.Argument(metavar="DIR", help="It holds ptbxl, ptbxl-lead1 and heartprint.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where results.json, report.html and curve.png go.")
    ] = Path("deid-study"),
    models: Models = None,
    alexnet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Pretrained weights, as torchvision saves them.")
    ] = None,
    jobs: Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Measure what each way of de-identifying hides and keeps."""
    require_reports()
    from heartlatch.evaluation.folds import Folds
    from heartlatch.studies.deid import report
    from heartlatch.studies.deid.alexnet import AlexNet
    from heartlatch.studies.deid.study import run_study
    from heartlatch.workers import Workers

    try:
        network = AlexNet.load(alexnet)
    except HeartlatchError as error:
        if alexnet:
            raise
        network = None
        remark(f"warning: AlexNet is left out. {error}")
    out.mkdir(parents=True, exist_ok=True)
    remark("Measuring. This takes some minutes.")
    results = run_study(data, Folds.load(models) if models else None, network, Workers(jobs, tracked))
    (out / "results.json").write_text(json.dumps(results, default=asdict) + "\n")
    report.write(results, out)
    rows = [
        {
            "target": row["label"],
            "limit": round(row["limit"], 4),
            "measured": round(row["measured"].value, 4),
            "met": row["met"],
        }
        for row in results["targets"]
    ]
    table(rows, list(rows[0]), as_json=as_json)
    remark(f"Wrote results.json, report.html and curve.png in {out}")
