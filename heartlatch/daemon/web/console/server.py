"""The console's listener, and the files of its page."""

import asyncio
import hashlib
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path

from aiohttp import web

from heartlatch.daemon.web.api import application, running
from heartlatch.daemon.web.console import logins, metrics
from heartlatch.daemon.web.console.origin_checks import SETTINGS, add_headers, check_origin
from heartlatch.daemon.web.console.settings import ConsoleSettings
from heartlatch.daemon.wiring import Wiring
from heartlatch.errors import ConfigError

MAX_CONNECTIONS = 128  # so that browsers can never take the file descriptors that ports need
_HANDSHAKE_S = 5.0
_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

FILES = web.AppKey("files", dict[str, tuple[bytes, str]])

log = logging.getLogger(__name__)


class _Refusal(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


@asynccontextmanager
async def console(wiring: Wiring, settings: ConsoleSettings) -> AsyncIterator[None]:
    """Serve the page and the API."""
    tls, (ip, port) = settings.tls(), settings.listen
    async with running(_application(wiring, settings)) as runner:
        try:
            listener = await asyncio.get_running_loop().create_server(
                partial(_connection, runner),
                str(ip),
                port,
                ssl=tls,
                ssl_handshake_timeout=_HANDSHAKE_S if tls else None,
            )
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise ConfigError(f"console: cannot listen on {settings.listen}: {cause}.") from error
        with closing(listener):
            log.info("console: %s", settings.home)
            yield


def _application(wiring: Wiring, settings: ConsoleSettings) -> web.Application:
    app = application(wiring, check_origin, logins.login_required)
    app.on_response_prepare.append(add_headers)
    app[SETTINGS] = settings
    app[logins.LOGINS] = logins.Logins(wiring)
    app[logins.OPEN] = frozenset({_file, logins.log_in, metrics.health})
    app[metrics.METRICS] = metrics.Metrics(wiring)
    app[FILES] = _read_files()
    app.add_routes([*logins.routes, *metrics.routes, *(web.get(path, _file) for path in app[FILES])])
    return app


def _connection(runner: web.AppRunner) -> asyncio.Protocol:
    server = runner.server
    return server() if server and len(server.connections) < MAX_CONNECTIONS else _Refusal()


def _read_files() -> dict[str, tuple[bytes, str]]:
    """They are small, and from memory they need none of the threads that doors use.

    All but the page lie under a hash of their contents, so a browser can keep them and still see an upgrade.
    """
    contents = {file: file.read_bytes() for file in sorted(_STATIC.rglob("*")) if file.suffix in _TYPES}
    folder = f"/{hashlib.sha256(b''.join(contents.values())).hexdigest()[:12]}/"
    page = contents.pop(_STATIC / "index.html").replace(b'="/', f'="{folder}'.encode())
    return {"/": (page, _TYPES[".html"])} | {
        f"{folder}{file.relative_to(_STATIC)}": (data, _TYPES[file.suffix]) for file, data in contents.items()
    }


async def _file(request: web.Request) -> web.Response:
    content, kind = request.app[FILES][request.path]
    headers = {} if request.path == "/" else {"Cache-Control": "max-age=31536000, immutable"}
    return web.Response(body=content, content_type=kind, charset="utf-8", headers=headers)
