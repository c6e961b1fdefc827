"""Tickets, by which an operator's request proves that it is fresh and is not being repeated.

A caller takes a ticket at the moment of the click and sends it with the request. Only the daemon's clock is used.
"""

import secrets
import time

from aiohttp import web

from heartlatch.access.latch import FRESH_S
from heartlatch.actors import Role
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import WIRING
from heartlatch.daemon.web.api.operations import operation
from heartlatch.settings import Settings

_MAX_TICKETS = 10_000

TICKETS = web.AppKey("tickets", dict[str, float])
"""When each ticket was taken, oldest first."""

routes = web.RouteTableDef()


class TicketQuery(Settings):
    """The query of a call that must not come late."""

    ticket: str | None = None


@routes.post("/api/tickets")
@operation(answers.Ticket, roles=[Role.GUARD, Role.RECEPTIONIST, Role.HR])
async def _issue(request: web.Request) -> web.Response:
    """Take a ticket for a call that lets someone in, and so must not come late."""
    tickets, now = request.app[TICKETS], time.monotonic()
    while tickets and (len(tickets) >= _MAX_TICKETS or now - next(iter(tickets.values())) > FRESH_S):
        del tickets[next(iter(tickets))]
    tickets[ticket := secrets.token_urlsafe(12)] = now
    return web.json_response({"ticket": ticket, "seconds": FRESH_S})


def honour_ticket(request: web.Request) -> None:
    """Drop a call whose ticket has run out. One that has no ticket may come at any time."""
    if "ticket" in request.query:
        asked_at(request)


def asked_at(request: web.Request) -> float:
    """The tick at which the operator asked. Raises if that is too long ago, or they are no longer waiting."""
    now = time.monotonic()
    if "ticket" in request.query:
        asked = request.app[TICKETS].pop(request.query["ticket"], None)
    else:  # a delay on the way here cannot be seen, but the daemon's own can
        asked = request.app[WIRING].clock.standstill.earliest_arrival(now)
    if asked is None or now - asked > FRESH_S or not request.transport or request.transport.is_closing():
        raise web.HTTPBadRequest(
            text=f"The request is over {FRESH_S:g} s old, or was sent twice, so it was dropped. Ask again."
        )
    return asked
