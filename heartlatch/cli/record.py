"""`heartlatch record`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from heartlatch.cli import options, sources
from heartlatch.cli.output import progress_bar, remark, result
from heartlatch.daemon.web.client import call
from heartlatch.errors import LinkError, RecordingError

if TYPE_CHECKING:
    from heartlatch.daemon.config import Config
    from heartlatch.drivers.mqtt.settings import BrokerSettings
    from heartlatch.drivers.recordings import Recording


def record(
    out: Annotated[
        Path, typer.Option(metavar="RECORD", help="The new WFDB record: RECORD.hea and RECORD.dat.")
    ],
    source: Annotated[
        str | None, typer.Argument(metavar="[PORT-OR-TOPIC]", help="Its format and rate are found out.")
    ] = None,
    sensor: Annotated[
        str | None, typer.Option(metavar="ID", help="This sensor, through the daemon if one is running.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=3, max=600, help="How long to record.")] = 30,
    deid: Annotated[
        bool, typer.Option("--deid", help="Save only what `heartlatch deid` would keep.")
    ] = False,
    host: sources.Host = None,
    port: sources.Port = None,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Save a live sensor as a WFDB record, to replay later. It is health data: only you can read it."""
    import numpy as np

    from heartlatch.cli.scope import scope
    from heartlatch.drivers.recordings import Recording, vacant_record, write_wfdb

    if bool(source) == bool(sensor):
        raise typer.BadParameter("give either PORT-OR-TOPIC or --sensor ID")
    vacant_record(out)
    site = None if state and sensor else sources.site_of(config, sensor)
    broker = sources.broker_of(site, host, port)
    remark(f"Recording {source or sensor} for {seconds:g} s. Hold both electrodes and keep still.")
    if not sensor:
        with scope(seconds) as until:
            capture = sources.discover(source or "", broker, until)
        recording = Recording(capture.samples, capture.usable_rate())
    elif site and sources.sensor_states(site.state) is None:
        recording = _directly(site, sensor, broker, seconds)
    else:
        recording = _through_daemon(options.state_folder(state, config), sensor, seconds)
    if np.isnan(recording.samples).all():
        raise LinkError(
            "No signal came, so nothing was saved. Hold both electrodes, or run `heartlatch doctor`."
        )
    recording = recording.excerpt(0, seconds)
    if deid:
        from heartlatch.privacy.methods import deidentify

        try:
            [recording] = deidentify([recording])
        except RecordingError as error:
            raise RecordingError(f"Nothing was saved: {error}") from error
    saved = write_wfdb(out, [recording])
    fields = {"output": str(saved), "rate": recording.rate, "seconds": round(recording.seconds, 2)}
    result(fields, f"Saved {recording.seconds:.1f} s at {recording.rate:g} Hz as {saved}.", as_json=as_json)


def _directly(site: Config, sensor: str, broker: BrokerSettings, seconds: float) -> Recording:
    import asyncio

    from heartlatch.cli.scope import scope
    from heartlatch.daemon.web.api.recording import PATIENCE_S
    from heartlatch.drivers.probe import capture_sensor
    from heartlatch.drivers.recordings import Recording

    settings = sources.sensor_of(site, sensor)
    with scope(seconds + PATIENCE_S, seconds * settings.rate) as until:
        return Recording(asyncio.run(capture_sensor(settings, broker, until)).samples, settings.rate)


def _through_daemon(state: Path, sensor: str, seconds: float) -> Recording:
    import numpy as np

    from heartlatch.drivers.recordings import Recording

    values: list[float | None] = []
    with progress_bar() as bar:
        task = bar.add_task(sensor, total=seconds)

        def keep(step: Mapping[str, Any]) -> None:
            values.extend(step["samples"])
            bar.update(task, completed=step["seconds"])

        done = call(state, "POST", f"sensors/{quote(sensor, safe='')}/record", {"seconds": seconds}, keep)
    return Recording(np.array(values, np.float64), done["rate"])
