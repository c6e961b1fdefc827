"""MQTT 5 where the broker has it, and 3.1.1 where it has not."""

import asyncio
import gc
import signal
import tracemalloc

import pytest
from amqtt.broker import Broker
from hypothesis import given, settings
from hypothesis import strategies as st

from heartlatch.drivers.mqtt.broker import MAX_PACKET_BYTES, AtSpeed, BrokerSettings, connect
from heartlatch.errors import LinkError
from rig.packets import PacketSender, packet
from rig.programs import Mosquitto, free_port

CONNACK, CONNACK_5 = b"\x20\x02\x00\x00", b"\x20\x03\x00\x00\x00"
PINGRESP, AT_QOS_1 = b"\xd0\x00", b"\x32\x07\x00\x01t\x00\x07\x00x"
PAYLOADS = st.binary(max_size=20) | st.sampled_from([123, 124, 16379, 16380]).map(bytes)  # where headers grow
PROPERTIES = st.sampled_from([b"\0", b"\x05\x02\0\0\0\x01", b"\x83\x01\x09\0\x80" + bytes(128)])
MESSAGES = st.tuples(st.sampled_from(["t", "ecg/tür"]), PROPERTIES, PAYLOADS, st.booleans())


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

    assert asyncio.run(served(free_port())) == (False, [(b"\0a", False), (b"b", False)])


def talk(answers, act):
    """Act on a connection to a broker that has these answers to each version, and return all that it read."""
    read = []

    async def serve(reader, writer):
        version = (await reader.read(4096))[8]
        read.append(version)
        writer.write(answers[version])
        while answers[version] and (data := await reader.read(4096)):
            read.append(data)
        writer.close()

    async def run():
        server = await asyncio.start_server(serve, "127.0.0.1", port := free_port())
        async with asyncio.timeout(4), server, connect(BrokerSettings(port=port)) as connection:
            act(connection)
            await asyncio.sleep(0.2)

    asyncio.run(run())
    return read


def test_a_broker_that_hangs_up_on_mqtt_5_gets_3_1_1():
    assert talk({5: b"", 4: CONNACK}, lambda _: None)[:2] == [5, 4]


def test_a_refused_login_is_not_tried_again_with_3_1_1():
    with pytest.raises(LinkError, match="Not authorized"):
        talk({5: b"\x20\x03\x00\x87\x00", 4: CONNACK}, lambda _: None)


def test_no_more_messages_are_unconfirmed_than_the_broker_allows():
    two_at_most = b"\x20\x06\x00\x00\x03\x21\x00\x02"
    read = talk({5: two_at_most}, lambda connection: [connection.post("t", "hello", 1) for _ in range(5)])
    assert b"".join(read[1:]).count(b"hello") == 2


def test_a_message_that_the_acl_refuses_is_logged_once_and_ends_nothing(tmp_path, stack, caplog):
    (tmp_path / "acl").write_text("topic readwrite t\n")
    broker = stack.enter_context(
        Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {tmp_path}/acl")
    ).start()

    async def publish():
        async with connect(broker.settings) as connection:
            for topic in ("other", "other", "t"):
                await connection.publish(topic, "1", 1)

    asyncio.run(publish())
    assert caplog.text.count("refuses messages (Not authorized)") == 1


@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b"\x20\x03\x00\x84\x00"])
def test_a_broker_that_refuses_mqtt_5_gets_3_1_1(refusal):
    versions = [one for one in talk({5: refusal, 4: CONNACK}, lambda _: None) if isinstance(one, int)]
    assert versions == [5, 4]


def test_a_broker_that_is_only_slow_gets_mqtt_5(broker):
    async def frozen_at_first():
        broker.signal(signal.SIGSTOP)
        asyncio.get_running_loop().call_later(1, broker.signal, signal.SIGCONT)
        return await echo(broker.settings)

    assert asyncio.run(frozen_at_first())[0]


def received(stream, size):
    """The messages that a connection hands over when a broker sends this stream in pieces, and then hangs up."""
    messages = []

    async def serve(reader, writer):
        await reader.read(4096)
        writer.write(CONNACK_5)
        request = await reader.read(4096)
        writer.write(b"\x90\x05" + request[2:4] + bytes(3))
        await reader.read(4096)  # the first probe, so it is watching
        for start in range(0, len(stream), size):
            writer.write(stream[start : start + size])
            await asyncio.sleep(0)
        writer.write_eof()
        await reader.read()
        writer.close()

    async def run():
        server = await asyncio.start_server(serve, "127.0.0.1", port := free_port())
        async with asyncio.timeout(4), server, connect(BrokerSettings(port=port)) as connection:
            await connection.subscribe(
                {name: lambda *rest, name=name: messages.append((name, *rest)) for name in ("t", "ecg/tür")}
            )
            with pytest.raises(LinkError, match="No connection to the broker"):
                await connection.watch()

    asyncio.run(run())
    return messages


@settings(max_examples=25, deadline=None)
@given(st.lists(MESSAGES | st.sampled_from([PINGRESP, AT_QOS_1]), max_size=5), st.integers(20, 300))
def test_messages_are_delivered_without_their_properties_however_the_stream_is_split(packets, size):
    stream, expected = b"", []
    for one in packets:
        if isinstance(one, bytes):
            stream += one
            expected += [("t", b"x", False)] * (one == AT_QOS_1)
        else:
            topic, properties, payload, retained = one
            stream += bytes([0x30 | retained]) + packet(topic, properties + payload)[1:]
            expected.append((topic, payload, retained))
    assert received(stream, size) == expected


@pytest.mark.parametrize("junk", [b"\x30\xff\xff\xff\xff", b"\x90\xff\xff\xff\x7f"], ids=bytes.hex)
def test_what_no_broker_sends_ends_the_connection(junk):
    before, after = packet("t", b"\0a"), packet("t", b"\0b")
    assert received(before + junk + after, 2**14) == [("t", b"a", False)]


def test_a_huge_message_takes_no_memory_and_the_next_is_whole(broker):
    stream = packet("t", bytes(5 * MAX_PACKET_BYTES)) + packet("t", b"1")

    async def listen(hose):
        heard = asyncio.Queue()
        async with asyncio.timeout(10), connect(broker.settings) as connection:
            await connection.subscribe({"t": lambda data, _: heard.put_nowait(data)})
            tracemalloc.start()
            try:
                await asyncio.to_thread(hose.send, stream)
                return await heard.get(), tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    with PacketSender(broker.port) as hose:
        first, peak = asyncio.run(listen(hose))
    assert first == b"1"
    assert peak < 2**20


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
            connection.post("t", "1", 1)
            waiting = asyncio.gather(
                connection.watch(),
                connection.publish("t", "2", 1),
                connection.subscribe({"t": print}),
                return_exceptions=True,
            )
            asyncio.get_running_loop().call_later(0.5, broker.kill)
            assert [type(error) for error in await waiting] == [LinkError] * 3
            with pytest.raises(LinkError):
                connection.post("t", "3", 1)

    asyncio.run(lose())
    gc.collect()
    assert not caplog.text


def test_a_command_does_not_wait_behind_unconfirmed_events():
    def act(connection):
        for _ in range(20_000):
            connection.post("event", "hello", 1)
        connection.post("unlock", "now", expires=True)

    assert b"unlock" in b"".join(talk({5: b"\x20\x06\x00\x00\x03\x21\x00\x02"}, act)[1:])


def test_mqtt_5_can_be_turned_off(broker):
    older = broker.settings.model_copy(update={"mqtt5": False})
    assert asyncio.run(echo(older)) == (False, [(b"\0a", False), (b"b", False)])
