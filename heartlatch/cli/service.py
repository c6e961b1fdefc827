"""`heartlatch init` and `heartlatch run`."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

import typer

from heartlatch.cli import options, system
from heartlatch.cli.output import result
from heartlatch.errors import ConfigError


def init(
    config: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")] = options.DEFAULT_CONFIG,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: `state`, beside the file.")
    ] = None,
    simulated: Annotated[
        bool, typer.Option("--simulated", help="Write a test door that needs no hardware and no broker.")
    ] = False,
    mode: Annotated[
        Literal["verify", "either", "identify"] | None,
        typer.Option(help="What opens the door: a badge and a touch, a touch alone if it can, or only that."),
    ] = None,
    for_system: Annotated[
        bool,
        typer.Option(
            "--system", help="Set up the Debian package's service and its account on the broker, as root."
        ),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Write a commented configuration to start from."""
    if for_system:
        if simulated or state or config != options.DEFAULT_CONFIG:
            raise typer.BadParameter("it takes no --config, --state or --simulated", param_hint="--system")
        system.check_host()
        state = system.STATE
    folder = json.dumps(str(state.absolute()) if state else "state", ensure_ascii=False)
    starter = "starter-simulated.toml" if simulated else "starter.toml"
    text = files(__package__).joinpath(starter).read_text().replace('"state"', folder, 1)
    if mode and simulated:
        raise typer.BadParameter("a test door has no badges", param_hint="--mode")
    text = text.replace('mode = "verify"  ', f'mode = "{mode or "verify"}"'.ljust(17), 1)
    if for_system:
        report = system.set_up(text)
        then = "Next, hold the electrodes and run: sudo -u heartlatch heartlatch probe PORT"
        result({"config": str(system.CONFIG), "detail": report}, "\n".join([*report, then]), as_json=as_json)
        return
    config.parent.mkdir(parents=True, exist_ok=True)
    try:
        with config.open("x") as file:
            file.write(text)
    except FileExistsError as error:
        raise ConfigError(f"{config} already exists. Edit it, or name another file with --config.") from error
    first = (
        "Enrol someone with `heartlatch enroll NAME --synthetic SEED`"
        if simulated
        else "Set your sensor's port and rate in it"
    )
    advice = f"Wrote {config}. {first}, then: heartlatch run --config {config}"
    result({"config": str(config)}, advice, as_json=as_json)


def run(
    config: options.ConfigFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Also print each event as JSON.")] = False,
) -> None:
    """Run the daemon. SIGHUP reloads the configuration; SIGTERM stops it."""
    import asyncio

    from heartlatch.daemon.events.logs import logging_to_stderr
    from heartlatch.daemon.service import serve

    with logging_to_stderr(events_to_stdout=as_json):
        asyncio.run(serve(options.config_file(config)))
