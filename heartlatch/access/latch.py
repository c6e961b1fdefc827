"""The lock, its switches and their alarms. Nothing unlocks it but a permit or a hold that is already on record."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Self
from uuid import uuid4

from heartlatch.access.events import Alarm, Event, EventType, Moment, OutputReason, Reason, timestamp
from heartlatch.access.messages import (
    Acknowledge,
    Action,
    Emergency,
    ExitButton,
    Fault,
    LatchInput,
    OperatorUnlock,
    OutputResult,
    Prompt,
    Record,
    Recorded,
    RecordLater,
    Relock,
    RequestHold,
    Unlock,
)
from heartlatch.access.people import Person
from heartlatch.access.rules import Hold, Policy, Rules

FRESH_S = 2.0  # a permit older than this opens nothing: whoever earned it may have gone
PERMITS = {EventType.GRANT, EventType.EXIT, EventType.UNLOCK}
_ASKS_FOR_BADGE = {Reason.NO_BADGE, Reason.LOCKED_OUT}
_SETTLE_S = 1.0  # a bolt is still travelling, and a closing door bounces
_ANSWER_S = 3.0  # how long "granted" or "denied" stays on show
_ASK_S = 10.0  # and how long an "either" door asks for a badge
_PULSE_S, _RENEW_S = 5.0, 2.0  # a hold is a chain of short unlocks, so a remote lock closes if they stop
PRESS_S = 1.0  # presses closer than this are one
_SWITCH_S = 0.1  # a contact that changes faster is chattering, and must not flood the audit trail
_RECEIPT_S = 60.0  # for which a permit is remembered, so that an output's receipt can name its person
# How an alarm names the unlock that has failed.
_ABOUT_AN_EVENT = re.compile(r"Event ([0-9a-f-]{36}) [^.]*\. ?")


class Latch:
    """One door's lock. Time, a closing door and a lockdown lock it again. Only the last of these beats a hold."""

    def __init__(self, door: str, policy: Policy) -> None:
        self._door, self._policy = door, policy
        self.unlocked = False
        self.open: bool | None = None  # None without a door contact
        self.alarms: set[Alarm | OutputReason] = set()
        self.answer: Prompt | None = None  # for whoever has just been granted or denied
        self.hold: Hold | None = None  # that keeps it unlocked now
        self._reading: bool | None = None  # of the contact, which becomes `open` unless it chatters
        self._pressed = self._stopped = False
        self._used: dict[str, Record] = {}  # the recent permits, by the id of their event
        self._hold_id: str | None = None  # of the hold's event, which its first unlock carries
        self._host_alarms: set[Alarm] = set()
        # The ticks at which these things last happened, or are due.
        self._answer_ends = self._settles = self._relocks = -math.inf
        self._opened = self._read = self._exited = -math.inf
        self._renews = math.inf

    @property
    def due(self) -> float:
        """The tick from which the passing of time may change something."""
        standing_open = self.open and self._shut and Alarm.HELD_OPEN not in self.alarms
        return min(
            self._read + _SWITCH_S if self._reading not in {None, self.open} else math.inf,
            self._opened + self._policy.held_open_seconds if standing_open else math.inf,
            self._relocks if self.unlocked and not self.hold else math.inf,
            self._renews,
            self._answer_ends if self.answer else math.inf,
        )

    @property
    def _shut(self) -> bool:
        """Whether the door ought to be shut."""
        return not self.unlocked and Alarm.EMERGENCY not in self.alarms

    def honoured(self, event: Event) -> bool:
        """Whether this permit, which must be a recent one, has unlocked the door."""
        return event.id in self._used

    def take_over(
        self, old: Self, *, contact: bool, button: bool, emergency: bool, readers: bool = False
    ) -> None:
        """Go on from what the door knew before a reload, of those switches and readers that it still has."""
        self.alarms |= old.alarms & ({Alarm.LOST_BADGE, Alarm.EMERGENCY} if emergency else {Alarm.LOST_BADGE})
        if readers:
            self.alarms |= old.alarms & {failure_of("reader")}
        if contact:
            self._reading = self.open = old.open
            self.alarms |= old.alarms & {Alarm.FORCED, Alarm.HELD_OPEN}
        if button:
            self._pressed = old._pressed

    def handle(self, message: LatchInput, now: Moment, rules: Rules) -> list[Action]:  # noqa: PLR0911
        """Take an input that concerns the lock."""
        match message:
            case Recorded(record, failure):
                return (
                    self._unrecorded(record, failure, now) if failure else self._recorded(record, now, rules)
                )
            case OutputResult():
                return self._output_result(message, now)
            case ExitButton(pressed, live):
                return self._exit_button(now, pressed=pressed, live=live)
            case OperatorUnlock(actor, asked):
                then = now.wall - timedelta(seconds=now.tick - asked)
                return [
                    Record(Event(EventType.UNLOCK, Reason.OPERATOR, then, self._door, actor=actor), asked)
                ]
            case Emergency(active):
                return self._emergency(now, active=active)
            case Fault(part, detail):
                return (
                    self._raise(failure_of(part), now, detail)
                    if detail
                    else self.clear(failure_of(part), now)
                )
            case Acknowledge():
                return self.clear(Alarm.LOST_BADGE, now)
            case _:
                self._reading = message.is_open
                return self.tick(now, rules)

    def tick(self, now: Moment, rules: Rules) -> list[Action]:
        """Let time pass, and take up a hold, a lockdown and the host's alarms."""
        actions = self._follow_hold(now, rules) + self._follow_rules(now, rules)
        if self._reading not in {None, self.open} and now.tick - self._read > _SWITCH_S:
            actions += self._door_moved(now)
        if now.tick >= self._answer_ends:
            self.answer = None
        if now.tick >= self._relocks:
            actions += self._lock(now)
        if self.open and self._shut and now.tick - self._opened >= self._policy.held_open_seconds:
            actions += self._raise(Alarm.HELD_OPEN, now)
        return actions

    def stop(self, now: Moment) -> list[Action]:
        """Lock for good."""
        self._stopped = True
        return self._end_hold(Reason.STOPPING, now) + self._lock(now)

    def alert(self, alarm: Alarm, now: Moment, claim: Person | None, detail: str) -> list[Action]:
        """Raise an alarm about a badge or a touch, with an event even if it is already raised."""
        self.alarms.add(alarm)
        return [
            Record(Event(EventType.ALARM, alarm, now.wall, self._door, claim=claim, detail=detail), now.tick)
        ]

    def clear(self, alarm: Alarm | OutputReason, now: Moment) -> list[Action]:
        """End an alarm, if it is raised."""
        if alarm not in self.alarms:
            return []
        self.alarms.remove(alarm)
        return [Record(Event(EventType.ALARM_CLEARED, alarm, now.wall, self._door), now.tick)]

    def _recorded(self, record: Record, now: Moment, rules: Rules) -> list[Action]:
        """An event is durable. If it is a fresh permit that has not been used or overruled, unlock."""
        event, actions = record.event, self.clear(Alarm.AUDIT_FAILED, now)
        self._show_denied(event, now)
        if event.event_type not in PERMITS or event.id in self._used:
            return actions
        overruled = self._stopped or (event.event_type is EventType.GRANT and rules.in_lockdown(self._door))
        if overruled or now.tick - record.issued > FRESH_S:
            detail = f"Event {event.id} came too late, or met a lockdown."
            return actions + self._raise(Alarm.NOT_OPENED, now, detail, again=True)
        self._used = {id_: old for id_, old in self._used.items() if now.tick - old.issued < _RECEIPT_S}
        self._used[event.id] = record
        self.unlocked, self._relocks = True, now.tick + self._policy.unlock_seconds
        self.answer, self._answer_ends = Prompt.GRANTED, now.tick + _ANSWER_S
        unlock = Unlock(
            event.id,
            self._door,
            self._policy.unlock_seconds,
            expires=event.time + timedelta(seconds=FRESH_S),
            deadline=record.issued + FRESH_S,
            person=event.person.name if event.person else None,
            badge=event.person.spelling_of(event.badge) if event.person else None,
        )
        until = rules.hold_earned(event.person, self._policy, now) if event.person else None
        if until and not (self.hold and self.hold.until >= until):
            actions.append(RequestHold(until))
        return [unlock, *actions, *self.clear(Alarm.NOT_OPENED, now)]

    def _unrecorded(self, record: Record, failure: str, now: Moment) -> list[Action]:
        """The audit trail has failed, so a permit becomes a deny."""
        event = record.event
        self._show_denied(event, now)
        if event.event_type in PERMITS:
            event = replace(event, event_type=EventType.DENY, reason=Reason.AUDIT_FAILED)
        alarms = self._alarm_events(Alarm.AUDIT_FAILED, now, failure)
        return [RecordLater(one) for one in (event, *alarms)]

    def _show_denied(self, event: Event, now: Moment) -> None:
        if (
            self._policy.mode == "either"
            and event.reason in _ASKS_FOR_BADGE
            and event.sensor
            and not event.claim
        ):
            self.answer, self._answer_ends = Prompt.BADGE, now.tick + _ASK_S
        elif event.event_type in {EventType.GRANT, EventType.DENY}:
            self.answer, self._answer_ends = Prompt.DENIED, now.tick + _ANSWER_S

    def _output_result(self, result: OutputResult, now: Moment) -> list[Action]:
        """An output's failure is an alarm, which its next unlock clears."""
        alarm, command = failure_of(result.output), result.command
        if result.failure:
            if isinstance(command, Unlock) and (not command.holding or command.id == self._hold_id):
                return self._raise(
                    alarm, now, f"Event {command.id} did not get through. {result.failure}", again=True
                )
            return self._raise(alarm, now, result.failure)
        if isinstance(command, Relock):
            return []
        actions: list[Action] = []
        if result.receipt:
            person = permit.event.person if (permit := self._used.get(command.id)) else None
            event = Event(EventType.OUTPUT, OutputReason(result.receipt), now.wall, self._door, person=person)
            actions.append(Record(event, now.tick))
        return actions + self.clear(alarm, now)

    def _exit_button(self, now: Moment, *, pressed: bool, live: bool) -> list[Action]:
        """Only a new press that is happening now asks for anything."""
        was_pressed, self._pressed = self._pressed, pressed
        if not (live and pressed and not was_pressed and now.tick - self._exited > PRESS_S):
            return []
        self._exited = now.tick
        return [Record(Event(EventType.EXIT, Reason.BUTTON, now.wall, self._door), now.tick)]

    def _door_moved(self, now: Moment) -> list[Action]:
        """The first reading of the contact is taken as it is found, with no alarm."""
        was_open, self.open, self._read = self.open, self._reading, now.tick
        if self.open:
            self._opened = now.tick
            forced = was_open is False and self._shut and now.tick >= self._settles
            return self._raise(Alarm.FORCED, now) if forced else []
        relock = self._lock(now) if was_open else []
        return relock + self.clear(Alarm.FORCED, now) + self.clear(Alarm.HELD_OPEN, now)

    def _emergency(self, now: Moment, *, active: bool) -> list[Action]:
        """The lock is freed by its wiring, so this only explains why the door opens."""
        if active:
            return self._raise(Alarm.EMERGENCY, now)
        if cleared := self.clear(Alarm.EMERGENCY, now):
            self._opened, self._settles = now.tick, now.tick + _SETTLE_S
        return cleared

    def _follow_hold(self, now: Moment, rules: Rules) -> list[Action]:
        obstacle = Reason.STOPPING if self._stopped else rules.hold_obstacle(self._door, self._policy, now)
        if obstacle:  # a clock that is trusted again changes nothing in the rules, so keep looking
            self._renews = now.tick + _RENEW_S if obstacle is Reason.CLOCK else math.inf
            return self._end_hold(obstacle, now)
        hold, actions, pulse_id = rules.holds[self._door], list[Action](), str(uuid4())
        if hold != self.hold:
            reason = Reason.SCHEDULE if hold.scheduled else Reason.OPERATOR
            detail = f"Until {timestamp(hold.until)}."
            event = Event(EventType.HOLD, reason, now.wall, self._door, detail=detail, id=pulse_id)
            actions = [Record(event, now.tick), *self.clear(Alarm.HELD_OPEN, now)]
            self.hold, self._hold_id, self.unlocked, self._renews = hold, event.id, True, now.tick
        if now.tick >= self._renews:
            left, expires = (hold.until - now.wall).total_seconds(), now.wall + timedelta(seconds=FRESH_S)
            self._renews = now.tick + min(left, _RENEW_S)
            pulse = Unlock(
                pulse_id, self._door, min(left, _PULSE_S), expires, now.tick + FRESH_S, holding=True
            )
            actions.append(pulse)
        return actions

    def _end_hold(self, reason: Reason, now: Moment) -> list[Action]:
        """The door locks as it would after any unlock, so someone who has just been admitted still gets in."""
        if not self.hold:
            return []
        self.hold, self._opened = None, now.tick
        return [Record(Event(EventType.HOLD_ENDED, reason, now.wall, self._door), now.tick)]

    def _follow_rules(self, now: Moment, rules: Rules) -> list[Action]:
        """A lockdown locks the door as it begins. The exit button and an operator can still unlock it."""
        wanted: Mapping[Alarm, str | None] = rules.alarms
        actions: list[Action] = []
        if rules.in_lockdown(self._door):
            wanted = {**wanted, Alarm.LOCKDOWN: None}
            actions += [] if Alarm.LOCKDOWN in self.alarms else self._lock(now)
        for alarm in sorted(self._host_alarms - wanted.keys()):
            actions += self.clear(alarm, now)
        for alarm, detail in wanted.items():
            actions += self._raise(alarm, now, detail)
        self._host_alarms = set(wanted)
        return actions

    def _lock(self, now: Moment) -> list[Action]:
        if self.hold or not self.unlocked:
            return []
        self.unlocked, self._relocks, self._settles = False, -math.inf, now.tick + _SETTLE_S
        return [Relock()]

    def _raise(
        self, alarm: Alarm | OutputReason, now: Moment, detail: str | None = None, *, again: bool = False
    ) -> list[Action]:
        return [Record(event, now.tick) for event in self._alarm_events(alarm, now, detail, again=again)]

    def _alarm_events(
        self, alarm: Alarm | OutputReason, now: Moment, detail: str | None, *, again: bool = False
    ) -> list[Event]:
        """Raise an alarm. If it is already raised, only `again` makes another event."""
        if alarm in self.alarms and not again:
            return []
        self.alarms.add(alarm)
        return [Event(EventType.ALARM, alarm, now.wall, self._door, detail=detail)]


def failure_of(output: str) -> OutputReason:
    """The alarm that is raised when an output, or another of a door's parts, fails."""
    return OutputReason(f"{output}_failed")


def failed_event(detail: str) -> tuple[str | None, str]:
    """Split an alarm's detail into the id of the event whose unlock has failed, if it names one, and the rest."""
    found = _ABOUT_AN_EVENT.match(detail)
    return (found[1], detail[found.end() :]) if found else (None, detail)
