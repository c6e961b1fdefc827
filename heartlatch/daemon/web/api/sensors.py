"""Sensors: their health, their live trace, and enrolment at one."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

import numpy as np
from aiohttp import web

from heartlatch.access.events import Payload
from heartlatch.actors import Role
from heartlatch.daemon.doors import enrolling
from heartlatch.daemon.doors.sensor import Sensor
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import ACTOR, WIRING, apart, body, named, put_on_record
from heartlatch.daemon.web.api.operations import AT_THE_CONSOLE, operation
from heartlatch.daemon.web.api.streams import QUIET_S, feed, lines
from heartlatch.daemon.wiring import Wiring
from heartlatch.ecg.signal import Samples
from heartlatch.ecg.tracker import Beat, TrackerEvent

_LOOK_S = 0.1
_MAX_BLOCKS = 1000  # between two looks; a reader that is further behind loses the oldest
_MAX_SAMPLES = 4000  # in a message

routes = web.RouteTableDef()


def sensor_states(wiring: Wiring) -> list[Payload]:
    """Each sensor's health, and whom it is lent to."""
    return [
        {"sensor": name, **sensor.state(), "lent": enrolling.loan_of(sensor)}
        for name, sensor in sorted(wiring.sensors.items())
    ]


@routes.get("/api/sensors")
@operation(list[answers.NamedSensor], roles=AT_THE_CONSOLE)
async def _sensors(request: web.Request) -> web.Response:
    """List the sensors."""
    wiring = request.app[WIRING]
    states = sensor_states(wiring)
    return web.json_response(
        [one | {"heard": wiring.sensors[one["sensor"]].tracker.seconds} for one in states]
    )


@routes.get("/api/sensors/{sensor}/live")
@operation(answers.LiveSignal, form="feed", roles=[Role.RECEPTIONIST])
async def _live(request: web.Request) -> web.StreamResponse:
    """Follow a sensor's signal."""
    wiring = request.app[WIRING]
    return await feed(request, _trace(wiring, named(request, "sensor", wiring.sensors)))


@routes.post("/api/sensors/{sensor}/enrol")
@operation(
    answers.ProgressLine | answers.EnrolmentResult | answers.Refusal,
    body=enrolling.EnrolmentRequest,
    form="lines",
    roles=[Role.RECEPTIONIST],
)
async def _enrol(request: web.Request) -> web.StreamResponse:
    """Enrol a person at a sensor."""
    wiring = request.app[WIRING]
    sensor, appointment = (
        named(request, "sensor", wiring.sensors),
        enrolling.EnrolmentRequest.parse(await body(request)),
    )
    return await lines(request, wiring.enrolment.enrol(sensor, appointment, request[ACTOR]))


@routes.post("/api/sensors/{sensor}/trial")
@operation(
    answers.ProgressLine | answers.TrialResult | answers.Refusal,
    body=enrolling.TrialRequest,
    form="lines",
    roles=[Role.RECEPTIONIST],
)
async def _trial(request: web.Request) -> web.StreamResponse:
    """Judge the next touch, and open nothing."""
    wiring = request.app[WIRING]
    sensor, name = (
        named(request, "sensor", wiring.sensors),
        enrolling.TrialRequest.parse(await body(request)).person,
    )

    async def steps() -> AsyncGenerator[Payload]:
        person = (await apart(wiring.store.own_people.get, name)).person
        await put_on_record(request, "trial", person=person, detail=f"sensor {sensor.name}")
        async with aclosing(wiring.enrolment.try_touch(sensor, person, wiring.door_of(sensor))) as trial:
            async for step in trial:
                yield step

    return await lines(request, steps())


async def _trace(wiring: Wiring, sensor: Sensor) -> AsyncGenerator[Payload]:
    """New samples and beats, with what the door makes of them, until a reload replaces the sensor."""
    blocks: deque[tuple[Samples, list[TrackerEvent]]] = deque(maxlen=_MAX_BLOCKS)
    told: Payload = {}
    due = 0.0

    def tap(samples: Samples, tracker_events: list[TrackerEvent]) -> None:
        blocks.append((samples[-_MAX_SAMPLES:].copy(), tracker_events))

    sensor.taps.add(tap)
    try:
        while wiring.sensors.get(sensor.name) is sensor:
            samples = np.concatenate([[], *(samples for samples, _ in blocks)])[-_MAX_SAMPLES:]
            beats = [
                tracker_event
                for _, tracker_events in blocks
                for tracker_event in tracker_events
                if isinstance(tracker_event, Beat)
            ]
            blocks.clear()
            door, flaw = wiring.door_of(sensor), sensor.tracker.flaw
            message = {
                "rate": sensor.tracker.rate,
                "at": sensor.tracker.seconds,
                "samples": np.where(np.isfinite(samples), samples, np.array(None)).tolist(),
                "beats": [{"peak": beat.peak, "rr": beat.frame.rr, "flaw": beat.flaw} for beat in beats],
                "connected": sensor.connected,
                "contact": sensor.contact,
                "flaw": flaw,
                "advice": flaw and flaw.advice,
                "attempt": door and door.progress(),
            }
            if message != told or time.monotonic() >= due:
                told, due = message, time.monotonic() + QUIET_S
                yield message
            await asyncio.sleep(_LOOK_S)
    finally:
        sensor.taps.remove(tap)
