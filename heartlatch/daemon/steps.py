"""A door's work, kept in order while some of it waits for the matcher or the disk."""

import logging
import time
from collections import deque
from collections.abc import Callable

from heartlatch.access.latch import FRESH_S

_MAX_BACKLOG = 10_000

log = logging.getLogger(__name__)


class NotYetError(Exception):
    """A step has changed nothing and has paused the steps. It is taken again when they resume."""


class Steps:
    """Each step is taken at once, unless they are paused. `abort` is told why an attempt cannot go on."""

    def __init__(self, door: str, abort: Callable[[str], None]) -> None:
        self.backlog: deque[Callable[[], None]] = deque()
        self._door, self._abort = door, abort
        self._paused: float | None = None  # since when

    def take(self, step: Callable[[], None]) -> None:
        """Take a step in its turn."""
        if len(self.backlog) >= _MAX_BACKLOG:
            self._abort("overload")
        self.backlog.append(step)
        self._catch_up()

    def pause(self) -> None:
        """Something has been sent for."""
        self._paused = time.monotonic()

    def resume(self) -> None:
        """It has come."""
        since, self._paused = self._paused or 0, None
        if time.monotonic() - since > FRESH_S:  # too late to open
            self._abort("overload")
        self._catch_up()

    def _catch_up(self) -> None:
        while self.backlog and self._paused is None:
            step = self.backlog.popleft()
            try:
                step()
            except NotYetError:
                self.backlog.appendleft(step)
            except Exception:
                log.exception("door %s: unexpected failure", self._door)
                self._abort("error")
