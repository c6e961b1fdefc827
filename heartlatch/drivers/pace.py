"""Telling a sensor's live signal from one that its link has held up. Times are on the monotonic clock.

A stalled link delivers its backlog faster than life, but so does a test that plays a recording. They differ in
what came before and in how fast they are: `Pace` follows the first, and `Burst` measures the second.
"""

import math

from heartlatch.drivers.formats import Piece
from heartlatch.drivers.mqtt.settings import MAX_LAG_S

SILENCE_S = 1.5  # is a release
HOLD_S = 0.25  # for which a burst is watched: several of the 40 ms bunches that TCP makes of a steady flow
_BURST_S = 1.0  # of signal that may come at once; Polar's 0.6 s fit, and it is too little for a decision
_JITTER_S = 0.5  # that a sensor with longer messages gets on top of one message
_FAST_CLOCK = 1.1  # times real time, which a sensor may keep up for ever without its signal being a burst
_LEAD_OFF_SPEED = 3.0  # times real time; boards report a lead-off at a pace of its own, up to this
_DRIFT = 0.001  # of a silence, by which a sensor's clock may fall behind: ten times a poor crystal's
_WINDOW_S = 1.0  # over which the pace is measured
_WINDOW_TOLERANCE = 0.2  # of a window, by which the signal in it may be longer or shorter in real time
_UNTIMED_DOUBT_S = 3.0  # in real time after a silence, which shows that no backlog is coming
_TIMED_DOUBT_S = 15.0  # in real time with a clock that stays behind, which shows that it had stopped
_NETWORK_SPEED = 120.0  # times real time; tests are paced at up to 50, and a network is many times faster


class Pace:
    """Follows how far one sensor's signal has fallen behind the host's clock.

    `tick_s` is the unit of the time in its messages. It is None if they carry only a number, or nothing.
    """

    def __init__(self, tick_s: float | None = None) -> None:
        self._tick_s = tick_s
        self._position: float | None = None
        self.hurried = False  # whether the latest block came faster than a live signal can
        self.forget()

    def forget(self) -> None:
        """Start again, because what follows comes from another device or after a reboot."""
        self.live = False  # whether it has been sending in real time
        self._played = False  # whether it has run ahead of the clock, as only a recording can
        self._late = False
        self._heard: float | None = None
        self._block_s = 0.0  # the usual length of a block
        self._lag_s = 0.0  # time that has passed, and for which no signal has come
        self._burst_s = 0.0  # signal that has come, and for which no time has passed
        self._window_s = self._window_signal_s = self._steady_s = 0.0

    def is_late(
        self, now: float, seconds: float, position: float | None = None, *, lead_off: bool = False
    ) -> bool:
        """Take a block of so many seconds, with its message's time or number, and say whether it is stale."""
        step_s = self._step(now, seconds, position)
        if self._heard is None:  # the first window begins as this block ends
            self._heard, self._block_s, self._window_signal_s = now, seconds, -seconds
        waited_s, self._heard = now - self._heard, now
        if lead_off and not self._played and seconds / _LEAD_OFF_SPEED <= waited_s <= SILENCE_S:
            seconds = waited_s

        allowed_s = max(_BURST_S, self._block_s + _JITTER_S)
        burst_s = max(self._burst_s - waited_s * _FAST_CLOCK, 0) + seconds
        self.hurried = burst_s > allowed_s
        self._burst_s = allowed_s if self.hurried else seconds if self._late else burst_s

        # A time or a number that has leapt on accounts for a silence, but earns no credit for the next one.
        lag_s = self._lag_s + waited_s * (1 - _DRIFT)
        lag_s -= max(seconds, min(step_s, lag_s))
        if lag_s < -MAX_LAG_S:
            self.live, self._played, lag_s = False, True, 0.0
        timed = self._tick_s is not None and position is not None and not self._played
        self._lag_s = lag_s if self.live or timed else min(lag_s, 0)
        self._measure(waited_s, seconds, _TIMED_DOUBT_S if timed else _UNTIMED_DOUBT_S)

        # Without a time, a silence may have been a pause or a loss. Only the hurry after it shows a backlog.
        oldest_s = self._lag_s + seconds - self._block_s
        self._late = oldest_s > MAX_LAG_S and (timed or (self.live and self.hurried))
        return self._late

    def _step(self, now: float, seconds: float, position: float | None) -> float:
        """The seconds by which the sensor says that it has moved on. If it has started again, so does this."""
        last, self._position = self._position, position
        if position is None or last is None or self._heard is None:
            return seconds
        step_s = (position - last) * (self._tick_s or seconds)
        # A short step back is a repeated message, and a number that falls in mid-flow has only wrapped.
        if step_s < -MAX_LAG_S and (self._tick_s or now - self._heard > SILENCE_S):
            self.forget()
        return step_s

    def _measure(self, waited_s: float, seconds: float, doubt_s: float) -> None:
        """Notice a signal that comes in real time, and in the end stop expecting what it has missed."""
        self._window_s += waited_s
        self._window_signal_s += seconds
        unbroken = waited_s <= SILENCE_S and not self.hurried
        if unbroken and self._window_s < _WINDOW_S:
            return
        if unbroken and abs(self._window_signal_s / self._window_s - 1) <= _WINDOW_TOLERANCE:
            self.live, self._played, self._block_s = True, False, seconds
            self._steady_s += self._window_s
            if self._steady_s >= min(self._lag_s, doubt_s):
                self._lag_s = 0.0
        else:
            self._steady_s = 0.0
        self._window_s = self._window_signal_s = 0.0


class Burst:
    """Messages that came faster than life, and are held for `HOLD_S` to see how much faster."""

    def __init__(self, now: float) -> None:
        self.pieces: list[Piece] = []
        self._began, self._hurried = now, -math.inf
        self._seconds = 0.0
        self._arrivals: list[tuple[float, float]] = []  # when, and how much signal had come by then

    def arrived(self, now: float, seconds: float, *, hurried: bool) -> None:
        """Count a message with so many seconds of signal."""
        self._seconds += seconds
        self._arrivals.append((now, self._seconds))
        if hurried:
            self._hurried = now

    @property
    def is_backlog(self) -> bool:
        """Whether it came at a network's speed, apart from its end, which may be live."""
        if self._seconds < MAX_LAG_S:
            return False
        when, seconds = next(one for one in self._arrivals if one[1] >= self._seconds - _BURST_S)
        return seconds > _NETWORK_SPEED * (when - self._began)

    @property
    def is_paced(self) -> bool:
        """Whether it is slower than that and still going on, as a recording that is being played is."""
        return not self.is_backlog and self._hurried - self._began > HOLD_S / 2
