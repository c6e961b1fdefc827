"""The admin API. The command line reaches it on a Unix socket, and the console over HTTP."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Middleware

from heartlatch.daemon.web.api import (
    accounts,
    audit,
    denials,
    doors,
    hosts,
    lists,
    live,
    people,
    recognition,
    sensors,
    tickets,
)
from heartlatch.daemon.web.api.calls import WIRING, errors
from heartlatch.daemon.web.api.operations import nothing_ignored
from heartlatch.daemon.wiring import Wiring

_PARTS = doors, hosts, live, sensors, people, lists, audit, denials, recognition, accounts, tickets
ROUTES = [route for part in _PARTS for route in part.routes]
MAX_BODY_BYTES = 64 * 1024
_IDLE_S = 20.0  # a connection with no whole request for this long is closed

log = logging.getLogger(__name__)


def application(wiring: Wiring, *guards: Middleware) -> web.Application:
    """The API, behind guards of which one must name the request's `ACTOR`."""
    app = web.Application(middlewares=[errors, *guards, nothing_ignored], client_max_size=MAX_BODY_BYTES)
    app[WIRING], app[tickets.TICKETS] = wiring, {}
    app.add_routes(ROUTES)
    return app


@asynccontextmanager
async def running(app: web.Application) -> AsyncIterator[web.AppRunner]:
    """An application that is ready for connections, and drops them at the end."""
    log.addFilter(_is_our_fault)
    runner = web.AppRunner(
        app,
        logger=log,
        access_log=None,
        auto_decompress=False,
        shutdown_timeout=0.2,
        keepalive_timeout=_IDLE_S,
    )
    await runner.setup()
    try:
        yield runner
    finally:
        await runner.cleanup()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A malformed request gets its 400, and no traceback that would quote it in the log."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
