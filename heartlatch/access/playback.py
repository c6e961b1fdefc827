"""A whole recording, heard as a door hears it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from heartlatch.access.attempts import Attempts, Decision
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.signal import Samples
from heartlatch.ecg.tracker import Beat, Tracker, TrackerEvent, look_ahead
from heartlatch.errors import EnrolmentError
from heartlatch.models.enrolment import Enrolment, enrol
from heartlatch.models.matcher import Gallery, MatchRequest, Question, Verdict

MAX_BEATS = (
    1000  # that are taken from a long recording: about 15 minutes, and all that the replay guard keeps
)
_STEP_S = 2.0  # of signal tracked at once, so that little is tracked in vain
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
        return decisions(gallery, [(self, question)])[0]


def decisions(gallery: Gallery, trials: Sequence[tuple[TrackedRecording, Question]]) -> list[Decision]:
    """How the first attempt of each recording ends. They go beat by beat together, which takes far less time."""
    ended = [
        Decision(
            Verdict("poor_signal", detail=one.flaw.advice if one.flaw else _NO_HEARTBEAT), seconds=one.seconds
        )
        for one, _ in trials
    ]
    attempts = [Attempts() for _ in trials]
    looks = {
        number: filter(None, map(attempts[number].follow, one.tracker_events))
        for number, (one, _) in enumerate(trials)
    }
    while due := {number: evidence for number, own in looks.items() if (evidence := next(own, None))}:
        requests = [MatchRequest(frames, trials[number][1], final) for number, (frames, final) in due.items()]
        for (number, evidence), verdict in zip(due.items(), gallery.judge_each(requests), strict=True):
            if decision := attempts[number].judged(evidence, verdict):
                ended[number] = decision
                del looks[number]
    return ended


def track_recording(samples: Samples, rate: float) -> TrackedRecording:
    """Push a recording through a tracker, and let go at its end."""
    tracker = Tracker(rate)
    return _released(tracker, tracker.push(samples))


def track_first_attempt(blocks: Iterable[Samples], rate: float) -> TrackedRecording:
    """Track a recording only until its first attempt must have ended, whoever it is compared with."""
    tracker, attempts, found = Tracker(rate), Attempts(), []
    for tracker_event in _follow(tracker, blocks):
        found.append(tracker_event)
        if (evidence := attempts.follow(tracker_event)) and evidence.final:
            return TrackedRecording(found, tracker_event.at, tracker.flaw)
    return _released(tracker, found)


def track_sitting(blocks: Iterable[Samples], rate: float) -> TrackedRecording:
    """Track a recording until it has given `MAX_BEATS` usable beats. As many flawed ones are kept at most."""
    tracker, found, usable, flawed = Tracker(rate), [], 0, 0
    for tracker_event in _follow(tracker, blocks):
        if isinstance(tracker_event, Beat):
            usable, flawed = usable + (not tracker_event.flaw), flawed + bool(tracker_event.flaw)
            if tracker_event.flaw and flawed > MAX_BEATS:
                continue
        found.append(tracker_event)
        if usable == MAX_BEATS:
            return TrackedRecording(found, tracker_event.at, tracker.flaw)
    return _released(tracker, found)


def _follow(tracker: Tracker, blocks: Iterable[Samples]) -> Iterator[TrackerEvent]:
    step = round(_STEP_S * tracker.rate)
    for block in blocks:
        for start in range(0, len(block), step):
            yield from tracker.push(block[start : start + step])


def track_recordings(recordings: Sequence[tuple[Samples, float]]) -> list[TrackedRecording]:
    """Track many recordings, each with its rate. They go hop by hop together, which takes far less time."""
    coming = {Tracker(rate): samples for samples, rate in recordings}
    found = {tracker: list[TrackerEvent]() for tracker in coming}
    while coming := {tracker: samples for tracker, samples in coming.items() if len(samples)}:
        look_ahead(
            blocks := {tracker: samples[: tracker.detector.hop] for tracker, samples in coming.items()}
        )
        for tracker, block in blocks.items():
            found[tracker] += tracker.push(block)
            coming[tracker] = coming[tracker][len(block) :]
    return [_released(tracker, tracker_events) for tracker, tracker_events in found.items()]


def _released(tracker: Tracker, tracker_events: list[TrackerEvent]) -> TrackedRecording:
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
