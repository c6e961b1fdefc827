"""A running door: from its sensor's beats and its badges to grants and denies."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from heartlatch.access.admission import Admission
from heartlatch.access.attempts import LIMIT_S, Attempts, Decision
from heartlatch.access.events import Moment
from heartlatch.access.latch import FRESH_S, Latch
from heartlatch.access.people import badge_number
from heartlatch.daemon.config import DoorSettings
from heartlatch.daemon.doors.guard import Guard
from heartlatch.daemon.doors.lock import Lock
from heartlatch.daemon.doors.sensor import Sensor
from heartlatch.daemon.doors.steps import NotYetError, Steps
from heartlatch.daemon.host import Host
from heartlatch.drivers.door.output import Output
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.tracker import Contact, TrackerEvent
from heartlatch.models.matcher import MatchRequest, Verdict
from heartlatch.store.roster import Snapshot

_ECHO_S = 2.0  # the same badge within this time is an echo
_BADGE_GAP_S = 0.05  # no two people present badges faster
_OUT_OF_DATE = Verdict(
    "store_error", detail="The list of people is out of date. Check the store or the site."
)

log = logging.getLogger(__name__)


class Door:
    """Joins a sensor's attempts to the matcher, the replay guard, the rules and the lock."""

    def __init__(
        self, name: str, settings: DoorSettings, sensor: Sensor, outputs: Mapping[str, Output], host: Host
    ) -> None:
        self.name, self.settings, self.sensor = name, settings, sensor
        self.lock = Lock(Latch(name, settings), outputs, host, self._publish)
        self.admission = Admission(
            self.lock.latch, lambda: host.calendar, host.lockouts, lambda: host.roster.snapshot.ambiguous
        )
        self.topic = f"{host.publisher.prefix}/door/{name}/state"
        self._host = host
        host.memory.listen(sensor, settings.false_accept)
        self._guard = Guard(sensor, host.memory, self._judging) if settings.replay_guard else None
        self._attempts = Attempts(self._judge)
        self._attempt_ends = 0.0
        self._steps = Steps(name, self.abort)
        self._judged: dict[MatchRequest, Verdict | None] = {}  # the look that a step is taken again for
        self._last_badge: tuple[str | None, float] = None, -math.inf
        self._shown: dict[str, object] | None = {}
        self._ticked_with: Snapshot | None = None
        self._host_alarms: set[str] = set()
        sensor.door = self
        self.tick(host.clock.now())

    def state(self) -> dict[str, object]:
        """What an LED, a display or a dashboard should show."""
        now, admission, latch = self._host.clock.now(), self.admission, self.lock.latch
        if admission.claim or (self._attempts.open and admission.question):
            prompt = "hold_still" if self._attempts.open else "touch"
        else:
            prompt = (
                self.lock.answer(now)
                or admission.barrier(now)
                or ("touch" if admission.question else "badge")
            )
        return {
            "prompt": prompt,
            "lock": "unlocked" if latch.unlocked else "locked",
            "open": latch.open,
            "lockdown": latch.lockdown,
            "alarms": sorted(latch.alarms),
        }

    def progress(self) -> dict[str, float] | None:
        """How far the open attempt has come, if there is one."""
        seconds, beats = self._attempts.progress(self.sensor.tracker.seconds)
        return {"seconds": round(seconds, 1), "of": LIMIT_S, "beats": beats} if self._attempts.open else None

    def follow(self, tracker_events: list[TrackerEvent], now: float) -> None:
        """Take what the sensor's tracker has found."""
        for tracker_event in tracker_events:
            self._steps.take(partial(self._hear, tracker_event))
        if self._attempts.overdue(now) and not self._steps.backlog:
            self._steps.take(lambda: self._decided(self._attempts.follow([], now)))

    def gap(self, now: float) -> None:
        """Samples were lost."""
        self._steps.take(lambda: self._attempts.gap(now))

    def badge(self, text: str) -> None:
        """Someone has shown a badge, or keyed in its number."""
        try:
            number = badge_number(text)
        except ValueError:
            number = None
        (last, shown), tick = self._last_badge, self._host.clock.now().tick
        if tick - self._host.standstill.earliest_arrival(tick) > FRESH_S:
            log.warning(
                "door %s: dropped a badge that may have waited while the daemon stood still", self.name
            )
            return
        if tick - shown >= (_ECHO_S if number == last else _BADGE_GAP_S):
            self._last_badge = number, tick
            self.sensor.catch_up()
            seconds, touching = self.sensor.tracker.seconds, self.sensor.contact
            self._steps.take(partial(self._claim, number, seconds, touching=touching))

    def abort(self, reason: str) -> None:
        """Deny the open attempt, whatever it has shown so far."""
        self._steps.backlog.clear()
        self._decided(self._attempts.conclude(self.sensor.tracker.seconds, Verdict(reason)))
        if reason == "overload" and self.admission.claim:  # the badge may have been held up too
            self._end_claim(reason)
        self._attempts = Attempts(self._judge, self._attempts.matched)
        if self._guard:
            self._guard.end()

    def tick(self, now: Moment) -> None:
        """Let time pass, and take up a lockdown."""
        resting = (
            self._shown
            and self._shown["prompt"] in {"badge", "touch"}
            and self.lock.settled
            and not (self._attempts.open or self.admission.claim)
        )
        if resting and self._host.roster.snapshot is self._ticked_with:
            return
        self._ticked_with = self._host.roster.snapshot
        lockdown = not self._ticked_with.lockdowns.isdisjoint(("*", self.name))
        if lockdown != self.lock.latch.lockdown:
            self.lock.report(self.lock.latch.lock_down(on=lockdown, now=now), now)
        if self._attempts.open and now.tick > self._attempt_ends:  # the samples are only trickling in
            self.abort("timeout")
        if self.admission.claim and now.tick > self.admission.claim_ends:
            self._end_claim("timeout")
        self.lock.tick(now)

    def show_alarms(self, alarms: Mapping[str, str], now: Moment) -> None:
        """Raise the host's alarms at this door, and clear those that are over."""
        latch = self.lock.latch
        events = [event for name in self._host_alarms - alarms.keys() for event in latch.all_clear(name, now)]
        events += [event for name, detail in alarms.items() for event in latch.alarm(name, now, detail)]
        self._host_alarms = set(alarms)
        self.lock.report(events, now)

    async def close(self) -> None:
        """Deny whoever is waiting, and leave the door locked."""
        self.sensor.door = None
        self.abort("stopping")
        await self.lock.close()
        self._shown = None

    def _judging(self) -> bool:
        return self._attempts.open or bool(self._steps.backlog)

    def _ask(self, look: MatchRequest) -> None:
        def judged(verdict: Verdict | None) -> None:
            self._judged = {look: verdict}
            self._steps.resume()

        self._steps.paused = True
        self._host.looks.add((look, judged))

    def _recall(self, guard: Guard, name: str) -> None:
        def recalled() -> None:
            if not (self._attempts.open or self.admission.claim):  # it ended meanwhile
                guard.forget()
            self._steps.resume()

        self._steps.paused = True
        guard.recall(name, recalled)

    def _hear(self, tracker_event: TrackerEvent) -> None:
        self._decided(self._attempts.follow([tracker_event], tracker_event.at))
        if self._guard:
            self._guard.hear(tracker_event)
        if isinstance(tracker_event, Contact):
            self._begin()

    def _claim(self, number: str | None, seconds: float, *, touching: bool) -> None:
        now, holder = self._host.clock.now(), self._host.roster.snapshot.badges.get(number or "")
        if holder and holder == self.admission.claim:
            return
        if self.admission.claim:
            self._end_claim("interrupted")
        if denial := self.admission.badge(holder, now):
            self.lock.report([denial], now)
            return
        self._attempts.restart(seconds, touching=touching)
        if self._guard and self.admission.claim:
            self._guard.begin(seconds)
            self._recall(self._guard, self.admission.claim.id)  # while the person reaches for the sensor
        self._begin()

    def _begin(self) -> None:
        self._attempt_ends = self._host.clock.now().tick + LIMIT_S + 1
        self._publish()

    def _end_claim(self, reason: str) -> None:
        verdict = Verdict(reason)
        self._decided(self._attempts.conclude(self.sensor.tracker.seconds, verdict) or [Decision(verdict)])

    def _judge(self, frames: Sequence[Frame], *, final: bool) -> Verdict | None:
        if barrier := self.admission.barrier(self._host.clock.now(), self.admission.claim):
            return Verdict(barrier)
        if not (question := self.admission.question):
            return Verdict("no_badge") if final else None
        if not self._host.current:
            return _OUT_OF_DATE
        if len(frames) < self._host.roster.snapshot.gallery.fewest_frames and not final:
            return None
        if (look := MatchRequest(tuple(frames), question, final)) not in self._judged:
            self._ask(look)
            raise NotYetError
        verdict = self._judged[look]
        if not (self._guard and verdict and verdict.person):
            return verdict
        if not self._guard.knows(verdict.person):
            self._recall(self._guard, verdict.person)
            raise NotYetError
        return self._guard.vet(verdict, look)

    def _decided(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            if decision.repeated:  # the beats are remembered, but one touch gets one answer
                if self._guard:
                    self._guard.decided(decision.verdict, lesson=False)
                self._judged = {}
                self._publish()
                continue
            now, verdict, claimed = self._host.clock.now(), decision.verdict, bool(self.admission.claim)
            person = self._host.roster.snapshot.people.get(verdict.person or "")
            event = self.admission.decide(decision, person, now)
            if self._guard:
                confirmed = claimed and event.event_type == "grant"
                self._guard.decided(verdict, lesson=confirmed and self.settings.adapt)
            self._judged = {}
            self._host.denials.keep(event, decision)
            self._host.save_lockouts()
            self.lock.report([event], now)

    def _publish(self) -> None:
        if self._shown is not None and (state := self.state()) != self._shown:
            self._shown = state
            self._host.publisher.retain(self.topic, state)
