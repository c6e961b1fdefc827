"""`heartlatch simulate`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from heartlatch.cli import options, sources
from heartlatch.cli.batch import lead_note
from heartlatch.cli.output import progress_bar, result

if TYPE_CHECKING:
    from heartlatch.daemon.config import Config
    from heartlatch.simulator import BrokerSettings, Faults, Recording, SimulatedReader, SimulatedSensor

_SYNTHETIC_RATE_HZ, _SYNTHETIC_S = 250.0, 20.0
_OWN_LOGIN = (
    "To play with a device's own login, give --username and --password-file, "
    "or for a badge --reader-username and --reader-password-file."
)
_UNCONFIRMED = "With MQTT 3.1.1 the broker does not say if it refuses these messages. Check the daemon's log."


class Visit(NamedTuple):
    """One touch to play, and the badge that is shown before it."""

    name: str
    recording: Recording
    badge: str


def simulate(
    recordings: Annotated[
        list[str] | None, typer.Argument(metavar="RECORDING...", help="One touch each.")
    ] = None,
    synthetic: Annotated[
        list[int] | None, typer.Option(metavar="SEED", min=0, help="Play this synthetic person; repeatable.")
    ] = None,
    pty: Annotated[Path | None, typer.Option(metavar="LINK", help="Give the pty this name too.")] = None,
    mqtt: Annotated[str | None, typer.Option(metavar="TOPIC", help="Publish here, and make no pty.")] = None,
    host: sources.Host = None,
    port: sources.Port = None,
    wire_format: Annotated[
        str | None,
        typer.Option(
            "--format", metavar="NAME", help="Speak this format, at its board's usual rate. Default: text."
        ),
    ] = None,
    baud: Annotated[int | None, typer.Option(help="Be noise to a reader at any other baud.")] = None,
    path: Annotated[
        str | None, typer.Option(metavar="KEY", help="Publish JSON objects, with the samples under this key.")
    ] = None,
    sequence: Annotated[str | None, typer.Option(metavar="KEY", help="Number them, under this key.")] = None,
    key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Sign each message with this key.")
    ] = None,
    sensor: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="Be this sensor of the configuration: its link, format, rate and key."
        ),
    ] = None,
    badges: Annotated[
        list[str] | None,
        typer.Option(
            "--badge", metavar="NUMBER", help="Show this badge before each touch, or give one for each."
        ),
    ] = None,
    door: Annotated[
        str | None, typer.Option(metavar="ID", help="The door for --badge. Default: that of --sensor.")
    ] = None,
    username: Annotated[
        str | None, typer.Option(metavar="NAME", help="Log in to the broker as this device.")
    ] = None,
    password_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Its password.")] = None,
    cert_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Its client certificate.")] = None,
    cert_key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="That certificate's key.")
    ] = None,
    ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The broker's certificate authority.")
    ] = None,
    reader_username: Annotated[
        str | None, typer.Option(metavar="NAME", help="The badge reader's login, if it has another.")
    ] = None,
    reader_password_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Its password.")] = None,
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
    channel: options.Lead = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Play recordings or synthetic people as a sensor, on a pty or over MQTT."""
    import asyncio
    import secrets

    from heartlatch import simulator
    from heartlatch.drivers.sensors import usual_rate

    if not (recordings or synthetic) or sum(map(bool, (pty, mqtt, sensor))) > 1:
        raise typer.BadParameter(
            "give a RECORDING or --synthetic SEED, and at most one of --pty, --mqtt and --sensor"
        )
    given = {"format": wire_format, "baud": baud, "path": path, "sequence": sequence, "key_file": key_file}
    keys: dict[str, Any] = {key: value for key, value in given.items() if value}
    if sensor and keys:
        raise typer.BadParameter(
            f"its {next(iter(keys))} comes from the configuration", param_hint="--sensor"
        )
    seed = secrets.randbits(32) if seed is None else seed
    touches = [
        (name, simulator.read(name, rate, channel).excerpt(start, seconds)) for name in recordings or ()
    ]
    site = sources.site_of(config, sensor)
    login = {
        "username": username,
        "password_file": password_file,
        "cert_file": cert_file,
        "key_file": cert_key_file,
    }
    broker = _logged_in(sources.broker_of(site, host, port, ca_file), login)
    if site and sensor:
        settings = sources.sensor_of(site, sensor)
        hertz, opening = settings.rate, simulator.configured_sensor(settings, broker=broker, speed=speed)
    else:
        usual = usual_rate(wire_format)
        hertz = (usual or touches[0][1].rate) if touches else (rate or usual or _SYNTHETIC_RATE_HZ)
        if mqtt:
            opening = simulator.mqtt_sensor(mqtt, hertz, broker=broker, speed=speed, **keys)
        else:
            opening = simulator.pty_sensor(hertz, link=pty, speed=speed, **keys)
    for visit, person in enumerate(synthetic or (), seed):
        recording = simulator.SyntheticPerson(person).record(seconds or _SYNTHETIC_S, hertz, visit)
        touches.append((f"synthetic {person}", recording))
    if empty := [name for name, recording in touches if not len(recording.samples)]:
        raise typer.BadParameter(f"nothing is left of {empty[0]}", param_hint="--start or --seconds")
    faults = simulator.Faults(noise=noise, hum=hum, dropouts=dropouts, lead_offs=lead_offs, seed=seed)
    reading = None
    if badges:
        if len(badges) not in {1, len(touches)}:
            raise typer.BadParameter("give one for all the touches, or one for each", param_hint="--badge")
        reader = _logged_in(broker, {"username": reader_username, "password_file": reader_password_file})
        reading = _reader(site, sensor, door, reader)
    elif door or reader_username or reader_password_file:
        raise typer.BadParameter("--door and the reader's login are for --badge")
    visits = [Visit(*touch, badge) for touch, badge in zip(touches, cycle(badges or [""]), strict=False)]
    with _advising_a_login():
        asyncio.run(_play(opening, reading, cycle(visits) if loop else visits, faults, as_json=as_json))


@contextmanager
def _advising_a_login() -> Iterator[None]:
    from heartlatch.drivers.mqtt.broker import RefusedError

    try:
        yield
    except RefusedError as error:
        raise RefusedError(f"{error} {_OWN_LOGIN}") from error


def _logged_in(broker: BrokerSettings, login: Mapping[str, object]) -> BrokerSettings:
    """The same broker with a device's own login, if one is given. Nothing of the other login is kept then."""
    if not any(login.values()):
        return broker
    others = broker.model_dump(exclude={"username", "password_file", "cert_file", "key_file"})
    return broker.parse(others | {"tls": broker.encrypted} | dict(login))


def _reader(
    site: Config | None, sensor: str | None, door: str | None, broker: BrokerSettings
) -> AbstractAsyncContextManager[SimulatedReader]:
    from heartlatch.simulator import badge_reader

    if site:
        door = door or next((name for name, one in site.doors.items() if one.sensor == sensor), None)
        if not (site.mqtt and door in site.doors and site.doors[door].mode != "identify"):
            raise typer.BadParameter(
                "it needs a door of the configuration that takes badges, and an [mqtt] table",
                param_hint="--badge",
            )
        if not site.doors[door].takes_unsigned_badges:
            raise typer.BadParameter(
                f"{door} is a wireless door, which takes only its own readers' signed badges; "
                "show the badge there, or use `heartlatch test`",
                param_hint="--badge",
            )
        broker = broker.model_copy(update={"prefix": site.mqtt.prefix})  # which is not that of a site's host
    if not door or not re.fullmatch(r"[\w-]+", door):
        raise typer.BadParameter("say at which door, with --door ID or --sensor ID", param_hint="--badge")
    return badge_reader(door, broker=broker)


async def _play(
    opening: AbstractAsyncContextManager[SimulatedSensor],
    reading: AbstractAsyncContextManager[SimulatedReader] | None,
    visits: Iterable[Visit],
    faults: Faults,
    *,
    as_json: bool,
) -> None:
    async with opening as sensor, reading or nullcontext() as reader:
        fields = {"address": sensor.address, "rate": sensor.rate}
        result(fields, f"Sensor on {sensor.address} at {sensor.rate:g} Hz.", as_json=as_json)
        if not sensor.sees_refusals:
            typer.echo(_UNCONFIRMED, err=True)
        for name, recording, badge in visits:
            if reader:
                await sensor.release(seconds=0)  # which waits until the daemon reads the sensor
                await reader.show(badge)
            with progress_bar() as bar:
                task = bar.add_task(name, total=recording.seconds)
                await sensor.play(recording, faults, partial(bar.advance, task))
            fields = {"recording": name, "lead": recording.lead or None, "seconds": recording.seconds}
            result(fields, f"Played {name}.{lead_note(recording.lead)}", as_json=as_json)
