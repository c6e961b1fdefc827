"""The feed that keeps a page up to date, and whose silence tells the page that it is not."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfoNotFoundError

from aiohttp import web
from tzlocal import get_localzone_name

from heartlatch import __version__
from heartlatch.access.events import Event, Payload, timestamp
from heartlatch.actors import Role
from heartlatch.daemon.tasks import abandonable
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import ROLE, WIRING
from heartlatch.daemon.web.api.operations import ANY_ROLE, operation
from heartlatch.daemon.web.api.sensors import sensor_states
from heartlatch.daemon.web.api.streams import QUIET_S, feed
from heartlatch.daemon.web.health import health_with_alarms
from heartlatch.daemon.wiring import Wiring
from heartlatch.errors import StoreError

_LOOK_S = 0.2
_LOOK_S_PER_DOOR = 0.002  # so that a feed takes the same small share of a core on any host
_LONGEST_LOOK_S = 2.0  # since the page gives up after 4 s of silence
_MAX_EVENTS = 100  # between two looks; the audit trail has the rest

routes = web.RouteTableDef()


@routes.get("/api/live")
@operation(answers.News, form="feed", roles=ANY_ROLE)
async def _live(request: web.Request) -> web.StreamResponse:
    """Follow the doors, the sensors and the events. The role hr learns only that something has changed."""
    return await feed(request, _news(request.app[WIRING], with_doors=request[ROLE] is not Role.HR))


async def _news(wiring: Wiring, *, with_doors: bool) -> AsyncGenerator[Payload]:
    """Everything at first, and then the time and whichever parts have changed."""
    events: deque[Event] = deque(maxlen=_MAX_EVENTS)
    told: Payload = {"events": []}
    recorded, due = 0, 0.0

    def note(event: Event, _durable: bool) -> None:  # noqa: FBT001
        events.append(event)

    wiring.journal.listeners.add(note)
    try:
        while True:
            if (overdue := time.monotonic() >= due) or events:
                due = time.monotonic() + QUIET_S
                with suppress(StoreError):  # which the host's health reports
                    recorded = await abandonable(wiring.store.audit.last)
            fresh = [events.popleft().payload() for _ in range(len(events))]
            state = _host(wiring) | {"recorded": [recorded, wiring.uplink and wiring.uplink.recorded]}
            state |= _doors(wiring) | {"events": fresh} if with_doors else {}
            news = {part: value for part, value in state.items() if (part, value) not in told.items()}
            if news or overdue:
                yield news | {"time": timestamp(datetime.now(UTC))}
            told = state | {"events": []}
            await asyncio.sleep(min(_LOOK_S + _LOOK_S_PER_DOOR * len(wiring.doors), _LONGEST_LOOK_S))
    finally:
        wiring.journal.listeners.remove(note)


def _host(wiring: Wiring) -> Payload:
    rules = wiring.rules.now()
    return {
        "host": wiring.config.site and wiring.config.site.name,
        "version": __version__,
        "revision": wiring.rules.roster.snapshot.revision,
        "timezone": rules.calendar.timezone.key if rules.calendar.timezone else _host_timezone(),
        "health": health_with_alarms(wiring),
    }


def _doors(wiring: Wiring) -> Payload:
    rules = wiring.rules.now()
    locked_out = wiring.services.lockouts.holders(wiring.clock.now())
    return {
        "doors": wiring.door_summaries(),
        "sensors": sensor_states(wiring),
        "lockdowns": sorted(rules.lockdowns),
        "locked_out": [{"id": one.id, "name": one.name} for one in locked_out],
    }


def _host_timezone() -> str:
    """The name of the host's zone or, if it has none, its present offset such as +01:00."""
    with suppress(ZoneInfoNotFoundError):
        if name := get_localzone_name():
            return name
    return datetime.now(UTC).astimezone().strftime("%:z")
