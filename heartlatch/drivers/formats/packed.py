"""MQTT messages of packed binary samples."""

import struct

import numpy as np

from heartlatch.drivers.formats import Codec, Drop, Piece
from heartlatch.drivers.formats.messages import MAX_MESSAGE_BYTES, OVERSIZED
from heartlatch.drivers.formats.reorder import ReorderBuffer
from heartlatch.ecg.signal import MAX_AMPLITUDE, Samples

TYPES = {
    "int16le": "<i2",
    "int16be": ">i2",
    "uint16le": "<u2",
    "uint16be": ">u2",
    "int32le": "<i4",
    "int32be": ">i4",
    "float32le": "<f4",
}
_POLAR_HEAD = struct.Struct("<BQB")  # 0 for ECG, the last sample's time in ns, 0 for three bytes a sample


class Packed(Codec):
    """A message holds only samples, of one of the `TYPES`."""

    def __init__(self, name: str) -> None:
        self._type = np.dtype(TYPES[name])
        if self._type.kind != "f":
            self.limits = np.iinfo(self._type).min, np.iinfo(self._type).max

    def decode(self, data: bytes) -> list[Piece]:
        """Take one message."""
        if len(data) > MAX_MESSAGE_BYTES:
            return [OVERSIZED]
        if not data or len(data) % self._type.itemsize:
            return [Drop("a message that is not a whole number of samples")]
        with np.errstate(invalid="ignore"):
            samples = np.frombuffer(data, self._type).astype(np.float64)
        return [samples if (np.abs(samples) <= MAX_AMPLITUDE).all() else Drop("samples that are not finite")]

    def encode(self, samples: Samples) -> bytes:
        """Make one message."""
        samples = np.nan_to_num(samples)
        return (samples.round().clip(*self.limits) if self.limits else samples).astype(self._type).tobytes()


class Polar(Codec):
    """A Polar H10's ECG frame, as a bridge passes it on from Bluetooth."""

    rate = 130.0
    limits: tuple[int, int] = -(2**23), 2**23 - 1

    def __init__(self, rate: float) -> None:
        self._sample_ns = 1e9 / rate
        self._reorder = ReorderBuffer(self._sample_ns)
        self._sent = 0

    def decode(self, data: bytes) -> list[Piece]:
        """Take one frame."""
        if len(data) > MAX_MESSAGE_BYTES:
            return [OVERSIZED]
        head, body = data[: _POLAR_HEAD.size], data[_POLAR_HEAD.size :]
        if not body or len(body) % 3 or head[0] or head[-1]:
            return [Drop("a message that is not a Polar ECG frame")]
        values = [int.from_bytes(body[at : at + 3], "little", signed=True) for at in range(0, len(body), 3)]
        self.position = position = _POLAR_HEAD.unpack(head)[1]
        return self._reorder.take(position, np.array(values, np.float64))

    def encode(self, samples: Samples) -> bytes:
        """Make one frame."""
        self._sent += len(samples)
        values = np.nan_to_num(samples).clip(*self.limits).tolist()
        body = b"".join(round(value).to_bytes(3, "little", signed=True) for value in values)
        return _POLAR_HEAD.pack(0, round(self._sent * self._sample_ns), 0) + body

    def pause(self, samples: int) -> None:
        """Advance the clock."""
        self._sent += samples
