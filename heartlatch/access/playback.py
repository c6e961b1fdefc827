"""A whole recording, heard as a door hears it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from heartlatch.access.attempts import Attempts, Decision
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.signal import Samples
from heartlatch.ecg.tracker import Beat, Tracker, TrackerEvent
from heartlatch.errors import EnrolmentError
from heartlatch.models.enrolment import Enrolment, enrol
from heartlatch.models.matcher import Gallery, Question, Verdict

_NO_HEARTBEAT = "No heartbeat was found. Touch both electrodes and hold still."


@dataclass(frozen=True, slots=True)
class TrackedRecording:
    """Everything a tracker found in one recording."""

    tracker_events: Sequence[TrackerEvent]
    seconds: float
    flaw: Flaw | None  # the tracker's last account of what was wrong

    @property
    def frames(self) -> list[Frame]:
        """The frames that have no flaw."""
        return [
            tracker_event.frame
            for tracker_event in self.tracker_events
            if isinstance(tracker_event, Beat) and not tracker_event.flaw
        ]

    @property
    def flawed(self) -> list[Frame]:
        """The other frames. The replay guard needs them too, since they may have no flaw in a replay."""
        return [
            tracker_event.frame
            for tracker_event in self.tracker_events
            if isinstance(tracker_event, Beat) and tracker_event.flaw
        ]

    @property
    def heard(self) -> list[Frame]:
        """Every frame. The flawed ones come last, so that the others follow each other as in an attempt."""
        return self.frames + self.flawed

    def decision(self, gallery: Gallery, question: Question) -> Decision:
        """How the first attempt ends. A recording with no touch in it is a poor signal."""
        judge, attempts = partial(gallery.judge, question=question), Attempts()
        for tracker_event in self.tracker_events:
            if decision := attempts.decide(attempts.follow(tracker_event), judge):
                return decision
        detail = self.flaw.advice if self.flaw else _NO_HEARTBEAT
        return Decision(Verdict("poor_signal", detail=detail), seconds=self.seconds)


def track_recording(samples: Samples, rate: float) -> TrackedRecording:
    """Push a recording through a tracker, and let go at its end."""
    tracker = Tracker(rate)
    tracker_events = tracker.push(samples)
    flaw = tracker.flaw
    return TrackedRecording([*tracker_events, *tracker.release()], tracker.seconds, flaw)


def enrol_on(sittings: Iterable[TrackedRecording], sensor: str) -> Enrolment:
    """One enrolment from these recordings. A refusal says what was wrong with the signal."""
    sittings = list(sittings)
    try:
        return enrol([frame for sitting in sittings for frame in sitting.frames], sensor)
    except EnrolmentError as error:
        flaws = [
            tracker_event.flaw
            for sitting in sittings
            for tracker_event in sitting.tracker_events
            if isinstance(tracker_event, Beat)
        ]
        flaws += [sitting.flaw for sitting in sittings]
        if worst := max(dict.fromkeys(flaws), key=flaws.count, default=None):
            raise EnrolmentError(f"{worst.advice} {error}") from error
        raise
