"""The time, and whether the calendar can be believed."""

import time
from datetime import UTC, datetime
from pathlib import Path

from heartlatch.access.events import Moment

_EARLIEST = datetime(2026, 1, 1, tzinfo=UTC).timestamp()  # a board with no battery starts in 1970
_SLACK_S = 120.0  # an ordinary correction
_LEAP_S = 31 * 86400.0  # a host that was off for longer than this needs its clock confirmed
_TIMESYNC = Path("/run/systemd/timesync")
_BATTERY_CLOCK = Path("/sys/class/rtc/rtc0")


class Clock:
    """Doubts a wall clock that has jumped, or that has neither a battery nor an answer from its time server."""

    def __init__(self, latest: float | None) -> None:
        self.latest = latest or max(time.time(), _EARLIEST)  # the furthest that a trusted clock has come
        self._vouched = False
        self._unset = False
        self.check()

    def now(self) -> Moment:
        """This moment."""
        wall = datetime.now(UTC)
        return Moment(
            time.monotonic(),
            wall,
            not self._unset and self.latest - _SLACK_S < wall.timestamp() < self.latest + _LEAP_S,
        )

    def check(self) -> None:
        """Look at the time service again."""
        if not self._vouched and (_TIMESYNC / "synchronized").exists():
            self.vouch()
        self._unset = not self._vouched and _TIMESYNC.exists() and not _BATTERY_CLOCK.exists()
        if self.now().trusted:
            self.latest = max(self.latest, time.time())

    def vouch(self) -> None:
        """Take the present time as right, whatever came before."""
        self._vouched, self._unset, self.latest = True, False, time.time()
