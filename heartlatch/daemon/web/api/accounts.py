"""Accounts and keys. No narrower role may make these calls."""

from functools import partial

from aiohttp import web
from pydantic import Field

from heartlatch.access.events import Payload
from heartlatch.actors import Role
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import ACTOR, WIRING, apart, body
from heartlatch.daemon.web.api.operations import operation, query_of
from heartlatch.daemon.web.console.accounts import MAX_PASSWORD, Accounts
from heartlatch.settings import Settings
from heartlatch.store.site.joining import rotate_site_key

routes = web.RouteTableDef()


class AccountRequest(Settings):
    """An account's password, or none to get a token. Without a role, it keeps its own or else may do anything."""

    role: Role | None = None
    password: str | None = Field(None, max_length=MAX_PASSWORD)


class _Rotation(Settings):
    site: bool = False
    confirm: bool = False


@routes.get("/api/accounts")
@operation(list[answers.NamedAccount])
async def _accounts(request: web.Request) -> web.Response:
    """List the operators and tokens."""
    return web.json_response([one.payload() for one in await apart(_of(request).listing)])


@routes.put("/api/accounts/{name}")
@operation(answers.NamedAccount, body=AccountRequest)
async def _set(request: web.Request) -> web.Response:
    """Add an account, or give one a new password or token."""
    given, name, actor = AccountRequest.parse(await body(request)), request.match_info["name"], request[ACTOR]
    if given.password is not None:
        account = await apart(_of(request).set_password, name, given.password, actor, given.role)
        return web.json_response(account.payload())
    account, token = await apart(_of(request).issue_token, name, actor, given.role)
    return web.json_response(account.payload() | {"token": token})


@routes.delete("/api/accounts/{name}")
@operation(answers.NamedAccount)
async def _remove(request: web.Request) -> web.Response:
    """Remove an account."""
    account = await apart(_of(request).remove, request.match_info["name"], request[ACTOR])
    return web.json_response(account.payload())


@routes.post("/api/key/rotate")
@operation(answers.Rotated, query=_Rotation)
async def _rotate(request: web.Request) -> web.Response:
    """Give this host's store, or its site, a new key."""
    query, store = query_of(request, _Rotation), request.app[WIRING].store
    rotate = partial(rotate_site_key, store, confirmed=query.confirm) if query.site else store.rotate_key
    answer: Payload = {"key_file": str(await apart(rotate, request[ACTOR]))}
    return web.json_response(answer)


def _of(request: web.Request) -> Accounts:
    return Accounts(request.app[WIRING].store)
