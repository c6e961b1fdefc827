"""A simulated badge reader, which publishes to a door's topic as a real one does."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from heartlatch.access.door import ECHO_S
from heartlatch.drivers.mqtt.broker import Connection, RefusedError, connect
from heartlatch.drivers.mqtt.settings import BrokerSettings

_ANSWER_S = 1.0  # for a door whose state stays the same, or which this reader may not read


class SimulatedReader:
    """Shows badges at one door."""

    def __init__(self, connection: Connection, topic: str, changed: asyncio.Event) -> None:
        self._connection, self._topic, self._changed = connection, topic, changed
        self._last, self._shown = "", -math.inf

    async def show(self, number: str) -> None:
        """Show a badge, and wait for the door's answer, so that a touch cannot overtake it."""
        if number == self._last:  # which the door would take for an echo, after a touch played at speed
            await asyncio.sleep(self._shown + ECHO_S - time.monotonic())
        self._changed.clear()
        await self._connection.publish(self._topic, number, 1)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), _ANSWER_S)
        self._last, self._shown = number, time.monotonic()


@asynccontextmanager
async def badge_reader(door: str, *, broker: BrokerSettings | None = None) -> AsyncIterator[SimulatedReader]:
    """A reader at the door with this id, by default on this machine's broker."""
    broker, changed = broker or BrokerSettings(), asyncio.Event()

    def on_state(state: bytes, retained: bool) -> None:  # noqa: FBT001, ARG001
        if not retained:
            changed.set()

    async with connect(broker) as connection:
        with suppress(RefusedError):
            await connection.subscribe({f"{broker.prefix}/door/{door}/state": on_state})
        yield SimulatedReader(connection, f"{broker.prefix}/door/{door}/badge", changed)
