import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartlatch.drivers.formats import Drop
from heartlatch.drivers.sensors import MQTT_FORMATS, SensorSettings
from tests.drivers.decoding import told

SHAPES = [{"format": name} for name in MQTT_FORMATS] + [
    {"channel": 1},
    {"path": "a.b", "sequence": "n"},
    {"time": "a.t"},
]


def codec(**keys):
    return SensorSettings.parse({"mqtt": "ecg", "rate": 250, "trust_broker": True, **keys}).codec()


def heard(positions, size=10, **keys):
    """The position of each message as it comes out, and each drop."""
    decoder, key = codec(**keys), keys.get("sequence") or keys["time"]
    messages = (json.dumps({key: at, "ecg": [at % 10**9] * size}).encode() for at in positions)
    pieces = (piece for message in messages for piece in decoder.decode(message))
    return [told([piece])[0] for piece in pieces]


@pytest.mark.parametrize(
    ("keys", "message", "expected"),
    [
        ({}, b"512", [512]),
        ({}, b"-0.5\r\n", [-0.5]),
        ({}, b"1, 2,!,3,", [1, 2, "!", 3]),
        ({}, b"1;2", [1, 2]),
        ({}, b"1 2\t3", [1, 2, 3]),
        ({}, b"1\r\n!\r\n2\r\n", [1, "!", 2]),
        ({}, b" [1,null,2.5]", [1, "!", 2.5]),
        ({}, b'{"samples":[1,2],"bpm":60}', [1, 2]),
        ({}, b'{"ecg":"1,2"}', [1, 2]),
        ({"channel": 1}, b"1000,1\n1004,2", [1, 2]),
        ({"path": "myecg.value"}, b'{"myecg":{"value":512.00}}', [512]),
        ({"path": "Body.Samples", "time": "Body.Timestamp"}, b'{"Body":{"Samples":[7],"Timestamp":9}}', [7]),
        ({"format": "int16le"}, b"\x01\x00\xfe\xff", [1, -2]),
        ({"format": "uint16be"}, b"\xff\xfe", [65534]),
        ({"format": "float32le"}, b"\x00\x00\xc0\x3f", [1.5]),
        ({"format": "polar"}, bytes.fromhex("00 0100000000000000 00 010000 feffff"), [1, -2]),
    ],
)
def test_shapes(keys, message, expected):
    assert told(codec(**keys).decode(message)) == expected


@pytest.mark.parametrize(
    ("keys", "message", "cause"),
    [
        ({}, b'{"bpm":72,"t":5000}', "no waveform"),
        ({}, b'{"heart_rate":72,"rr":[830,812]}', "no waveform"),
        ({}, b"BPM: 72", "no waveform"),
        ({}, b'{"b":[1,2,3,4,5],"hr":60}', "set path"),
        ({}, b"1000,1\n1004,2", "set channel"),
        ({}, b"0,5;0,7", "set channel"),
        ({}, b"NaN", "neither"),
        ({}, b"", "neither"),
        ({}, b"1e999", "finite"),
        ({}, b'{"ecg":[NaN]}', "not valid JSON"),
        ({}, b'{"ecg":[[1]]}', "flat"),
        ({}, b'{"ecg":true}', "flat"),
        ({}, b'{"a":' * 9999, "not valid JSON"),
        ({}, b"1," * 200_000, "over 256 KiB"),
        ({"sequence": "n"}, b'{"ecg":[1],"n":"x"}', "without its sequence"),
        ({"format": "int16le"}, b"\1\2\3", "whole number"),
        ({"format": "float32le"}, b"\xff" * 4, "not finite"),
        ({"format": "polar"}, b"\2" + bytes(12), "not a Polar"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_bad_message_is_one_drop_and_a_gap(keys, message, cause):
    (drop,) = codec(**keys).decode(message)
    assert drop.gap
    assert cause in drop.cause


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([1, 2, 2, 1, 3], [1, 2, "drop", "drop", 3]),
        ([1, 3, 4, 2, 5], [1, 2, 3, 4, 5]),
        ([1, 3, 4, 5, 6, 2, 7], [1, "gap", 3, 4, 5, 6, 7, "drop"]),
        ([254, 0, 255, 1], [254, 255, 0, 1]),
        ([900, 0, 1, 2, 3, 4], [900, "gap", 0, 1, 2, 3, 4]),
        ([1, 9999, 2, 3], [1, 2, 3]),
    ],
    ids=["duplicates", "reordered", "lost, then late", "wrap", "restart", "stray"],
)
def test_numbered_messages(numbers, expected):
    assert heard(numbers, sequence="n") == expected


def test_timed_messages_may_jitter_but_not_skip():
    assert heard([0, 47, 118, 79, 118, 160], time="t") == [0, 47, 79, 118, "drop", 160]
    assert heard([0, 80, 120, 160, 200], time="t") == [0, "gap", 80, 120, 160, 200]


def test_polar_bursts_are_put_in_order_and_a_lost_one_is_counted():
    strap, decoder = codec(format="polar", rate=128), codec(format="polar", rate=130)
    bursts = [strap.encode(np.full(73, float(n))) for n in range(7)]
    pieces = [piece for n in (0, 2, 1, 4, 5, 6) for piece in decoder.decode(bursts[n])]
    assert [told([piece])[0] for piece in pieces] == [0, 1, 2, "gap", 4, 5, 6]
    assert pieces[3].lost == pytest.approx(73, abs=3)


@given(st.lists(st.integers(0, 30)))
def test_numbered_samples_only_ever_go_forward_between_gaps(numbers):
    seen = [item for item in heard(numbers, sequence="n") if item != "drop"]
    assert all(b == a + 1 for a, b in pairwise(seen) if "gap" not in {a, b})


@pytest.mark.parametrize("keys", SHAPES, ids=str)
@given(st.lists(st.lists(st.integers(0, 32767), min_size=5, max_size=5), max_size=5))
def test_what_is_encoded_is_decoded(keys, blocks):
    sensor, decoder = codec(**keys), codec(**keys)
    assert [told(decoder.decode(sensor.encode(np.array(block, float)))) for block in blocks] == blocks


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text("1,.!e", max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*"abnt", "ecg", "hr"]), inner)
    ),
    max_leaves=6,
)


@given(st.lists(st.binary(max_size=24) | JSON.map(json.dumps).map(str.encode), max_size=6))
def test_any_message_gives_drops_or_bounded_samples(messages):
    for decoder in (codec(**keys) for keys in SHAPES):
        for piece in (piece for message in messages for piece in decoder.decode(message)):
            assert isinstance(piece, Drop) or (len(piece) and not (np.abs(piece) > 1e12).any())
