"""What every call shares: its arguments, its errors, and its way to the store."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from heartlatch.access.events import AdminAct, Event, Payload, admin_act
from heartlatch.access.people import Person
from heartlatch.actors import Role
from heartlatch.daemon.tasks import abandonable
from heartlatch.daemon.wiring import Wiring
from heartlatch.errors import (
    AnotherHeartError,
    ConfigError,
    FieldError,
    HeartlatchError,
    NotFoundError,
    SiteAwayError,
    StoreError,
    UnconfirmedError,
)

WIRING = web.AppKey("wiring", Wiring)
ACTOR = web.RequestKey("actor", str)
ROLE = web.RequestKey("role", Role)
PAGE_ROWS, MAX_PAGE_ROWS = 50, 1000
_BODY_S = 10.0
_SITE_AWAY = "The site's database cannot be reached. Tell whoever looks after the system."

_turns = asyncio.Semaphore(3)  # so that the doors always find a free connection to the store


async def apart[Part](work: Callable[..., Part], *arguments: object) -> Part:
    """Do slow work in a thread that no door waits for."""
    async with _turns:
        return await abandonable(work, *arguments)


async def put_on_record(
    request: web.Request, act: AdminAct, *, person: Person | None = None, detail: str | None = None
) -> Event:
    """Audit something that the caller is about to do, or raise."""
    event = admin_act(act, request[ACTOR], person=person, detail=detail)
    await abandonable(request.app[WIRING].store.audit.record, [event])
    return event


async def take_up(request: web.Request) -> None:
    """Have a change in force at this host's doors before it is acknowledged."""
    with suppress(StoreError):  # it is saved all the same, and the daemon keeps looking
        await apart(request.app[WIRING].rules.roster.catch_up)


def named[Part](request: web.Request, kind: str, parts: Mapping[str, Part]) -> Part:
    """The door or the sensor that the path names."""
    if (name := request.match_info[kind]) not in parts:
        raise NotFoundError(
            f"There is no {kind} {name!r}. The daemon has: {', '.join(sorted(parts)) or 'none'}."
        )
    return parts[name]


async def body(request: web.Request) -> dict[str, Any]:
    """The request's JSON object."""
    try:
        fields = await asyncio.wait_for(request.json(), _BODY_S)
    except ValueError, LookupError, RecursionError, OSError, HttpProcessingError, web.RequestPayloadError:
        fields = None
    if not isinstance(fields, dict):
        raise ConfigError("The request's body is not a JSON object.")
    return fields


def refusal(error: HeartlatchError) -> Payload:
    """An error as JSON, with the field that it concerns or the parameter that would overrule it."""
    if isinstance(error, FieldError):
        return {"error": str(error), "field": error.field, "problem": error.problem}
    if isinstance(away := error.__cause__, SiteAwayError) or isinstance(away := error, SiteAwayError):
        return {"error": str(error), "problem": str(error).replace(str(away), _SITE_AWAY)}
    needs = {UnconfirmedError: "confirm", AnotherHeartError: "force"}.get(type(error))
    return {"error": str(error)} | ({"needs": needs} if needs else {})


@web.middleware
async def errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Answer every refusal as `{"error": ...}`."""
    try:
        return await handler(request)
    except HeartlatchError as error:
        status = (
            404 if isinstance(error, NotFoundError) else 409 if isinstance(error, UnconfirmedError) else 400
        )
        return web.json_response(refusal(error), status=status)
    except web.HTTPClientError as error:
        error.headers.pop("Content-Type", None)
        return web.json_response({"error": error.text}, status=error.status, headers=error.headers)
