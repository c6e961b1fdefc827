"""Doors: their state, live too; unlock and lockdown."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from functools import partial

from aiohttp import web

from heartlatch import __version__
from heartlatch.access.events import Alarm, Event, EventMessage, Payload
from heartlatch.daemon.tasks import abandonable
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import ACTOR, WIRING, named, put_on_record
from heartlatch.daemon.web.api.operations import operation
from heartlatch.daemon.web.api.sensors import sensor_states
from heartlatch.daemon.web.api.streams import feed
from heartlatch.daemon.web.api.tickets import TicketQuery, asked_at
from heartlatch.daemon.web.health import health
from heartlatch.daemon.wiring import Wiring

_LOOK_S = 0.2
_LOOK_S_PER_DOOR = 0.002  # so that a feed takes the same small share of a core on any host
_MAX_EVENTS = 100  # between two looks; the audit trail has the rest

routes = web.RouteTableDef()


@routes.get("/api/doors")
@operation(list[answers.NamedDoor])
async def _doors(request: web.Request) -> web.Response:
    """List the doors."""
    return web.json_response(_door_states(request.app[WIRING]))


@routes.get("/api/health")
@operation(answers.Health)
async def _health(request: web.Request) -> web.Response:
    """Say which parts of the daemon work."""
    rules = (wiring := request.app[WIRING]).rules
    return web.json_response(
        health(wiring) | {"alarms": rules.now().alarms, "revision": rules.roster.snapshot.revision},
    )


@routes.delete("/api/alarms/rolled_back")
@operation(answers.HostAlarms)
async def _acknowledge(request: web.Request) -> web.Response:
    """Acknowledge that the store was put back from a copy."""
    wiring = request.app[WIRING]
    await abandonable(wiring.store.set_alarm, Alarm.ROLLED_BACK, None, request[ACTOR])
    await abandonable(wiring.rules.roster.refresh)
    return web.json_response({"alarms": wiring.rules.now().alarms})


@routes.get("/api/live")
@operation(answers.News, form="feed")
async def _live(request: web.Request) -> web.StreamResponse:
    """Follow the doors, the sensors and the events."""
    return await feed(request, _news(request.app[WIRING]))


@routes.post("/api/doors/{door}/unlock")
@operation(EventMessage, query=TicketQuery)
async def _unlock(request: web.Request) -> web.Response:
    """Unlock a door for its usual time."""
    door = named(request, "door", request.app[WIRING].doors)
    event = await door.unlock(request[ACTOR], asked_at(request))
    return web.json_response(event.payload())


@routes.put("/api/lockdown")
@routes.put("/api/doors/{door}/lockdown")
@operation(answers.Lockdowns)
async def _lock_down(request: web.Request) -> web.Response:
    """Start the lockdown of one door, or of all."""
    return await _switch_lockdown(request, on=True)


@routes.delete("/api/lockdown")
@routes.delete("/api/doors/{door}/lockdown")
@operation(answers.Lockdowns, query=TicketQuery)
async def _end_lockdown(request: web.Request) -> web.Response:
    """End the lockdown of one door, or of all."""
    asked_at(request)  # ending a lockdown opens doors too, so it must not come late
    return await _switch_lockdown(request, on=False)


@routes.post("/api/clock/trust")
@operation(EventMessage)
async def _trust_clock(request: web.Request) -> web.Response:
    """Take the host's time as right."""
    wiring, event = request.app[WIRING], await put_on_record(request, "trust_clock")
    wiring.clock.vouch()
    wiring.save_clock()
    return web.json_response(event.payload())


async def _switch_lockdown(request: web.Request, *, on: bool) -> web.Response:
    wiring = request.app[WIRING]
    door = named(request, "door", wiring.doors).name if request.match_info else "*"
    doors = await abandonable(
        partial(wiring.store.lock_down, door, request[ACTOR], on=on)
    )  # never behind a query
    await abandonable(wiring.rules.roster.refresh)
    wiring.tick()
    return web.json_response({"lockdowns": doors})


def _door_states(wiring: Wiring) -> list[Payload]:
    return [
        {"door": name, "mode": door.settings.mode, "sensor": door.sensor.name} | door.state()
        for name, door in sorted(wiring.doors.items())
    ]


async def _news(wiring: Wiring) -> AsyncGenerator[Payload]:
    """Everything at first, and then whichever parts have changed."""
    events: deque[Event] = deque(maxlen=_MAX_EVENTS)
    told: Payload = {"events": []}

    def hear(event: Event, _durable: bool) -> None:  # noqa: FBT001
        events.append(event)

    wiring.journal.listeners.add(hear)
    try:
        while True:
            state = {
                "doors": _door_states(wiring),
                "sensors": sensor_states(wiring),
                "lockdowns": sorted(wiring.rules.roster.snapshot.lockdowns),
                "version": __version__,
                "revision": wiring.rules.roster.snapshot.revision,
                "events": [events.popleft().payload() for _ in range(len(events))],
            }
            if news := {part: value for part, value in state.items() if value != told.get(part)}:
                yield news
            told = state | {"events": []}
            await asyncio.sleep(_LOOK_S + _LOOK_S_PER_DOOR * len(wiring.doors))
    finally:
        wiring.journal.listeners.remove(hear)
