"""Rebuild the matcher's weights and calibration, and the fold models: `python -m training.matcher`."""

import argparse
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from heartlatch.errors import EnrolmentError
from heartlatch.evaluation.datasets import HEARTPRINT_DOUBLES
from heartlatch.models.calibration import Calibration
from heartlatch.models.encoder import Encoder
from heartlatch.models.enrolment import Enrolment, enrol
from heartlatch.models.learned import MODEL, LearnedMatcher, Strangers
from training.matcher import corpus, network
from training.matcher.corpus import ECG_ID, HEARTPRINT, HOLTERS, Person
from training.matcher.people import Crowd, ViewTable

SEED = 220
UNSEEN_SOURCES = ((ECG_ID,), HOLTERS, ())
"""What each fold leaves out, beside its third of Heartprint."""

_UNCALIBRATED = Calibration(one_in_100=0, per_decade=1, likeness=0, people=0)


def folds(people: Sequence[Person]) -> list[list[Person]]:
    """Who is unseen in each fold. Heartprint's doubles stay together."""
    first_of = {second: first for first, second in HEARTPRINT_DOUBLES}
    groups: dict[str, list[Person]] = {}
    for person in people:
        if person.source == HEARTPRINT:
            groups.setdefault(first_of.get(person.name, person.name), []).append(person)
    shuffled = [groups[name] for name in np.random.default_rng(SEED).permutation(sorted(groups))]
    thirds: list[list[Person]] = [[] for _ in UNSEEN_SOURCES]
    for group in sorted(shuffled, key=len, reverse=True):
        min(thirds, key=len).extend(group)
    return [
        third + [person for person in people if person.source in sources]
        for third, sources in zip(thirds, UNSEEN_SOURCES, strict=True)
    ]


def train(table: ViewTable, people: Sequence[Person], unseen: Sequence[Person]) -> Encoder:
    """An encoder that learns from everyone else."""
    torch.manual_seed(SEED)
    left_out = {(person.source, person.name) for person in unseen}
    seen = [person for person in people if (person.source, person.name) not in left_out]
    return network.fit(Crowd(table, seen, np.random.default_rng(SEED)))


def strangers(encoder: Encoder, unseen: Sequence[Person]) -> list[Strangers]:
    """Every Heartprint sitting against everyone else, enrolled on either visit and on both."""
    doubles = {second for _, second in HEARTPRINT_DOUBLES}
    people = [person for person in unseen if person.source == HEARTPRINT and person.name not in doubles]
    matcher = LearnedMatcher(encoder, _UNCALIBRATED)
    attempts = {
        person.name: [sitting for sittings in person.visits.values() for sitting in sittings]
        for person in people
    }
    return [
        matcher.strangers({one.name: matcher.template(_enrolments(one, visits)) for one in people}, attempts)
        for visits in (["1"], ["2"], ["1", "2"])
    ]


def calibration(found: Sequence[Strangers]) -> Calibration:
    """One calibration from several galleries."""
    return Calibration.fit(
        [score for gallery in found for score in gallery.scores],
        [pair for gallery in found for pair in gallery.pairs],
        float(np.mean([gallery.likeness for gallery in found])),
    )


def _enrolments(person: Person, visits: Sequence[str]) -> list[Enrolment]:
    enrolments = []
    for visit in visits:
        with suppress(EnrolmentError):
            enrolments.append(
                enrol([frame for sitting in person.visits.get(visit, []) for frame in sitting], "")
            )
    return enrolments


def _names(people: Sequence[Person]) -> dict[str, list[str]]:
    sources = dict.fromkeys(person.source for person in people)
    return {source: sorted(one.name for one in people if one.source == source) for source in sources}


def main() -> None:
    """Train each fold and then the shipped model. Each is calibrated on scores of people it is not tested on."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--folds", type=Path, default=Path("build/models"))
    parser.add_argument("--out", type=Path, default=MODEL)
    options = parser.parse_args()
    torch.set_num_threads(1)

    people = corpus.load(options.data)
    table = ViewTable(people, np.random.default_rng(SEED))
    unseen = {f"fold-{number}.npz": fold for number, fold in enumerate(folds(people))}
    encoders, found = {}, {}
    for name, fold in unseen.items():
        print(f"Training {name}", flush=True)
        encoders[name] = train(table, people, fold)
        found[name] = strangers(encoders[name], fold)
    print(f"Training {options.out}", flush=True)
    shipped = LearnedMatcher(
        train(table, people, []), calibration([s for own in found.values() for s in own])
    )

    options.folds.mkdir(parents=True, exist_ok=True)
    for name, encoder in encoders.items():
        others = [gallery for other, own in found.items() if other != name for gallery in own]
        LearnedMatcher(encoder, calibration(others)).save(options.folds / name)
    listing = {name: _names(fold) for name, fold in unseen.items()}
    (options.folds / "folds.json").write_text(json.dumps(listing, indent=1) + "\n")
    shipped.save(options.out)
    print(shipped.calibration)


if __name__ == "__main__":
    main()
