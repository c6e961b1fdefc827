"""What `evaluate`, `calibrate` and `deid-study` share."""

from pathlib import Path
from typing import Annotated

import typer

from heartlatch.extras import require

Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes. Default: one for each core.")]
Models = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Cross-validation models, to measure public data on unseen people."),
]


def require_reports() -> None:
    """Stop with advice if an HTML report cannot be written."""
    for module in ("matplotlib", "jinja2"):
        require("plot", module)
