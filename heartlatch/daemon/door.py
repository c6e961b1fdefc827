"""A running door: its attempts, rules and latch, wired to the journal and to its outputs."""

from collections.abc import Awaitable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from heartlatch.access.admission import Admission
from heartlatch.access.attempts import LIMIT_S, Attempts, Decision, Sign
from heartlatch.access.events import Event, Moment
from heartlatch.access.latch import FRESH_S, PERMITS, Latch
from heartlatch.access.people import badge_number
from heartlatch.access.rules import Calendar
from heartlatch.daemon.config import DoorSettings
from heartlatch.daemon.host import Host
from heartlatch.daemon.sensor import Sensor
from heartlatch.daemon.tasks import Tasks
from heartlatch.drivers.outputs import Output, Unlock
from heartlatch.ecg.frames import Frame
from heartlatch.errors import LinkError, StoreError
from heartlatch.models.matcher import Verdict

_ANSWER_S = 3.0  # how long "granted" or "denied" stays on show
_REPEAT_S = 2.0  # a badge or a button within this time is an echo of the last
_BADGE_GAP_S = 0.1  # no two people present badges faster


class Door:
    """Everything here runs on the event loop, and waits for nothing."""

    def __init__(
        self, name: str, settings: DoorSettings, calendar: Calendar, sensor: Sensor, host: Host
    ) -> None:
        self.name, self.settings, self.sensor = name, settings, sensor
        self.outputs: Mapping[str, Output] = {}
        self.tasks = Tasks()
        self.admission = Admission(name, settings, calendar, host.lockouts)
        self.latch = Latch(name, settings)
        self._host = host
        self._attempts = Attempts(self._judge)
        self._attempt_ends = 0.0
        self._answer, self._answered = "", -_ANSWER_S
        self._last_badge: tuple[str | None, float] = None, -_REPEAT_S
        self._driven = False
        sensor.door = self
        self.tick(host.clock.now())

    @property
    def topic(self) -> str:
        """Where its state is retained."""
        return f"{self._host.publisher.prefix}/door/{self.name}/state"

    def state(self, now: Moment) -> dict[str, object]:
        """What an LED, a display or a dashboard should show."""
        if self._attempts.open and self.admission.question:
            prompt = "hold_still"
        elif now.tick - self._answered < _ANSWER_S and not self.admission.claim:
            prompt = self._answer
        else:
            prompt = self.admission.barrier(now) or ("touch" if self.admission.question else "badge")
        return {
            "prompt": prompt,
            "lock": "unlocked" if self.latch.unlocked else "locked",
            "open": self.latch.open,
            "lockdown": self.latch.lockdown,
            "alarms": sorted(self.latch.alarms),
        }

    def follow(self, signs: list[Sign], now: float) -> None:
        """Take what the sensor's tracker has found."""
        was_open = self._attempts.open
        for sign in signs:  # one at a time, so that each attempt meets the lockout that the last has caused
            self._decided(self._attempts.follow([sign], sign.at))
        if self._attempts.open:
            self._decided(self._attempts.follow([], now))
            if not was_open:
                self._begin()

    def gap(self, now: float) -> None:
        """Samples were lost."""
        self._attempts.gap(now)

    def abort(self, reason: str) -> None:
        """Deny the open attempt, whatever it has shown so far."""
        self._decided(self._attempts.conclude(self.sensor.tracker.seconds, Verdict(reason)))
        self._attempts = Attempts(self._judge)

    def badge(self, text: str) -> None:
        """Someone has shown a badge, or keyed in its number."""
        now, snapshot = self._host.clock.now(), self._host.snapshot
        try:
            number = badge_number(text)
        except ValueError:
            number = None
        last, shown = self._last_badge
        holder = snapshot.badges.get(number) if snapshot and number else None
        if now.tick - shown < (_REPEAT_S if number == last else _BADGE_GAP_S):
            return
        if holder and holder.name == self.admission.claim:
            return
        self._last_badge = number, now.tick
        if self.admission.claim:
            self._end_claim(Verdict("poor_signal", detail="Another badge was shown."))
        if denial := self.admission.badge(holder, now):
            self._report([denial], now)
        else:
            self._attempts.restart(self.sensor.tracker.seconds, touching=self.sensor.contact)
            self._begin()

    def request(self, event_type: str, reason: str, actor: str | None = None) -> Event:
        """Ask for the door to be opened without a heartbeat: by its exit button, or by an operator."""
        now = self._host.clock.now()
        event = Event(event_type, reason, now.wall, self.name, actor=actor)
        self._report([event], now)
        return event

    def contact(self, is_open: bool) -> None:  # noqa: FBT001
        """The door contact's reading."""
        now = self._host.clock.now()
        self._report(self.latch.contact(is_open=is_open, now=now), now)

    def tick(self, now: Moment) -> None:
        """Let time pass, and take up a lockdown."""
        lockdown = not self._host.roster.snapshot.lockdowns.isdisjoint(("*", self.name))
        if lockdown != self.latch.lockdown:
            self.admission.lockdown = lockdown
            self.latch.lock_down(on=lockdown, now=now)
        if self._attempts.open and now.tick > self._attempt_ends:  # the samples are only trickling in
            self.abort("timeout")
        if self.admission.claim and now.tick > self.admission.claim_ends:
            self._end_claim(Verdict("poor_signal", detail="The badge's time ran out."), untouched="timeout")
        self._report(self.latch.tick(now), now)

    async def close(self) -> None:
        """Deny whoever is waiting, and leave the door locked."""
        self.abort("stopping")
        self.outputs, outputs = {}, self.outputs
        for name, output in outputs.items():
            await self._drive(name, output.lock())
        await self.tasks.stop()
        self.sensor.door = None

    def _begin(self) -> None:
        now = self._host.clock.now()
        self._attempt_ends = now.tick + LIMIT_S + 1
        self._report([], now)

    def _end_claim(self, verdict: Verdict, untouched: str = "interrupted") -> None:
        decisions = self._attempts.conclude(self.sensor.tracker.seconds, verdict)
        self._decided(decisions or [Decision(Verdict(untouched))])

    def _judge(self, frames: Sequence[Frame], *, final: bool) -> Verdict | None:
        if barrier := self.admission.barrier(self._host.clock.now(), self.admission.claim):
            return Verdict(barrier)
        if not (question := self.admission.question):
            return Verdict("no_badge") if final else None
        if not (snapshot := self._host.snapshot):
            return Verdict("store_error")
        return snapshot.gallery.judge(frames, question, final=final)

    def _decided(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            now = self._host.clock.now()
            person = self._host.roster.snapshot.people.get(decision.verdict.person or "")
            event = self.admission.decide(decision, person, now)
            self._host.save_lockouts()
            self._report([event], now)

    def _report(self, events: Iterable[Event], now: Moment) -> None:
        """Put events on record, and bring the outputs and the retained state in line with the latch."""
        for event in events:
            self._host.journal.record(event, partial(self._recorded, event, now.tick))
        if self._driven and not self.latch.unlocked:
            self._driven = False
            for name, output in self.outputs.items():
                self.tasks.start(f"door {self.name}: {name}", self._drive(name, output.lock()))
        self._host.publisher.retain(self.topic, self.state(now))

    def _recorded(self, event: Event, issued: float, failure: StoreError | None) -> None:
        now = self._host.clock.now()
        if event.event_type in {"grant", "deny"}:
            self._answer, self._answered = "denied", now.tick
        if failure:
            if event.event_type in PERMITS:
                event = replace(event, event_type="deny", reason="audit_failed")
            for unrecorded in (event, *self.latch.alarm("audit_failed", now, str(failure))):
                self._host.journal.owe(unrecorded)
            self._report([], now)
            return
        events = self.latch.all_clear("audit_failed", now)
        if self.latch.permit(event, issued, now):
            self._answer, self._answered = "granted", now.tick
            self._unlock(event, issued)
            events += self.latch.all_clear("not_opened", now)
        elif event.event_type in PERMITS:
            events += self.latch.alarm(
                "not_opened", now, f"Event {event.id} came too late, or met a lockdown."
            )
        self._report(events, now)

    def _unlock(self, event: Event, issued: float) -> None:
        person = self._host.roster.snapshot.people.get(event.person or "")
        badge = person.badge if person else None
        expires, seconds = event.time + timedelta(seconds=FRESH_S), self.settings.unlock_seconds
        command = Unlock(event.id, self.name, seconds, expires, issued + FRESH_S, event.person, badge)
        self._driven = True
        for name, output in self.outputs.items():
            self.tasks.start(
                f"door {self.name}: {name}", self._drive(name, output.unlock(command), proves=True)
            )

    async def _drive(self, name: str, work: Awaitable[None], *, proves: bool = False) -> None:
        alarm = f"{name}_failed"
        try:
            await work
        except LinkError as error:
            now = self._host.clock.now()
            self._report(self.latch.alarm(alarm, now, str(error)), now)
        else:
            now = self._host.clock.now()
            self._report(self.latch.all_clear(alarm, now) if proves else [], now)
