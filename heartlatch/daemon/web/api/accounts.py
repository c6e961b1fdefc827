"""Accounts and keys. No narrower role may make these calls."""

from functools import partial
from typing import Literal, NotRequired, TypedDict

from aiohttp import web
from pydantic import Field

from heartlatch.access.events import Payload, Timestamp, documented
from heartlatch.actors import Role
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import ACTOR, WIRING, apart, body
from heartlatch.daemon.web.api.operations import Confirmation, operation, query_of
from heartlatch.daemon.web.console.accounts import Accounts
from heartlatch.settings import Settings
from heartlatch.store.site.joining import rotate_site_key

_ACCOUNT = "/api/accounts/{name:[^/]+}"

routes = web.RouteTableDef()


class AccountRequest(Settings):
    """An account's password, or none to get a token. Without a role, it keeps its own or else may do anything."""

    role: Role | None = None
    password: str | None = None
    new: bool | None = Field(
        None, description="True refuses a name that is taken, and false one that is not."
    )


class RoleRequest(Settings):
    """An account's new role."""

    role: Role


@documented
class NamedAccount(TypedDict):
    """An operator or a token. A new token is given only this once."""

    name: str
    role: Role
    secret: Literal["password", "token"]
    created: Timestamp
    """When its password or token was set."""
    token: NotRequired[str]


class _Rotation(Confirmation):
    site: bool = False


@routes.get("/api/accounts")
@operation(list[NamedAccount])
async def _accounts(request: web.Request) -> web.Response:
    """List the operators and tokens."""
    return web.json_response(
        [one.payload() for one in await apart(Accounts(request.app[WIRING].store).listing)]
    )


@routes.put(_ACCOUNT)
@operation(NamedAccount, query=Confirmation, body=AccountRequest)
async def _set(request: web.Request) -> web.Response:
    """Add an account, or give one a new password or token."""
    given, name, actor = AccountRequest.parse(await body(request)), _name(request), request[ACTOR]
    if given.password is not None:
        set_password = partial(_of(request).set_password, new=given.new)
        account = await apart(set_password, name, given.password, actor, given.role)
        return web.json_response(account.payload())
    account, token = await apart(partial(_of(request).issue_token, new=given.new), name, actor, given.role)
    return web.json_response(account.payload() | {"token": token})


@routes.patch(_ACCOUNT)
@operation(NamedAccount, query=Confirmation, body=RoleRequest)
async def _set_role(request: web.Request) -> web.Response:
    """Change an account's role, and leave its password or token as it is."""
    role = RoleRequest.parse(await body(request)).role
    account = await apart(_of(request).set_role, _name(request), role, request[ACTOR])
    return web.json_response(account.payload())


@routes.delete(_ACCOUNT)
@operation(NamedAccount, query=Confirmation)
async def _remove(request: web.Request) -> web.Response:
    """Remove an account."""
    account = await apart(_of(request).remove, _name(request), request[ACTOR])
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
    return Accounts(request.app[WIRING].store, keep_operator=not query_of(request, Confirmation).confirm)


def _name(request: web.Request) -> str:
    return request.match_info["name"].strip()
