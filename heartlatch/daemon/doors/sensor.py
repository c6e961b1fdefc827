"""A live sensor: bytes in, and what its tracker finds out to its door."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable, Sequence
from typing import Protocol, TypedDict

import numpy as np

from heartlatch.access.events import Reason, documented
from heartlatch.daemon.doors.backlog import BacklogFilter, BrokenTouch
from heartlatch.daemon.doors.drops import Drops
from heartlatch.daemon.events.publisher import Publisher
from heartlatch.daemon.tasks import Batch
from heartlatch.drivers.formats import Drop, Piece
from heartlatch.drivers.formats.signed import Challenges
from heartlatch.drivers.mqtt.broker import AtSpeed
from heartlatch.drivers.mqtt.settings import MAX_LAG_S
from heartlatch.drivers.pace import SILENCE_S
from heartlatch.drivers.rate import RateMeter
from heartlatch.drivers.sensors import SensorSettings, rate_advice
from heartlatch.drivers.serial.boards import stream
from heartlatch.drivers.serial.port import open_port
from heartlatch.ecg.signal import Samples
from heartlatch.ecg.tracker import Beat, Contact, Tracker, TrackerEvent, look_ahead

_STALL_S = 2.0  # if the daemon has stood still this long, what waits in the buffers is stale
_DRAIN_S = 0.5  # and this is how long it takes to get rid of it
_BENCH_S = 1.0  # after the lag has passed, before an MQTT sensor that gave up is heard again
_ABSENT_S = 5.0  # an MQTT sensor counts as connected for this long after a message
_REPORT_RATE_S = 9.0  # at most so often, since each change is published

type Tap = Callable[[Samples, list[TrackerEvent]], None]
"""Sees each block and what was found in it. A gap comes as one NaN, and silence as an empty block."""

log = logging.getLogger(__name__)


class Listener(Protocol):
    """A door, or an enrolment in progress. Times are in seconds of signal."""

    def follow(self, tracker_events: list[TrackerEvent], now: float) -> None:
        """Take what the tracker has found."""

    def gap(self, now: float) -> None:
        """More samples were lost than the tracker can bridge."""

    def abort(self, reason: Reason) -> None:
        """What has been heard of this touch must not be used."""


@documented
class SensorState(TypedDict):
    """A sensor's health."""

    connected: bool
    """Whether its port is open, or its topic has had a message in the last 5 s."""
    contact: bool
    """Whether somebody is touching it."""
    rate: float | None
    """The samples a second that were measured. It is null until 10 s have been heard."""
    rate_ok: bool | None
    """Whether that is within 2 % of the rate that is set."""
    dropped: int
    """How often input was thrown away."""
    lost: int
    """How many samples never came, as far as the format tells."""


class Sensor:
    """One sensor, whether it is on a port or on a topic."""

    def __init__(
        self,
        name: str,
        settings: SensorSettings,
        publisher: Publisher,
        challenges: Challenges,
        arrivals: Batch[Sensor],
    ) -> None:
        self.name, self.settings = name, settings
        self.tracker = Tracker(settings.rate)
        self.door: Listener | None = None
        self.borrower: Listener | None = None  # is heard instead of the door
        self.any_speed = True  # whether samples may come faster than life; not at a door with a replay guard
        self.backlog = BacklogFilter(settings, self._take, self._drop_backlog)
        self.taps: set[Tap] = set()
        self.connected = self.contact = False
        self.measured_rate: float | None = None
        self.dropped = Drops()
        self.lost = 0  # samples, as far as the format tells
        self.arrived: Samples | None = None  # and waits to be tracked, together with other sensors' blocks
        self.tried = asyncio.Event()  # set once the port has been opened, or has failed to open
        self._publisher, self._arrivals = publisher, arrivals
        self._decoder = settings.codec()
        self._verifier = settings.verifier(challenges, time.monotonic())
        self._ticked, self._heard, self._deaf_until = time.monotonic(), -math.inf, 0.0
        self._flowing = self._benched = False
        self._tracking = False  # whether the tracker has had samples since it was last released
        self._broken_touch = BrokenTouch()
        # Under too much load sensors give up one by one, so that the rest are served and not all fail.
        self._patience = MAX_LAG_S * random.uniform(0.85, 1)  # noqa: S311
        self._meter, self._rate_reported = RateMeter(settings.rate), -math.inf
        self._block_size = 0  # of the latest one
        self._published = 0.0
        self.publish()

    @property
    def topic(self) -> str:
        """Where its state is retained."""
        return f"{self._publisher.prefix}/sensor/{self.name}/state"

    def state(self) -> SensorState:
        """Its health."""
        rate = self.measured_rate
        return {
            "connected": self.connected,
            "contact": self.contact,
            "rate": rate,
            "rate_ok": None if rate is None else not rate_advice(rate, self.settings.rate),
            "dropped": self.dropped.total(),
            "lost": self.lost,
        }

    def publish(self) -> None:
        """Put its state on the broker, if it has changed."""
        self._published = time.monotonic()
        self._publisher.retain(self.topic, self.state())

    async def read_port(self) -> None:
        """Read the serial port until it goes away."""
        assert self.settings.serial  # noqa: S101
        try:
            async with open_port(self.settings.serial, self.settings.port_baud) as port:
                log.info("sensor %s: reading %s", self.name, self.settings.serial)
                self.connected = True
                self.publish()
                self.tried.set()
                await stream(port, self._decoder, self.settings.port_bauds, self.receive)
        finally:
            self.tried.set()
            self.connected = False
            self._fall_silent()
            if not self.backlog.pace.live:  # a test that unplugs its sensor has ended the touch
                self._broken_touch.forget()
            self.backlog.pace.forget()

    def on_message(self, payload: bytes, retained: bool) -> None:  # noqa: FBT001
        """Take a message from the sensor's topic."""
        if retained:
            self._drop(Drop("a retained message", gap=False))
        elif self._publisher.lag > self._patience:
            if not self._benched:
                self._shed()
            self._benched, self._heard = True, time.monotonic()
        elif self._benched:
            self._benched = time.monotonic() - self._heard < _BENCH_S
        elif not self._verifier:
            self.receive(payload)
        else:
            for part in self._verifier.open(payload, time.monotonic()):
                if isinstance(part, Drop):
                    self._drop(part)
                else:
                    self.receive(part)

    def receive(self, data: bytes) -> bool:
        """Take bytes from the link, and say whether they held samples."""
        now = time.monotonic()
        if not self.connected:
            self.connected = True
            self.publish()
        if now - self._ticked > _STALL_S or now < self._deaf_until:
            self._shed()
            return True
        if self._flowing and now - self._heard > SILENCE_S:
            self._fall_silent()
        if not self._flowing:
            self._broken_touch.flowing_again(now)
        self._heard, self._flowing = now, True
        if at_speed := isinstance(data, AtSpeed):
            self.backlog.pace.forget()
        # An enrolment opens no door, and a signed link bounds the delay by itself.
        any_speed = bool(at_speed or self.any_speed or self.borrower or self._verifier)
        try:
            pieces = self._decoder.decode(data)
            self.backlog.take(pieces, self._decoder.position, now, any_speed=any_speed)
        except Exception as error:  # noqa: BLE001
            self.fail(error)
            return False
        return any(not isinstance(piece, Drop) for piece in pieces)

    def catch_up(self) -> None:
        """Track the block that has arrived, if any. Call this before anything that must come after it."""
        samples, self.arrived = self.arrived, None
        if samples is None:
            return
        try:
            tracker_events, self._tracking = self.tracker.push(samples), True
            if time.monotonic() - self._heard > _STALL_S:
                self._shed()
                # With no Contact, late beats are remembered but start no attempt.
                tracker_events = [one for one in tracker_events if not isinstance(one, Contact)]
            self._pass_on(samples, tracker_events)
        except Exception as error:  # noqa: BLE001
            self.fail(error)

    def fail(self, error: Exception) -> None:
        """Meet a fault of our own: deny whoever is there, and start afresh."""
        log.error("sensor %s: unexpected failure", self.name, exc_info=error)
        self.tracker, self.contact, self.arrived = Tracker(self.tracker.rate), False, None
        if self._listener:
            self._listener.abort(Reason.ERROR)

    def tick(self, now: float) -> None:
        """Notice silence, which no arriving byte can announce."""
        if now - self._ticked > _STALL_S:
            self._deaf_until = now + _DRAIN_S
            if self._flowing:
                self._shed()
        self._ticked = now
        if self._flowing and now - self._heard > SILENCE_S:
            self._fall_silent()
        if self.settings.mqtt and self.connected and now - self._heard > _ABSENT_S:
            self.connected = False
            self.publish()
        if now - self._published > 1:
            self.publish()

    @property
    def _listener(self) -> Listener | None:
        return self.borrower or self.door

    def _take(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            if isinstance(piece, Drop):
                self._drop(piece)
            else:
                self.catch_up()
                if math.isnan(piece[-1]):  # some boards report a lead off faster than they sample
                    self._meter.pause()
                else:
                    self._measure(len(piece))
                self.arrived, self._block_size = piece, len(piece)
                self._arrivals.add(self)  # `track_together` will call `catch_up`, which tracks this block

    def _pass_on(self, samples: Samples, tracker_events: list[TrackerEvent]) -> None:
        self._broken_touch.hear(samples)
        for index, tracker_event in enumerate(tracker_events):
            if isinstance(tracker_event, Contact):
                tracker_events[index] = self._broken_touch.marked(tracker_event)
            if not isinstance(tracker_event, Beat):
                self.contact = isinstance(tracker_event, Contact)
                self.publish()
        for tap in self.taps:
            tap(samples, tracker_events)
        if self._listener:
            self._listener.follow(tracker_events, self.tracker.seconds)

    def _drop(self, drop: Drop) -> None:
        if count := self.dropped.note(drop.cause):
            log.warning("sensor %s: dropped %s (%d so far)", self.name, drop.cause, count)
        if drop.messages and self._decoder.position is not None:  # the decoder will miss them too
            return
        lost = drop.lost or drop.messages * self._block_size
        if not (lost or drop.gap):
            return
        self.catch_up()
        self.lost += lost
        for tap in self.taps if drop.gap else ():
            tap(np.full(1, np.nan), [])
        if lost and self.tracker.bridge(lost):
            self._measure(lost)
        else:
            self._meter.pause()
            self.tracker.gap()
            if self._listener:
                self._listener.gap(self.tracker.seconds)

    def _shed(self) -> None:
        """Give up on a signal that has arrived too late to act on."""
        self._give_up("samples that arrived late")
        self._decoder = self.settings.codec()

    def _drop_backlog(self, pieces: list[Piece]) -> None:
        """Give up on a signal that the sensor's link has held up. The live one that follows starts afresh."""
        self._give_up("samples that arrived late, after its link had stalled")
        if self._tracking:
            self._break_off(decide=False)
        for piece in pieces:
            if not isinstance(piece, Drop):
                self._broken_touch.hear(piece)

    def _give_up(self, cause: str) -> None:
        self.arrived = None
        self.backlog.discard()
        self._broken_touch.stalled()
        if self._listener:
            self._listener.abort(Reason.OVERLOAD)
        self._drop(Drop(cause))

    def _break_off(self, *, decide: bool) -> None:
        """End the signal here, though the person may not have let go. Its last beats may `decide` an attempt."""
        tracker_events, self._tracking = self.tracker.release(), False
        self._pass_on(np.empty(0), [one for one in tracker_events if decide or not isinstance(one, Contact)])
        if tracker_events:
            self._broken_touch.begin(self.tracker.seconds)

    def _fall_silent(self) -> None:
        self.catch_up()
        self._flowing, self._decoder = False, self.settings.codec()
        self._meter.pause()
        self.backlog.discard()
        self._broken_touch.silent_since(self._heard, live=self.backlog.pace.live and not self.any_speed)
        self._break_off(decide=True)
        self.publish()

    def _measure(self, samples: int) -> None:
        if not self._meter.count(samples, self._heard) or not (rate := self._meter.rate):
            return
        # On a topic, messages that are lost unnoticed would pass for a lower rate.
        follow = bool(self.settings.serial and self._meter.instead_of(self.tracker.rate))
        if follow or self._heard - self._rate_reported > _REPORT_RATE_S:
            was_ok = self.state()["rate_ok"]
            self.measured_rate, self._rate_reported = rate, self._heard
            if was_ok is not False and (advice := rate_advice(rate, self.settings.rate)):
                log.warning("sensor %s: %s", self.name, advice)
        if follow:
            self._follow(rate)

    def _follow(self, rate: float) -> None:
        """Go on at the true rate. The beats so far were stretched, so nothing may use them."""
        log.info("sensor %s: following its measured rate of %g Hz", self.name, rate)
        self.tracker.restart_detector(rate)
        self.backlog.rate = rate
        if self.borrower:
            self.borrower.abort(Reason.INTERRUPTED)
        elif self.door:
            self.door.gap(self.tracker.seconds)


def track_together(sensors: Sequence[Sensor]) -> None:
    """Track the blocks that have arrived at these sensors."""
    try:
        look_ahead({sensor.tracker: sensor.arrived for sensor in sensors if sensor.arrived is not None})
    except Exception:  # each now takes its block alone, so that only the one at fault fails
        log.exception("sensors: unexpected failure in a batch")
        for sensor in sensors:
            sensor.tracker.restart_detector()
    for sensor in sensors:
        sensor.catch_up()
