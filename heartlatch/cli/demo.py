"""`heartlatch demo`."""

from pathlib import Path
from typing import Annotated

import typer

from heartlatch.cli import options
from heartlatch.cli.output import DENIED, remark, result
from heartlatch.extras import require


def demo(
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use real people from a download of ECG-ID.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """See the whole product work, with no hardware, data or broker."""
    require("demo", "amqtt")
    import asyncio

    from heartlatch.demo import cast, stage

    async def show() -> list[bool]:
        wrong = []
        async for visitor, event in stage.perform(
            cast.from_ecg_id(data) if data else cast.synthetic(), remark
        ):
            outcome = f"{event['event_type']:5} {event['person'] or event['reason']}"
            evidence = f"{event['beats']} beats, {event['seconds']:.1f} s"
            text = f"  {visitor.name:>10} touches {event['door']:5} -> {outcome:18} {evidence}"
            result(event | {"visitor": visitor.name}, text, as_json=as_json)
            wrong.append(event["event_type"] == "grant" and event["person"] != visitor.name)
        return wrong

    if any(asyncio.run(show())):
        remark("Someone was let in under a name that is not theirs.")
        raise typer.Exit(DENIED)
    remark("Done. Next: `heartlatch init` writes a configuration for a sensor of your own.")
