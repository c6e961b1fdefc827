"""Wiegand frames: a badge number between an even and an odd parity bit."""

from typing import Literal

Bits = Literal[26, 34]


def encode(number: int, bits: int) -> bytes:
    """The frame, first bit first, padded to whole bytes. The number must fit between the parity bits."""
    half = bits // 2 - 1
    even, odd = (number >> half).bit_count() % 2, 1 - (number % 2**half).bit_count() % 2
    frame: int = even << bits - 1 | number << 1 | odd
    return (frame << -bits % 8).to_bytes(-(-bits // 8))


def decode(data: bytes, bits: int) -> int | None:
    """The badge number, or None if the parity is wrong. A frame of another length is a number as a whole."""
    frame = int.from_bytes(data) >> max(8 * len(data) - bits, 0)
    if bits not in {26, 34}:
        return frame
    number: int = (frame >> 1) % 2 ** (bits - 2)
    return number if int.from_bytes(encode(number, bits)) >> -bits % 8 == frame else None
