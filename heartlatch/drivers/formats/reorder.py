"""Putting numbered or timed messages back in order."""

from collections import deque
from typing import NamedTuple

from heartlatch.drivers.formats import GAP_SAMPLES, Drop, Piece
from heartlatch.ecg.signal import Samples

_HELD_MESSAGES, _HELD_SAMPLES = 3, 150  # wait for a missing message; two of Polar's bursts fit
_REMEMBERED = 128  # messages whose duplicates are known; fewer than an 8-bit counter tells apart
_WRAPS = {2**8 - 1, 2**16 - 1, 2**32 - 1}  # the last value of a counter
_JITTER_SAMPLES = 3  # of a time that is taken as the message is sent


class _Message(NamedTuple):
    position: float
    samples: Samples


class ReorderBuffer:
    """Orders messages by position: a time in ticks, or a sequence number if `ticks_per_sample` is None.

    A message that does not follow the last one is held back for a few more. If those do not close the hole,
    because it was lost or the sensor's count has jumped, there is a gap and the earliest of them is next.
    """

    def __init__(self, ticks_per_sample: float | None) -> None:
        self._ticks = ticks_per_sample
        self._last: _Message | None = None
        self._held: list[_Message] = []
        self._seen: deque[tuple[float, int]] = deque(maxlen=_REMEMBERED)

    def take(self, position: float, samples: Samples) -> list[Piece]:
        """Take a message's samples, shape (n,), and return whatever is now in order."""
        if (identity := (position, hash(samples.tobytes()))) in self._seen:
            return [Drop("a duplicate message", gap=False)]
        self._seen.append(identity)
        self._held = sorted([*self._held, _Message(position, samples)], key=lambda message: message.position)
        pieces: list[Piece] = []
        while self._held:
            missing = [self._missing_before(message) for message in self._held]
            if 0 in missing:
                index = missing.index(0)
            elif len(self._held) > _HELD_MESSAGES or sum(len(b.samples) for b in self._held) > _HELD_SAMPLES:
                index, lost = next(((n, lost) for n, lost in enumerate(missing) if lost), (0, None))
                pieces.append(
                    Drop("missing messages", gap=(lost or GAP_SAMPLES) >= GAP_SAMPLES, lost=lost or 0)
                )
            else:
                break
            self._last = self._held.pop(index)
            pieces.append(self._last.samples)
            if self._last.position not in _WRAPS:
                pieces += [Drop("a message that came too late", gap=False)] * index
                del self._held[:index]
        return pieces

    def _missing_before(self, message: _Message) -> int | None:
        """How many samples lie between the last message and this one; None if this one is earlier."""
        if not (last := self._last):
            return 0
        step, size = message.position - last.position, max(len(message.samples), len(last.samples))
        if self._ticks is None and last.position in _WRAPS and message.position < _REMEMBERED:
            step = message.position + 1  # the counter has started again
        if step < 0:
            return None
        if self._ticks is None:
            return round(max(step - 1, 0) * size)
        missing = step / self._ticks - size
        return round(missing) if missing > max(size / 2, _JITTER_SAMPLES) else 0
