import random
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartlatch.drivers.formats import Drop
from heartlatch.drivers.sensors import SERIAL_FORMATS, SensorSettings
from heartlatch.errors import ConfigError
from tests.drivers.decoding import pieces_of, told

BINARY = [name for name in SERIAL_FORMATS if name != "text"]
RAMP = np.arange(100.0, 400.0)


def codec(name, **keys):
    return SensorSettings.parse({"serial": "port", "rate": 1000, "format": name, **keys}).codec()


def frames(name, samples=RAMP):
    board = codec(name)
    return [board.encode(np.array([sample])) for sample in samples]


@pytest.mark.parametrize("size", [None, 1])
@pytest.mark.parametrize(
    ("name", "channel", "data", "expected"),
    [
        ("olimex", None, "a55a02 07 0201 0002 0003 0004 0005 03ff 01", [513]),
        ("olimex", 5, "a55a02 07 0201 0002 0003 0004 0005 03ff 01", [1023]),
        ("olimex", None, "a55a02 07 0401 0002 0003 0004 0005 03ff 01", []),
        ("max30003", None, "0d0a 0afa0c0002 00c0ffff 2003 0000 4b00 0000 000b", [-16384]),
        ("ads1292r", None, "0afa090002 feff 1000 0c00 4800 00 000b", [-2]),
        ("healthypi4", None, "0afa140002 3412 0000 01000000 02000000 420e 0c 62 48 50 78 c0 000b", [0x1234]),
        (
            "healthypi5",
            None,
            "0afa160002 a0860100 00000000 00 01000000 02000000 420e 62 48 0c 000b",
            [100000],
        ),
        ("bmd101", None, "aaaa04 8002 3721 25", [14113]),
        (
            "bmd101",
            None,
            "aa aaaa12 02c8 033b 840500f9000344 0833 8503ffffe5 88 aaaa04 8002 3721 25",
            [14113],
        ),
        ("bmd101", None, "aaaa02 0200 fd aaaa04 8002 3721 25", ["!"]),
        ("bmd101", None, "aaaa04 8002 3721 26", []),
        ("chords", 2, "c77cfe000100020003 01 c77cff000100020004 01 c77c00000100020fff 01", [3, 4, 4095]),
    ],
)
def test_frames_as_their_makers_lay_them_out(name, channel, data, expected, size):
    assert told(pieces_of(codec(name, channel=channel), bytes.fromhex(data), size)) == expected


@pytest.mark.parametrize("size", [None, 1])
def test_bitalino_frames_are_the_makers(size):
    samples = np.array([512, 1, 2, 3, 4, 700, *range(9), 1023], float)
    sent = frames("bitalino", samples)
    assert [sent[n].hex() for n in (0, 5, 15)] == ["00080e", "f00a5f", "fc0ffb"]
    assert told(pieces_of(codec("bitalino"), b"".join(sent), size)) == samples.tolist()
    assert set(told(codec("bitalino").decode(bytes(999)))) == {"gap"}  # though zeros pass the CRC


@pytest.mark.parametrize("size", [None, 1])
def test_healthypi5_batches_hold_eight_samples_and_have_pulse_frames_between_them(size):
    values = [100000, -2, 3, 4, 5, 6, 7, -(2**23)]
    ecg = bytes.fromhex("0afa320003") + struct.pack("<8i4i2B", *values, 9, 9, 9, 9, 72, 12) + b"\x00\x0b"
    pulse = bytes.fromhex("0afa130004") + struct.pack("<8hBh", *range(8), 98, 3650) + b"\x00\x0b"
    pieces = pieces_of(codec("healthypi5"), ecg + pulse + ecg + ecg[:-9] + pulse + ecg, size)
    assert told(pieces) == [*values, *values, "gap", *values]
    assert [piece.lost for piece in pieces if isinstance(piece, Drop)] == [8]


def test_start_commands():
    assert b"".join(codec("bitalino").start).hex() == "ffc309"
    assert b"".join(codec("bitalino", channel="a1", rate=100).start).hex() == "ff8305"
    assert codec("chords").start[-1] == b"START\n"


@pytest.mark.parametrize("name", BINARY)
@given(data=st.data(), size=st.integers(1, 40))
def test_what_is_encoded_is_decoded(name, data, size):
    values = data.draw(st.lists(st.integers(*codec(name).limits).filter(bool), min_size=4, max_size=40))
    assert told(pieces_of(codec(name), codec(name).encode(np.array(values, float)), size)) == values


@pytest.mark.parametrize("name", BINARY)
@given(data=st.data(), size=st.integers(1, 40))
def test_any_bytes_decode_alike_however_they_are_split(name, data, size):
    sent = b"".join(frames(name, RAMP[:20]))
    cuts = st.builds(
        lambda start, length: sent[start:][:length], st.integers(0, len(sent)), st.integers(1, 99)
    )
    stream = b"".join(data.draw(st.lists(st.binary(max_size=9) | cuts | st.just(bytes(300)))))
    assert told(pieces_of(codec(name), stream, size)) == told(pieces_of(codec(name), stream))


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("seed", range(5))
def test_sync_returns_after_damage_and_no_sample_is_invented(name, seed):
    sent, noise = frames(name), random.Random(seed)
    sent[50] = sent[50][:-2]
    sent[150:160] = [noise.randbytes(700)]
    seen = told(pieces_of(codec(name), b"".join(sent), 64))
    samples = [item for item in seen if not isinstance(item, str)]
    assert set(samples) <= set(RAMP)
    assert len(samples) >= len(RAMP) - 12
    assert samples[-130:] == RAMP[-130:].tolist()
    assert (seen[50], "gap" in seen[140:]) == ("drop", True)


@pytest.mark.parametrize("name", ["olimex", "bitalino", "chords"])
def test_a_counter_tells_how_many_samples_were_lost(name):
    sent = frames(name)
    pieces = codec(name).decode(b"".join(sent[:20] + sent[21:250] + sent[260:]))
    assert [(one.lost, one.gap) for one in pieces if isinstance(one, Drop)] == [(1, False), (10, True)]


@pytest.mark.parametrize("name", ["text", "ads1292r", "bmd101"])
def test_a_lead_off_is_reported(name):
    seen = told(codec(name).decode(codec(name).encode(np.array([5, 0, 5, *[np.nan] * 30, 7, 7]))))
    assert 0 in seen[:2]
    assert (seen[20:30], seen[-1]) == (["!"] * 10, 7)


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("p2", {}, "one of text, olimex"),
        ("int16le", {}, "on a port is one of"),
        ("olimex", {"channel": 6}, "0 to 5"),
        ("bitalino", {"channel": 1}, "A1, A2"),
        ("bitalino", {"rate": 500}, "100 or 1000"),
        ("bmd101", {"channel": 1}, "only one channel"),
        ("text", {"path": "ecg"}, "on a topic"),
        ("text", {"channel": "BPM"}, "no waveform"),
    ],
)
def test_settings_that_cannot_work_are_refused(name, keys, message):
    with pytest.raises(ConfigError, match=message):
        codec(name, **keys)
