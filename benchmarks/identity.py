"""How often enrolling under a name refuses the wrong heart, and the right one: python -m benchmarks.identity DATA.

Heartprint needs `--models`, the cross-validation models of `training.matcher`: the shipped one has seen its people.
"""

import argparse
import csv
import re
from collections import defaultdict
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
from heartlatch.models.same_person import is_another_heart
from heartlatch.simulator import SyntheticPerson

STRANGERS = 20  # tried under each name

Visits = tuple[Sequence[Recording], Sequence[Recording]]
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
        folder.name: ([read(folder / "1-rest.hea")], [read(folder / "2-after.hea")])
        for folder in sorted((data / "exercise").glob("[0-9]*"))
    }


def ptb_xl(data: Path) -> dict[str, Visits]:
    """The first two days of patients who were always labelled healthy, and were not among those trained on."""
    with (data / "ptbxl/ptbxl_database.csv").open(newline="") as table:
        seen = {float(row["patient_id"]) for row in csv.DictReader(table)}
    days: defaultdict[float, dict[str, dict[str, str]]] = defaultdict(dict)
    with (data / "ptbxl-lead1/ptbxl_database.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            days[float(row["patient_id"])].setdefault(row["recording_date"][:10], row)
    people: dict[str, Visits] = {}
    for patient, rows in days.items():
        if len(rows) > 1 and patient not in seen and all("NORM" in row["scp_codes"] for row in rows.values()):
            first, second = (
                read(data / "ptbxl-lead1" / rows[day]["filename_lr"]) for day in sorted(rows)[:2]
            )
            if not np.array_equal(first.samples, second.samples):
                people[str(patient)] = [first], [second]
    return people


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
        refusals({name: people[name] for name in sorted(names) if name in people}, LearnedMatcher.load(model))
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
        for title, source, people in (
            ("Heartprint, visit 1 to 2", "heartprint", heartprint(options.data, "2")),
            ("Heartprint, visit 1 to 3R", "heartprint", heartprint(options.data, "3R")),
            ("ECG-ID, another day", "ecg-id", ecg_id(options.data)),
        ):
            report(title, people, {model: unseen.get(source, ()) for model, unseen in folds.items()})
    report("PTB-XL, another day", ptb_xl(options.data))
    report("After exercise", exercise(options.data))
    report("Synthetic people", synthetic())


if __name__ == "__main__":
    main()
