"""`heartlatch demo`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from heartlatch.cli import options
from heartlatch.cli.output import DENIED, remark, result
from heartlatch.extras import require


def demo(
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use real people from a download of ECG-ID.")
    ] = None,
    console: Annotated[
        bool,
        typer.Option("--console", help="Keep running, with the web console and people coming and going."),
    ] = False,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The console's port, on loopback.")] = 8220,
    as_json: options.Json = False,
) -> None:
    """See the whole product work, with no hardware, data or broker."""
    if console and data:
        raise typer.BadParameter("recordings would run out, so --console takes none", param_hint="--data")
    require("demo", "amqtt")
    import asyncio

    if console:
        from heartlatch.demo import open_house

        asyncio.run(open_house.run(port, remark, lambda event: result(event, _told(event), as_json=as_json)))
    elif asyncio.run(_tour(data, as_json=as_json)):
        remark("Someone was let in under a name that is not theirs.")
        raise typer.Exit(DENIED)
    if data:
        remark("These doors take no badge, so they ask for a very close match and turn some members away.")
        remark("The model was trained on many of ECG-ID's people, so this is no measure of accuracy.")
    remark("Done. Next: `heartlatch init` writes a configuration for a sensor of your own.")


async def _tour(data: Path | None, *, as_json: bool) -> int:
    """Returns the number of wrong grants."""
    from heartlatch.demo import tour, visitors

    wrong = 0
    async for visitor, event in tour.perform(
        visitors.from_ecg_id(data) if data else visitors.synthetic(), remark
    ):
        result(
            event | {"visitor": visitor.name}, f"  {visitor.name:>10} touches {_told(event)}", as_json=as_json
        )
        wrong += event["event_type"] == "grant" and event["person"] != visitor.name
    return wrong


def _told(event: Mapping[str, Any]) -> str:
    outcome = f"{event['event_type']:5} {event['person'] if event['reason'] == 'match' else event['reason']}"
    evidence = f"{event['beats']} beats, {event['seconds']:.1f} s" if event["beats"] else ""
    return f"{event['door']:5} -> {outcome:20} {evidence}".rstrip()
