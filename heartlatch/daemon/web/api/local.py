"""The admin API on a Unix socket that only the state's owner can reach."""

import socket
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from heartlatch.actors import Role, user_name
from heartlatch.daemon.web.address import SOCKET_FILE, socket_address
from heartlatch.daemon.web.api import application, recording, running
from heartlatch.daemon.web.api.calls import ACTOR, ROLE
from heartlatch.daemon.wiring import Wiring


@web.middleware
async def _peer(request: web.Request, handler: Handler) -> web.StreamResponse:
    """The kernel says who is at the other end."""
    credentials = request.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    request[ACTOR], request[ROLE] = user_name(struct.unpack("iII", credentials)[1]), Role.OPERATOR
    return await handler(request)


@asynccontextmanager
async def admin_socket(wiring: Wiring) -> AsyncIterator[None]:
    """Serve the API in the state folder."""
    app, file = application(wiring, _peer), wiring.config.state / SOCKET_FILE
    app.add_routes(recording.routes)
    try:
        # The address must last until the server has closed, since asyncio then removes the socket by it.
        with socket_address(wiring.config.state) as address:
            async with running(app) as runner:
                await web.UnixSite(runner, address).start()
                file.chmod(0o600)
                yield
    finally:
        file.unlink(missing_ok=True)
