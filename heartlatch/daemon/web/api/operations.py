"""What each call takes and gives. Requests are checked against it, and the OpenAPI document is made from it."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler

from heartlatch.daemon.web.api.calls import body
from heartlatch.errors import ConfigError
from heartlatch.settings import Settings

type Form = Literal["json", "lines", "feed", "file"]
"""One JSON value, a JSON object on each line, a WebSocket's JSON messages, or a download."""


class NoParameters(Settings):
    """The query of a call that takes none."""


class Operation(NamedTuple):
    """The types of one call. Its handler's docstring says what it does."""

    answer: object
    query: type[Settings]
    body: type | None
    form: Form


OPERATIONS: dict[Handler, Operation] = {}


def operation[Function: Handler](
    answer: object, *, query: type[Settings] = NoParameters, body: type | None = None, form: Form = "json"
) -> Callable[[Function], Function]:
    """Declare the types of a handler."""

    def declare(handler: Function) -> Function:
        OPERATIONS[handler] = Operation(answer, query, body, form)
        return handler

    return declare


@web.middleware
async def nothing_ignored(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuse any parameter that the call would not use, since its caller would believe that it had an effect."""
    if declared := OPERATIONS.get(request.match_info.handler):
        for key in request.query:
            if len(request.query.getall(key)) > 1:
                raise ConfigError(f"The parameter {key!r} is given more than once.")
        declared.query.parse(dict(request.query))
        if request.body_exists and not declared.body:
            NoParameters.parse(await body(request))
    return await handler(request)
