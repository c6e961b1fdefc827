"""Start what both demonstrations need, on loopback and in a temporary folder."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker

from heartlatch.access.events import Payload
from heartlatch.access.people import Person
from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.daemon.tasks import first_to_end
from heartlatch.drivers.mqtt.broker import Connection, connect
from heartlatch.drivers.mqtt.settings import BrokerSettings
from heartlatch.errors import EnrolmentError, LinkError
from heartlatch.simulator import Recording, SimulatedSensor, mqtt_sensor, pty_sensor
from heartlatch.store import Store

_START_TIMEOUT_S = 30.0
_CONFIG = """
state = "state"
mqtt = {{ host = "127.0.0.1", port = {port}, mqtt5 = false }}
sensors.front = {{ serial = "front.pty", rate = 500 }}
sensors.lab = {{ mqtt = "ecg/lab", rate = 250, trust_broker = true }}
doors.front = {{ sensor = "front", mode = "identify", allow = ["everyone"] }}
"""

type Say = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Installation:
    """A running daemon, the sensors of its doors `front` and `lab`, and the events that it has published."""

    folder: Path
    broker: Connection
    sensors: dict[str, SimulatedSensor]
    events: asyncio.Queue[Payload]


@asynccontextmanager
async def set_up(
    enrolments: Mapping[Person, Recording], config: str, speed: float, say: Say
) -> AsyncIterator[Installation]:
    """Enrol people and start everything. `config` is extra TOML, which must define the door `lab`."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="heartlatch-demo-")))
        _enrol(enrolments, folder / "state", say)
        broker = await stack.enter_async_context(_broker())
        say(f"Started a broker on {broker.host}:{broker.port}.")
        online, events = asyncio.Event(), asyncio.Queue[Payload]()
        subscriber = await stack.enter_async_context(connect(broker))
        await subscriber.subscribe(
            {"heartlatch/status": lambda *_: online.set()}
            | {
                f"heartlatch/door/{door}/event": lambda text, _: events.put_nowait(json.loads(text))
                for door in ("front", "lab")
            }
        )
        front = await stack.enter_async_context(pty_sensor(500, link=folder / "front.pty", speed=speed))
        lab = await stack.enter_async_context(mqtt_sensor("ecg/lab", 250, broker=broker, speed=speed))
        (folder / "heartlatch.toml").write_text(_CONFIG.format(port=broker.port) + config)
        await stack.enter_async_context(_daemon(folder, online))
        say("Started the daemon. Door front reads a port, and door lab a topic.")
        yield Installation(folder, subscriber, {"front": front, "lab": lab}, events)


def _enrol(enrolments: Mapping[Person, Recording], state: Path, say: Say) -> None:
    with Store.open(state) as store:
        for person, recording in enrolments.items():
            try:
                enrolment = enrol_on([track_recording(recording.samples, recording.rate)], "file")
            except EnrolmentError as error:
                say(f"Could not enrol {person.name}. {error}")
            else:
                store.people.enrol(person, enrolment, "demo")
                say(f"Enrolled {person.name} on {len(enrolment.frames)} beats.")


@asynccontextmanager
async def _broker() -> AsyncIterator[BrokerSettings]:
    """Run amqtt behind a server of our own, since amqtt's may wait for ever for a connection that it has lost."""
    broker = Broker(
        {
            "listeners": {"default": {"type": "external"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            await broker.external_connected(
                StreamReaderAdapter(reader), StreamWriterAdapter(writer), "default"
            )

    await broker.start()
    with closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        try:
            yield BrokerSettings(host="127.0.0.1", port=server.sockets[0].getsockname()[1], mqtt5=False)
        finally:
            await broker.shutdown()


@asynccontextmanager
async def _daemon(folder: Path, online: asyncio.Event) -> AsyncIterator[None]:
    log = folder / "log"
    with log.open("w") as stream:
        command = sys.executable, "-m", "heartlatch", "run", "--config", folder / "heartlatch.toml"
        daemon = await asyncio.create_subprocess_exec(*command, stderr=stream)
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(first_to_end(online.wait(), daemon.wait()), _START_TIMEOUT_S)
        if not online.is_set() or daemon.returncode is not None:
            raise LinkError(f"The daemon did not start:\n{log.read_text()}")
        yield
    finally:
        with suppress(ProcessLookupError):
            daemon.terminate()
        await daemon.wait()
