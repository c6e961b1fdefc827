"""Reading with MQTT 3.1.1, and publishing with MQTT 5 where the broker has it."""

import asyncio
import gc
import signal
import socket
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from unittest.mock import patch

import pytest
from amqtt.broker import Broker
from hypothesis import given, settings
from hypothesis import strategies as st

from heartlatch.drivers.mqtt.broker import AtSpeed, RefusedError, connect
from heartlatch.drivers.mqtt.rights import try_rights
from heartlatch.drivers.mqtt.settings import BrokerSettings
from heartlatch.errors import LinkError
from heartlatch.testing.programs import Mosquitto, free_port
from rig.packets import packet
from rig.programs import Subscriber

FREEZE_S = 1.0  # for which a broker answers nothing
CONNACK = b"\x20\x02\x00\x00"
PINGRESP, AT_QOS_1 = b"\xd0\x00", b"\x32\x06\x00\x01t\x00\x07x"
PAYLOADS = st.binary(max_size=20) | st.sampled_from([124, 125, 16380, 16381]).map(bytes)  # where headers grow
MESSAGES = st.tuples(st.sampled_from(["t", "ecg/tür"]), PAYLOADS, st.booleans())


async def echo(broker_settings):
    """Whether the connection has properties, and what comes back of a perishable and a marked message."""
    heard = asyncio.Queue()
    async with asyncio.timeout(4), connect(broker_settings, will=("status", "offline")) as connection:
        await connection.subscribe({"t": lambda data, _: heard.put_nowait((data, isinstance(data, AtSpeed)))})
        connection.post("t", "\0a", expires=True)
        await connection.publish("t", "b", 1, at_speed=True)
        return connection.has_properties, [await heard.get(), await heard.get()]


def test_mosquitto_gets_mqtt_5(broker):
    assert asyncio.run(echo(broker.settings)) == (True, [(b"\0a", False), (b"b", True)])


@pytest.mark.filterwarnings("ignore")
def test_amqtt_gets_3_1_1():
    async def served(port):
        listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}}
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        await (broker := Broker({"listeners": listeners, "plugins": plugins})).start()
        try:
            return await echo(BrokerSettings(port=port))
        finally:
            await broker.shutdown()

    assert asyncio.run(served(free_port())) == (False, [(b"\0a", False), (b"b", True)])


def talk(answers, act=lambda _: asyncio.sleep(0)):
    """Act on a connection to a broker that has these answers to each version, and return all that it read."""
    read, finished = [], asyncio.Event()

    async def serve(reader, writer):
        version = (await reader.read(4096))[8]
        read.append(version)
        writer.write(answers[version])
        while answers[version] and (data := await reader.read(4096)):
            read.append(data)
            if b"the end" in data:
                finished.set()
        writer.close()

    async def run():
        server = await asyncio.start_server(serve, "127.0.0.1", port := free_port())
        async with asyncio.timeout(4), server, connect(BrokerSettings(port=port)) as connection:
            acting = asyncio.ensure_future(act(connection))
            for _ in range(2):
                await asyncio.sleep(0)
            connection.post("t", "the end")  # follows whatever the client was willing to send
            await finished.wait()
            acting.cancel()

    asyncio.run(run())
    return read


def test_a_broker_that_hangs_up_on_mqtt_5_gets_3_1_1():
    assert talk({5: b"", 4: CONNACK})[:2] == [5, 4]


def test_a_refused_login_is_not_tried_again_with_3_1_1():
    with pytest.raises(LinkError, match="Not authorized"):
        talk({5: b"\x20\x03\x00\x87\x00", 4: CONNACK})


def test_no_more_messages_are_unconfirmed_than_the_broker_allows():
    two_at_most = b"\x20\x06\x00\x00\x03\x21\x00\x02"
    read = talk({5: two_at_most, 4: CONNACK}, lambda connection: connection.offer([("t", "hello")] * 5))
    assert b"".join(read[2:]).count(b"hello") == 2


def with_acl(tmp_path, stack, acl, settings=""):
    (tmp_path / "acl").write_text(acl)
    settings = f"allow_anonymous true\nacl_file {tmp_path}/acl\n{settings}"
    return stack.enter_context(Mosquitto(tmp_path, settings)).start()


def test_a_message_that_is_refused_or_too_large_ends_nothing(tmp_path, stack):
    broker = with_acl(tmp_path, stack, "topic readwrite t\n", "max_packet_size 1000")

    async def publish():
        async with connect(broker.settings) as connection:
            with pytest.raises(RefusedError, match=r"on other \(Not authorized\)"):
                await connection.publish("other", "1")
            return await connection.offer([("other", "1"), ("t", "1" * 1000), ("t", "1")])

    refused, large, taken = asyncio.run(publish())
    assert ("Not authorized" in refused, "too large" in large, taken) == (True, True, None)


@pytest.mark.parametrize(
    ("access", "mqtt5", "confirmed", "qualities"),
    [
        ("readwrite", True, True, [0]),
        ("readwrite", False, True, [0]),
        ("write", True, True, [0, 1]),
        ("write", False, False, [0]),
        ("read", True, False, []),
        ("read", False, False, []),
    ],
)
def test_a_command_succeeds_only_with_evidence(tmp_path, stack, access, mqtt5, confirmed, qualities):  # noqa: PLR0917
    broker = with_acl(tmp_path, stack, f"topic {access} unlock\nuser lock\ntopic readwrite #\n")
    lock = stack.enter_context(Subscriber(broker, "#", ("lock", "")))

    async def command():
        async with connect(broker.settings.model_copy(update={"mqtt5": mqtt5})) as connection:
            await connection.subscribe({"unlock": lambda *_: None})
            with nullcontext() if confirmed else pytest.raises(RefusedError, match="on unlock"):
                await connection.command("unlock", b"now")

    asyncio.run(command())
    lock.publish("end", "")
    lock.on("end", 1)
    assert [message.qos for message in lock.on("unlock")] == qualities


def test_subscriptions_go_eight_to_a_packet():
    sizes = []

    async def serve(reader, writer):
        await reader.read(4096)
        writer.write(CONNACK)
        while (head := await reader.readexactly(2))[0] == 0x82:
            body = await reader.readexactly(head[1])
            sizes.append(count := body.count(b"t/"))
            writer.write(bytes([0x90, 2 + count]) + body[:2] + bytes(count))
        writer.close()

    async def run():
        server = await asyncio.start_server(serve, "127.0.0.1", port := free_port())
        async with asyncio.timeout(4), server, connect(BrokerSettings(port=port, mqtt5=False)) as connection:
            await connection.subscribe({f"t/{number}": print for number in range(20)})

    asyncio.run(run())
    assert sizes == [8, 8, 4]


def test_no_dry_run_reaches_a_lock_on_a_broker_that_does_not_withhold_it(broker, subscriber):
    async def eager(settings, _credentials, topic, payload):
        async with connect(settings) as connection:
            await connection.publish(topic, payload)

    topics = {"read": [], "written": ["heartlatch/status"], "commands": ["heartlatch/door/lab/unlock"]}
    with patch("heartlatch.drivers.mqtt.rights.dry_run", eager):
        rights = asyncio.run(try_rights(broker.settings, **topics))
    assert (rights.written, [*rights.untried.values()]) == ([], [topics["written"] + topics["commands"]])
    assert {message.topic for message in subscriber.on("", 2)} == {"heartlatch/doctor"}


@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b"\x20\x03\x00\x84\x00"])
def test_a_broker_that_refuses_mqtt_5_gets_3_1_1(refusal):
    versions = [one for one in talk({5: refusal, 4: CONNACK}) if isinstance(one, int)]
    assert versions == [5, 4]


def test_a_broker_that_is_only_slow_gets_mqtt_5(broker):
    async def frozen_at_first():
        broker.signal(signal.SIGSTOP)
        asyncio.get_running_loop().call_later(FREEZE_S, broker.signal, signal.SIGCONT)
        return await echo(broker.settings)

    assert asyncio.run(frozen_at_first())[0]


def received(stream, size):
    """The messages that a connection hands over when a broker sends this stream in pieces, and then hangs up."""
    messages = []

    async def serve(reader, writer):
        await reader.read(4096)
        writer.write(CONNACK)
        request = await reader.read(4096)
        writer.write(b"\x90\x04" + request[2:4] + bytes(2))
        await reader.read(4096)  # the first probe, so it is watching
        for start in range(0, len(stream), size):
            writer.write(stream[start : start + size])
            await asyncio.sleep(0)
        writer.write_eof()
        await reader.read()
        writer.close()

    async def run():
        server = await asyncio.start_server(serve, "127.0.0.1", port := free_port())
        async with asyncio.timeout(4), server, connect(BrokerSettings(port=port, mqtt5=False)) as connection:
            await connection.subscribe(
                {name: lambda *rest, name=name: messages.append((name, *rest)) for name in ("t", "ecg/tür")}
            )
            with pytest.raises(LinkError, match="No connection to the broker"):
                await connection.watch()

    asyncio.run(run())
    return messages


@settings(max_examples=25, deadline=None)
@given(st.lists(MESSAGES | st.sampled_from([PINGRESP, AT_QOS_1]), max_size=5), st.integers(20, 300))
def test_messages_are_delivered_however_the_stream_is_split(packets, size):
    stream, expected = b"", []
    for one in packets:
        if isinstance(one, bytes):
            stream += one
            expected += [("t", b"x", False)] * (one == AT_QOS_1)
        else:
            topic, payload, retained = one
            stream += bytes([0x30 | retained]) + packet(topic, payload)[1:]
            expected.append((topic, payload, retained))
    assert received(stream, size) == expected


@pytest.mark.parametrize("junk", [b"\x30\xff\xff\xff\xff", b"\x00\x00"], ids=bytes.hex)
def test_what_no_broker_sends_ends_the_connection(junk):
    before, after = packet("t", b"a"), packet("t", b"b")
    assert received(before + junk + after, 2**14) == [("t", b"a", False)]


def test_a_handler_that_fails_spoils_no_other_message(broker):
    async def listen():
        heard = asyncio.Queue()
        async with connect(broker.settings) as connection:
            await connection.subscribe(
                {"bad": lambda *_: 1 / 0, "good": lambda data, _: heard.put_nowait(data)}
            )
            for topic in ("bad", "good"):
                await connection.publish(topic, "1", 1)
            return await asyncio.wait_for(heard.get(), 5)

    assert asyncio.run(listen()) == b"1"


def test_a_broker_that_goes_away_fails_everything_at_once_and_logs_nothing(broker, caplog):
    async def lose():
        async with asyncio.timeout(3), connect(broker.settings) as connection:
            broker.signal(signal.SIGSTOP)
            waiting = asyncio.gather(
                connection.offer([("t", "1")] * 2),
                connection.watch(),
                connection.publish("t", "2", 1),
                connection.subscribe({"t": print}),
                return_exceptions=True,
            )
            asyncio.get_running_loop().call_later(FREEZE_S / 2, broker.kill)
            assert [type(error) for error in await waiting] == [LinkError] * 4
            with pytest.raises(LinkError):
                connection.post("t", "3")

    asyncio.run(lose())
    gc.collect()
    assert not caplog.text


def test_a_command_does_not_wait_behind_unconfirmed_events():
    async def act(connection):
        asyncio.get_running_loop().call_soon(partial(connection.post, "unlock", "now", expires=True))
        await connection.offer([("event", "hello")] * 20_000)

    assert b"unlock" in b"".join(talk({5: b"\x20\x06\x00\x00\x03\x21\x00\x02", 4: CONNACK}, act)[2:])


def test_mqtt_5_can_be_turned_off(broker):
    older = broker.settings.model_copy(update={"mqtt5": False})
    assert asyncio.run(echo(older)) == (False, [(b"\0a", False), (b"b", True)])


def text(data):
    return len(data).to_bytes(2) + data


def with_properties(properties, first_byte=0x30):
    """An MQTT 5 PUBLISH on the topic `bad`, with a payload that is not UTF-8."""
    length = packet("", bytes(len(properties) - 2))[1 : -len(properties)]
    identifier = b"\0\1" if first_byte & 6 else b""
    return bytes([first_byte]) + packet("bad", identifier + length + properties + b"\xff")[1:]


def send_with_mqtt_5(broker, stream):
    """Send these packets as a sensor would, and return when the broker has dealt with them and hung up."""
    with socket.create_connection(("127.0.0.1", broker.port), timeout=10) as sensor:
        sensor.sendall(b"\x10\x0d\0\4MQTT\5\2\0\0\0\0\0" + stream + b"\xe0\0")
        with suppress(ConnectionResetError):
            while sensor.recv(4096):
                pass


async def heard_around(broker_settings, disturb):
    """What arrives on the topic `bad`, if `disturb` runs between two messages of a good sensor."""
    bad, good = [], asyncio.Queue()
    async with asyncio.timeout(20), connect(broker_settings) as connection, asyncio.TaskGroup() as tasks:
        await connection.subscribe(
            {"bad": lambda *message: bad.append(message), "good": lambda data, _: good.put_nowait(data)}
        )
        watching = tasks.create_task(connection.watch())
        await connection.publish("good", "before", 1)
        assert await good.get() == b"before"
        await asyncio.to_thread(disturb)
        await connection.publish("good", "after", 1)
        assert await good.get() == b"after"
        watching.cancel()
    return bad


FORWARDED = {
    "an empty response topic": b"\x08" + text(b""),
    "a response topic with #": b"\x08" + text(b"#"),
    "a response topic with +": b"\x08" + text(b"a/+"),
    "1,025 user properties": (b"\x26" + text(b"a") + text(b"b")) * 1025,
    "a payload that claims to be UTF-8": b"\x01\x01",
    "empty correlation data": b"\x09" + text(b""),
    "the longest correlation data": b"\x09" + text(b"\xff" * 65535),
    "an empty content type": b"\x03" + text(b""),
    "a content type with a byte order mark": b"\x03" + text(b"\xef\xbb\xbf"),
    "a topic alias": b"\x23\0\1",
    "the longest expiry": b"\x02\xff\xff\xff\xff",
}
FORBIDDEN = {
    "a content type that is not UTF-8": b"\x03" + text(b"\xff"),
    "a response topic with a surrogate": b"\x08" + text(b"\xed\xa0\x80"),
    "a user property with a null": b"\x26" + text(b"\0") + text(b"b"),
    "two content types": (b"\x03" + text(b"a")) * 2,
    "a payload format of 2": b"\x01\x02",
    "a topic alias of 0": b"\x23\0\0",
    "a topic alias that is too high": b"\x23\xff\xff",
    "a subscription identifier": b"\x0b\x01",
    "an unknown property": b"\x7f\x01",
}


@pytest.mark.parametrize("name", FORWARDED)
def test_odd_properties_harm_no_other_sensor_whether_live_or_retained(broker, name):
    send = partial(send_with_mqtt_5, broker, with_properties(FORWARDED[name], first_byte=0x31))
    assert asyncio.run(heard_around(broker.settings, send)) == [(b"\xff", False)]
    assert asyncio.run(heard_around(broker.settings, lambda: None)) == [(b"\xff", True)]


@pytest.mark.parametrize("name", FORBIDDEN)
def test_forbidden_properties_harm_no_other_sensor_whatever_the_broker_makes_of_them(broker, name):
    send = partial(send_with_mqtt_5, broker, with_properties(FORBIDDEN[name]))
    assert asyncio.run(heard_around(broker.settings, send)) in ([], [(b"\xff", False)])


@pytest.mark.parametrize("first_byte", [0x38, 0x3A], ids=["QoS 0", "QoS 1"])
def test_a_message_that_is_flagged_as_a_duplicate_harms_no_other_sensor(broker, first_byte):
    send = partial(send_with_mqtt_5, broker, with_properties(b"\x01\0", first_byte))
    assert asyncio.run(heard_around(broker.settings, send)) in ([], [(b"\xff", False)])


@pytest.mark.parametrize("mqtt5", [True, False])
def test_a_huge_message_is_cut_short_and_harms_no_other_sensor(broker, mqtt5):
    send = partial(send_with_mqtt_5, broker, b"\x31" + packet("bad", bytes(20 * 2**20))[1:])
    chosen = broker.settings.model_copy(update={"mqtt5": mqtt5})
    for disturb, retained in ((send, False), (lambda: None, True)):
        heard = asyncio.run(heard_around(chosen, disturb))
        assert [(len(payload), flag) for payload, flag in heard] == [(2**20, retained)]


@asynccontextmanager
async def relayed(broker):
    """Give settings that reach the broker through a relay, and the relay's end of each link by MQTT version."""
    links = {}

    async def carry(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(4096):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        hello = await reader.read(4096)
        links[hello[hello.index(b"MQTT") + 4]] = writer.transport
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", broker.port)
        far_writer.write(hello)
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    async with asyncio.timeout(10), await asyncio.start_server(serve, "127.0.0.1", port := free_port()):
        yield BrokerSettings(port=port), links


@pytest.mark.parametrize("version", [4, 5], ids=["reader", "writer"])
def test_a_stall_of_either_link_shows_as_lag_and_its_loss_ends_the_connection(broker, version):
    async def run():
        async with relayed(broker) as (through, links), connect(through) as connection:
            links[version].pause_reading()
            watching = asyncio.create_task(connection.watch())
            while connection.lag < 1:
                await asyncio.wait([watching], timeout=0.05)
                assert not watching.done()
            links[version].abort()
            with pytest.raises(LinkError, match="No connection to the broker"):
                await asyncio.wait_for(watching, 2)

    asyncio.run(run())


@pytest.mark.parametrize("mqtt5", [True, False])
def test_the_will_is_published_when_the_link_that_publishes_breaks(broker, mqtt5):
    async def run():
        heard = asyncio.Queue()
        async with relayed(broker) as (through, links), connect(broker.settings) as witness:
            await witness.subscribe({"status": lambda data, _: heard.put_nowait(data)})
            async with connect(through.model_copy(update={"mqtt5": mqtt5}), will=("status", "offline")):
                links[max(links)].abort()
                return await heard.get()

    assert asyncio.run(run()) == b"offline"
