"""`heartlatch simulate`."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from heartlatch.cli import options
from heartlatch.cli.output import progress_bar, result

if TYPE_CHECKING:
    from heartlatch.simulator import Faults, Recording, SimulatedSensor

_SYNTHETIC_RATE_HZ, _SYNTHETIC_S = 250.0, 20.0


def simulate(
    recordings: Annotated[
        list[str] | None, typer.Argument(metavar="RECORDING...", help="One touch each.")
    ] = None,
    synthetic: Annotated[
        list[int] | None, typer.Option(metavar="SEED", min=0, help="Play this synthetic person; repeatable.")
    ] = None,
    pty: Annotated[Path | None, typer.Option(metavar="LINK", help="Give the pty this name too.")] = None,
    mqtt: Annotated[str | None, typer.Option(metavar="TOPIC", help="Publish here, and make no pty.")] = None,
    host: Annotated[str | None, typer.Option(help="The broker. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="Its port. Default: 1883.")] = None,
    sensor: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Be this sensor of the configuration: its link, rate and broker."),
    ] = None,
    speed: Annotated[float, typer.Option(min=0, help="Times real time; 0 is flat out.")] = 1.0,
    start: Annotated[
        float, typer.Option(min=0, max=1e7, help="Skip this many seconds of each recording.")
    ] = 0.0,
    seconds: Annotated[
        float | None, typer.Option(min=0, max=86400, help="Play only this much of each.")
    ] = None,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end, until interrupted.")] = False,
    noise: Annotated[
        float, typer.Option(min=0, max=1e3, help="White noise, as a fraction of the signal.")
    ] = 0.0,
    hum: Annotated[float, typer.Option(min=0, max=1e3, help="50 Hz hum, likewise.")] = 0.0,
    dropouts: Annotated[
        int, typer.Option(min=0, max=10**4, help="Half-seconds to lose from each touch.")
    ] = 0,
    lead_offs: Annotated[int, typer.Option(min=0, max=10**4, help="Half-seconds of lead-off in each.")] = 0,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Repeat the same faults and synthetic visits.")
    ] = None,
    rate: options.Rate = None,
    channel: options.Channel = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Play recordings or synthetic people as a sensor, on a pty or over MQTT."""
    import asyncio
    import secrets

    from heartlatch.daemon.config import Config
    from heartlatch.drivers.sensors import SensorSettings
    from heartlatch.simulator import BrokerSettings, Faults, SyntheticPerson, mqtt_sensor, pty_sensor, read

    if not (recordings or synthetic) or sum(map(bool, (pty, mqtt, sensor))) > 1:
        raise typer.BadParameter(
            "give a RECORDING or --synthetic SEED, and at most one of --pty, --mqtt and --sensor"
        )
    seed = secrets.randbits(32) if seed is None else seed
    touches = [(path, read(path, rate, channel).excerpt(start, seconds)) for path in recordings or ()]
    site = Config.load(options.config_file(config)) if sensor or config else None
    if site and sensor:
        if not (settings := site.sensors.get(sensor)):
            raise typer.BadParameter(
                f"the configuration has: {', '.join(site.sensors)}", param_hint="--sensor"
            )
    else:
        link = {"mqtt": mqtt, "trust_broker": True} if mqtt else {"serial": pty or "pty"}
        settings = SensorSettings.parse(
            {"rate": touches[0][1].rate if touches else rate or _SYNTHETIC_RATE_HZ, **link}
        )
    for visit, person in enumerate(synthetic or (), seed):
        touches.append(
            (
                f"synthetic {person}",
                SyntheticPerson(person).record(seconds or _SYNTHETIC_S, settings.rate, visit),
            )
        )
    if empty := [name for name, recording in touches if not len(recording.samples)]:
        raise typer.BadParameter(f"nothing is left of {empty[0]}", param_hint="--start or --seconds")
    if settings.mqtt:
        overrides = {key: value for key, value in {"host": host, "port": port}.items() if value}
        broker = BrokerSettings.parse((site.mqtt.model_dump() if site and site.mqtt else {}) | overrides)
        opening = mqtt_sensor(settings.mqtt, settings.rate, broker=broker, speed=speed)
    else:
        opening = pty_sensor(settings.rate, link=settings.serial if sensor else pty, speed=speed)
    faults = Faults(noise=noise, hum=hum, dropouts=dropouts, lead_offs=lead_offs, seed=seed)
    asyncio.run(_play(opening, touches, faults, loop=loop, as_json=as_json))


async def _play(
    opening: AbstractAsyncContextManager["SimulatedSensor"],
    touches: Sequence[tuple[str, "Recording"]],
    faults: "Faults",
    *,
    loop: bool,
    as_json: bool,
) -> None:
    async with opening as sensor:
        fields = {"address": sensor.address, "rate": sensor.rate}
        result(fields, f"Sensor on {sensor.address} at {sensor.rate:g} Hz.", as_json=as_json)
        for name, recording in cycle(touches) if loop else touches:
            with progress_bar() as bar:
                task = bar.add_task(name, total=recording.seconds)
                await sensor.play(recording, faults, partial(bar.advance, task))
            result({"recording": name, "seconds": recording.seconds}, f"Played {name}.", as_json=as_json)
