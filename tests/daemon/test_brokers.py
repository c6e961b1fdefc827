"""Brokers that refuse a topic, keep a dead connection or are handed a backlog. The daemon runs in this process."""

import asyncio
import json
import signal
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path

import pytest
from amqtt.broker import Broker

from heartlatch.access.events import Event, EventType, Reason
from heartlatch.daemon.checkup import examine
from heartlatch.daemon.config import Config
from heartlatch.daemon.events.topics import incoming_topics
from heartlatch.daemon.tasks import Tasks
from heartlatch.daemon.web.health import checks
from heartlatch.daemon.wiring import Wiring
from heartlatch.errors import LinkError
from heartlatch.store import Store
from heartlatch.store.notes import PUBLISHED, UNPUBLISHED
from heartlatch.testing.programs import Mosquitto, free_port
from rig.programs import BADGE_LAB, LAB, ROOT, Subscriber, cli, until
from tests.daemon.sites import join

HALL = LAB.replace("lab", "hall")
SHIPPED = (ROOT / "systemd/mosquitto.acl").read_text()
WRITE_ONLY = "user heartlatch\ntopic read ecg/#\ntopic write heartlatch/#\n"
SWITCHES = """
doors.lab.contact = { type = "mqtt", topic = "hardware/lab/contact" }
doors.lab.exit_button = { type = "mqtt", topic = "hardware/lab/exit", trust_broker = true }
doors.lab.pin = true
doors.lab.trust_broker = true
"""
both_versions = pytest.mark.parametrize("version", ["", "mqtt.mqtt5 = false\n"], ids=["5", "3.1.1"])


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    for module in ("refusals", "publisher", "states"):
        monkeypatch.setattr(f"heartlatch.daemon.events.{module}.RETRY_S", 0.1)
    monkeypatch.setattr("heartlatch.daemon.events.relay._LOOK_S", 0.05)


class Guarded(Mosquitto):
    """A broker whose ACL can be changed while it runs. Its `witness` hears everything."""

    def __init__(self, folder):
        self._acl = folder / "acl"
        super().__init__(folder, f"allow_anonymous true\nacl_file {self._acl}")
        self.login = f'{self.toml}mqtt.username = "heartlatch"\n'

    def allow(self, acl):
        self._acl.write_text(f"{acl}\nuser witness\ntopic readwrite #\n")
        if hasattr(self, "process"):
            reloads = self.log.count("Reloading")
            self.signal(signal.SIGHUP)
            until(lambda: self.log.count("Reloading") > reloads)


@pytest.fixture
def guarded(tmp_path, stack, monkeypatch):
    monkeypatch.setattr("heartlatch.drivers.mqtt.broker._ECHO_S", 0.02)  # Mosquitto keeps everything in order
    broker = stack.enter_context(Guarded(tmp_path))
    broker.allow(SHIPPED)
    broker.witness = stack.enter_context(Subscriber(broker.start(), "#", ("witness", "")))
    return broker


def denying(*topics):
    return SHIPPED.replace(
        "user heartlatch\n", "user heartlatch\n" + "".join(f"topic deny {one}\n" for one in topics)
    )


def dynamic_security():
    """Mosquitto's plugin, which unlike its ACL file can refuse a subscription."""
    return next(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"))


def asynchronous(test):
    @wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    return run


def configured(folder, toml):
    (file := folder / "heartlatch.toml").write_text(f'state = "state"\n{toml}')
    return Config.load(file)


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


@asynccontextmanager
async def daemon(folder, toml):
    async def tick():
        while True:
            wiring.tick()
            await asyncio.sleep(0.02)

    config = configured(folder, toml)
    async with AsyncExitStack() as stack:
        wiring, tasks = Wiring(stack.enter_context(Store.open(config.state)), config), Tasks()
        stack.push_async_callback(tasks.stop)
        stack.push_async_callback(wiring.close)
        for job in (wiring.journal.run, wiring.rules.run, tick):
            tasks.supervise("test", job)
        await wiring.apply(config)
        await eventually(lambda: wiring.publisher.fresh)
        yield wiring


def unlock(wiring, door):
    return wiring.doors[door].unlock("test", time.monotonic())


def alarms(wiring):
    return {name: sorted(runner.door.latch.alarms) for name, runner in wiring.doors.items()}


def recorded(wiring, door):
    return [json.loads(one.payload)["id"] for one in wiring.store.audit.after(0, 10**6) if one.door == door]


def heard(subscriber, door):
    return [event["id"] for event in subscriber.json(f"door/{door}/event")]


def retained(broker):
    """What a new subscriber is given."""
    with Subscriber(broker, "#") as latecomer:
        latecomer.publish("end", "")
        latecomer.on("end", 1)
        return {message.topic: message.payload for message in latecomer.messages if message.retain}


@both_versions
@asynchronous
async def test_a_prefix_that_the_acl_forbids_raises_alarms_and_loses_no_event(tmp_path, guarded, version):
    toml = f'{guarded.login}{version}mqtt.prefix = "other"\n{LAB}'
    async with daemon(tmp_path, toml) as wiring:
        with pytest.raises(LinkError, match="Network lock failed"):
            await unlock(wiring, "lab")
        await eventually(
            lambda: alarms(wiring) == {"lab": ["broker_failed", "broker_refuses", "mqtt_failed"]}
        )
        assert not checks(wiring)["broker"]
    async with daemon(tmp_path, toml) as wiring:
        await eventually(lambda: "broker_refuses" in alarms(wiring)["lab"])
        assert not guarded.witness.messages
        guarded.allow(SHIPPED.replace("heartlatch/", "other/"))
        await eventually(lambda: checks(wiring)["broker"] and alarms(wiring) == {"lab": []})
        await unlock(wiring, "lab")
        await eventually(lambda: set(heard(guarded.witness, "lab")) == set(recorded(wiring, "lab")))
        await eventually(lambda: guarded.witness.on("other/status"))


@both_versions
@asynchronous
async def test_a_refused_event_topic_holds_up_one_door_s_events(tmp_path, guarded, version):
    guarded.allow(denying("heartlatch/door/lab/event"))
    async with daemon(tmp_path, guarded.login + version + LAB + HALL) as wiring:
        for door in ("lab", "hall", "lab", "hall"):
            await unlock(wiring, door)
        await eventually(lambda: len(heard(guarded.witness, "hall")) == 2 and alarms(wiring)["lab"])
        assert (alarms(wiring), heard(guarded.witness, "lab")) == ({"lab": ["broker_failed"], "hall": []}, [])
        guarded.allow(SHIPPED)
        await eventually(lambda: len(set(heard(guarded.witness, "lab"))) == 4)  # with the alarm and its end
        assert set(heard(guarded.witness, "lab")) == set(recorded(wiring, "lab"))
        assert heard(guarded.witness, "hall") == recorded(wiring, "hall")


@asynchronous
async def test_a_refused_state_topic_is_an_alarm_at_its_door(tmp_path, guarded):
    guarded.allow(denying("heartlatch/sensor/lab/state"))
    async with daemon(tmp_path, guarded.login + LAB + HALL) as wiring:
        await eventually(lambda: guarded.witness.on("lab/event"))
        assert "heartlatch/sensor/lab/state" in guarded.witness.json("lab/event")[0]["detail"]
        assert alarms(wiring) == {"lab": ["broker_failed"], "hall": []}


@asynchronous
async def test_events_still_go_out_once_each_where_nothing_can_confirm_them(tmp_path, guarded):
    guarded.allow(WRITE_ONLY)
    async with daemon(tmp_path, f"{guarded.login}mqtt.mqtt5 = false\n{LAB}") as wiring:
        await eventually(lambda: alarms(wiring) == {"lab": ["broker_failed", "broker_refuses"]})
        await eventually(lambda: len(guarded.witness.on("status")) > 3)  # so there was time for a repeat
        await eventually(lambda: heard(guarded.witness, "lab") == recorded(wiring, "lab"))


@asynchronous
async def test_a_refused_subscription_fails_one_door_until_it_is_granted(tmp_path, stack):
    refusal = {"acltype": "subscribeLiteral", "topic": "ecg/lab", "allow": False}
    control = {"acltype": "publishClientSend", "topic": "$CONTROL/#", "allow": True}
    security = {
        "defaultACLAccess": dict.fromkeys(
            ("publishClientSend", "publishClientReceive", "subscribe", "unsubscribe"), True
        ),
        "roles": [{"rolename": "all", "acls": [refusal, control]}],
        "groups": [{"groupname": "all", "roles": [{"rolename": "all"}]}],
        "anonymousGroup": "all",
    }
    (tmp_path / "security.json").write_text(json.dumps(security))
    plugin = dynamic_security()
    settings = f"allow_anonymous true\nplugin {plugin}\nplugin_opt_config_file {tmp_path}/security.json"
    broker = stack.enter_context(Mosquitto(tmp_path, settings)).start()
    device = stack.enter_context(Subscriber(broker))
    async with daemon(tmp_path, broker.toml + LAB + HALL) as wiring:
        await eventually(lambda: device.on("lab/event"))
        assert "subscription to ecg/lab" in device.json("lab/event")[0]["detail"]
        assert alarms(wiring) == {"lab": ["broker_failed"], "hall": []}
        device.send("ecg/hall", "[1]")
        await eventually(lambda: wiring.sensors["hall"].connected)
        command = {"command": "removeRoleACL", "rolename": "all", **refusal}
        device.send("$CONTROL/dynamic-security/v1", json.dumps({"commands": [command]}))
        await eventually(lambda: not alarms(wiring)["lab"])
        await eventually(lambda: device.send("ecg/lab", "[1]") and wiring.sensors["lab"].connected)


@asynchronous
async def test_a_backlog_is_paced_and_whole_and_holds_up_no_door(tmp_path, broker, subscriber, monkeypatch):
    monkeypatch.setattr("heartlatch.daemon.events.relay.BACKLOG_HZ", rate := 200)
    async with daemon(tmp_path, broker.toml + LAB + HALL):
        pass
    with Store.open(tmp_path / "state") as store:
        store.audit.record(
            [Event(EventType.DENY, Reason.NO_BADGE, datetime.now(UTC), "lab") for _ in range(1200)]
        )
    began = time.monotonic()
    async with daemon(tmp_path, broker.toml + LAB + HALL) as wiring:
        await eventually(lambda: len(subscriber.on("lab/event")) > 50)
        for door in ("lab", "hall"):
            await unlock(wiring, door)
        await eventually(lambda: len(subscriber.on("unlock")) == 2 and subscriber.on("hall/event"))
        assert len(subscriber.on("lab/event")) < min(1200, 10 + rate * (time.monotonic() - began))
    monkeypatch.setattr("heartlatch.daemon.events.relay.BACKLOG_HZ", 10_000)
    async with daemon(tmp_path, broker.toml + LAB + HALL) as wiring:
        everything = recorded(wiring, "lab")
        await eventually(lambda: everything[-1].encode() in subscriber.on("lab/event")[-1].payload)
    assert list(dict.fromkeys(heard(subscriber, "lab"))) == everything
    assert len(heard(subscriber, "lab")) <= len(everything) + 10  # a stop may cut one batch short


@asynccontextmanager
async def half_opening(broker):
    """Give a port that leads to the broker, and both ends of each link. The broker never hears of a link's end."""
    links = []

    async def carry(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(4096):
                writer.write(data)

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", broker.port)
        links.append((writer.transport, far_writer.transport))
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", port := free_port()):
        try:
            yield port, links
        finally:
            for near, far in links:
                near.abort()
                far.abort()


@asynchronous
async def test_the_will_of_a_half_open_connection_does_not_last(tmp_path, guarded):
    def statuses():
        return [message.payload for message in guarded.witness.on("status")]

    guarded.allow(WRITE_ONLY)  # so that the daemon cannot hear the will
    async with (
        half_opening(guarded) as (port, links),
        daemon(tmp_path, guarded.login.replace(str(guarded.port), str(port)) + LAB),
    ):
        await eventually(statuses)
        for near, _ in (old := list(links)):
            near.abort()
        await eventually(lambda: statuses().count(b"online") == 2)
        for _, far in old:
            far.abort()
        await asyncio.sleep(0.2)
        assert statuses()[-1] == b"online"


@asynchronous
async def test_a_will_that_comes_late_is_contradicted(tmp_path, broker, subscriber):
    async with daemon(tmp_path, f'{broker.toml}mqtt.client_id = "gate"\n{LAB}'):
        await eventually(lambda: subscriber.on("status"))
        subscriber.publish("heartlatch/status", "offline", retain=True)
        await eventually(lambda: len(subscriber.on("status")) == 3)
        assert retained(broker)["heartlatch/status"] == b"online"
        assert (" as gate (p5" in broker.log, " as gater (p2" in broker.log) == (True, True)


@asynchronous
async def test_a_door_that_was_renamed_while_the_daemon_was_stopped_is_cleared(tmp_path, broker, subscriber):
    toml = broker.toml + "home_assistant = {}"
    async with daemon(tmp_path, toml + LAB):
        await eventually(lambda: subscriber.on("door/lab/state"))
    before = set(retained(broker))
    assert len(before) == 7
    async with daemon(tmp_path, toml + HALL):
        await eventually(lambda: set(retained(broker)) == {topic.replace("lab", "hall") for topic in before})


@pytest.mark.filterwarnings("ignore")
@asynchronous
async def test_amqtt_confirms_everything_by_passing_it_back(tmp_path):
    listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{(port := free_port())}"}}
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    await (broker := Broker({"listeners": listeners, "plugins": plugins})).start()
    try:
        async with daemon(tmp_path, f"mqtt.port = {port}\n{LAB}") as wiring:
            await unlock(wiring, "lab")
            await eventually(lambda: wiring.store.notes.get(PUBLISHED) == wiring.store.audit.last())
            assert (wiring.publisher.refused, wiring.store.notes.get(UNPUBLISHED)) == ({}, None)
    finally:
        await broker.shutdown()


def test_a_door_that_has_moved_to_another_host_is_not_cleared(host, broker, subscriber):
    north, south = host("north", HALL), host("south", HALL)
    for one in (north, south):
        join(one)
    north.start()
    subscriber.on("door/hall/state", 1)
    north.stop()
    assert cli("site", "forget", "north", "--config", south.config).returncode == 0
    south.start()
    north.configure(north.toml.replace(HALL, "").replace("doors.north", "doors.west"))
    north.start()
    until(lambda: subscriber.json("door/north/state", 1)[-1] is None)
    north.stop()
    assert {"heartlatch/door/hall/state", "heartlatch/sensor/hall/state"} <= set(retained(broker))


def findings(folder, toml):
    found = examine(configured(folder, toml), {})
    return [(one.status, one.detail) for one in found if one.check == "topics"]


@asynchronous
async def test_doctor_proves_every_topic_and_disturbs_nothing(tmp_path, guarded):
    toml = guarded.login + 'mqtt.client_id = "gate"\nhome_assistant = {}' + BADGE_LAB + SWITCHES
    async with daemon(tmp_path, toml) as wiring:
        await eventually(lambda: guarded.witness.on("door/lab/state"))
        found = await asyncio.to_thread(findings, tmp_path, toml)
        assert found == [("ok", "The broker lets the daemon use each one; topics read: 5, written: 13.")]
        assert set(incoming_topics(wiring.config)) == set(wiring.publisher._handlers)  # noqa: SLF001
        assert (recorded(wiring, "lab"), wiring.sensors["lab"].connected) == ([], False)
        assert len(guarded.witness.on("status")) == 1
    tests = [one for one in guarded.witness.messages if not one.payload or b"doctor" in one.payload]
    assert {one.topic for one in tests} == {*incoming_topics(wiring.config), "heartlatch/doctor"}
    assert not any(one.payload for one in tests)


@pytest.mark.parametrize(
    ("line", "topic"),
    [
        ("topic read ecg/#", "ecg/lab"),
        ("topic write heartlatch/door/+/unlock", "heartlatch/door/lab/unlock"),
        ("topic write heartlatch/admin/event", "heartlatch/admin/event"),
    ],
)
def test_doctor_names_the_topic_that_the_acl_lacks(tmp_path, guarded, line, topic):
    guarded.allow(SHIPPED.replace(line, ""))
    ((status, detail),) = findings(tmp_path, guarded.login + LAB)
    assert (status, f" {topic}" in detail) == ("problem", True)


@both_versions
def test_doctor_finds_a_prefix_that_the_acl_forbids(tmp_path, guarded, version):
    status, detail = findings(tmp_path, f'{guarded.login}{version}mqtt.prefix = "other"\n{LAB}')[0]
    assert (status, " other/" in detail) == ("problem", True)


def test_doctor_says_what_it_cannot_prove(tmp_path, guarded):
    guarded.allow(WRITE_ONLY)
    assert [
        (status, detail.split(". ")[0]) for status, detail in findings(tmp_path, guarded.login + LAB)
    ] == [
        ("warning", "Not proven: ecg/lab"),
        ("warning", "Not proven: heartlatch/door/lab/unlock"),
    ]
