import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartlatch.drivers.formats.text import Text, encode_text
from tests.drivers.decoding import pieces_of, told


def decoded(data, size=None, channel=None):
    return told(pieces_of(Text(channel), data, size))


@pytest.mark.parametrize("size", [None, 1, 7])
@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"12\r\n512\r\n!\r\n-1.5e2\n\n 3 \n4\n5", [512, "!", -150, 3]),
        (b"1\n2\n51\nets Jun  8\n2\n3\n4\n", [2, "drop", 3]),
        (b"rst:0x1\nload:0x3f,len:1184\n\xff\xfe\nnan\ninf\n7\n8\n9\n", [*["drop"] * 3, "gap", "gap", 8]),
        (b"1\n2\n1e99\n1_0\n3\n", ["drop", "drop"]),
        (b"1\n" + b"9" * 5000 + b"\n2\n3\n4\n", ["gap", 3]),
    ],
    ids=range(5),
)
def test_only_lines_between_sound_lines_are_samples(data, expected, size):
    assert decoded(data, size) == expected


@given(st.lists(st.integers(-(2**31), 2**31) | st.just(np.nan)), st.integers(1, 40))
def test_what_is_encoded_is_decoded(values, size):
    assert decoded(encode_text(np.array(values, float)), size) == [
        "!" if np.isnan(v) else v for v in values[1:-1]
    ]


@given(
    st.lists(st.binary(max_size=9) | st.sampled_from([b"\n", b"51\n", b"!\r\n", b"8" * 300])),
    st.integers(1, 40),
)
def test_any_bytes_decode_alike_however_they_are_split(parts, size):
    assert decoded(b"".join(parts), size) == decoded(b"".join(parts))


@pytest.mark.parametrize("size", [None, 1])
@pytest.mark.parametrize(
    ("line", "channel"),
    [
        ("ECG:%d", None),
        ("raw:7,ecg: %d", None),
        ("BPM:72\n>ecg:%d", None),
        ("Label 1:%d\tLabel 2:9", "label 1"),
        ("Label 1:9 Label 2:%d", "Label 2"),
        ("Signal = %d", "signal"),
        ("1000,%d,0", 1),
        ("0.5 %d", 1),
        ("%d;3;", 0),
    ],
)
def test_columns_and_plotter_labels(line, channel, size):
    data = "".join(f"{line % value}\r\n" for value in (1, 2, 3, 4)).encode()
    assert decoded(data, size, channel) == [2, 3]


def test_a_column_is_never_guessed_and_a_short_line_is_no_sample():
    assert set(decoded(b"1,2\n" * 9)) == set(decoded(b"len:1184\n" * 30)) == {"drop", "gap"}
    assert decoded(b"1,5,0\n2,6,0\n3,7,0\n8,0\n5,9,0\n6,10,0\n7,11,0\n", channel=1) == [6, "drop", 10]
