"""Calling the running daemon's admin API, with the standard library because that loads quickest."""

import json
import socket
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from heartlatch.daemon.web.address import socket_address
from heartlatch.errors import AnotherHeartError, HeartlatchError, LinkError, UnconfirmedError

_QUIET_S = 120.0  # far longer than the daemon is ever silent, even on a small board
_TICKET_S = 2.0
_PROMPT_S = 15.0  # for an answer that waits only for the disk and the outputs
_ERRORS = {"confirm": UnconfirmedError, "force": AnotherHeartError}


def call(  # noqa: PLR0913
    state: Path,
    method: str,
    path: str,
    body: object = None,
    progress: Callable[[Any], None] = print,
    *,
    seconds: float = _QUIET_S,
) -> Any:  # noqa: ANN401
    """The daemon's answer to a request. Lines of progress before it go to `progress`."""
    from http.client import HTTPConnection, HTTPException

    unanswered = LinkError("The daemon stopped before it answered. Its log may say why.")
    with closing(HTTPConnection("heartlatch")) as connection:
        connection.sock = _connected(state, seconds)
        try:
            connection.request(method, f"/api/{path}", None if body is None else json.dumps(body))
            for line in connection.getresponse():
                match json.loads(line):
                    case {"progress": step}:
                        progress(step)
                    case {"error": message} as refusal:
                        raise _ERRORS.get(refusal.get("needs"), HeartlatchError)(message)
                    case final:
                        return final
        except TimeoutError as error:
            raise LinkError(
                f"The daemon did not answer within {seconds:g} s. Its log may say why."
            ) from error
        except (OSError, HTTPException, json.JSONDecodeError) as error:
            raise unanswered from error
    raise unanswered


def call_now(state: Path, method: str, path: str, body: object = None) -> Any:  # noqa: ANN401
    """The answer to a request that the daemon drops unless it can act on it at once."""
    try:
        ticket = call(state, "POST", "tickets", seconds=_TICKET_S)["ticket"]
    except LinkError as error:
        raise LinkError(f"{error} Nothing was done.") from error
    return call(state, method, f"{path}?ticket={ticket}", body, seconds=_PROMPT_S)


def _connected(state: Path, seconds: float) -> socket.socket:
    link = socket.socket(socket.AF_UNIX)
    link.settimeout(seconds)
    try:
        with socket_address(state) as address:
            link.connect(address)
    except OSError as error:
        link.close()
        raise LinkError(
            f"No daemon answers in {state}. Start it with `heartlatch run`, and run this as the same user."
        ) from error
    return link
