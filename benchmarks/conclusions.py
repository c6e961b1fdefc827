"""How often "Why?" is right: python -m benchmarks.conclusions DATA --models build/models.

Real people try a badge door and a door without badges, with their recordings as they are and with recorded noise
added. Each denial gets the console's conclusion, which is compared with who it really was. The limits were chosen
on folds 0 and 1 of Heartprint, so the default is to report on the other two.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import resample_poly

from heartlatch.access.conclusions import Cause
from heartlatch.access.diagnosis import Diagnosis
from heartlatch.access.playback import TrackedRecording, decisions, track_recordings
from heartlatch.drivers.recordings import Recording, read
from heartlatch.evaluation import protocols
from heartlatch.evaluation.cohort import Cohort, enrol_people
from heartlatch.evaluation.datasets import HEARTPRINT_DOUBLES
from heartlatch.evaluation.doors import HEADLINE_SIZE
from heartlatch.evaluation.folds import Folds, matchers_for
from heartlatch.models.matcher import Question
from heartlatch.workers import Workers

NOISES = ("em", "ma", "bw")  # electrode motion, muscle noise and baseline wander
NOISE_GAIN = 2.0  # the noise's RMS over the recording's, which is a signal-to-noise ratio of -6 dB
GALLERIES = 3  # from each cohort, spaced evenly through it
HEART = {second: first for first, second in HEARTPRINT_DOUBLES}  # each pair may be one person
CAUSES = (Cause.JUST_SHORT, Cause.SOMEONE_ELSE, Cause.TOO_ALIKE, Cause.POOR_GRIP, Cause.FAULT, Cause.UNKNOWN)

type Touches = Sequence[tuple[str, TrackedRecording]]


class Case(NamedTuple):
    """One kind of attempt."""

    door: str
    member: bool  # whether the door should have let them in
    noisy: bool


class Outcome(NamedTuple):
    """How an attempt ended."""

    case: Case
    cause: Cause | None  # None for a grant
    named_rightly: bool  # whether the person who touched is among those whom the conclusion names


def with_noise(recording: Recording, noise: Recording, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Add a stretch of recorded noise to a recording."""
    length = len(recording.samples)
    needed = int(length * noise.rate / recording.rate) + 2
    start = rng.integers(len(noise.samples) - needed)
    stretch = noise.samples[start : start + needed]
    added = resample_poly(stretch - stretch.mean(), round(recording.rate), round(noise.rate))[:length]
    return recording.samples + added * NOISE_GAIN * recording.samples.std() / added.std(), recording.rate


def outcomes_of(cohort: Cohort, touches: Touches, *, noisy: bool) -> Iterator[Outcome]:
    """Everyone tries each gallery with no badge, with their own if they have one, and with someone else's."""
    enrolled = {name: template for name, template in cohort.templates.items() if template is not None}
    ring, rng = list(enrolled), np.random.default_rng(0)
    for place in range(GALLERIES):
        members = np.roll(ring, place * len(ring) // GALLERIES)[:HEADLINE_SIZE].tolist()
        gallery = cohort.matcher.gallery({name: enrolled[name] for name in members})
        hearts = {_heart(name) for name in members}
        trials = []
        for name, touch in touches:
            taken = str(rng.choice([other for other in members if _heart(other) != _heart(name)]))
            trials += [(name, touch, claim) for claim in [None, taken, *{name}.intersection(members)]]
        ended = decisions(gallery, [(touch, Question(claim)) for _, touch, claim in trials])
        for (name, _, claim), decision in zip(trials, ended, strict=True):
            case = Case(
                "badge" if claim else "alone", claim == name if claim else _heart(name) in hearts, noisy
            )
            if decision.verdict.person:
                yield Outcome(case, None, named_rightly=False)
                continue
            found = Diagnosis(decision, gallery, claim, alone=not claim).conclusion(str, None)
            yield Outcome(
                case, found["cause"], _heart(name) in {_heart(one["id"]) for one in found["people"]}
            )


def _heart(name: str) -> str:
    return HEART.get(name, name)


def measure(protocol: protocols.Protocol, folds: Folds, noises: Sequence[Recording]) -> Iterator[Outcome]:
    """Enrol each person's first visit, and try all their later recordings, first as they are and then with noise."""
    rng = np.random.default_rng(0)
    for matcher, people in matchers_for(protocol, folds):
        if people[0].turn:
            continue
        cohort = Cohort.of(matcher, enrol_people(people, Workers()))
        clean = [(name, touch) for name, own in cohort.probes.items() for touch in own]
        probes = [probe.read() for person in people for probe in person.probes]
        spoilt = track_recordings([with_noise(one, noises[rng.integers(len(noises))], rng) for one in probes])
        yield from outcomes_of(cohort, clean, noisy=False)
        yield from outcomes_of(
            cohort, list(zip((name for name, _ in clean), spoilt, strict=True)), noisy=True
        )


def is_right(outcome: Outcome) -> bool:
    """Whether a conclusion is true. A poor grip counts as true only where noise was added."""
    if outcome.cause is Cause.SOMEONE_ELSE:
        return not outcome.case.member
    return outcome.case.noisy if outcome.cause is Cause.POOR_GRIP else outcome.named_rightly


def report(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """For each door, what each kind of attempt is told, and how often each conclusion is right."""
    counts = Counter((one.case, one.cause) for one in outcomes)
    yield f"{'':28}{'attempts':>9}{'denied':>8}" + "".join(f"{cause:>14}" for cause in CAUSES)
    for door in ("badge", "alone"):
        cases = [Case(door, member, noisy) for noisy in (False, True) for member in (True, False)]
        denied = {case: sum(counts[case, cause] for cause in CAUSES) for case in cases}
        for case in cases:
            title = f"{door}, {'member' if case.member else 'stranger'}{', with noise' * case.noisy}"
            cells = "".join(
                f"{counts[case, cause]:>8} {counts[case, cause] / (denied[case] or 1):5.0%}"
                for cause in CAUSES
            )
            yield f"{title:28}{denied[case] + counts[case, None]:9}{denied[case]:8}{cells}"
        here = [one for one in outcomes if one.case.door == door]
        yield f"{'  right, as counted':45}" + _shares_right(here, dict.fromkeys(cases, 1))
        yield f"{'  right, with the four kinds equally common':45}" + _shares_right(here, denied)


def _shares_right(outcomes: Sequence[Outcome], divisors: Mapping[Case, int]) -> str:
    """The share of each conclusion that is right, where a denial weighs one over the divisor of its case."""
    cells = []
    for cause in CAUSES[:4]:
        given = [one for one in outcomes if one.cause is cause]
        weights = [1 / divisors[one.case] for one in given]
        cells.append(f"{np.average(list(map(is_right, given)), weights=weights):.1%}" if given else "-")
    return "".join(f"{cell:>14}" for cell in cells)


def main() -> None:
    """Report on Heartprint and on ECG-ID."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument(
        "--folds", type=int, nargs="+", default=[2, 3], help="Those of Heartprint to report on."
    )
    options = parser.parse_args()
    unseen = list(Folds.load(options.models).unseen.items())
    folds = Folds(dict(unseen[number] for number in options.folds))
    noises = [read(options.data / "nstdb" / name, channel="0") for name in NOISES]
    for protocol in protocols.protocols_in(options.data):
        if protocol.key in {protocols.ONE_VISIT, protocols.ECG_ID}:
            print(
                f"\n{protocol.title}", *report(list(measure(protocol, folds, noises))), sep="\n", flush=True
            )


if __name__ == "__main__":
    main()
