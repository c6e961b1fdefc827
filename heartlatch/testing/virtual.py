"""A site in this process, on a virtual clock. It runs the daemon's own doors, matcher, store and replay guard.

It is a second runner of `access.door.Door`, beside the daemon's, and answers each action at once.
"""

import json
import math
import secrets
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from os import PathLike

import numpy as np

from heartlatch.access import messages
from heartlatch.access.attempts import LIMIT_S
from heartlatch.access.door import Door
from heartlatch.access.events import Moment
from heartlatch.access.lockout import Lockouts
from heartlatch.access.playback import TrackedRecording, track_recording, track_recordings
from heartlatch.access.rules import Rules
from heartlatch.daemon.doors.learning import LEARN_EVERY, vouchers_for
from heartlatch.daemon.doors.replay_memory import ReplayMemory, SavedTraces
from heartlatch.drivers.door.osdp import CREDENTIAL_SENT, OsdpOutput
from heartlatch.drivers.door.output import recipients, require_lock
from heartlatch.drivers.door.relays import Relay
from heartlatch.drivers.door.wireless import WirelessDevice
from heartlatch.drivers.recordings import Recording
from heartlatch.ecg.tracker import Beat, Contact, TrackerEvent
from heartlatch.errors import ConfigError, EnrolmentError, LinkError, NoSuchPersonError
from heartlatch.models.enrolment import enrol
from heartlatch.models.matcher import MatchRequest
from heartlatch.store.database import Database, memory_engine
from heartlatch.store.records import Records, found, identify
from heartlatch.store.roster import Roster
from heartlatch.store.vault import KEY_BYTES, Vault
from heartlatch.testing.site import ACTOR, DoorUnderTest, SiteUnderTest
from heartlatch.testing.steps import Step

ACTION_S = 0.2  # that a badge, a button or a door's movement takes; the daemon's clock ticks as often
_INSTANT_S = 0.001  # past a deadline, by which it has surely passed
_UNSAVED = 32  # touches that are saved together, which is quicker; the guard knows the unsaved ones too


class VirtualSite(SiteUnderTest):
    """It starts `at` a time, by default the present one, and its clock moves only as the test says."""

    doors: dict[str, VirtualDoor]

    def __init__(self, config: str | PathLike[str], at: datetime | str | None = None) -> None:
        super().__init__(config)
        self.tick, self._start = 0.0, self.moment_of(at or datetime.now(UTC))
        self._set = False  # whether `go_to` has chosen the start
        database = Database(memory_engine(), Vault(secrets.token_bytes(KEY_BYTES)), "in memory")
        self._stack.callback(database.engine.dispose)
        found(database, ACTOR)
        self._records = Records(database, identify(database))
        self.roster = Roster(self._records, self.config.matcher.build(), caching=False)
        self.rules: Rules = self.roster.snapshot.rules(self.config.calendar)
        self.lockouts, self.memory = Lockouts(), ReplayMemory(self._records, self.roster, lambda: self.tick)
        self.due: dict[VirtualDoor, float] = {}  # the tick at which each busy door must be woken
        self._saved: dict[str, SavedTraces] = {}  # by person
        self._offers: list[tuple[messages.Learn, str]] = []  # each with its sensor
        self._holds: list[tuple[str, datetime]] = []
        self._prepared: dict[Recording, TrackedRecording] = {}
        self.doors = {name: VirtualDoor(self, name) for name in self.config.doors}

    @property
    def now(self) -> datetime:
        """The site's local time."""
        return self.moment.wall.astimezone(self.config.timezone)

    @property
    def moment(self) -> Moment:
        """The time as a door takes it."""
        return Moment(self.tick, self._start + timedelta(seconds=self.tick))

    def go_to(self, when: datetime | str) -> Step:
        """Let time pass until a moment. Its first use may also set the clock back, if no time has passed."""
        target = self.moment_of(when)
        if not (self.tick or self._set):
            self._start, self._set = target, True
            for step in self.steps:
                step.began = self.now
            self._enrolled = dict.fromkeys(self._enrolled, self.now)
        if (seconds := (target - self.moment.wall).total_seconds()) < 0:
            raise ConfigError(f"Time cannot go back to {when}. It is {self.now:%Y-%m-%d %H:%M:%S %Z} by now.")
        step = self.begin(f"wait until {target.astimezone(self.config.timezone):%a %Y-%m-%d %H:%M:%S %Z}")
        self.pass_time(seconds)
        return step

    def pass_time(self, seconds: float, enough: Callable[[], bool] = lambda: False) -> None:
        """Wake each door whenever it has something to do, for this long or until it is `enough`."""
        end = self.tick + seconds
        while not enough():
            self._start_holds()
            door = min(self.due, key=self.due.__getitem__, default=None)
            if door is None or self.due[door] > end:
                self.tick = end
                return
            self.tick = max(self.tick, self.due[door])
            door.wake()
            self._learn()

    def eventually(self, condition: Callable[[], bool]) -> bool:
        """Whether a condition holds. Nothing is ever on its way here."""
        return condition()

    def prepare(self, signals: Sequence[Recording]) -> None:
        """Track these signals together."""
        unique = list(dict.fromkeys(signals))
        tracked = track_recordings([(signal.samples, signal.rate) for signal in unique])
        self._prepared = dict(zip(unique, tracked, strict=True))

    def tracked(self, signal: Recording) -> Sequence[TrackerEvent]:
        """Return what a tracker finds in a signal."""
        return (self._prepared.get(signal) or _tracked(signal)).tracker_events

    def saved_traces(self, person_id: str) -> SavedTraces:
        """Return what the store remembers of a person's heart."""
        if person_id not in self._saved:
            saved = self._saved[person_id] = SavedTraces(self.memory.hearts_of(person_id))
            saved.take(self.memory.read(saved.people))
        return self._saved[person_id]

    def offer(self, touch: messages.Learn, sensor: str) -> None:
        """Take a touch to learn from, once its door has dealt with the present input."""
        if self.moment.wall - self._enrolled[touch.person_id] >= LEARN_EVERY:
            self._offers.append((touch, sensor))

    def request_hold(self, door: str, until: datetime) -> None:
        """Take a door's scheduled hold, to start once that door has dealt with the present input."""
        self._holds.append((door, until))

    def save_touches(self, *, all_of_them: bool = False) -> None:
        """Move the touches that have ended into the store, if there are enough of them."""
        if all_of_them or self.memory.backlog >= _UNSAVED:
            ready, snapshot = self.memory.ready(stopping=False), self.roster.snapshot
            self.memory.write(ready, snapshot)
            self.memory.written(ready, snapshot.people)
            self._saved.clear()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        self.save_touches(all_of_them=True)
        yield
        self.rules = self.roster.refresh().rules(self.config.calendar)
        self.save_touches(all_of_them=True)
        for door in self.doors.values():
            door.tell(messages.Tick())

    def _start_holds(self) -> None:
        while self._holds:
            with self._changing():
                self._records.holds.start_scheduled(*self._holds.pop(0), self.now)

    def _learn(self) -> None:
        people = self._records.own_people
        while self._offers:
            touch, sensor = self._offers.pop(0)
            person_id, frames = touch.person_id, touch.frames
            with suppress(EnrolmentError, NoSuchPersonError):
                if vouchers := vouchers_for(people, self.roster.matcher, person_id, frames):
                    with self._changing():
                        people.adapt(person_id, enrol(frames, sensor, adapted=True), ACTOR, vouchers)
                    self._enrolled[person_id] = self.now


class VirtualDoor(DoorUnderTest):
    """Its sensor's signal counts in the site's ticks."""

    _site: VirtualSite

    def __init__(self, site: VirtualSite, name: str) -> None:
        super().__init__(site, name)
        self._door, self._segmenter = Door(name, self.settings, site.lockouts), site.memory.segmenter()
        site.memory.allow_for(self.settings.loosest_rate)
        has_topic = site.config.mqtt and self.settings.mqtt_unlock
        self._outputs: dict[str, object] = {
            **({"mqtt": None} if has_topic else {}),
            **self.settings.wireless_locks,
            **self.settings.named_outputs,
        }
        self.pulses = {output: [] for output in self._outputs}
        self._signal: Recording | None = None  # that is being played
        self._began, self._heard, self._touching = 0.0, 0, False
        self._coming: deque[TrackerEvent] = deque()
        self.tell(messages.DoorContact(is_open=False) if self.settings.has("contact") else messages.Tick())

    def tell(self, message: messages.Input) -> None:
        """Give the door an input and then the answers to its actions, and note when it must next be woken."""
        site, door, inputs = self._site, self._door, deque([message])
        while inputs:
            actions = door.handle(inputs.popleft(), site.moment, site.rules)
            self._segmenter.attempt_start, self._segmenter.judging = door.attempt_start, door.busy
            for action in actions:
                inputs += self._carry_out(action)
        deadline = min(door.due, door.attempt_start + LIMIT_S if door.attempts.open else math.inf)
        deadline = deadline + _INSTANT_S if deadline >= site.tick else site.tick + ACTION_S
        site.due[self] = min(deadline, self._coming[0].at if self._coming else math.inf)
        if site.due[self] == math.inf:
            del site.due[self]

    def wake(self) -> None:
        """Take what the sensor has found by now, and let the door's time pass."""
        now = self._site.tick
        while self._coming and self._coming[0].at <= now:
            self._hear(self._coming.popleft())
        if self._door.attempts.overdue(now):
            self.tell(messages.SignalTime(now))
        if now >= self._door.due or self._site.due.get(self, math.inf) <= now:
            self.tell(messages.Tick())

    def _hear(self, event: TrackerEvent) -> None:
        self._heard += 1
        if not isinstance(event, Beat):
            self._touching = isinstance(event, Contact)
        self._segmenter(np.empty(0), [event])
        self.tell(event)

    def _carry_out(self, action: messages.Action) -> list[messages.Input]:
        """Do what the door asks, and return the answers."""
        site = self._site
        match action:
            case MatchRequest():
                return [messages.MatchResult(action, site.roster.snapshot.gallery.judge_each([action])[0])]
            case messages.HistoryRequest(person_id, frames):
                seen = site.memory.seen(site.saved_traces(person_id), self._segmenter, frames)
                return [messages.HistoryResult(action, seen)]
            case messages.CreditFrames(person_id, frames, fresh):
                self._segmenter.credit(person_id, frames, fresh=fresh)
            case messages.Record(event):
                self._note_event(json.loads(json.dumps(event.payload())))
                return [messages.Recorded(action)]
            case messages.Unlock():
                return [self._pulse(output, action) for output in recipients(self._outputs, action)]
            case messages.Relock():
                self._end_pulses()
            case messages.RequestHold(until):
                site.request_hold(self.name, until)
            case messages.Show(state):
                self._note_state(state)
            case messages.Learn():
                site.offer(action, self.settings.sensor)
        return []

    def _pulse(self, name: str, command: messages.Unlock) -> messages.OutputResult:
        """Every output works, but a panel takes only a badge number that fits its format."""
        receipt = None
        if isinstance(output := self._outputs[name], OsdpOutput):
            try:
                output.credential(command)
            except LinkError as error:
                return messages.OutputResult(name, command, failure=str(error))
            receipt = CREDENTIAL_SENT
        last, now = next(reversed(self.pulses[name]), None), self._site.now.timestamp()
        if (
            command.holding and last and now < last.start.timestamp() + last.seconds
        ):  # a hold is one long pulse
            last.seconds = round(now + command.seconds - last.start.timestamp(), 2)
        else:
            self._note_pulse(name, command.seconds)
        return messages.OutputResult(name, command, receipt)

    def _end_pulses(self) -> None:
        """A relay opens when the door locks, perhaps early. The other outputs leave the timing to the lock."""
        for name, output in self._outputs.items():
            if isinstance(output, Relay | WirelessDevice) and (pulse := self.pulses[name][-1]):
                lasted = self._site.now.timestamp() - pulse.start.timestamp()
                pulse.seconds = min(pulse.seconds, round(lasted, 2))

    def _act(self, message: messages.Input) -> None:
        self.tell(message)
        self._site.pass_time(ACTION_S)

    def _show_badge(self, text: str) -> None:
        self._act(messages.Badge(text, self._site.tick, self._touching))

    def _start_touch(self, signal: Recording, *, real_time: bool) -> None:  # noqa: ARG002
        self._signal, self._began, self._heard = signal, self._site.tick, 0
        self._coming = deque(_shifted(event, self._began) for event in self._site.tracked(signal))
        self.tell(messages.Tick())

    def _finish_touch(self, enough: Callable[[], bool]) -> None:
        if self._signal:
            self._site.pass_time(self._signal.seconds + _INSTANT_S, enough)

    def _release(self) -> None:
        """A signal that is cut short is tracked again up to here, since its last beats depend on its end."""
        if self._signal and self._coming:
            events = self._site.tracked(self._signal.excerpt(0, self._site.tick - self._began))[self._heard :]
            self._coming.clear()
            for event in events:
                self._hear(_shifted(event, self._began))
            self._site.pass_time(ACTION_S)
        self._signal = None
        self._site.save_touches()

    def _await_answer(self, answered: Callable[[], bool]) -> None:
        self._site.pass_time(self.settings.badge_seconds + ACTION_S, answered)

    def _key_in(self, pin: str) -> None:
        self._act(messages.Pin(pin))

    def _set_emergency(self, *, active: bool) -> None:
        self._act(messages.Emergency(active))

    def _press_exit(self) -> None:
        self._act(messages.ExitButton(pressed=True))
        self.tell(messages.ExitButton(pressed=False))

    def _set_contact(self, *, is_open: bool) -> None:
        self._act(messages.DoorContact(is_open))

    def _unlock(self) -> None:
        require_lock(self.name, self._outputs)
        self._act(messages.OperatorUnlock(ACTOR, self._site.tick))


@lru_cache(maxsize=256)
def _tracked(signal: Recording) -> TrackedRecording:
    return track_recording(signal.samples, signal.rate)


def _shifted(event: TrackerEvent, start: float) -> TrackerEvent:
    match event:
        case Beat(at, peak, frame, flaw):
            return Beat(start + at, start + peak, frame, flaw)
        case Contact(at, since):
            return Contact(start + at, start + since)
        case _:
            return replace(event, at=start + event.at)
