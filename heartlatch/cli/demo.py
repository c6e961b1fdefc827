"""`heartlatch demo`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from heartlatch.cli import options
from heartlatch.cli.output import DENIED, remark, result
from heartlatch.extras import require

_BROKER_LIBRARIES = {"amqtt", "transitions"}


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

    with _without_broker_warnings():
        if console:
            from heartlatch.demo import console as with_console

            asyncio.run(
                with_console.run(port, remark, lambda event: result(event, _describe(event), as_json=as_json))
            )
        elif asyncio.run(_tour(data, as_json=as_json)):
            remark("Someone was let in under a name that is not theirs.")
            raise typer.Exit(DENIED)
    if data:
        remark("These doors take no badge, so they ask for a very close match and turn some members away.")
        remark("The model was trained on many of ECG-ID's people, so this is no measure of accuracy.")
    remark("Done. Next: `heartlatch init` writes a configuration for a sensor of your own.")


@contextmanager
def _without_broker_warnings() -> Iterator[None]:
    """Print warnings as Python does by default, except the built-in broker's, which are of no use to a visitor."""
    import logging

    handler = logging.StreamHandler()
    handler.setLevel(logging.WARNING)
    handler.addFilter(
        lambda record: (
            record.levelno >= logging.CRITICAL or record.name.partition(".")[0] not in _BROKER_LIBRARIES
        )
    )
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)


async def _tour(data: Path | None, *, as_json: bool) -> int:
    """Run the tour and return the number of wrong grants."""
    from heartlatch.demo import tour

    wrong = 0
    async for visitor, event in tour.run(tour.from_ecg_id(data) if data else tour.synthetic(), remark):
        result(
            event | {"visitor": visitor.name},
            f"  {visitor.name:>10} touches {_describe(event)}",
            as_json=as_json,
        )
        wrong += event["event_type"] == "grant" and event["person"] != visitor.name
    return wrong


def _describe(event: Mapping[str, Any]) -> str:
    outcome = f"{event['event_type']:5} {event['person'] if event['reason'] == 'match' else event['reason']}"
    evidence = f"{event['beats']} beats, {event['seconds']:.1f} s" if event["beats"] else ""
    return f"{event['door']:5} -> {outcome:20} {evidence}".rstrip()
