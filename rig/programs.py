"""Real parts for tests and benchmarks: the installed command, Mosquitto, the daemon and a subscriber."""

import asyncio
import atexit
import json
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import tty
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path

import paho.mqtt.client as mqtt

from heartlatch.access.people import Person
from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.simulator import SyntheticPerson, mqtt_sensor, pty_sensor
from heartlatch.store import Store
from heartlatch.testing.programs import Process, comes_true, free_port

HEARTLATCH = Path(sys.executable).with_name("heartlatch")
ROOT = Path(__file__).parents[1]
ALICE, BOB, STRANGER = SyntheticPerson(0), SyntheticPerson(1), SyntheticPerson(4)
FRONT = """
sensors.front = { serial = "front.pty", rate = 250 }
doors.front.sensor = "front"
doors.front.mode = "identify"
doors.front.allow = ["everyone"]
"""
LAB = """
sensors.lab = { mqtt = "ecg/lab", rate = 250, trust_broker = true }
doors.lab.sensor = "lab"
doors.lab.mode = "identify"
doors.lab.allow = ["everyone"]
"""
BADGE_LAB = LAB.replace("identify", "verify")


run_command = partial(subprocess.run, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)


def cli(*arguments, **options):
    """Run the installed command. It must never end in a traceback."""
    done = run_command([HEARTLATCH, *map(str, arguments)], **{"timeout": 200} | options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def until(condition, seconds=30, what=None):
    """The condition's first true value."""
    value = comes_true(condition, seconds)
    assert value, what() if what else "timed out"
    return value


@cache
def enrolment_of(person):
    recording = person.record(40)
    return enrol_on([track_recording(recording.samples, recording.rate)], "file")


def enrol_alice_and_bob(state):
    with Store.open(state) as store:
        store.people.enrol(Person(name="alice", badge="1001", groups=["staff"]), enrolment_of(ALICE), "test")
        store.people.enrol(Person(name="bob", badge="1002"), enrolment_of(BOB), "test")


def play(where, *recordings, rate=250, speed=40, faults=None, release=True):
    """Play touches on a new pty at a path, or on a (broker, topic)."""

    async def touches():
        if isinstance(where, Path):
            opening = pty_sensor(rate, link=where, speed=speed)
        else:
            opening = mqtt_sensor(where[1], rate, broker=where[0].settings, speed=speed)
        async with opening as sensor:
            for recording in recordings:
                await (sensor.play if release else sensor.touch)(recording, faults)

    asyncio.run(touches())


def postgres_program(name):
    """The start of a command of PostgreSQL's. It will not run as root, so root runs it as nobody."""
    programs = (
        max(Path("/usr/lib/postgresql").glob("*/bin"), default=None) or Path(shutil.which("initdb")).parent
    )
    user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
    return [*user, programs / name]


@cache
def empty_cluster():
    """A folder with a database cluster, which is much quicker to copy than to make."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    if os.geteuid() == 0:
        os.chown(folder, 65534, 65534)
    options = ["--no-sync", "-A", "trust", "-U", "heartlatch", "-E", "UTF8", folder / "data"]
    subprocess.run([*postgres_program("initdb"), *options], check=True, capture_output=True, cwd="/")
    return folder


class Postgres(Process):
    """A server of its own on loopback."""

    def __init__(self):
        self._folder, self.port = Path(tempfile.mkdtemp()), free_port()
        self.url = f"postgresql://heartlatch@127.0.0.1:{self.port}/postgres"
        subprocess.run([shutil.which("cp"), "--archive", f"{empty_cluster()}/.", self._folder], check=True)
        options = ["-D", self._folder / "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", ""]
        super().__init__([*postgres_program("postgres"), *options], self._folder / "log")

    def ready(self):
        return "ready to accept connections" in self.log

    def kill(self):
        """As a power cut would."""
        self.signal(signal.SIGQUIT)
        self.process.wait()

    def dump(self):
        return subprocess.check_output(["pg_dump", self.url], text=True)

    def load(self, dump):
        """Put a dump in the place of whatever it holds, in one transaction."""
        script = f"DROP SCHEMA public CASCADE; CREATE SCHEMA public;\n{dump}"
        command = ["psql", "-X1", "-v", "ON_ERROR_STOP=1", "-f", "-", self.url]
        subprocess.run(command, input=script, text=True, check=True, capture_output=True)

    def toml(self, name, key_file):
        return f'site.database = "{self.url}"\nsite.key_file = "{key_file}"\nsite.name = "{name}"\n'

    def __exit__(self, *_):
        super().__exit__()
        shutil.rmtree(self._folder)


class Daemon(Process):
    def __init__(self, folder, toml, env=None):
        self.config, self.state = folder / "heartlatch.toml", folder / "state"
        self.configure(toml)
        super().__init__([HEARTLATCH, "run", "--json", "--config", self.config], folder / "daemon.log", env)

    def configure(self, toml):
        self.toml = toml
        self.config.write_text(f'state = "state"\n{toml}')

    def ready(self):
        return "ready:" in self.log and ("mqtt." not in self.toml or "broker:" in self.log)

    def says(self, text, times=1):
        until(lambda: self.log.count(text) >= times, what=lambda: self.log)

    def events(self, count=0):
        """What it has printed, once there are at least this many."""

        def printed():
            return [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]

        until(lambda: len(printed()) >= count, what=lambda: self.log)
        return printed()


class Subscriber(AbstractContextManager):
    """Hears everything under a topic, as an integrator's program would, and can publish."""

    def __init__(self, broker, topic="heartlatch/#", login=None, ca_file=None, session=""):
        self.messages, self._subscribed = [], False
        self._client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, session, clean_session=not session)
        self._client.on_connect = lambda client, *_: client.subscribe(topic, 1)
        self._client.on_subscribe = lambda *_: setattr(self, "_subscribed", True)
        self._client.on_message = lambda _, __, message: self.messages.append(message)
        self._client.reconnect_delay_set(0.01, 0.02)
        if login:
            self._client.username_pw_set(*login)
        if ca_file:
            self._client.tls_set(ca_file)
        self._client.connect("127.0.0.1", broker.port)
        self._client.loop_start()
        until(lambda: self._subscribed)

    def send(self, topic, payload, *, retain=False):
        return self._client.publish(topic, payload, 1, retain)

    def publish(self, topic, payload, *, retain=False):
        """Send, and wait until the broker has it."""
        self.send(topic, payload, retain=retain).wait_for_publish(10)

    def on(self, ending, count=0):
        """The messages whose topic ends so, once there are at least this many."""

        def heard():
            return [message for message in self.messages if message.topic.endswith(ending)]

        until(lambda: len(heard()) >= count, what=lambda: [(m.topic, m.payload) for m in self.messages[-20:]])
        return heard()

    def json(self, ending, count=0):
        return [json.loads(message.payload or "null") for message in self.on(ending, count)]

    def sees(self, ending, **fields):
        """Wait until the latest message on a topic has these fields."""
        until(
            lambda: fields.items() <= (self.json(ending, 1)[-1] or {}).items(), what=lambda: self.json(ending)
        )

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()


class Wire(AbstractContextManager):
    """The device's end of a serial port that has a name."""

    def __init__(self, link):
        self._link, self._heard = link, b""
        self._device, self._host = pty.openpty()
        tty.setraw(self._host)
        link.symlink_to(os.ttyname(self._host))

    def write(self, data):
        with open(self._device, "wb", closefd=False) as stream:
            return stream.write(data)

    def read(self, most=4096):
        return os.read(self._device, most) if select.select([self._device], [], [], 0)[0] else b""

    def flush(self):
        self.read()

    def hears(self, ending):
        """Everything that has come, once it ends so."""

        def heard():
            self._heard += self.read()
            return self._heard.endswith(ending)

        until(heard, what=lambda: self._heard.hex(" "))
        everything, self._heard = self._heard, b""
        return everything

    def __exit__(self, *_):
        if self._link.is_symlink():
            self._link.unlink()
            os.close(self._device)
            os.close(self._host)


def outcomes(events):
    """Each event as its person if it is a grant, and otherwise as its reason."""
    return [event["person"] if event["event_type"] == "grant" else event["reason"] for event in events]
