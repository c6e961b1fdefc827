"""BITalino (r)evolution, asked for one channel."""

from heartlatch.drivers.formats import Channel
from heartlatch.drivers.formats.framed import Framed, Packet, take

_INPUTS = ("A1", "A2", "A3", "A4", "A5", "A6")
_SET_RATE = {100: b"\x83", 1000: b"\xc3"}
_IDLE, _STOP = b"\xff", b"\x00"
_LIVE = 0b01  # and never 0b10, which starts the board's own simulated signal
_SIZE = 3
_PROOF_FRAMES = 4  # there is no start byte, and one in 256 stray windows has the right CRC and counter


def _crc(frame: bytes) -> int:
    """The remainder of the frame, without its last four bits, modulo x^4 + x + 1."""
    bits = int.from_bytes(frame) & ~0xF
    while bits > 0xF:
        bits ^= 0b10011 << (bits.bit_length() - 5)
    return bits


def _unpack(frame: bytes) -> Packet | None:
    value = (frame[1] & 0xF) << 6 | frame[0] >> 2
    return Packet(_SIZE, (value,), frame[2] >> 4) if frame[2] & 0xF == _crc(frame) else None


class Bitalino(Framed):
    """When it is out of step, it trusts a frame only if the next few count on from it."""

    rate, limits, modulus = 1000.0, (0, 1023), 16
    stop = (_STOP,)

    def __init__(self, channel: Channel = None, rate: float = 1000.0) -> None:
        super().__init__()
        name = "A2" if channel is None else str(channel).upper()
        if name not in _INPUTS:
            raise ValueError(f"a BITalino channel is one of {', '.join(_INPUTS)}")
        commands = [command for hertz, command in _SET_RATE.items() if abs(rate / hertz - 1) < 0.1]
        if not commands:
            raise ValueError("a BITalino's rate is 100 or 1000")
        self.start = _IDLE, commands[0], bytes([4 << _INPUTS.index(name) | _LIVE])

    def frame_at(self, data: bytes, at: int) -> Packet | None:
        """Read ten bits of sample, four digital lines, a counter and a CRC."""
        frame = _unpack(take(data, at, _SIZE))
        if not frame or (frame.counter == self._next_counter and not self._skipped):
            return frame
        for n in range(1, _PROOF_FRAMES):
            later = _unpack(take(data, at + n * _SIZE, _SIZE))
            if not later or later.counter != (data[at + 2] // 16 + n) % self.modulus:
                return None
        return frame

    def pack(self, value: int | None, counter: int) -> bytes:
        """Pack a sample with the digital lines low."""
        high, low = divmod(512 if value is None else value, 64)
        frame = bytes([low << 2, high, counter << 4])
        return frame[:2] + bytes([frame[2] | _crc(frame)])
