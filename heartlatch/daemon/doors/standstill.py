"""Noticing that the daemon itself has stood still, so that what has waited for it is not taken for new."""

import math

_STALL_S = 1.0  # five ticks
_DRAIN_S = 0.5  # after a stall, until everything that has waited in ports and sockets is read


class Standstill:
    """Is told of every tick of the daemon. Times are on the monotonic clock."""

    def __init__(self) -> None:
        self._ticked = math.inf
        self._began = self._ended = -math.inf

    def tick(self, now: float) -> None:
        """The daemon is running."""
        if now - self._ticked > _STALL_S:
            self._began, self._ended = self.earliest_arrival(now), now
        self._ticked = now

    def earliest_arrival(self, now: float) -> float:
        """The earliest time at which something that is read now can have reached this machine."""
        if self._ticked - self._ended < _DRAIN_S:
            return self._began
        return self._ticked if now - self._ticked > _STALL_S else now
