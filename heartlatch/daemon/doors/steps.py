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
        self.backlog: deque[tuple[float, Callable[[], None]]] = deque()  # each with the time when it came
        self.paused = False
        self._door, self._abort = door, abort

    def take(self, step: Callable[[], None]) -> None:
        """Take a step in its turn."""
        self.backlog.append((time.monotonic(), step))
        if len(self.backlog) > _MAX_BACKLOG:
            self._give_up("overload")
        self._catch_up()

    def resume(self) -> None:
        """What a step had sent for has come."""
        self.paused = False
        self._catch_up()

    def _catch_up(self) -> None:
        while self.backlog and not self.paused:
            came, step = self.backlog.popleft()
            try:
                if time.monotonic() - came > FRESH_S:  # too late to open
                    self._give_up("overload")
                else:
                    step()
            except NotYetError:
                self.backlog.appendleft((came, step))
            except Exception:
                log.exception("door %s: unexpected failure", self._door)
                self._give_up("error")

    def _give_up(self, reason: str) -> None:
        self.backlog.clear()
        try:
            self._abort(reason)
        except Exception:  # whoever resumed this door has others to tell
            log.exception("door %s: unexpected failure", self._door)
