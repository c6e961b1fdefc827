"""How often enrolling under a name refuses the wrong heart, and the right one: python -m benchmarks.identity DATA.

Heartprint needs `--models`, the cross-validation models of `training.matcher`: the shipped one has seen its people.
"""

import argparse
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.drivers.recordings import Recording, read
from heartlatch.ecg.frames import Frame
from heartlatch.errors import EnrolmentError
from heartlatch.evaluation import datasets
from heartlatch.evaluation.folds import Folds
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.learned.model import Model
from heartlatch.models.learned.same_person import is_another_heart
from heartlatch.simulator import SyntheticPerson

STRANGERS = 20  # tried under each name

type Visits = tuple[Sequence[Recording], Sequence[Recording]]
"""The recordings that enrol someone, and those of their return. Each of the latter is one try."""


def heartprint(data: Path, visit: str) -> dict[str, Visits]:
    """Visit 1 and a later one. Copies of enrolment files are left out, as is one of each doubtful pair."""
    first, later = (datasets.heartprint(data / "heartprint", name) for name in ("1", visit))
    people = {}
    for name in sorted(later.keys() - {second for _, second in datasets.HEARTPRINT_DOUBLES}):
        enrolled = {path.read_bytes() for path in first[name]}
        fresh = [path for path in later[name] if path.read_bytes() not in enrolled]
        people[name] = _thumbs(first[name]), _thumbs(fresh)
    return people


def _thumbs(paths: Iterable[Path]) -> list[Recording]:
    return [read(path, datasets.HEARTPRINT_RATE_HZ) for path in paths]


def ecg_id(data: Path) -> dict[str, Visits]:
    """The first record, and the first of each other day."""
    people = {}
    for name, records in datasets.ecg_id(data / "ecg-id").items():
        days: dict[str, Path] = {}
        for record in records:
            days.setdefault(re.findall(r"ECG date: (.*)", record.read_text())[0], record)
        first, *later = (read(record, channel=0) for record in days.values())
        people[name] = [first], later
    return people


def exercise(data: Path) -> dict[str, Visits]:
    """At rest, and minutes later after exercise."""
    return {
        name: ([read(rest)], [read(after)])
        for name, (rest, after) in datasets.exercise(data / "exercise").items()
    }


def ptb_xl(data: Path) -> dict[str, Visits]:
    """The first two days of patients who were always labelled healthy, and were not among those trained on."""
    return {
        name: ([read(days[0][0])], [read(days[1][0])])
        for name, (days, healthy, fold) in datasets.ptb_xl(data / "ptbxl-lead1").items()
        if healthy and days[1:] and fold in datasets.PTB_XL_UNSEEN_FOLDS
    }


def synthetic() -> dict[str, Visits]:
    """The first ten of the simulator's people, and five more visits of each."""
    visits = {str(seed): [SyntheticPerson(seed).record(visit=n) for n in range(6)] for seed in range(10)}
    return {name: (recordings[:1], recordings[1:]) for name, recordings in visits.items()}


def _enrolled(recordings: Iterable[Recording]) -> Iterator[Sequence[Frame]]:
    """The frames that an enrolment would keep, unless these recordings make none."""
    with suppress(EnrolmentError):
        yield enrol_on([track_recording(one.samples, one.rate) for one in recordings], "file").frames


def refusals(people: Mapping[str, Visits], matcher: LearnedMatcher) -> tuple[list[bool], list[bool]]:
    """Whether each try is refused: under the person's own name, and under other people's."""
    known = {name: frames for name, (first, _) in people.items() if (frames := list(_enrolled(first)))}
    tries = [(name, frames) for name in known for one in people[name][1] for frames in _enrolled([one])]
    random = np.random.default_rng(0)
    own = [is_another_heart(known[name], frames, matcher) for name, frames in tries]
    strangers = []
    for name, sittings in known.items():
        others = [frames for visitor, frames in tries if visitor != name]
        chosen = random.permutation(len(others))[:STRANGERS]
        strangers += [is_another_heart(sittings, others[number], matcher) for number in chosen]
    return own, strangers


def report(
    title: str, people: Mapping[str, Visits], unseen: Mapping[Path, Iterable[str]] | None = None
) -> None:
    """Print both rates: with the shipped model, or with each of some models on the people whom it never saw."""
    found = [
        refusals(
            {name: people[name] for name in sorted(names) if name in people},
            LearnedMatcher(Model.load(model)),
        )
        for model, names in (unseen or {}).items()
        if names
    ] or [refusals(people, LearnedMatcher())]
    own, strangers = (np.concatenate(column) for column in zip(*found, strict=True))
    print(
        f"{title:28} own heart passed {np.sum(~own):3} of {len(own):3} ({np.mean(~own):6.1%})   "
        f"another refused {strangers.sum():4} of {len(strangers):4} ({strangers.mean():6.1%})"
    )


def main() -> None:
    """Measure every set of people that the models never saw."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    if options.models:
        folds = Folds.load(options.models).unseen
        unseen = {model: people["heartprint"] for model, people in folds.items()}
        for visit in ("2", "3R"):
            report(f"Heartprint, visit 1 to {visit}", heartprint(options.data, visit), unseen)
    report("ECG-ID, another day", ecg_id(options.data))
    report("PTB-XL, another day", ptb_xl(options.data))
    report("After exercise", exercise(options.data))
    report("Synthetic people", synthetic())


if __name__ == "__main__":
    main()
