"""Running a door: giving it its inputs, and carrying out its actions.

The runner itself only drops stale inputs and late unlocks, and denies while its sensor is lent out.
"""

import asyncio
import logging
import time
from collections.abc import Coroutine, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from heartlatch.access import messages
from heartlatch.access.attempts import LIMIT_S
from heartlatch.access.door import Door
from heartlatch.access.events import Alarm, Event, Payload, Reason
from heartlatch.access.latch import FRESH_S, failure_of
from heartlatch.access.lockout import Lockouts, Subject
from heartlatch.access.rules import Rules
from heartlatch.access.words import alarm_label
from heartlatch.daemon.clock import Clock
from heartlatch.daemon.config import DoorSettings
from heartlatch.daemon.doors.denials import Denials
from heartlatch.daemon.doors.learning import Learner
from heartlatch.daemon.doors.matching import BatchedMatcher
from heartlatch.daemon.doors.replay_history import ReplayHistory
from heartlatch.daemon.doors.replay_memory import SavedTraces
from heartlatch.daemon.doors.sensor import Sensor
from heartlatch.daemon.events.journal import Journal
from heartlatch.daemon.events.publisher import Publisher
from heartlatch.daemon.rules import RulesFollower
from heartlatch.daemon.tasks import Tasks, abandonable
from heartlatch.drivers.door.output import Output, locks, recipients, require_lock
from heartlatch.drivers.formats.signed import Challenges
from heartlatch.drivers.mqtt.broker import Handler
from heartlatch.ecg.tracker import TrackerEvent
from heartlatch.errors import LinkError, StoreError
from heartlatch.models.matcher import MatchRequest, Question, Verdict
from heartlatch.store.holds import Holds
from heartlatch.store.notes import LOCKOUTS

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class DoorServices:
    """What carries out the actions of all the doors of one daemon."""

    clock: Clock
    rules: RulesFollower
    lockouts: Lockouts
    matcher: BatchedMatcher
    history: ReplayHistory
    journal: Journal
    publisher: Publisher
    learner: Learner
    denials: Denials
    holds: Holds
    challenges: Challenges


class DoorRunner:
    """Joins one door to its sensor, its outputs and the daemon's services."""

    def __init__(
        self,
        name: str,
        settings: DoorSettings,
        sensor: Sensor,
        outputs: Mapping[str, Output],
        services: DoorServices,
    ) -> None:
        self.name, self.settings, self.sensor = name, settings, sensor
        self.door, self.tasks = Door(name, settings, services.lockouts), Tasks()
        self.topic = f"{services.publisher.prefix}/door/{name}/state"
        self.signed_topics: dict[str, Handler] = {}  # of its wireless devices
        self.prompt = messages.Prompt.BADGE  # as it was last shown
        self._outputs, self._services = outputs, services
        self._segmenter = services.history.listen(sensor, settings.loosest_rate)
        self._fetched: dict[str, asyncio.Future[SavedTraces]] = {}  # for the present attempt, by person
        self._recording: set[asyncio.Task[None]] = set()
        self._driving: dict[str, asyncio.Task[None]] = {}  # the latest command, at each output
        self._ticked_with: Rules | None = None
        self._stopped = False
        self._new_badges: list[asyncio.Future[str]] = []  # for operators who are waiting for one
        sensor.door = self

    # Inputs

    def tell(self, message: messages.Input) -> list[messages.Action]:
        """Give the door one input, and carry out its actions. A failure denies at this door, and at no other."""
        services, door = self._services, self.door
        if self._stopped and not isinstance(message, messages.Recorded | messages.OutputResult):
            return []
        try:
            actions = door.handle(message, services.clock.now(), services.rules.now())
        except Exception:
            log.exception("door %s: unexpected failure", self.name)
            if not door.latch.unlocked:  # in case a `Relock` was among the actions that are lost
                self._carry_out(messages.Relock())
            return [] if isinstance(message, messages.Abort) else self.tell(messages.Abort(Reason.ERROR))
        self._segmenter.attempt_start, self._segmenter.judging = door.attempt_start, door.busy
        for action in actions:
            try:
                self._carry_out(action)
            except Exception:  # an answer that never comes denies, and the other actions must still be done
                log.exception("door %s: unexpected failure", self.name)
        if not door.busy:
            self._fetched.clear()  # which would be out of date by the next attempt
        return actions

    def follow(self, tracker_events: list[TrackerEvent], now: float) -> None:
        """Take what the sensor's tracker has found up to this second of its signal."""
        for tracker_event in tracker_events:
            self.tell(tracker_event)
        if self.door.attempts.overdue(now):
            self.tell(messages.SignalTime(now))

    def gap(self, now: float) -> None:
        """Samples were lost."""
        self.tell(messages.Gap(now))

    def abort(self, reason: Reason) -> None:
        """Deny the open attempt, whatever it has shown so far."""
        self.tell(messages.Abort(reason))

    def badge(self, text: str, *, keypad: bool = False) -> None:
        """Someone has shown a badge, or keyed in a number. From a reader with a `keypad`, that may be their PIN."""
        if self._may_be_stale():
            log.warning(
                "door %s: dropped a badge that may have waited while the daemon stood still", self.name
            )
            return
        services = self._services
        if self._new_badges and self.door.is_new_badge(text, services.clock.now(), services.rules.now()):
            for waiting in self._new_badges:
                if not waiting.done():
                    waiting.set_result(text.strip())
        self.sensor.catch_up()
        self.tell(messages.Badge(text, self.sensor.tracker.seconds, self.sensor.contact, keypad))
        if self.sensor.borrower:
            self.abort(Reason.ENROLLING)

    def pin(self, text: str) -> None:
        """Someone has keyed in a PIN."""
        if not self._may_be_stale():
            self.tell(messages.Pin(text))

    async def next_new_badge(self) -> str:
        """Wait until a badge is shown that nobody has. The door denies it as usual."""
        self._new_badges.append(waiting := asyncio.Future[str]())
        try:
            return await waiting
        finally:
            self._new_badges.remove(waiting)

    def clear_lockout(self) -> None:
        """End the lockout of touches without a badge."""
        self.tell(messages.ClearLockout())
        self._save_lockouts()

    def exit_button(self, pressed: bool, *, live: bool = True) -> None:  # noqa: FBT001
        """Take the exit button's reading."""
        self.tell(messages.ExitButton(pressed, live and not self._may_be_stale()))

    def contact(self, *, is_open: bool) -> None:
        """Take the door contact's reading."""
        self.tell(messages.DoorContact(is_open))

    def tick(self, now: float, rules: Rules) -> None:
        """Let time pass. Mostly nothing is due, and then that costs little."""
        if rules is not self._ticked_with or now >= self.door.due:
            self._ticked_with = rules
            self.tell(messages.Tick())

    async def unlock(self, actor: str, asked: float) -> Event:
        """Open the door for an operator who asked at a tick, or raise."""
        self.require_lock()
        actions = self.tell(messages.OperatorUnlock(actor, asked))
        events = [action.event for action in actions if isinstance(action, messages.Record)]
        await self._finish_recording()
        if not (events and self.door.latch.honoured(events[0])):
            raise StoreError(
                "The door stayed locked, as the request could not be put on record in time. Check the disk."
            )
        await self.confirm_unlock()
        return events[0]

    def require_lock(self) -> None:
        """Raise if none of the outputs could open the door for an operator."""
        require_lock(self.name, self._outputs)

    async def confirm_unlock(self) -> None:
        """Wait for the outputs to carry out the latest command, and raise if one has failed."""
        self.require_lock()
        await self._finish_driving()
        if failed := self._failed(locks(self._outputs)):
            causes = ", ".join(alarm_label(failure_of(name)) for name in failed)
            raise LinkError(f"The unlock did not get through: {causes}. Have the door's lock checked.")

    def stop(self) -> None:
        """Deny whoever is waiting, lock the door, and take no more input."""
        if self.door.latch.unlocked:  # an unlock that is on its way is withdrawn, but a relock must arrive
            for task in self._driving.values():
                task.cancel()
        self.abort(Reason.STOPPING)
        self.sensor.door, self._stopped = None, True

    async def close(self) -> None:
        """After `stop`, wait for the lock and the last events, and let go of the door's devices."""
        await self._finish_driving()
        await self._finish_recording()
        await self.tasks.stop()

    def state(self) -> messages.DoorState:
        """What an LED, a display or a dashboard should show."""
        return self.door.state(self._services.clock.now(), self._services.rules.now())

    def summary(self) -> Payload:
        """The state, with what else an operator needs to know of the door."""
        services = self._services
        return {
            "door": self.name,
            "mode": self.settings.mode,
            "sensor": self.sensor.name,
            "admits": services.rules.now().current and Alarm.AUDIT_FAILED not in self.door.latch.alarms,
            "locked_out": services.lockouts.remaining(Subject("door", self.name), services.clock.now()) > 0,
            "failed_outputs": self._failed(self._outputs),
            "alarm_labels": [*map(alarm_label, sorted(self.door.latch.alarms))],
            **self.state(),
        }

    def question(self, person_id: str) -> Question:
        """What this door would ask the matcher now, if this person came to it."""
        claim = None if self.settings.mode == "identify" else person_id
        return self._services.rules.now().question(self.settings, self._services.clock.now(), claim)

    def progress(self) -> dict[str, float] | None:
        """How far the open attempt has come, if there is one."""
        seconds, beats = self.door.attempts.progress(self.sensor.tracker.seconds)
        return (
            {"seconds": round(seconds, 1), "of": LIMIT_S, "beats": beats} if self.door.attempts.open else None
        )

    # Actions, in the order in which a grant needs them

    def _carry_out(self, action: messages.Action) -> None:  # noqa: C901
        services = self._services
        match action:
            case messages.PrefetchHistory(person_id):
                self._fetched[person_id] = services.history.fetch(person_id)
            case MatchRequest():
                self._start(self._match(action, services.matcher.judge(action)))
            case messages.HistoryRequest():
                self._request_history(action)
            case messages.CreditFrames(person_id, frames, fresh):
                self._segmenter.credit(person_id, frames, fresh=fresh)
            case messages.Decided(event, decision):
                services.denials.keep(event, decision)
                self._save_lockouts()
            case messages.Record():
                task = self._start(self._record(action, services.journal.record(action.event)))
                self._recording.add(task)
                task.add_done_callback(self._recording.discard)
            case messages.RecordLater(event):
                services.journal.record_later(event)
            case messages.Unlock() | messages.Relock():
                for name in recipients(self._outputs, action):
                    self._driving[name] = self._start(self._drive(name, action))
            case messages.RequestHold(until):
                self._start(self._hold(until))
            case messages.Show(state):
                self.prompt = state["prompt"]
                services.publisher.retain(self.topic, state)
            case messages.Learn(person_id, frames):
                services.learner.offer(person_id, frames, self.sensor.name)

    def _save_lockouts(self) -> None:
        services = self._services
        services.journal.note(LOCKOUTS, lambda: services.lockouts.saved(services.clock.now()))

    async def _hold(self, until: datetime) -> None:
        try:
            await abandonable(
                self._services.holds.start_scheduled, self.name, until, self._services.clock.now().wall
            )
        except StoreError as error:
            log.warning(
                "door %s: it is not held open, since that cannot be put on record: %s", self.name, error
            )

    async def _match(self, request: MatchRequest, verdict: asyncio.Future[Verdict | None]) -> None:
        try:
            result = messages.MatchResult(request, await verdict)
        except Exception:
            log.exception("door %s: unexpected failure of the matcher", self.name)
            result = messages.MatchResult(request, None, failed=True)
        self.tell(result)

    def _request_history(self, request: messages.HistoryRequest) -> None:
        history = self._services.history

        def answer(saved: SavedTraces) -> None:
            self.tell(messages.HistoryResult(request, history.seen(saved, self._segmenter, request.frames)))

        async def answer_later() -> None:
            answer(await asyncio.shield(fetching))

        if request.person_id not in self._fetched:
            self._fetched[request.person_id] = history.fetch(request.person_id)
        fetching = self._fetched[request.person_id]
        if fetching.done():  # as after a badge, and then no turn of the event loop is lost
            answer(fetching.result())
        else:
            self._start(answer_later())

    async def _record(self, record: messages.Record, commit: asyncio.Future[StoreError | None]) -> None:
        failure = await commit
        self.tell(messages.Recorded(record, str(failure) if failure else None))

    async def _drive(self, name: str, command: messages.Unlock | messages.Relock) -> None:
        output, receipt, failure = self._outputs[name], None, None
        try:
            if isinstance(command, messages.Relock):
                await output.lock()
            elif self._stopped or time.monotonic() > command.deadline:
                failure = "The command was held up, and was dropped."
            else:
                receipt = await output.unlock(command)
        except LinkError as error:
            failure = str(error)
        self.tell(messages.OutputResult(name, command, receipt, failure))

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        return self.tasks.start(f"door {self.name}", work)

    async def _finish_recording(self) -> None:
        while waiting := {task for task in self._recording if not task.done()}:
            await asyncio.shield(self._services.journal.flush())
            await asyncio.wait(waiting)

    async def _finish_driving(self) -> None:
        if self._driving:
            await asyncio.wait(self._driving.values())

    def _failed(self, outputs: Iterable[str]) -> list[str]:
        return [name for name in outputs if failure_of(name) in self.door.latch.alarms]

    def _may_be_stale(self) -> bool:
        """Whether input that is read now may have waited too long in a port while the daemon stood still."""
        now = time.monotonic()
        return now - self._services.clock.standstill.earliest_arrival(now) > FRESH_S
