import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartlatch.drivers.formats import Drop
from heartlatch.drivers.formats.text import Text, encode_text


def decoded(data, size=None):
    """Samples as numbers, a lead-off as "!", and each drop as "gap" or "drop"."""
    decoder, size, seen = Text(), size or len(data) or 1, []
    for start in range(0, len(data), size):
        for piece in decoder.decode(data[start : start + size]):
            if isinstance(piece, Drop):
                seen.append("gap" if piece.gap else "drop")
            else:
                seen += ["!" if np.isnan(value) else value for value in piece]
    return seen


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
