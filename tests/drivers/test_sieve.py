import asyncio
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.crowd import packet
from heartlatch.drivers.mqtt.broker import connect
from heartlatch.drivers.mqtt.sieve import MAX_PACKET_BYTES, Sieve

PINGRESP, PUBACK, AT_QOS_1 = b"\xd0\x00", b"\x40\x02\x00\x07", b"\x32\x06\x00\x01t\x00\x07x"
PAYLOADS = st.binary(max_size=20) | st.sampled_from([124, 125, 16380, 16381]).map(bytes)  # where headers grow
MESSAGES = st.tuples(st.sampled_from([b"t", "ecg/tür".encode()]), PAYLOADS, st.booleans())


def encoded(topic, payload, retained):
    return bytes([0x30 | retained]) + packet(topic.decode(), payload)[1:]


def sifted(stream, size, **options):
    messages = []
    sieve = Sieve(lambda *message: messages.append(message), **options)
    others = b"".join(sieve.sift(stream[start : start + size]) for start in range(0, len(stream), size))
    return messages, others


@given(st.lists(MESSAGES | st.sampled_from([PINGRESP, PUBACK, AT_QOS_1])), st.integers(1, 300))
def test_messages_are_delivered_and_the_rest_passes_however_the_stream_is_split(packets, size):
    stream = b"".join(one if isinstance(one, bytes) else encoded(*one) for one in packets)
    messages, others = sifted(stream, size)
    assert messages == [one for one in packets if not isinstance(one, bytes)]
    assert others == b"".join(one for one in packets if isinstance(one, bytes))


@given(st.lists(st.tuples(PAYLOADS, PAYLOADS)), st.integers(1, 300))
def test_the_properties_of_mqtt_5_are_skipped(parts, size):
    def counted(properties):
        """With their length in front, which is written as a packet's is."""
        return b"\0" if not properties else packet("", properties)[1:]

    stream = b"".join(packet("t", counted(properties) + payload) + PUBACK for properties, payload in parts)
    messages, others = sifted(stream, size, properties=True)
    assert messages == [(b"t", payload, False) for _, payload in parts]
    assert others == PUBACK * len(parts)


@pytest.mark.parametrize("size", [5000, 2**14, 2**26])
def test_a_huge_message_is_cut_short_and_the_next_is_whole(size):
    stream = packet("big", bytes(20 * MAX_PACKET_BYTES)) + PUBACK + packet("next", b"1")
    tracemalloc.start()
    messages, others = sifted(stream, size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert messages == [(b"big", bytes(MAX_PACKET_BYTES - 5), False), (b"next", b"1", False)]
    assert others == PUBACK
    assert peak < 4 * MAX_PACKET_BYTES


@pytest.mark.parametrize(
    "junk", [b"\x30\xff\xff\xff\xff", b"\x90\xff\xff\xff\x7f" + bytes(MAX_PACKET_BYTES)], ids=len
)
def test_what_no_broker_sends_ends_the_connection(junk):
    with pytest.raises(ConnectionError):
        sifted(junk, 2**14)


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
