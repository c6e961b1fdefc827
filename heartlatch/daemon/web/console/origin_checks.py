"""What is refused before anyone is asked who they are, and what a browser is told to refuse."""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from heartlatch.daemon.web.console.settings import ConsoleSettings

SETTINGS = web.AppKey("settings", ConsoleSettings)

_LOOPBACK_NAMES = {"localhost", "127.0.0.1", "::1"}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors")),
    "require-trusted-types-for 'script'",  # no string can become markup, so names stay text
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Server": "heartlatch",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


@web.middleware
async def check_origin(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turn away whatever has gone round the proxy, calls us by a strange name, or comes from another page."""
    settings, host = request.app[SETTINGS], request.headers.get("Host", "")
    if settings.proxy and request.remote != str(settings.proxy):
        raise web.HTTPForbidden(text=f"The console answers only through its proxy, at {settings.url}.")
    if not _is_ours(host, settings):
        raise web.HTTPForbidden(text="The console is not known by that host name. Set url in [console].")
    if request.headers.get("Origin") not in {None, settings.home, f"{settings.scheme}://{host}"} or (
        request.path.startswith("/api")
        and request.headers.get("Sec-Fetch-Site") not in {None, "none", "same-origin"}
    ):
        raise web.HTTPForbidden(text="The console takes no requests from pages of another origin.")
    return await handler(request)


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Every answer carries the policy, errors and streams too."""
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    if request.app[SETTINGS].encrypted:
        response.headers["Strict-Transport-Security"] = "max-age=31536000"


def client_address(request: web.Request) -> str:
    """Where a request comes from. Only the declared proxy is believed about that."""
    if request.app[SETTINGS].proxy:
        with suppress(ValueError):
            forwarded = ",".join(request.headers.getall("X-Forwarded-For", ()))
            return str(ip_address(forwarded.rpartition(",")[2].strip().partition("%")[0]))
    return request.remote or "unknown"


def _is_ours(host: str, settings: ConsoleSettings) -> bool:
    """Any port will do, so that a tunnel works: it is by a name that another site could be pointed here."""
    try:
        name = urlsplit(f"//{host}").hostname
    except ValueError:
        return False
    return name in {urlsplit(settings.home).hostname, str(settings.listen.ip), *_LOOPBACK_NAMES}
