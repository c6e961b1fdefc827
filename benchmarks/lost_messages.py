"""What a lossy link costs at a badge door: python -m benchmarks.lost_messages DATA --models build/models.

Real recordings go through the decoder as numbered messages, of which some are lost at random.
"""

import argparse
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from heartlatch.access.attempts import Attempts
from heartlatch.access.playback import track_recording
from heartlatch.access.replay import Trace, trace
from heartlatch.drivers.formats import Drop
from heartlatch.drivers.formats.reorder import ReorderBuffer
from heartlatch.drivers.recordings import Recording
from heartlatch.ecg.tracker import Beat, Tracker, TrackerEvent
from heartlatch.evaluation import protocols
from heartlatch.evaluation.cohort import Cohort, enrol_people
from heartlatch.evaluation.folds import Folds, matchers_for
from heartlatch.evaluation.protocols import Participant
from heartlatch.models.matcher import Gallery, MatchRequest, Question
from heartlatch.workers import Workers

PROBES = 3  # of each person
STOLEN_BADGES = 8  # that are tried with each recording
HIDDEN_S = 0.5  # that are lost just as the hands change

type Heard = list[TrackerEvent | float]
"""What a tracker found, with the time of each gap."""


@dataclass(frozen=True)
class Link:
    """A link that loses this share of its messages. Unless it `bridges`, every loss is a gap."""

    size: int
    loss: float
    bridges: bool = True

    def carry(self, recording: Recording, hidden: range = range(0), *, seed: list[int]) -> Heard:
        """Send a recording over it. The messages that start at the `hidden` samples are lost too."""
        random = np.random.default_rng(seed)
        tracker, order, heard = Tracker(recording.rate), ReorderBuffer(None), list[TrackerEvent | float]()
        for number, start in enumerate(range(0, len(recording.samples), self.size)):
            if random.random() < self.loss or start in hidden:
                continue
            for piece in order.take(number, recording.samples[start : start + self.size]):
                if not isinstance(piece, Drop):
                    heard += tracker.push(piece)
                elif not (self.bridges and piece.lost and tracker.bridge(piece.lost)):
                    tracker.gap()
                    heard.append(tracker.seconds)
        return [*heard, *tracker.release()]


LINKS = {
    "no loss": Link(5, 0),
    "2 % of 5, as gaps": Link(5, 0.02, bridges=False),
    "2 % of 5": Link(5, 0.02),
    "5 % of 5": Link(5, 0.05),
    "2 % of 25": Link(25, 0.02),
}


def grants(gallery: Gallery, heard: Heard, claims: list[str], seen: Trace | None = None) -> set[str]:
    """The claims whose first attempt is granted. With `seen`, a match must also pass the replay guard."""
    waiting, granted = {claim: Attempts() for claim in claims}, set[str]()
    for event in heard:
        if isinstance(event, float):
            for attempts in waiting.values():
                attempts.gap(event)
            continue
        due = {claim: evidence for claim, one in waiting.items() if (evidence := one.follow(event))}
        requests = [MatchRequest(frames, Question(claim), final) for claim, (frames, final) in due.items()]
        verdicts = gallery.judge_each(requests) if requests else []
        for (claim, evidence), verdict in zip(due.items(), verdicts, strict=True):
            matched = bool(verdict and verdict.person)
            replay = matched and seen is not None and waiting[claim].is_replay(evidence, seen)
            if replay or waiting[claim].judged(evidence, None if replay is None else verdict):
                del waiting[claim]
                granted |= {claim} if matched and replay is False else set()
    return granted


def changed_hands(member: Recording, stranger: Recording) -> tuple[Recording, int] | None:
    """Three R-peaks of a member that go on as a stranger's with no step, and the sample at which they do."""
    cuts = []
    for recording in (member, stranger):
        events = track_recording(recording.samples, recording.rate).tracker_events
        if len(beats := [one for one in events if isinstance(one, Beat)]) < 6:
            return None
        cuts.append(int((beats[2].peak + 0.55 * beats[2].frame.rr) * recording.rate))
    first, second = member.samples[: cuts[0]], stranger.samples[cuts[1] :]
    return replace(member, samples=np.concatenate([first, second - second[0] + first[-1]])), cuts[0]


def touches(gallery: Gallery, people: list[Participant], place: int) -> Counter[tuple[str, str, bool]]:
    """Count one person's attempts by the link, their kind, and whether they were granted."""
    own, others = people[place].name, people[place + 1 :] + people[:place]
    stolen, outcomes = [one.name for one in others[:STOLEN_BADGES]], Counter[tuple[str, str, bool]]()
    stranger = next(one for one in others if one.probes).probes[0].read()
    for number, probe in enumerate(people[place].probes[:PROBES]):
        recording = probe.read()
        seen = trace(track_recording(recording.samples, recording.rate).heard)
        handover = changed_hands(recording, stranger)
        for title, link in LINKS.items():
            carry = partial(link.carry, seed=[place, number])
            heard = carry(recording)
            granted = grants(gallery, heard, [own, *stolen])
            outcomes[title, "members", own in granted] += 1
            outcomes.update((title, "strangers", claim in granted) for claim in stolen)
            outcomes[title, "replays", bool(grants(gallery, heard, [own], seen))] += 1
            if handover:
                joined, cut = handover
                hidden = range(cut, cut + round(HIDDEN_S * joined.rate))
                outcomes[title, "handovers", bool(grants(gallery, carry(joined), [own]))] += 1
                outcomes[title, "hidden handovers", bool(grants(gallery, carry(joined, hidden), [own]))] += 1
    return outcomes


def main() -> None:
    """Print the grants over each link, for Heartprint and for ECG-ID."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path, required=True)
    options, workers = parser.parse_args(), Workers()
    for protocol in protocols.protocols_in(options.data):
        if protocol.key not in {protocols.ONE_VISIT, protocols.ECG_ID}:
            continue
        outcomes: Counter[tuple[str, str, bool]] = Counter()
        for matcher, people in matchers_for(protocol, Folds.load(options.models)):
            if people[0].turn:
                continue
            cohort = Cohort.of(matcher, enrol_people(people, workers))
            templates = {name: one for name, one in cohort.templates.items() if one is not None}
            members = [one for one in people if one.name in templates]
            work = partial(touches, matcher.gallery(templates), members)
            outcomes = sum(workers.map("touches", work, range(len(members))), outcomes)
        print(protocol.title)
        for title, kind in dict.fromkeys(key[:2] for key in outcomes):
            granted, denied = outcomes[title, kind, True], outcomes[title, kind, False]
            print(
                f"  {title:18} {kind:17} {granted / (granted + denied):7.2%} ({granted} of {granted + denied})",
                flush=True,
            )


if __name__ == "__main__":
    main()
