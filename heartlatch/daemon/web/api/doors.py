"""Doors: their state; unlock, hold and lockdown; their alarms and readers."""

import asyncio
import re
from functools import partial

from aiohttp import web
from pydantic import Field

from heartlatch.access.events import Alarm, EventMessage
from heartlatch.access.messages import Acknowledge
from heartlatch.access.validity import moment_of
from heartlatch.actors import Role
from heartlatch.daemon.tasks import abandonable
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import ACTOR, WIRING, body, named, put_on_record
from heartlatch.daemon.web.api.operations import ANY_ROLE, AT_THE_CONSOLE, operation
from heartlatch.daemon.web.api.tickets import TicketQuery, asked_at, honour_ticket
from heartlatch.daemon.web.health import health_with_alarms
from heartlatch.daemon.wiring import Wiring
from heartlatch.errors import ConfigError, LinkError, NotFoundError, StoreError
from heartlatch.settings import Settings

_BADGE_S = 60.0  # to walk to a reader

routes = web.RouteTableDef()


class HoldRequest(Settings):
    """Until when to hold a door open: "17:30" today, or a day and a time. It is local unless it has an offset."""

    until: str = Field(max_length=40)


@routes.get("/api/doors")
@operation(list[answers.NamedDoor], roles=AT_THE_CONSOLE)
async def _doors(request: web.Request) -> web.Response:
    """List the doors."""
    return web.json_response(request.app[WIRING].door_summaries())


@routes.get("/api/health")
@operation(answers.Health, roles=ANY_ROLE)
async def _health(request: web.Request) -> web.Response:
    """Say which parts of the daemon work."""
    wiring = request.app[WIRING]
    return web.json_response(health_with_alarms(wiring) | {"revision": wiring.rules.roster.snapshot.revision})


@routes.delete("/api/alarms/rolled_back")
@operation(answers.HostAlarms)
async def _acknowledge(request: web.Request) -> web.Response:
    """Acknowledge that the store was put back from a copy."""
    wiring = request.app[WIRING]
    await abandonable(wiring.store.set_alarm, Alarm.ROLLED_BACK, None, request[ACTOR])
    await abandonable(wiring.rules.roster.refresh)
    return web.json_response({"alarms": wiring.rules.now().alarms})


@routes.post("/api/doors/{door}/unlock")
@operation(EventMessage, query=TicketQuery, roles=[Role.GUARD])
async def _unlock(request: web.Request) -> web.Response:
    """Unlock a door for its usual time."""
    door = named(request, "door", request.app[WIRING].doors)
    event = await door.unlock(request[ACTOR], asked_at(request))
    return web.json_response(event.payload())


@routes.put("/api/doors/{door}/hold")
@operation(answers.NamedDoor, query=TicketQuery, body=HoldRequest, roles=[Role.GUARD])
async def _hold(request: web.Request) -> web.Response:
    """Keep a door unlocked until a time."""
    wiring, text = request.app[WIRING], HoldRequest.parse(await body(request)).until
    door, now, zone = (
        named(request, "door", wiring.doors),
        wiring.clock.now(),
        wiring.rules.now().calendar.timezone,
    )
    asked_at(request)
    door.require_lock()
    if not (now.trusted and wiring.rules.now().current):
        raise StoreError(
            "The clock or the store is in doubt, so the door stays locked. Deal with the host's alarms."
        )
    if ":" not in text:
        raise ConfigError("Give the time at which the hold ends, like 17:30 or 2027-03-01T17:30.")
    text = f"{now.wall.astimezone(zone):%Y-%m-%d}T{text:0>5}" if re.fullmatch(r"\d\d?:\d\d", text) else text
    await abandonable(wiring.store.holds.start, door.name, moment_of(text, zone), request[ACTOR], now.wall)
    await _take_up(wiring)
    try:
        await door.confirm_unlock()
    except LinkError as error:  # or the door would open, unwatched, whenever that output is back
        await _release(request)
        raise LinkError(f"{error} The door is not held open.") from error
    return web.json_response(door.summary())


@routes.delete("/api/doors/{door}/hold")
@operation(answers.NamedDoor, roles=[Role.GUARD])
async def _release(request: web.Request) -> web.Response:
    """End a door's hold."""
    door = named(request, "door", (wiring := request.app[WIRING]).doors)
    await abandonable(wiring.store.holds.release, door.name, request[ACTOR], wiring.clock.now().wall)
    await _take_up(wiring)
    return web.json_response(door.summary())


@routes.delete("/api/doors/{door}/lockout")
@operation(answers.NamedDoor, query=TicketQuery, roles=[Role.GUARD])
async def _clear_lockout(request: web.Request) -> web.Response:
    """End a door's lockout of touches without a badge."""
    honour_ticket(request)
    door = named(request, "door", request.app[WIRING].doors)
    await put_on_record(request, "clear_lockout", detail=f"door {door.name}")
    door.clear_lockout()
    return web.json_response(door.summary())


@routes.delete("/api/doors/{door}/alarms/lost_badge")
@operation(answers.NamedDoor, roles=[Role.GUARD])
async def _acknowledge_lost_badge(request: web.Request) -> web.Response:
    """Acknowledge that a lost badge was tried at a door."""
    door = named(request, "door", request.app[WIRING].doors)
    await put_on_record(request, "acknowledge", detail=f"lost_badge at door {door.name}")
    door.tell(Acknowledge())
    return web.json_response(door.summary())


@routes.post("/api/doors/{door}/read-badge")
@operation(answers.NewBadge, roles=[Role.RECEPTIONIST])
async def _read_badge(request: web.Request) -> web.Response:
    """Wait for up to a minute until a badge that nobody has is shown at a door, and give its number."""
    door = named(request, "door", request.app[WIRING].doors)
    if door.settings.mode == "identify":
        raise ConfigError(f"Door {door.name} takes no badges.")
    reading = asyncio.create_task(asyncio.wait_for(door.next_new_badge(), _BADGE_S))
    try:
        await put_on_record(request, "read_badge", detail=f"door {door.name}")
        return web.json_response({"badge": await reading})
    except TimeoutError:
        raise NotFoundError(
            f"No new badge was shown at door {door.name}. One that someone has does not count."
        ) from None
    finally:
        reading.cancel()


@routes.put("/api/lockdown")
@routes.put("/api/doors/{door}/lockdown")
@operation(answers.Lockdowns, roles=[Role.GUARD])
async def _lock_down(request: web.Request) -> web.Response:
    """Start the lockdown of one door, or of all."""
    return await _switch_lockdown(request, on=True)


@routes.delete("/api/lockdown")
@routes.delete("/api/doors/{door}/lockdown")
@operation(answers.Lockdowns, query=TicketQuery, roles=[Role.GUARD])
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
    await _take_up(wiring)
    return web.json_response({"lockdowns": doors})


async def _take_up(wiring: Wiring) -> None:
    await abandonable(wiring.rules.roster.refresh)
    wiring.tick()
