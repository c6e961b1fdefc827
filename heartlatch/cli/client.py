"""Calling the running daemon's admin API."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import aiohttp

from heartlatch.daemon.address import socket_address
from heartlatch.errors import HeartlatchError, LinkError

_QUIET_S = 120.0  # fitting on a small board is the longest that the daemon is ever silent


def call(
    state: Path, method: str, path: str, body: object = None, progress: Callable[[Any], None] = print
) -> Any:  # noqa: ANN401
    """The daemon's answer to a request. Lines of progress before it go to `progress`."""

    async def answer() -> Any:  # noqa: ANN401
        async for line in _lines(state, method, path, body):
            match json.loads(line):
                case {"progress": step}:
                    progress(step)
                case {"error": message}:
                    raise HeartlatchError(message)
                case final:
                    return final
        raise LinkError("The daemon stopped before it answered.")

    return asyncio.run(answer())


async def _lines(state: Path, method: str, path: str, body: object) -> AsyncIterator[bytes]:
    timeout = aiohttp.ClientTimeout(total=None, sock_read=_QUIET_S)
    try:
        with socket_address(state) as address:
            async with (
                aiohttp.ClientSession(connector=aiohttp.UnixConnector(address), timeout=timeout) as session,
                session.request(
                    method, f"http://heartlatch/api/{path}", json=body, read_bufsize=2**24
                ) as response,
            ):
                async for line in response.content:
                    yield line
    except (OSError, aiohttp.ClientError) as error:
        raise LinkError(
            f"No daemon answers in {state}. Start it with `heartlatch run`, and run this as the same user."
        ) from error
