"""The time, and whether the calendar can be believed."""

import ctypes
import math
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

from heartlatch.access.events import Moment
from heartlatch.store.notes import SavedClock

_EARLIEST = datetime(2026, 1, 1, tzinfo=UTC).timestamp()  # a board with no battery starts years before
_SLACK_S = 120.0  # an ordinary correction
_LEAP_S = 31 * 86400.0  # a host that was off for longer than this needs its clock confirmed
_SAME_BOOT_S = 0.05  # the time of a boot stays put while the clock is slewed, so this covers only reading it
_ASK_EVERY_S = 10.0  # asking may start a program
_ASK_TIMEOUT_S = 0.7  # it holds up the poll of the store, which must honour a change within a second
_UNSYNCHRONISED_US = 16_000_000  # the kernel's bound on its error until a time service lowers it
_FLAT_BATTERY_UV = 1_000_000  # a cell has about 3 V, and an empty socket next to none
_STALL_S = 1.0  # five ticks
_DRAIN_S = 0.5  # after a stall, until everything that has waited in ports and sockets is read

_ROOT = Path("/")
_SYNCHRONISED = "run/systemd/timesync/synchronized"
_HARDWARE_CLOCK = "sys/class/rtc/rtc0"
_SIGNS_OF_A_GUESS = (
    "run/systemd/timesync",  # systemd-timesyncd starts from the last time that it saved,
    "etc/fake-hwclock.data",  # and so does fake-hwclock;
    "sys/firmware/devicetree",  # on a board, so may chrony or systemd itself
)


class Standstill:
    """Notices that the daemon itself has stood still, so that what has waited for it is not taken for new.

    Times are on the monotonic clock.
    """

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


class Clock:
    """Doubts a wall clock that has jumped, or that may have been guessed when the machine was started.

    The evidence for a time is a time server's answer, a hardware clock that has kept running, or an operator's
    word. It holds until the machine is started again.
    """

    def __init__(self, saved: SavedClock | float | None) -> None:
        furthest = saved["time"] if isinstance(saved, dict) else saved
        self._furthest = furthest or max(time.time(), _EARLIEST)
        self._evident = (isinstance(saved, dict) and _is_of_this_boot(saved)) or _was_kept()
        self.standstill = Standstill()
        self._vouched, self._asked = False, -math.inf
        self.check()

    @property
    def latest(self) -> SavedClock:
        """What to give the next clock as `saved`."""
        uptime = _uptime()
        booted = time.time() - uptime if self._evident else None
        return {"time": self._furthest, "booted": booted, "uptime": uptime}

    def now(self) -> Moment:
        """This moment."""
        wall = datetime.now(UTC)
        plausible = self._furthest - _SLACK_S < wall.timestamp() < self._furthest + _LEAP_S
        return Moment(time.monotonic(), wall, self._evident and plausible)

    def check(self) -> None:
        """Look at the time service again."""
        if not self._vouched and ((_ROOT / _SYNCHRONISED).exists() or self._ask_kernel()):
            self.vouch()
        if self.now().trusted:
            self._furthest = max(self._furthest, time.time())

    def vouch(self) -> None:
        """Take the present time as right, whatever came before."""
        self._vouched, self._evident, self._furthest = True, True, time.time()

    def _ask_kernel(self) -> bool:
        """Whether another time service vouches for a time that is in doubt."""
        if self.now().trusted or time.monotonic() - self._asked < _ASK_EVERY_S:
            return False
        self._asked = time.monotonic()
        error_us = _kernel_error_us()
        return _timedated_is_synchronised() if error_us is None else error_us < _UNSYNCHRONISED_US


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _is_of_this_boot(saved: SavedClock) -> bool:
    """The boot is known by its time, since a hardened unit may hide the kernel's `boot_id`."""
    booted, uptime = saved["booted"], _uptime()
    return (
        booted is not None and uptime >= saved["uptime"] and abs(time.time() - uptime - booted) < _SAME_BOOT_S
    )


def _was_kept() -> bool:
    """Whether the time went on while the machine was off, by its hardware clock or by its host's."""
    folder = _ROOT / _HARDWARE_CLOCK
    if folder.exists():
        shown, battery_uv = _number(folder / "since_epoch"), _number(folder / "battery_voltage")
        if shown is None or shown < _EARLIEST or (battery_uv is not None and battery_uv < _FLAT_BATTERY_UV):
            return False
        # A PC that also runs Windows keeps local time in it.
        if any(abs(shown - offset - time.time()) < _SLACK_S for offset in (0, time.localtime().tm_gmtoff)):
            return True
    return not any((_ROOT / sign).exists() for sign in _SIGNS_OF_A_GUESS)


def _number(file: Path) -> int | None:
    """A value from sysfs. A hardware clock that knows that it has stopped refuses to be read."""
    try:
        return int(file.read_text())
    except OSError, ValueError:
        return None


def _kernel_error_us() -> int | None:
    """The `maxerror` that chrony and ntpd keep low, or None where `ProtectClock` forbids even reading it."""
    timex = (ctypes.c_long * 32)()  # all zero, which changes nothing; `maxerror` is its fourth field
    return None if ctypes.CDLL(None).adjtimex(timex) < 0 else int(timex[3])


def _timedated_is_synchronised() -> bool:
    """Have systemd read the kernel's `maxerror` for us."""
    command = ["timedatectl", "show", "--property=NTPSynchronized", "--value"]
    try:
        answer = subprocess.run(command, capture_output=True, timeout=_ASK_TIMEOUT_S, check=False)  # noqa: S603
    except OSError, subprocess.TimeoutExpired:
        return False
    return answer.stdout.strip() == b"yes"
