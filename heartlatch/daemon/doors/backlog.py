"""What a sensor does about a link that stalls: it drops the backlog, and knows the touch when it goes on."""

import asyncio
import math
import time
from collections.abc import Callable

import numpy as np

from heartlatch.access.attempts import Resumed
from heartlatch.drivers.formats import Drop, Piece
from heartlatch.drivers.pace import HOLD_S, SILENCE_S, Burst, Pace
from heartlatch.drivers.sensors import SensorSettings
from heartlatch.ecg.signal import Samples
from heartlatch.ecg.tracker import Contact

_BEHIND_S = 0.5  # after a backlog, in which whatever else arrives may have been queued with it
_BRIEF_SILENCE_S = 1.9  # is taken for a stall on any link; a test that means a release waits for 2 s
_LIVE_SILENCE_S = 5.0  # is taken for a stall on a live link: a door that had opened is still unlocked
_RESUMED_S = 4.0  # of signal after a stall, in which the first beat of a touch that went on is found

type Outlet = Callable[[list[Piece]], None]


class BacklogFilter:
    """Sorts one sensor's messages into `fresh` and `stale` ones, in order. It holds a burst until it can tell."""

    def __init__(self, settings: SensorSettings, fresh: Outlet, stale: Outlet) -> None:
        self.pace = Pace(settings.tick_s)
        self.rate = settings.rate  # in Hz, until the sensor proves to have another
        self._settings, self._fresh, self._stale = settings, fresh, stale
        self._burst: Burst | None = None
        self._paced = False  # whether this run of messages has proved to be a recording that is being played
        self._backlog_came = -math.inf

    @property
    def behind(self) -> bool:
        """Whether the link is delivering a backlog, or has only just done so."""
        recent = time.monotonic() - self._backlog_came < _BEHIND_S
        return recent or bool(self._burst and self._burst.is_backlog)

    def take(self, pieces: list[Piece], position: float | None, now: float, *, any_speed: bool) -> None:
        """Take what one message or one read has brought, with its time or number."""
        if blocks := [piece for piece in pieces if not isinstance(piece, Drop)]:
            seconds = sum(map(len, blocks)) / self.rate
            late = self.pace.is_late(now, seconds, position, lead_off=math.isnan(blocks[-1][-1]))
            if late and not any_speed:
                self._backlog_came = now if self.pace.hurried else self._backlog_came
                self.discard()
                self._stale(pieces)
                return
            # A message that is longer than a silence comes from a test: no live sensor could send such.
            hurried = self.pace.hurried and seconds < SILENCE_S
            if hurried and self._settings.mqtt and not (any_speed or self._burst or self._paced):
                self._burst = Burst(now)
                asyncio.get_running_loop().call_later(HOLD_S, self._judge, self._burst)
            if self._burst:
                self._burst.arrived(now, seconds, hurried=hurried)
        if self._burst:
            self._burst.pieces += pieces
        else:
            self._fresh(pieces)

    def discard(self) -> None:
        """The run of messages has ended. Whatever is still held is too old by now."""
        self._burst, self._paced = None, False

    def _judge(self, burst: Burst) -> None:
        if burst is not self._burst:
            return
        self._burst, self._paced = None, burst.is_paced
        if burst.is_backlog:
            self._backlog_came = time.monotonic()
            self._stale(burst.pieces)
        else:
            self._fresh(burst.pieces)


class BrokenTouch:
    """Remembers a touch that ended only because the signal did, since the person may still be holding on."""

    def __init__(self) -> None:
        self._at: float | None = None  # in seconds of signal
        self._stalled, self._stall_until = False, -math.inf

    def begin(self, at: float) -> None:
        """A touch was broken off at this point of the signal."""
        self._at = at

    def forget(self) -> None:
        """The person has let go."""
        self._at = None

    def silent_since(self, heard: float, *, live: bool) -> None:
        """The link has fallen silent, which is a stall if it is soon over."""
        self._stall_until = heard + (_LIVE_SILENCE_S if live else _BRIEF_SILENCE_S)

    def flowing_again(self, now: float) -> None:
        """The silence is over."""
        self._stalled = now < self._stall_until

    def stalled(self) -> None:
        """Samples have come late, so the silence was a stall however long it took."""
        self._stalled, self._stall_until = True, math.inf

    def hear(self, samples: Samples) -> None:
        """Look for a lead-off, also in samples that are stale."""
        if self._at is not None and np.isnan(samples).any():
            self.forget()

    def marked(self, contact: Contact) -> Contact:
        """The next contact, as `Resumed` if it may be the same touch."""
        at, self._at = self._at, None
        resumed = at is not None and self._stalled and contact.since - at < _RESUMED_S
        return Resumed(contact.at, contact.since) if resumed else contact
