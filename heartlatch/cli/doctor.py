"""`heartlatch doctor`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from heartlatch.cli import options, sources
from heartlatch.cli.output import BAD_INPUT, result
from heartlatch.daemon.web.client import call
from heartlatch.errors import ConfigError, LinkError

if TYPE_CHECKING:
    from heartlatch.daemon.findings import Finding


def doctor(config: options.ConfigFile = None, as_json: options.Json = False) -> None:
    """Check the configuration, permissions, store, clock, broker and ports, and name each fix."""
    failed = False
    for finding in _findings(options.config_file(config)):
        failed |= finding.status == "problem"
        result(asdict(finding), f"{finding.status:8}{finding.check}: {finding.detail}", as_json=as_json)
    raise typer.Exit(BAD_INPUT if failed else 0)


def _findings(file: Path) -> Iterator[Finding]:
    from heartlatch.daemon.checkup import States, examine
    from heartlatch.daemon.config import Config
    from heartlatch.daemon.findings import Finding

    try:
        site = Config.load(file)
    except ConfigError as error:
        yield Finding("configuration", "problem", str(error))
        return
    yield Finding("configuration", "ok", f"{file}; doors: {len(site.doors)}, sensors: {len(site.sensors)}.")
    states: States | None = {}  # a daemon of another user may be running, so its ports are left alone
    health = None
    with suppress(LinkError):
        states = sources.sensor_states(site.state)
        health = call(site.state, "GET", "health")
    yield from examine(site, states, health)
