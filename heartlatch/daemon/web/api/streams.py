"""Answers that take their time. Nothing queues up for a reader: one that stops reading is cut off."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterator
from contextlib import aclosing, suppress
from urllib.parse import quote

from aiohttp import web

from heartlatch.access.events import Payload
from heartlatch.daemon.tasks import first_to_end
from heartlatch.daemon.web.api.calls import apart, refusal
from heartlatch.errors import HeartlatchError

MAX_FEEDS = 32
QUIET_S = 1.0  # a feed speaks at least this often, so that its reader can tell silence from calm
_STUCK_S = 10.0
_PING_S = 15.0

_feeds = asyncio.Semaphore(MAX_FEEDS)
_exporting = asyncio.Lock()


def hang_up(request: web.Request) -> None:
    """Drop a connection, with whatever it has not yet sent."""
    if request.transport:
        request.transport.abort()


async def lines(request: web.Request, steps: AsyncGenerator[Payload]) -> web.StreamResponse:
    """One JSON object a line. An error is the last line, and a reader who leaves closes `steps`."""

    async def texts() -> AsyncIterator[str]:
        try:
            async for step in steps:
                yield f"{json.dumps(step)}\n"
        except HeartlatchError as error:
            yield f"{json.dumps(refusal(error))}\n"

    async with aclosing(steps):
        return await _stream(request, {"Content-Type": "application/x-ndjson"}, texts())


async def download(request: web.Request, name: str, pieces: Iterator[str | bytes]) -> web.StreamResponse:
    """A file, each piece of which is made apart from the event loop. A failure leaves it visibly cut short."""

    async def texts() -> AsyncIterator[str | bytes]:
        while (piece := await _next_piece(pieces)) is not None:
            yield piece

    headers = {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
    }
    return await _stream(request, headers, texts())


async def feed(request: web.Request, messages: AsyncGenerator[Payload]) -> web.StreamResponse:
    """A WebSocket that only sends."""
    if _feeds.locked():
        raise web.HTTPTooManyRequests(
            text=f"The console is open in too many windows, since it serves {MAX_FEEDS} live feeds at most. Close one."
        )
    socket = web.WebSocketResponse(heartbeat=_PING_S, compress=False, max_msg_size=1024)

    async def speak() -> None:
        with suppress(ConnectionError):
            async for message in messages:
                await _in_time(socket.send_json(message))

    async def listen() -> None:
        async for _ in socket:
            pass

    async with _feeds, aclosing(messages):
        with suppress(ConnectionError):  # the reader may have left already
            await socket.prepare(request)
            await first_to_end(speak(), listen())
    hang_up(request)
    return socket if socket.prepared else web.Response()


async def _next_piece(pieces: Iterator[str | bytes]) -> str | bytes | None:
    """Downloads take turns, and rest as long as they work, since they share the interpreter with the doors."""
    async with _exporting:
        began = time.monotonic()
        piece = await apart(lambda: next(pieces, None))
        await asyncio.sleep(time.monotonic() - began)
    return piece


async def _stream(
    request: web.Request, headers: dict[str, str], texts: AsyncIterator[str | bytes]
) -> web.StreamResponse:
    response = web.StreamResponse(headers=headers)
    try:
        await response.prepare(request)
        async for text in texts:
            await _in_time(response.write(text.encode() if isinstance(text, str) else text))
    except ConnectionError, HeartlatchError:
        hang_up(request)
    return response


async def _in_time(sending: Awaitable[None]) -> None:
    try:
        async with asyncio.timeout(_STUCK_S):
            await sending
    except TimeoutError as error:
        raise ConnectionAbortedError from error
