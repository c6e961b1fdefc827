"""Naming a sensor on the command line: by its id, its port or its topic."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from heartlatch.cli import options
from heartlatch.daemon.web.client import call
from heartlatch.errors import LinkError

if TYPE_CHECKING:
    from heartlatch.daemon.checkup import States
    from heartlatch.daemon.config import Config
    from heartlatch.drivers.mqtt.settings import BrokerSettings
    from heartlatch.drivers.probe import Capture, Until
    from heartlatch.drivers.sensors import SensorSettings

Host = Annotated[str | None, typer.Option(help="The broker. Default: that of --config, else 127.0.0.1.")]
Port = Annotated[int | None, typer.Option(help="Its port. Default: that of --config, else 1883.")]


def site_of(config: Path | None, sensor: str | None = None) -> Config | None:
    """The configuration, if one is named or a sensor's id needs it."""
    from heartlatch.daemon.config import Config

    return Config.load(options.config_file(config)) if config or sensor else None


def sensor_of(site: Config, sensor: str) -> SensorSettings:
    """The settings of one of its sensors."""
    if sensor not in site.sensors:
        raise typer.BadParameter(f"the configuration has: {', '.join(site.sensors)}", param_hint="--sensor")
    return site.sensors[sensor]


def broker_of(
    site: Config | None, host: str | None, port: int | None, ca_file: Path | None = None
) -> BrokerSettings:
    """Its broker, or else this machine's, at another address if one is given."""
    from heartlatch.drivers.mqtt.settings import BrokerSettings

    overrides = {
        key: value for key, value in {"host": host, "port": port, "ca_file": ca_file}.items() if value
    }
    known = site.mqtt.model_dump() | {"prefix": site.host_prefix} if site and site.mqtt else {}
    return BrokerSettings.parse(known | overrides)


def sensor_states(state: Path) -> States | None:
    """What the running daemon says of its sensors, or None if it is certain that none runs."""
    try:
        return {one["sensor"]: one for one in call(state, "GET", "sensors")}
    except LinkError:
        if os.access(state, os.F_OK) and not os.access(state, os.X_OK):
            raise
        return None


def discover(source: str, broker: BrokerSettings, until: Until) -> Capture:
    """Find out what a port or a topic sends, and take it in. A topic too may begin with a slash."""
    import asyncio

    from heartlatch.drivers.probe import probe_port, probe_topic

    path = Path(source)
    in_a_folder = source.startswith(("/", "./")) and path.parent.is_dir() and path.parent != Path("/")
    if source.startswith("/dev/") or in_a_folder or path.is_symlink():
        return asyncio.run(probe_port(path.absolute(), until))
    return asyncio.run(probe_topic(source, broker, until))
