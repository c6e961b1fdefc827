"""Calling the running daemon's admin API, with the standard library because that loads quickest."""

import json
import socket
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from heartlatch.daemon.address import socket_address
from heartlatch.errors import HeartlatchError, LinkError

_QUIET_S = 120.0  # fitting on a small board is the longest that the daemon is ever silent


def call(
    state: Path, method: str, path: str, body: object = None, progress: Callable[[Any], None] = print
) -> Any:  # noqa: ANN401
    """The daemon's answer to a request. Lines of progress before it go to `progress`."""
    from http.client import HTTPConnection, HTTPException

    unanswered = LinkError("The daemon stopped before it answered. Its log may say why.")
    with closing(HTTPConnection("heartlatch")) as connection:
        connection.sock = _connected(state)
        try:
            connection.request(method, f"/api/{path}", None if body is None else json.dumps(body))
            for line in connection.getresponse():
                match json.loads(line):
                    case {"progress": step}:
                        progress(step)
                    case {"error": message}:
                        raise HeartlatchError(message)
                    case final:
                        return final
        except (OSError, HTTPException, json.JSONDecodeError) as error:
            raise unanswered from error
    raise unanswered


def _connected(state: Path) -> socket.socket:
    link = socket.socket(socket.AF_UNIX)
    link.settimeout(_QUIET_S)
    try:
        with socket_address(state) as address:
            link.connect(address)
    except OSError as error:
        link.close()
        raise LinkError(
            f"No daemon answers in {state}. Start it with `heartlatch run`, and run this as the same user."
        ) from error
    return link
