"""A door's latch, wired to the journal and to its outputs."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial

from heartlatch.access.events import Event, Moment
from heartlatch.access.latch import FRESH_S, PERMITS, Latch
from heartlatch.access.people import Person
from heartlatch.daemon.host import Host
from heartlatch.daemon.tasks import Tasks
from heartlatch.drivers.door.output import Output, Unlock
from heartlatch.errors import LinkError, StoreError

_ANSWER_S = 3.0  # how long "granted" or "denied" stays on show
_PRESS_S = 1.0  # presses closer than this are one
_SWITCH_S = 0.1  # a switch that changes faster is chattering, and must not flood the audit trail


class Lock:
    """Every event of a door passes through here, and none moves the lock before it is durable."""

    def __init__(
        self, latch: Latch, outputs: Mapping[str, Output], host: Host, changed: Callable[[], None]
    ) -> None:
        self.latch, self.tasks = latch, Tasks()
        self._outputs, self._host, self._changed = outputs, host, changed
        self._driven = self._closed = False
        self._driving: list[asyncio.Task[None]] = []
        self._answer, self._answered = "", -math.inf
        self._contact: bool | None = None
        self.pressed = False
        self._contact_taken = self._exit_taken = -math.inf

    @property
    def settled(self) -> bool:
        """Whether it is locked and shut, so that the passing of time changes nothing."""
        return not (self.latch.unlocked or self.latch.open or self._contact)

    def answer(self, now: Moment) -> str | None:
        """The word for whoever has just been granted or denied."""
        return self._answer if now.tick - self._answered < _ANSWER_S else None

    def report(self, events: Iterable[Event], now: Moment) -> None:
        """Put events on record, and bring the outputs in line with the latch."""
        for event in events:
            self._host.journal.record(event, partial(self._recorded, event, now.tick))
        if self._driven and not self.latch.unlocked:
            self._driven = False
            self._drive_all(None)
        self._changed()

    async def unlock(self, actor: str, asked: float) -> Event:
        """Open the door for an operator who asked at a tick, or raise."""
        now = self._host.clock.now()
        then = replace(now, tick=asked, wall=now.wall - timedelta(seconds=now.tick - asked))
        self.report([event := Event("unlock", "operator", then.wall, self.latch.door, actor=actor)], then)
        await asyncio.shield(self._host.journal.flush())
        if not self.latch.honoured(event):
            raise StoreError(
                "The door stayed locked, as the request could not be put on record in time. Check the disk."
            )
        await asyncio.gather(*self._driving, return_exceptions=True)
        if failed := [name for name in self._outputs if f"{name}_failed" in self.latch.alarms]:
            raise LinkError(
                f"The unlock did not get through the door's {' or '.join(failed)} output. See the log."
            )
        return event

    def take_over(self, old: "Lock", *, contact: bool, button: bool) -> None:
        """Go on from what the door knew before a reload, of those switches that it still has."""
        if contact:
            self._contact = self.latch.open = old.latch.open
            self.latch.alarms |= old.latch.alarms & {"forced", "held_open"}
        if button:
            self.pressed = old.pressed

    def exit_button(self, pressed: bool, *, live: bool = True) -> None:  # noqa: FBT001
        """The button's reading. Only a new press that is happening now asks for anything."""
        was_pressed, self.pressed = self.pressed, pressed
        now = self._host.clock.now()
        live = live and now.tick - self._host.standstill.earliest_arrival(now.tick) <= FRESH_S
        if live and pressed and not was_pressed and now.tick - self._exit_taken > _PRESS_S:
            self._exit_taken = now.tick
            self.report([Event("exit", "button", now.wall, self.latch.door)], now)

    def contact(self, is_open: bool) -> None:  # noqa: FBT001
        """The door contact's reading."""
        self._contact = is_open
        self.tick(self._host.clock.now())

    def tick(self, now: Moment) -> None:
        """Let time pass."""
        events = []
        if self._contact not in {None, self.latch.open} and now.tick - self._contact_taken > _SWITCH_S:
            self._contact_taken = now.tick
            events = self.latch.contact(is_open=bool(self._contact), now=now)
        self.report(events + self.latch.tick(now), now)

    async def close(self) -> None:
        """Lock for good, and let go of the devices."""
        self._closed = True
        if self._driven:
            for name, output in self._outputs.items():
                await self._drive(name, output, None)
        await self.tasks.stop()

    def _recorded(self, event: Event, issued: float, failure: StoreError | None) -> None:
        now = self._host.clock.now()
        if event.event_type in {"grant", "deny"}:
            self._answer, self._answered = "denied", now.tick
        if failure:
            if event.event_type in PERMITS:
                event = replace(event, event_type="deny", reason="audit_failed")
            for unrecorded in (event, *self.latch.alarm("audit_failed", now, str(failure))):
                self._host.journal.record_later(unrecorded)
            self.report([], now)
            return
        events = self.latch.all_clear("audit_failed", now)
        if not self._closed and self.latch.permit(event, issued, now):
            self._answer, self._answered, self._driven = "granted", now.tick, True
            self._drive_all(self._command(event, issued), event.person)
            events += self.latch.all_clear("not_opened", now)
        elif event.event_type in PERMITS:
            events += self.latch.alarm(
                "not_opened", now, f"Event {event.id} came too late, or met a lockdown.", again=True
            )
        self.report(events, now)

    def _command(self, event: Event, issued: float) -> Unlock:
        return Unlock(
            event.id,
            self.latch.door,
            self.latch.policy.unlock_seconds,
            expires=event.time + timedelta(seconds=FRESH_S),
            deadline=issued + FRESH_S,
            person=event.person.name if event.person else None,
            badge=event.person.badge if event.person else None,
        )

    def _drive_all(self, command: Unlock | None, person: Person | None = None) -> None:
        self._driving = [
            self.tasks.start(f"door {self.latch.door}: {name}", self._drive(name, output, command, person))
            for name, output in self._outputs.items()
        ]

    async def _drive(
        self, name: str, output: Output, command: Unlock | None, person: Person | None = None
    ) -> None:
        """Unlock by a command, or lock. An output's failure is an alarm, which its next unlock clears."""
        try:
            if not command:
                await output.lock()
                return
            if self._closed or time.monotonic() > command.deadline:
                raise LinkError("The command was held up, and was dropped.")  # noqa: TRY301
            receipt = await output.unlock(command)
        except LinkError as error:
            now = self._host.clock.now()
            self.report(self.latch.alarm(f"{name}_failed", now, str(error), again=bool(command)), now)
        else:
            now = self._host.clock.now()
            sent = [Event("output", receipt, now.wall, command.door, person=person)] if receipt else []
            self.report(sent + self.latch.all_clear(f"{name}_failed", now), now)
