"""`heartlatch probe`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from heartlatch.cli import options, sources
from heartlatch.cli.output import remark, result

if TYPE_CHECKING:
    from heartlatch.drivers.probe import Capture

_HUM_SHARE = 0.05  # of the power; less is not worth a word
_SLOW_BAUD = 19200  # up to which a sketch that prints as fast as it can is paced by the port
_KEYS = ("serial", "mqtt", "baud", "format", "channel", "path", "sequence")


def probe(
    source: Annotated[str, typer.Argument(metavar="PORT-OR-TOPIC", help="Such as /dev/ttyACM0 or ecg/lab.")],
    seconds: Annotated[float, typer.Option(min=3, max=600, help="How long to measure.")] = 10,
    host: sources.Host = None,
    port: sources.Port = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Find a sensor's format, true rate and signal quality, and print the configuration for it."""
    from heartlatch.cli.scope import scope

    broker = sources.broker_of(sources.site_of(config), host, port)
    remark(f"Listening to {source}. Hold both electrodes and keep still.")
    with scope(seconds) as until:
        capture = sources.discover(source, broker, until)
    rate = capture.usable_rate()
    found = capture.settings.model_dump(mode="json", exclude_none=True)
    keys = {key: found[key] for key in _KEYS if key in found} | {"rate": rate}
    sitting, (mains, share) = capture.sitting(), capture.hum(rate)
    advice = [sitting.flaw.advice] if sitting.flaw else []
    advice += [f"Dropped {cause} ({count} in all)." for cause, count in capture.dropped.most_common(3)]
    if capture.settings.serial and capture.settings.port_baud <= _SLOW_BAUD:
        advice.append(
            "At this baud the port may set the pace, which then varies. firmware/ has a timed sketch."
        )
    findings = {
        "board": capture.board,
        "hum_hz": mains if share >= _HUM_SHARE else None,
        "hum": round(share, 2),
        "beats": len(sitting.frames),
        "quality": sitting.flaw or "good",
        "dropped": capture.dropped.total(),
        "lost": capture.lost,
        "advice": advice,
        "config": _table(keys, capture),
    }
    lines = [
        *([f"board:   {capture.board}"] if capture.board else []),
        f"format:  {keys['format']}" + (f" at {keys['baud']} baud" if "baud" in keys else ""),
        f"rate:    {rate:g} Hz",
        f"hum:     {f'{mains:g} Hz, {share:.0%} of the power' if share >= _HUM_SHARE else 'none'}",
        f"quality: {findings['quality']}, {findings['beats']} usable beats in {sitting.seconds:.0f} s",
        *advice,
        f"\n{findings['config']}",
    ]
    result(keys | findings, "\n".join(lines), as_json=as_json)


def _table(keys: dict[str, object], capture: Capture) -> str:
    lines = [
        "[sensors.front]",
        *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()),
    ]
    if capture.signed:
        lines.append('key_file = "front.key"  # the key that the sensor signs with')
    elif capture.settings.mqtt:
        lines.append("trust_broker = true  # only once the broker's ACL lets nobody else publish there")
    return "\n".join(lines)
