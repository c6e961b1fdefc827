"""Simulated sensors, which speak to the daemon exactly as real ones do."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from heartlatch.drivers.formats.signed import CHALLENGE_BYTES, CHALLENGE_LIFE_S, sign
from heartlatch.drivers.mqtt.broker import Connection, connect
from heartlatch.drivers.mqtt.settings import BrokerSettings
from heartlatch.drivers.pace import SILENCE_S
from heartlatch.drivers.recordings import Recording
from heartlatch.drivers.sensors import SensorSettings, challenge_topic
from heartlatch.ecg.signal import Samples
from heartlatch.errors import LinkError
from heartlatch.simulator.faults import Faults
from heartlatch.simulator.terminal import Terminal

BLOCK = 25  # samples in a message: as many as fit a small board's packet
POLAR_BLOCK = 73
RELEASE_S = 1.2  # enough for a flat line to count as one
_WAITED_S = 0.15  # a send that took this long was waiting for a listener, and there is nothing to catch up
CHALLENGE_WAIT_S = 10.0  # time for a daemon to start
TOPIC_SPEED = 100.0  # at most, since a broker drops the messages that its subscriber cannot keep up with


class Send(Protocol):
    """Puts bytes on a sensor's link."""

    def __call__(self, data: bytes, /, *, at_speed: bool) -> Awaitable[None]:
        """Send the bytes, marked as played `at_speed` if the link can say so."""


class SimulatedSensor:
    """Plays recordings at `rate`, `speed` times faster than life; a speed of 0 is as fast as they are taken."""

    def __init__(self, address: str, settings: SensorSettings, speed: float, send: Send) -> None:
        self.address = address  # the port or the topic to configure
        self.rate, self.speed = settings.rate, speed
        self.sees_refusals = True  # which it does not with MQTT 3.1.1
        self._codec, self._send = settings.codec(), send
        self._block = POLAR_BLOCK if settings.format == "polar" else BLOCK
        self._sent_at = math.inf

    async def play(
        self,
        recording: Recording,
        faults: Faults | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        """One person touches, and then lets go. `progress` is told the seconds of each block played."""
        await self.touch(recording, faults, progress)
        await self.release()

    async def touch(
        self,
        recording: Recording,
        faults: Faults | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        """Play a recording, at this sensor's rate and in its range, with no release after it."""
        # Resampling may take seconds, in which other sensors must go on and the broker must hear from this one.
        samples, sent = await asyncio.to_thread(as_sensed, recording, self.rate, self._codec.limits, faults)
        cuts = {*range(0, len(samples), self._block), *(np.flatnonzero(np.diff(sent)) + 1).tolist()}
        began = time.monotonic()
        for start, stop in pairwise([*sorted(cuts), len(samples)]):
            await asyncio.sleep(began + stop / self.rate / self.speed - time.monotonic() if self.speed else 0)
            data = self._encode(samples[start:stop])  # also in a dropout, so that counters run on
            due = time.monotonic()
            if sent[start]:
                await self._send(data, at_speed=self.speed != 1)
            if (waited := time.monotonic() - due) > _WAITED_S:
                began += waited
            if progress:
                progress((stop - start) / self.rate)

    async def release(self, seconds: float = RELEASE_S) -> None:
        """Report a lead off for a while, or send a flat line if the format cannot."""
        blocks = max(1, math.ceil(seconds * self.rate / self._block))
        for _ in range(blocks):
            await asyncio.sleep(self._block / self.rate / self.speed if self.speed else 0)
            await self._send(self._encode(np.full(self._block, np.nan)), at_speed=self.speed != 1)

    def _encode(self, samples: Samples) -> bytes:
        """A real sensor's clock runs on while it is silent. One that stood still would show a delay."""
        now = time.monotonic()
        if (silent_s := now - self._sent_at) > SILENCE_S:
            self._codec.pause(round(silent_s * self.rate))
        self._sent_at = now
        return self._codec.encode(samples)


def as_sensed(
    recording: Recording,
    rate: float,
    limits: tuple[int, int] | None,
    faults: Faults | None = None,
) -> tuple[Samples, NDArray[np.bool_]]:
    """Return a recording's samples at a sensor's rate and in its range, and a mask of those that it sends."""
    samples, sent = (faults or Faults()).apply(resampled(recording, rate))
    return fitted(samples, *limits) if limits else samples, sent


def resampled(recording: Recording, rate: float) -> Recording:
    """The same signal at another rate. Leads stay off where they were off."""
    if recording.rate == rate:
        return recording
    from scipy.signal import resample_poly

    ratio = Fraction(rate / recording.rate).limit_denominator(1000)
    level = np.nanmedian(recording.samples)
    samples = resample_poly(recording.samples - level, ratio.numerator, ratio.denominator, padtype="edge")
    return replace(recording, samples=np.asarray(samples + level, np.float64), rate=rate)


def fitted(samples: Samples, low: int, high: int) -> Samples:
    """Scale samples, shape (n,), into a converter's counts, unless they are such counts already."""
    known = samples[~np.isnan(samples)]
    if np.array_equal(known, known.round().clip(low, high)):
        return samples
    share = (samples - known.min()) / (np.ptp(known) or 1)
    return np.asarray(low + (high - low) * (0.1 + 0.8 * share))


def mqtt_sensor(
    topic: str, rate: float, *, broker: BrokerSettings | None = None, speed: float = 1.0, **keys: object
) -> AbstractAsyncContextManager[SimulatedSensor]:
    """A sensor that publishes to a topic, by default on this machine's broker.

    `keys` are those of a sensor's configuration, such as `format`, `path` and `key_file`.
    """
    settings = SensorSettings.parse({"mqtt": topic, "rate": rate, "trust_broker": True, **keys})
    return configured_sensor(settings, broker=broker, speed=speed)


def pty_sensor(
    rate: float, *, link: Path | None = None, speed: float = 1.0, **keys: object
) -> AbstractAsyncContextManager[SimulatedSensor]:
    """A sensor on a new pty, which waits for a reader before it sends. Leaving the block unplugs it.

    `link` gives the pty a name that stays the same from one run to the next. `keys` are those of a sensor's
    configuration, such as `format`; with a `baud`, a reader at any other gets noise.
    """
    settings = SensorSettings.parse({"serial": link or "pty", "rate": rate, **keys})
    return _on_pty(settings, link, settings.baud, speed)


def configured_sensor(
    settings: SensorSettings, *, broker: BrokerSettings | None = None, speed: float = 1.0
) -> AbstractAsyncContextManager[SimulatedSensor]:
    """The sensor that a configuration describes."""
    if settings.mqtt:
        return _on_topic(settings, settings.mqtt, broker or BrokerSettings(), speed)
    return _on_pty(settings, settings.serial, None, speed)


@asynccontextmanager
async def _on_pty(
    settings: SensorSettings, link: Path | None, baud: int | None, speed: float
) -> AsyncIterator[SimulatedSensor]:
    async with AsyncExitStack() as stack:
        terminal = Terminal(b"".join(settings.codec().start), baud)
        stack.push_async_callback(terminal.close)
        if link:
            terminal.link(link)
            stack.callback(link.unlink, missing_ok=True)
        yield SimulatedSensor(
            str(link or terminal.path), settings, speed, lambda data, **_: terminal.write(data)
        )


@asynccontextmanager
async def _on_topic(
    settings: SensorSettings, topic: str, broker: BrokerSettings, speed: float
) -> AsyncIterator[SimulatedSensor]:
    async with connect(broker) as connection:
        send: Send = partial(connection.publish, topic)
        if settings.key_file:
            signer = _Signer(
                connection, settings.key_file.secret, topic, challenges := challenge_topic(broker.prefix)
            )
            await connection.subscribe({challenges: signer.on_challenge})
            send = lambda data, **_: signer.send(data)  # noqa: E731
        sensor = SimulatedSensor(topic, settings, min(speed or TOPIC_SPEED, TOPIC_SPEED), send)
        sensor.sees_refusals = connection.has_properties
        yield sensor


class _Signer:
    """The sensor's end of a signed link. If it has no fresh challenge, it waits a while for one."""

    def __init__(self, connection: Connection, key: bytes, topic: str, challenges: str) -> None:
        self._connection, self._key, self._topic, self._challenges = connection, key, topic, challenges
        self._challenge, self._heard, self._challenged = b"", -math.inf, asyncio.Event()
        self._counters = count()

    def on_challenge(self, challenge: bytes, retained: bool) -> None:  # noqa: FBT001
        if len(challenge) == CHALLENGE_BYTES and not retained:
            self._challenge, self._heard = challenge, time.monotonic()
            self._challenged.set()

    async def send(self, payload: bytes) -> None:
        if time.monotonic() - self._heard > CHALLENGE_LIFE_S:
            self._challenged.clear()
            try:
                await asyncio.wait_for(self._challenged.wait(), CHALLENGE_WAIT_S)
            except TimeoutError:
                raise LinkError(
                    f"No challenge came on {self._challenges} in {CHALLENGE_WAIT_S:g} s, so nothing can be signed. "
                    "Start the daemon. If it runs, the broker's ACL must let it write that topic, "
                    "and let this login read it."
                ) from None
        message = sign(self._key, self._topic, self._challenge, next(self._counters), payload)
        await self._connection.publish(self._topic, message, 1)
