"""The demonstration itself. Everything runs on loopback, in a folder that is then removed."""

import asyncio
import json
import logging
import socket
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from amqtt.broker import Broker

from heartlatch.access.events import Payload
from heartlatch.access.people import Person
from heartlatch.access.playback import enrol_on, hear
from heartlatch.demo.cast import Visitor
from heartlatch.drivers.broker import BrokerSettings, connect
from heartlatch.errors import EnrolmentError, LinkError
from heartlatch.simulator import mqtt_sensor, pty_sensor
from heartlatch.store import Store

_SPEED = 10.0
_PATIENCE_S = 30.0
_CONFIG = """
state = "state"
mqtt = {{ host = "127.0.0.1", port = {port} }}
sensors.front = {{ serial = "front.pty", rate = 500 }}
sensors.lab = {{ mqtt = "ecg/lab", rate = 250, trust_broker = true }}
doors.front = {{ sensor = "front", mode = "identify", allow = ["everyone"] }}
doors.lab = {{ sensor = "lab", mode = "identify", allow = ["everyone"] }}
"""


async def perform(
    visitors: Sequence[Visitor], say: Callable[[str], None]
) -> AsyncIterator[tuple[Visitor, Payload]]:
    """Enrol the visitors, have each touch a door, and yield the events that a subscriber receives."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="heartlatch-demo-")))
        _enrol(visitors, folder / "state", say)
        broker = await stack.enter_async_context(_broker())
        say(f"Started a broker on {broker.host}:{broker.port}.")
        online, events = asyncio.Event(), asyncio.Queue[Payload](len(visitors) * 10)
        subscriber = await stack.enter_async_context(connect(broker))
        await subscriber.subscribe(
            {"heartlatch/status": lambda *_: online.set()}
            | {
                f"heartlatch/door/{door}/event": lambda text, _: events.put_nowait(json.loads(text))
                for door in ("front", "lab")
            }
        )
        front = await stack.enter_async_context(pty_sensor(500, link=folder / "front.pty", speed=_SPEED))
        lab = await stack.enter_async_context(mqtt_sensor("ecg/lab", 250, broker=broker, speed=_SPEED))
        await stack.enter_async_context(_daemon(folder, broker, online))
        say(
            f"Started the daemon. Door front reads a port and door lab a topic, at {_SPEED:.0f} times real time."
        )
        for visitor, sensor in zip(visitors, cycle([front, lab]), strict=False):
            await sensor.play(visitor.touch)
            with suppress(TimeoutError):  # a recording with no heartbeat in it makes no event
                yield visitor, await asyncio.wait_for(events.get(), 3)
            while not events.empty():
                yield visitor, events.get_nowait()


def _enrol(visitors: Sequence[Visitor], state: Path, say: Callable[[str], None]) -> None:
    with Store.open(state) as store:
        for visitor in visitors:
            if recording := visitor.enrolment:
                try:
                    enrolment = enrol_on([hear(recording.samples, recording.rate)], "file")
                except EnrolmentError as error:
                    say(f"Could not enrol {visitor.name}. {error}")
                else:
                    store.people.enrol(Person(name=visitor.name), enrolment, "demo")
                    say(f"Enrolled {visitor.name} on {len(enrolment.frames)} beats.")


@asynccontextmanager
async def _broker() -> AsyncIterator[BrokerSettings]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    for talker in ("amqtt", "transitions"):
        logging.getLogger(talker).setLevel(logging.CRITICAL)
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{host}:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    await broker.start()
    try:
        yield BrokerSettings(host=host, port=port)
    finally:
        await broker.shutdown()


@asynccontextmanager
async def _daemon(folder: Path, broker: BrokerSettings, online: asyncio.Event) -> AsyncIterator[None]:
    config, log = folder / "heartlatch.toml", folder / "log"
    config.write_text(_CONFIG.format(port=broker.port))
    with log.open("w") as stream:
        command = sys.executable, "-m", "heartlatch", "run", "--config", config
        daemon = await asyncio.create_subprocess_exec(*command, stderr=stream)
    try:
        try:
            await asyncio.wait_for(online.wait(), _PATIENCE_S)
        except TimeoutError as error:
            raise LinkError(f"The daemon did not start:\n{log.read_text()}") from error
        yield
    finally:
        with suppress(ProcessLookupError):
            daemon.terminate()
        await daemon.wait()
