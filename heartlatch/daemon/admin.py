"""The admin API, on a Unix socket that only the state's owner can reach."""

import asyncio
import json
import socket
import struct
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from typing import TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler

from heartlatch.access.events import admin_act
from heartlatch.actors import user_name
from heartlatch.daemon import enrolling
from heartlatch.daemon.address import SOCKET_FILE, socket_address
from heartlatch.daemon.wiring import Wiring
from heartlatch.errors import ConfigError, HeartlatchError, NotFoundError

MAX_BODY_BYTES = 64 * 1024
WIRING = web.AppKey("wiring", Wiring)
ACTOR = web.RequestKey("actor", str)

_Part = TypeVar("_Part")
routes = web.RouteTableDef()


@routes.get("/api/doors")
async def _doors(request: web.Request) -> web.Response:
    wiring = request.app[WIRING]
    return web.json_response(
        [
            {"door": name, "mode": door.settings.mode, "sensor": door.sensor.name} | door.state()
            for name, door in sorted(wiring.doors.items())
        ]
    )


@routes.post("/api/doors/{door}/unlock")
async def _unlock(request: web.Request) -> web.Response:
    event = await _named(request, "door", request.app[WIRING].doors).lock.unlock(request[ACTOR])
    return web.json_response(event.payload())


@routes.put("/api/lockdown")
@routes.delete("/api/lockdown")
@routes.put("/api/doors/{door}/lockdown")
@routes.delete("/api/doors/{door}/lockdown")
async def _lockdown(request: web.Request) -> web.Response:
    wiring = request.app[WIRING]
    door = _named(request, "door", wiring.doors).name if request.match_info else "*"
    doors = await asyncio.to_thread(
        wiring.host.store.lock_down, door, request[ACTOR], on=request.method == "PUT"
    )
    await asyncio.to_thread(wiring.host.roster.refresh)
    wiring.tick(wiring.host.clock.now())
    return web.json_response({"lockdowns": doors})


@routes.post("/api/clock/trust")
async def _trust_clock(request: web.Request) -> web.Response:
    host, event = request.app[WIRING].host, admin_act("trust_clock", request[ACTOR])
    await asyncio.to_thread(host.store.audit.record, [event])
    host.clock.vouch()
    host.save_clock()
    return web.json_response(event.payload())


@routes.get("/api/sensors")
async def _sensors(request: web.Request) -> web.Response:
    sensors = sorted(request.app[WIRING].sensors.items())
    return web.json_response([{"sensor": name} | sensor.state() for name, sensor in sensors])


@routes.post("/api/sensors/{sensor}/enrol")
async def _enrol(request: web.Request) -> web.StreamResponse:
    wiring = request.app[WIRING]
    sensor = _named(request, "sensor", wiring.sensors)
    steps = enrolling.enrol_live(
        wiring.host, sensor, enrolling.Request.parse(await _body(request)), request[ACTOR]
    )
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    await response.prepare(request)
    with suppress(ConnectionError):  # the operator has given up, which ends the enrolment
        try:
            async with aclosing(steps):
                async for step in steps:
                    await response.write(f"{json.dumps(step)}\n".encode())
        except HeartlatchError as error:
            await response.write(f"{json.dumps({'error': str(error)})}\n".encode())
    return response


def _named(request: web.Request, kind: str, parts: Mapping[str, _Part]) -> _Part:
    if (name := request.match_info[kind]) not in parts:
        raise NotFoundError(
            f"There is no {kind} {name!r}. The daemon has: {', '.join(sorted(parts)) or 'none'}."
        )
    return parts[name]


async def _body(request: web.Request) -> object:
    try:
        return await request.json()
    except (ValueError, RecursionError) as error:
        raise ConfigError("The request's body is not JSON.") from error


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except HeartlatchError as error:
        return web.json_response(
            {"error": str(error)}, status=404 if isinstance(error, NotFoundError) else 400
        )


@web.middleware
async def _peer(request: web.Request, handler: Handler) -> web.StreamResponse:
    """The kernel says who is at the other end."""
    credentials = request.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    request[ACTOR] = user_name(struct.unpack("iII", credentials)[1])
    return await handler(request)


@asynccontextmanager
async def admin_socket(wiring: Wiring) -> AsyncIterator[None]:
    """Serve the API in the state folder."""
    app = web.Application(middlewares=[_errors, _peer], client_max_size=MAX_BODY_BYTES)
    app[WIRING] = wiring
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        with socket_address(wiring.config.state) as address:
            await web.UnixSite(runner, address).start()
        (wiring.config.state / SOCKET_FILE).chmod(0o600)
        yield
    finally:
        await runner.cleanup()
        (wiring.config.state / SOCKET_FILE).unlink(missing_ok=True)
