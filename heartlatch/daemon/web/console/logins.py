"""Logging in and out, and the check that every call passes."""

import asyncio
import math
import secrets
import time
from contextlib import suppress
from typing import NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import Field

from heartlatch.access.events import AdminAct, admin_act
from heartlatch.access.lockout import Lockouts, Subject
from heartlatch.actors import Role
from heartlatch.daemon.tasks import abandonable
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import ACTOR, ROLE, body
from heartlatch.daemon.web.api.operations import ANY_ROLE, OPERATIONS, operation
from heartlatch.daemon.web.api.streams import hang_up
from heartlatch.daemon.web.console.accounts import MAX_PASSWORD, Account, Accounts
from heartlatch.daemon.web.console.origin_checks import SETTINGS, client_address
from heartlatch.daemon.wiring import Wiring
from heartlatch.errors import StoreError
from heartlatch.settings import Settings

COOKIE = "heartlatch"
LOGIN_S = 12 * 3600  # a long shift
MAX_LOGINS = 200
_RECHECK_S = 1.0  # for an answer that is still streaming

routes = web.RouteTableDef()


class Credentials(Settings):
    """An operator's login."""

    name: str = Field(max_length=64)
    password: str = Field(max_length=MAX_PASSWORD)


class _Login(NamedTuple):
    account: Account
    ends: float


class Logins:
    """Who is logged in. It is held in memory, so a restart logs everyone out."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring, self._accounts = wiring, Accounts(wiring.store)
        self._logins: dict[str, _Login] = {}
        self._lockouts = Lockouts()
        self._hashing, self._reading = asyncio.Lock(), asyncio.Lock()  # a crowd gets one thread for each

    async def begin(self, name: str, password: str, address: str) -> tuple[str, Account]:
        """A new cookie and whose it is, or raise."""
        # The doors' rule: a short delay for the place, which others may share, and a long one for the name.
        subjects, now = (Subject("door", address), Subject("login", name)), self._wiring.clock.now()
        if (wait := math.ceil(max(self._lockouts.remaining(subject, now) for subject in subjects))) > 0:
            raise web.HTTPTooManyRequests(
                text=f"Too many failed logins. Try again in {wait} s.", headers={"Retry-After": str(wait)}
            )
        for subject in subjects:  # in advance, so that guesses made at once all count
            self._lockouts.fail(subject, now)
        async with self._hashing:
            account = await abandonable(self._accounts.with_password, name, password)
        if not account:  # the name stays off the record: it may be a password in the wrong box
            self._audit("login_failed", f"someone at {address}")
            raise web.HTTPUnauthorized(text="The name or the password is wrong.")
        for subject in subjects:
            self._lockouts.clear(subject)
        self._audit("login", actor(account), address)
        self._logins[cookie := secrets.token_urlsafe(32)] = _Login(account, time.monotonic() + LOGIN_S)
        if len(self._logins) > MAX_LOGINS:
            del self._logins[next(iter(self._logins))]
        return cookie, account

    def end(self, cookie: str) -> None:
        """Log out."""
        if login := self._logins.pop(cookie, None):
            self._audit("logout", actor(login.account))

    async def caller(self, request: web.Request) -> Account | None:
        """Whose token or cookie a request carries, if their account is still as it was."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        login = self._logins.get(request.cookies.get(COOKIE, ""))
        async with self._reading:
            if scheme.lower() == "bearer":
                return await abandonable(self._accounts.with_token, token)
            if login and time.monotonic() < login.ends:
                return login.account if login.account in await abandonable(self._accounts.listing) else None
        return None

    def _audit(self, act: AdminAct, who: str, detail: str | None = None) -> None:
        """Without waiting: an operator is most needed when the disk has failed."""
        self._wiring.journal.record(admin_act(act, who, detail=detail))


LOGINS = web.AppKey("logins", Logins)
ACCOUNT = web.RequestKey("account", Account)
OPEN = web.AppKey("open", frozenset[Handler])
"""The handlers that need no login."""


def actor(account: Account) -> str:
    """An account as the audit trail names it, apart from the machine's own users."""
    return f"{account.role} {account.name}"


@web.middleware
async def login_required(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Name the caller, and cut a long answer short if they lose the right to it."""
    if request.match_info.handler in request.app[OPEN]:
        return await handler(request)
    if not (account := await request.app[LOGINS].caller(request)):
        raise web.HTTPUnauthorized(
            text="Log in, or send a token from `heartlatch console token`.",
            headers={"WWW-Authenticate": "Bearer"},
        )
    if account.role is Role.MONITOR and request.path != "/metrics":
        raise web.HTTPForbidden(text="This token may only read /metrics.")
    if (declared := OPERATIONS.get(request.match_info.handler)) and account.role not in declared.roles:
        raise web.HTTPForbidden(text=f"The role {account.role} may not do this. Ask an operator.")
    request[ACCOUNT], request[ACTOR], request[ROLE] = account, actor(account), account.role
    watch = asyncio.create_task(_hang_up_on_logout(request))
    try:
        return await handler(request)
    finally:
        watch.cancel()


async def _hang_up_on_logout(request: web.Request) -> None:
    with suppress(StoreError):
        await asyncio.sleep(_RECHECK_S)
        while await request.app[LOGINS].caller(request):  # noqa: ASYNC110
            await asyncio.sleep(_RECHECK_S)
    # A change to an account may itself be what ended the login, and its answer may hold the only copy of a token.
    if not (request.path.startswith("/api/accounts/") and request.content.is_eof()):
        hang_up(request)


@routes.post("/api/login")
@operation(answers.LoggedIn, body=Credentials, roles=ANY_ROLE)
async def log_in(request: web.Request) -> web.Response:
    """Trade a name and a password for a cookie."""
    given = Credentials.parse(await body(request))
    cookie, account = await request.app[LOGINS].begin(given.name, given.password, client_address(request))
    response, secure = _logged_in(request, account), request.app[SETTINGS].encrypted
    response.set_cookie(COOKIE, cookie, path="/api", secure=secure, httponly=True, samesite="Strict")
    return response


@routes.get("/api/login")
@operation(answers.LoggedIn, roles=ANY_ROLE)
async def _who(request: web.Request) -> web.Response:
    """Say who is logged in."""
    return _logged_in(request, request[ACCOUNT])


@routes.delete("/api/login")
@operation(answers.LoggedIn, roles=ANY_ROLE)
async def _log_out(request: web.Request) -> web.Response:
    """Log out."""
    request.app[LOGINS].end(request.cookies.get(COOKIE, ""))
    response = web.json_response({"name": None})
    response.del_cookie(COOKIE, path="/api")
    return response


def _logged_in(request: web.Request, account: Account) -> web.Response:
    may = [
        f"{route.method} {route.resource.canonical}"
        for route in request.app.router.routes()
        if route.resource
        and route.method != "HEAD"
        and route.handler in OPERATIONS
        and account.role in OPERATIONS[route.handler].roles
    ]
    return web.json_response({"name": account.name, "role": account.role, "may": may})
