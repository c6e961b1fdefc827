"""The replay guard's false alarms, delay and catch rate: python -m benchmarks.replay."""

import argparse
import statistics
import time
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from heartlatch.access.playback import TrackedRecording, track_recording
from heartlatch.access.replay import Trace, replayed, trace
from heartlatch.drivers.recordings import Recording, read
from heartlatch.ecg.frames import Frame
from heartlatch.evaluation import datasets
from heartlatch.simulator import Faults, SyntheticPerson
from heartlatch.simulator.sensors import resampled

FIRST_LOOK = 3  # frames: no matcher grants on fewer
TOUCH_S = 15
REPLAY_S = 10  # shorter than a touch, so that it can start anywhere in the first 5 s
REPLAYS = 4  # of each real person, under each alteration
MORE_STARTS = 10  # further plain replays of each of those, since a miss depends on where one starts
FULL_MEMORY = 20_000  # frames

type Remember = Callable[[TrackedRecording], Trace]


def faulty(recording: Recording, **levels: float) -> Recording:
    """The recording with noise or hum, at a fraction of its standard deviation."""
    return Recording(Faults(**levels).apply(recording)[0], recording.rate)


def rescaled(recording: Recording) -> Recording:
    """The recording upside down, in another unit and with an offset."""
    return Recording(512 - 37 * recording.samples, recording.rate)


def hastened(recording: Recording, speed: float) -> Recording:
    """The recording as it is heard when it is played at another speed."""
    return Recording(recording.samples, recording.rate * speed)


ALTERATIONS: dict[str, Callable[[Recording], Recording]] = {
    "shifted only": lambda recording: recording,
    "rescaled, inverted, offset": rescaled,
    "resampled to 100 Hz": partial(resampled, rate=100),
    "resampled to 2,000 Hz": partial(resampled, rate=2000),
    "hum 20 %": partial(faulty, hum=0.2),
    "noise 2 %": partial(faulty, noise=0.02),
    "noise 5 %": partial(faulty, noise=0.05),
    "noise 10 %": partial(faulty, noise=0.1),
    "noise 20 %": partial(faulty, noise=0.2),
    "rescaled, 128 Hz, noise 5 %": lambda recording: faulty(resampled(rescaled(recording), 128), noise=0.05),
    "played 0.2 % slower": partial(hastened, speed=0.998),
    "played 1 % faster": partial(hastened, speed=1.01),
    "played 1 % slower, noise 5 %": lambda recording: faulty(hastened(recording, 0.99), noise=0.05),
    "played 3 % slower": partial(hastened, speed=0.97),
    "played 5 % faster": partial(hastened, speed=1.05),
    "played 10 % faster": partial(hastened, speed=1.1),
    "played 20 % slower": partial(hastened, speed=0.8),
}


@dataclass(frozen=True, slots=True)
class Person:
    """New visits, each with the memory it meets, and stretches of signal that are in the whole memory."""

    visits: list[tuple[list[Frame], Trace]]
    heard: list[Recording]
    memory: Trace


def frames_of(recording: Recording) -> list[Frame]:
    """What a door would make of a recording."""
    return track_recording(recording.samples, recording.rate).frames


def every_beat(sitting: TrackedRecording) -> Trace:
    """What is remembered of a touch."""
    return trace(sitting.heard)


def usable_beats(sitting: TrackedRecording) -> Trace:
    """The same without its flawed beats, which the first release did not store."""
    return trace(sitting.frames)


def visitor(recordings: Iterable[Recording], remember: Remember) -> Person:
    """Someone whose every recording is a new visit, against a memory of all the others."""
    distinct = list({recording.samples.tobytes(): recording for recording in recordings}.values())
    touches = [track_recording(recording.samples, recording.rate) for recording in distinct]
    traces = [remember(touch) for touch in touches]
    memory, owners = np.concatenate(traces), np.repeat(np.arange(len(traces)), list(map(len, traces)))
    visits = [(touch.frames, memory[owners != number]) for number, touch in enumerate(touches)]
    return Person(visits, distinct[:REPLAYS], memory)


def patient(record: Recording, remember: Remember) -> Person:
    """The first two thirds of a long record are remembered, and the rest is cut into new visits."""
    split = record.seconds * 2 / 3
    memory = remember(track_recording(record.excerpt(0, split).samples, record.rate))
    later = np.arange(split, record.seconds - TOUCH_S, TOUCH_S)
    visits = [(frames_of(record.excerpt(start, TOUCH_S)), memory) for start in later]
    heard = [record.excerpt(start, TOUCH_S) for start in np.linspace(0, split - TOUCH_S, REPLAYS)]
    return Person(visits, heard, memory)


def regular(seed: int, remember: Remember) -> Person:
    """A synthetic person with a full memory, which no public record is long enough to fill."""
    heart, traces = SyntheticPerson(seed), []
    while sum(map(len, traces)) < FULL_MEMORY:
        recording = heart.record(visit=len(traces))
        traces.append(remember(track_recording(recording.samples, recording.rate)))
    memory = np.concatenate(traces)
    visits = [(frames_of(heart.record(visit=len(traces) + visit)), memory) for visit in range(100)]
    return Person(visits, [heart.record(visit=visit) for visit in range(100)], memory)


def cohorts(data: Path, half: slice, remember: Remember) -> Iterator[tuple[str, Iterable[Person]]]:
    """Each data set's name, and one half of its people."""
    files: dict[str, list[Path]] = {}
    for visit in "1", "2", "3R", "3L":
        for name, paths in datasets.heartprint(data / "heartprint", visit).items():
            files.setdefault(name, []).extend(paths)
    thumbs = partial(read, rate=datasets.HEARTPRINT_RATE_HZ)
    yield "Heartprint", (visitor(map(thumbs, files[name]), remember) for name in sorted(files)[half])
    wrists = list(datasets.ecg_id(data / "ecg-id").values())[half]
    yield "ECG-ID", (visitor((read(path, channel=0) for path in paths), remember) for paths in wrists)
    for title, folder in ("MIT-BIH", "mitdb"), ("European ST-T", "european-st-t"):
        records = list(datasets.long_records(data / folder).values())[half]
        yield title, (patient(read(path), remember) for path in records)


def ask(frames: Sequence[Frame], memory: Trace) -> tuple[bool, int]:
    """Ask as a door whose matcher always agrees: whether it is a replay, and the beats spent waiting."""
    count = FIRST_LOOK
    while (answer := replayed(frames[:count], memory, final=count == len(frames))) is None:
        count += 1
    return answer, count - FIRST_LOOK


@dataclass(slots=True)
class Tally:
    """How one data set's attempts ended."""

    people: int = 0
    visits: int = 0
    false_alarms: int = 0
    waits: list[int] = field(default_factory=list)
    plain: list[bool] = field(default_factory=list)
    caught: dict[str, list[bool]] = field(default_factory=lambda: {name: [] for name in ALTERATIONS})

    def add(self, person: Person, random: np.random.Generator) -> None:
        """Try a person's new visits, and altered replays of what was heard."""
        self.people += 1
        for frames, memory in person.visits:
            if len(frames) >= FIRST_LOOK and len(memory):
                self._visit(frames, memory)
        for recording in person.heard:
            stretch = recording.excerpt(random.uniform(0, recording.seconds - REPLAY_S), REPLAY_S)
            for name, alter in ALTERATIONS.items():
                if len(frames := frames_of(alter(stretch))) >= FIRST_LOOK:  # or else no door would open
                    self.caught[name].append(ask(frames, person.memory)[0])

    def add_plain(self, person: Person, random: np.random.Generator) -> None:
        """Try unaltered replays from many more starting points."""
        for recording in person.heard:
            for start in random.uniform(0, recording.seconds - REPLAY_S, MORE_STARTS):
                if len(frames := frames_of(recording.excerpt(start, REPLAY_S))) >= FIRST_LOOK:
                    self.plain.append(ask(frames, person.memory)[0])

    def _visit(self, frames: list[Frame], memory: Trace) -> None:
        """An attempt starts at every frame. A slow matcher, or an early release, may also ask at any."""
        answers = [ask(frames[start:], memory) for start in range(len(frames) - FIRST_LOOK + 1)]
        cut_short = [
            replayed(frames[:count], memory, final=True) for count in range(FIRST_LOOK, len(frames) + 1)
        ]
        self.visits += 1
        self.false_alarms += any(cut_short) or any(replay for replay, _ in answers)
        self.waits += [wait for _, wait in answers]


def report(tallies: dict[str, Tally]) -> None:
    """Print a column for each data set."""

    def row(title: str, cells: Iterable[object]) -> None:
        print(f"{title:30}", *(f"{cell:>14}" for cell in cells))

    columns = tallies.values()
    row("New visits", tallies)
    row("  people", (tally.people for tally in columns))
    row("  visits", (tally.visits for tally in columns))
    row("  visits with a false alarm", (tally.false_alarms for tally in columns))
    row("  attempts", (len(tally.waits) for tally in columns))
    row("  attempts delayed", (f"{np.mean(np.array(tally.waits) > 0):.1%}" for tally in columns))
    row("  longest delay, beats", (max(tally.waits) for tally in columns))
    print("Replays caught")
    row("  shifted only, more starts", (f"{sum(tally.plain)}/{len(tally.plain)}" for tally in columns))
    for name in ALTERATIONS:
        row(f"  {name}", (f"{sum(tally.caught[name])}/{len(tally.caught[name])}" for tally in columns))


def main() -> None:
    """Measure on the people that the guard was not tuned on."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the real recordings")
    parser.add_argument("--tuning", action="store_true", help="measure the people it was tuned on instead")
    parser.add_argument("--seed", type=int, default=0, help="for the points at which the replays start")
    parser.add_argument("--usable-only", action="store_true", help="remember no flawed beat")
    arguments = parser.parse_args()
    half = slice(0 if arguments.tuning else 1, None, 2)
    remember, tallies = usable_beats if arguments.usable_only else every_beat, {}
    synthetic = regular(100 + half.start, remember)
    random, more = np.random.default_rng(arguments.seed), np.random.default_rng([arguments.seed, 1])
    for title, people in [*cohorts(arguments.data, half, remember), ("synthetic", [synthetic])]:
        tallies[title] = Tally()
        for person in people:
            tallies[title].add(person, random)
            tallies[title].add_plain(person, more)
    report(tallies)
    frames, memory = synthetic.visits[0]
    for count in FIRST_LOOK, 8, 15:
        look = partial(replayed, frames[:count], memory, final=False)
        calls = timeit.repeat(look, timer=time.process_time, number=1, repeat=200)
        print(f"{count:2} frames against {len(memory)}: {1e3 * statistics.median(calls):.1f} ms of CPU")


if __name__ == "__main__":
    main()
