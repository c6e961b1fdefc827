"""Live enrolment: a sensor is borrowed from its door while one person holds it."""

import asyncio
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

from pydantic import Field

from heartlatch.access.attempts import Sign
from heartlatch.access.events import Payload
from heartlatch.access.people import Person
from heartlatch.daemon.fitter import fit_apart
from heartlatch.daemon.host import Host
from heartlatch.daemon.sensor import Sensor
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.tracker import Beat, Contact, Release
from heartlatch.errors import EnrolmentError
from heartlatch.models.enrolment import ADVISED_S
from heartlatch.settings import Settings

_ENOUGH_S = 12.0  # of a 15 s touch: a shorter one is thrown away, since the next may be someone else's
_PATIENCE_S = 30.0
_REPORT_S = 0.25


class Request(Settings):
    """Whom to enrol, and for how long to record."""

    person: Person
    seconds: float = Field(ADVISED_S, ge=15, le=300)
    replace: bool = False


@dataclass(slots=True)
class Take:
    """The frames of one unbroken touch."""

    wanted: float
    frames: list[Frame] = field(default_factory=list)
    began: float | None = None
    seconds: float = 0.0
    done: bool = False

    def follow(self, signs: list[Sign], now: float) -> None:
        """Gather beats until there are enough, or the person lets go."""
        for sign in signs:
            if self.done:
                return
            if self.began is None:  # also a touch that was already going on
                self.began = sign.since if isinstance(sign, Contact) else sign.at
            self.seconds = sign.at - self.began
            if isinstance(sign, Beat) and not sign.flaw:
                self.frames.append(sign.frame)
            self.done = self.seconds >= (_ENOUGH_S if isinstance(sign, Release) else self.wanted)
            if isinstance(sign, Release):
                self.abort("released")
        if self.began is not None and not self.done:
            self.seconds = now - self.began
            self.done = self.seconds >= self.wanted

    def gap(self, now: float) -> None:
        """No frame spans a gap, so there is nothing to do."""

    def abort(self, reason: str) -> None:  # noqa: ARG002
        """Start again."""
        if not self.done:
            self.frames, self.began, self.seconds = [], None, 0.0


async def enrol_live(
    host: Host, sensor: Sensor, request: Request, actor: str
) -> AsyncGenerator[Payload, None]:
    """Yield the progress, and last the result. Closing the iterator gives the sensor back to its door."""
    if sensor.borrower:
        raise EnrolmentError(f"Someone else is being enrolled at sensor {sensor.name}. Wait for them.")
    if sensor.door:
        sensor.door.abort("enrolling")
    take = sensor.borrower = Take(request.seconds)
    deadline, advice = time.monotonic() + _PATIENCE_S, None
    try:
        while not take.done:
            flaw = sensor.tracker.flaw
            advice = (flaw and flaw.advice) if sensor.connected else f"Sensor {sensor.name} is not connected."
            if time.monotonic() > deadline + (0 if take.began is None else 2 * request.seconds):
                raise EnrolmentError(f"Nobody held the sensor for 15 s. {advice or 'Try again.'}")
            progress = {"seconds": round(take.seconds, 1), "of": take.wanted, "beats": len(take.frames)}
            yield {"progress": progress | {"contact": sensor.contact, "advice": advice}}
            await asyncio.sleep(_REPORT_S)
    finally:
        sensor.borrower = None
    enrolment, name = await fit_apart(take.frames, sensor.name), request.person.name
    await asyncio.to_thread(
        host.store.people.enrol, request.person, enrolment, actor, replace=request.replace, heard=take.frames
    )
    snapshot = await asyncio.to_thread(host.roster.refresh)
    yield {"person": name, "beats": len(enrolment.frames), "lookalikes": snapshot.gallery.lookalikes(name)}
