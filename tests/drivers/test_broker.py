"""MQTT 5 where the broker has it, and 3.1.1 where it has not."""

import asyncio

import pytest
from amqtt.broker import Broker

from heartlatch.drivers.mqtt.broker import BrokerSettings, connect
from heartlatch.drivers.mqtt.sieve import AtSpeed
from heartlatch.errors import LinkError
from tests.rig import Mosquitto, free_port

CONNACK = b"\x20\x02\x00\x00"


async def echo(settings):
    """Whether the connection has properties, and what comes back of a perishable and a marked message."""
    heard = asyncio.Queue()
    async with asyncio.timeout(4), connect(settings, will=("status", "offline")) as connection:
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
