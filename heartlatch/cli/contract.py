"""`heartlatch contract`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from heartlatch.cli.output import remark


def contract(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="It is made if it is missing.")],
) -> None:
    """Write JSON Schemas and an AsyncAPI document for the MQTT topics, and an OpenAPI document for the admin API."""
    from heartlatch.daemon.contract import documents

    folder.mkdir(parents=True, exist_ok=True)
    for name, document in documents().items():
        (folder / name).write_text(json.dumps(document, indent=1) + "\n")
        remark(f"Wrote {folder / name}")
