"""What each call takes and gives. Requests are checked against it, and the OpenAPI document is made from it."""

from collections.abc import Callable, Iterable
from typing import Annotated, Literal, NamedTuple, cast

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import Field

from heartlatch.actors import Role
from heartlatch.daemon.web.api.calls import body
from heartlatch.errors import ConfigError
from heartlatch.settings import Settings

UNLIMITED = frozenset({Role.OPERATOR, Role.PROGRAM})
AT_THE_CONSOLE = (Role.RECEPTIONIST, Role.GUARD, Role.AUDITOR)
ANY_ROLE = (*AT_THE_CONSOLE, Role.HR)  # but a monitor

_QUERY = web.RequestKey("query", Settings)

Word = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
"""A parameter that is free text."""

type Form = Literal["json", "lines", "feed", "file"]
"""One JSON value, a JSON object on each line, a WebSocket's JSON messages, or a download."""


class NoParameters(Settings):
    """The query of a call that takes none."""


class Confirmation(Settings):
    """The query of a call that may have a consequence which the caller has to confirm."""

    confirm: bool = False


class Operation(NamedTuple):
    """The types of one call. Its handler's docstring says what it does."""

    answer: object
    query: type[Settings]
    body: type | None
    form: Form
    roles: frozenset[Role]  # that may make the call


OPERATIONS: dict[Handler, Operation] = {}


def operation[Function: Handler](
    answer: object,
    *,
    query: type[Settings] = NoParameters,
    body: type | None = None,
    form: Form = "json",
    roles: Iterable[Role] = (),
) -> Callable[[Function], Function]:
    """Declare the types of a handler, and which `roles` may call it beside those that may do anything."""

    def declare(handler: Function) -> Function:
        OPERATIONS[handler] = Operation(answer, query, body, form, UNLIMITED | {*roles})
        return handler

    return declare


def query_of[Query: Settings](request: web.Request, _kind: type[Query]) -> Query:
    """The request's query, which has been read as the type that its handler declares."""
    return cast("Query", request[_QUERY])


@web.middleware
async def nothing_ignored(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuse any parameter that the call would not use, since its caller would believe that it had an effect."""
    if declared := OPERATIONS.get(request.match_info.handler):
        for key in request.query:
            if len(request.query.getall(key)) > 1:
                raise ConfigError(f"The parameter {key!r} is given more than once.")
        request[_QUERY] = declared.query.parse(dict(request.query))
        if request.body_exists and not declared.body:
            NoParameters.parse(await body(request))
    return await handler(request)
