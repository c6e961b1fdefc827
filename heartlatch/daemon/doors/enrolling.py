"""Live enrolment and its trial touch: a sensor is borrowed from its door while one person holds it."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from pydantic import Field

from heartlatch.access.attempts import LIMIT_S, Attempts, Decision
from heartlatch.access.diagnosis import Diagnosis
from heartlatch.access.events import Payload, Reason, timestamp
from heartlatch.access.people import Name, Person
from heartlatch.daemon.doors.denials import evidence, references, shapes
from heartlatch.daemon.doors.replay_history import ReplayHistory
from heartlatch.daemon.doors.runner import DoorRunner
from heartlatch.daemon.doors.sensor import Sensor
from heartlatch.daemon.tasks import abandonable
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.tracker import Beat, Contact, Release, TrackerEvent
from heartlatch.errors import EnrolmentError, FieldError
from heartlatch.models.enrolment import ADVISED_S, enrol
from heartlatch.models.matcher import Question, Verdict
from heartlatch.settings import Settings
from heartlatch.store import Store
from heartlatch.store.allow_lists import Approval
from heartlatch.store.roster import Roster

_ENOUGH_S = 12.0  # of a 15 s touch: a shorter one is thrown away, since the next may be someone else's
_PATIENCE_S = 30.0
_REPORT_S = 0.25


class EnrolmentRequest(Settings):
    """Whom to enrol, and for how long to record."""

    person: Person
    seconds: float = Field(ADVISED_S, ge=15, le=300)
    replace: bool = False
    force: bool = False  # even if the heartbeat is clearly someone else's
    confirm: bool = False  # even if they inherit a place in a door's allow list
    new: bool = False  # refuse a name that is taken, which would give that person a second heart
    consented: bool = False  # they have just agreed, which is noted with the time and the operator
    shapes: bool = False  # report the beats and their fitted reference


class TrialRequest(Settings):
    """Who is to try a touch."""

    person: Name


@dataclass(slots=True)
class Take:
    """The frames of one unbroken touch."""

    person: str
    wanted: float
    frames: list[Frame] = field(default_factory=list)
    began: float | None = None
    seconds: float = 0.0
    done: bool = False

    def follow(self, tracker_events: list[TrackerEvent], now: float) -> None:
        """Gather beats until there are enough, or the person lets go."""
        for tracker_event in tracker_events:
            if self.done:
                return
            if self.began is None:  # also a touch that was already going on
                self.began = tracker_event.since if isinstance(tracker_event, Contact) else tracker_event.at
            self.seconds = tracker_event.at - self.began
            if isinstance(tracker_event, Beat) and not tracker_event.flaw:
                self.frames.append(tracker_event.frame)
            self.done = self.seconds >= (_ENOUGH_S if isinstance(tracker_event, Release) else self.wanted)
            if isinstance(tracker_event, Release):
                self.abort(Reason.INTERRUPTED)
        if self.began is not None and not self.done:
            self.seconds = now - self.began
            self.done = self.seconds >= self.wanted

    def gap(self, now: float) -> None:
        """No frame spans a gap, so there is nothing to do."""

    def abort(self, reason: Reason) -> None:  # noqa: ARG002
        """Start again."""
        if not self.done:
            self.frames, self.began, self.seconds = [], None, 0.0


class TrialTouch:
    """The next attempt, judged as a door would judge it, with no event and no lock."""

    def __init__(self, person: str, question: Question, roster: Roster) -> None:
        self.person, self._question, self._roster = person, question, roster
        self.attempts = Attempts()
        self.decisions: list[Decision] = []

    def follow(self, tracker_events: list[TrackerEvent], now: float) -> None:
        """Take what the tracker has found."""
        attempts = self.attempts
        decisions = [attempts.decide(attempts.follow(event), self._judge) for event in tracker_events]
        self.decisions += filter(None, [*decisions, attempts.decide(attempts.advance(now), self._judge)])

    def gap(self, now: float) -> None:
        """Samples were lost."""
        self.attempts.gap(now)

    def abort(self, reason: Reason) -> None:  # noqa: ARG002
        """Wait for another touch."""
        self.attempts.reset()

    def _judge(self, frames: Sequence[Frame], *, final: bool) -> Verdict | None:
        return self._roster.snapshot.gallery.judge(frames, self._question, final=final)


def loan_of(sensor: Sensor) -> Payload | None:
    """Why a sensor is away from its door, and who is holding it."""
    if not isinstance(borrower := sensor.borrower, Take | TrialTouch):
        return None
    return {"for": "enrolment" if isinstance(borrower, Take) else "trial", "person": borrower.person}


class LiveEnrolment:
    """Enrols people at the daemon's sensors, and lets them try a touch."""

    def __init__(self, store: Store, roster: Roster, history: ReplayHistory) -> None:
        self._store, self._roster, self._history = store, roster, history

    async def enrol(self, sensor: Sensor, request: EnrolmentRequest, actor: str) -> AsyncGenerator[Payload]:
        """Yield the progress, and last the result. Closing the iterator gives the sensor back to its door."""
        with self._history.listen(sensor).postponed():
            async with aclosing(self._record_and_save(sensor, request, actor)) as steps:
                async for step in steps:
                    yield step

    async def _record_and_save(
        self, sensor: Sensor, request: EnrolmentRequest, actor: str
    ) -> AsyncGenerator[Payload]:
        person, take = request.person, Take(request.person.name, request.seconds)
        if request.consented:
            consent = f"Given in person at {timestamp(datetime.now(UTC))}, before {actor}"
            person = Person.parse(person.model_dump(exclude_unset=True) | {"consent": consent})
        approval = Approval(request.confirm)
        if known := await self._check(request, person, approval):  # by id, in case they are erased meanwhile
            person = Person.parse(person.model_dump(exclude_unset=True) | {"id": known.id})
        with _borrowed(sensor, take):
            deadline, shown = time.monotonic() + _PATIENCE_S, set[Frame]()
            while not take.done:
                if time.monotonic() > deadline + (0 if take.began is None else 2 * request.seconds):
                    raise EnrolmentError(
                        f"Nobody held the sensor for 15 s. {_advice(sensor) or 'Try again.'}"
                    )
                fresh, shown = [frame for frame in take.frames if frame not in shown], set(take.frames)
                step = _progress(sensor, take.seconds, take.wanted, len(take.frames))
                yield {"progress": step | ({"shapes": shapes(fresh)} if request.shapes else {})}
                await asyncio.sleep(_REPORT_S)
            advice = _advice(sensor)
        try:
            enrolment = await asyncio.to_thread(enrol, take.frames, sensor.name)
        except EnrolmentError as error:
            raise EnrolmentError(f"{advice or ''} {error}".strip()) from error
        # This step finds out, before anything is saved, if the operator has given up meanwhile.
        yield {"progress": step | {"fitting": True, "shapes": []}}
        await self._check(request, person, approval)
        save = partial(
            self._store.people.enrol, replace=request.replace, force=request.force, approval=approval
        )
        saved = await abandonable(partial(save, person, enrolment, actor, heard=[take.frames]))
        snapshot = await abandonable(self._roster.catch_up)
        self._history.listen(sensor).credit(saved.person.id, take.frames)
        fitted = {"shapes": shapes(enrolment.frames), "references": references([enrolment])}
        questions = await abandonable(self._store.people.questions, request.person.groups, approval)
        yield snapshot.outcome(saved, questions) | (fitted if request.shapes else {})

    async def try_touch(
        self, sensor: Sensor, person: Person, door: DoorRunner | None
    ) -> AsyncGenerator[Payload]:
        """Yield the progress of one new touch, and last whether the sensor's door would have known the person."""
        question = door.question(person.id) if door else Question(person.id)
        trial = TrialTouch(person.name, question, self._roster)
        with self._history.listen(sensor).postponed(), _borrowed(sensor, trial):
            deadline = time.monotonic() + _PATIENCE_S
            while not trial.decisions:
                if time.monotonic() > deadline + LIMIT_S * trial.attempts.open:
                    raise EnrolmentError("No new touch came. Let go of the sensor, then hold it again.")
                seconds, beats = trial.attempts.progress(sensor.tracker.seconds)
                yield {"progress": _progress(sensor, seconds, LIMIT_S, beats)}
                await asyncio.sleep(_REPORT_S)
        decision = trial.decisions[0]
        verdict = decision.verdict
        if verdict.person:
            self._history.listen(sensor).credit(verdict.person, decision.frames)
        snapshot, recognised = self._roster.snapshot, verdict.person == person.id
        diagnosis = Diagnosis(decision, snapshot.gallery, person.id, alone=not question.claim)
        conclude = partial(diagnosis.conclusion, snapshot.name, door.name if door else None)
        yield {
            "recognised": recognised,
            "conclusion": None if recognised else await abandonable(conclude),
            "mistaken_for": None if recognised else snapshot.name(verdict.person),
            "reason": verdict.reason,
            "detail": verdict.detail,
            "beats": len(decision.frames),
            "seconds": round(decision.seconds, 1),
        } | await abandonable(evidence, snapshot, self._store, decision, person.id)

    async def _check(self, request: EnrolmentRequest, person: Person, approval: Approval) -> Person | None:
        """Refuse what can be refused before the person sits through a recording. Returns them if they are known."""
        preview = partial(self._store.people.preview, person, replace=request.replace, approval=approval)
        if (known := await abandonable(preview)) and request.new:
            raise FieldError(
                "name", f"Someone called {known.person.name} is already enrolled. Choose another name."
            )
        return known.person if known else None


@contextmanager
def _borrowed(sensor: Sensor, borrower: Take | TrialTouch) -> Iterator[None]:
    if sensor.borrower:
        raise EnrolmentError(f"Someone else is being enrolled at sensor {sensor.name}. Wait for them.")
    sensor.catch_up()
    if sensor.door:
        sensor.door.abort(Reason.ENROLLING)
    sensor.borrower = borrower
    try:
        yield
    finally:
        sensor.catch_up()
        sensor.borrower = None


def _progress(sensor: Sensor, seconds: float, of: float, beats: int) -> Payload:
    step = {"seconds": round(seconds, 1), "of": of, "beats": beats}
    return step | {"contact": sensor.contact, "advice": _advice(sensor)}


def _advice(sensor: Sensor) -> str | None:
    if not sensor.connected:
        return f"Sensor {sensor.name} is not connected."
    return (flaw := sensor.tracker.flaw) and flaw.advice
