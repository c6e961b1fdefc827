"""Copying a live sensor's signal to an operator, while its door goes on working."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator

from aiohttp import web
from pydantic import Field

from heartlatch.access.events import Payload
from heartlatch.daemon.doors.sensor import Sensor
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import WIRING, body, named, put_on_record
from heartlatch.daemon.web.api.operations import operation
from heartlatch.daemon.web.api.streams import lines
from heartlatch.ecg.signal import Samples
from heartlatch.ecg.tracker import TrackerEvent
from heartlatch.settings import Settings

PATIENCE_S = 10.0  # beyond the time asked for, for a sensor that starts late or pauses
_REPORT_S = 0.25

routes = web.RouteTableDef()  # for the Unix socket only, never the console


class RecordingRequest(Settings):
    """For how long to record."""

    seconds: float = Field(gt=0, le=600)


@routes.post("/api/sensors/{sensor}/record")
@operation(
    answers.ProgressLine | answers.RecordingResult | answers.Refusal, body=RecordingRequest, form="lines"
)
async def _record(request: web.Request) -> web.StreamResponse:
    """Record a sensor. This is served only on the Unix socket."""
    sensor = named(request, "sensor", request.app[WIRING].sensors)
    seconds = RecordingRequest.parse(await body(request)).seconds
    await put_on_record(request, "record", detail=f"sensor {sensor.name} for {seconds:g} s")
    return await lines(request, _copy(sensor, seconds))


async def _copy(sensor: Sensor, seconds: float) -> AsyncGenerator[Payload]:
    """The samples, with None for a lead-off, a gap or a pause, and last their rate."""
    rate, deadline = sensor.tracker.rate, time.monotonic() + seconds + PATIENCE_S
    wanted, sent = round(seconds * rate), 0
    unsent: list[float | None] = []

    def tap(samples: Samples, _: list[TrackerEvent]) -> None:
        values = samples[: max(wanted - sent - len(unsent), 0)].tolist() if len(samples) else [math.nan]
        unsent.extend(None if math.isnan(value) else value for value in values)

    sensor.taps.add(tap)
    try:
        while sent < wanted and time.monotonic() < deadline:
            await asyncio.sleep(_REPORT_S)
            samples, unsent, sent = unsent, [], sent + len(unsent)
            yield {"progress": {"samples": samples, "seconds": sent / rate}}
    finally:
        sensor.taps.discard(tap)
    yield {"sensor": sensor.name, "rate": rate}
