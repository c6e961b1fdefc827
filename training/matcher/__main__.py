"""Rebuild the matcher's model, and the fold models: `python -m training.matcher`."""

import argparse
import json
import pickle
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from heartlatch.cli.output import tracked
from heartlatch.models.learned.calibration import DECADES, TERMS
from heartlatch.models.learned.model import SHIPPED, Model
from heartlatch.workers import Workers
from training.matcher import calibration, corpus, network
from training.matcher.corpus import Part, Person, Source
from training.matcher.people import Crowd

SEED = 220
USUAL_REPEATS = 60  # as how many of the filtered sensors Heartprint's own counts
UNFILTERED = 600  # people of each source, who show how beats look that no filter has blurred


def folds(people: Sequence[Person]) -> list[list[Person]]:
    """Deal Heartprint's people into four folds, of which the last is the untouched one."""
    own = [person for person in people if person.source is Source.HEARTPRINT]
    dealt = [person for person in own if person.part is Part.TRAINING]
    return [
        dealt[0::3],
        dealt[1::3],
        dealt[2::3],
        [person for person in own if person.part is Part.UNTOUCHED],
    ]


def train(
    people: Sequence[Person],
    filtered: Sequence[Sequence[Person]],
    unseen: Sequence[Person],
    steps: int,
    cache: Path,
) -> Model:
    """Train a model on all of Heartprint but the unseen people, and on the training part of the other sets."""
    left_out = {person.name for person in unseen}

    def seen(some: Sequence[Person], sources: Container[Source]) -> list[Person]:
        own = [one for one in some if one.source in sources and len(one.views)]
        return [
            one
            for one in own
            if (one.name not in left_out if one.source is Source.HEARTPRINT else one.part is Part.TRAINING)
        ]

    def one_sitting_each(some: Sequence[Person], number: int = 0) -> np.ndarray:
        return np.array([one.views[number % len(one.views)] for one in some])

    torch.manual_seed(SEED)
    encoder = _cached(
        cache, lambda: network.fit(Crowd(seen(people, set(Source)), np.random.default_rng(SEED)), steps)
    )
    thumbs = seen(people, [Source.HEARTPRINT])
    usual = [one_sitting_each(thumbs, number) for number in range(USUAL_REPEATS)]
    unfiltered = [seen(people, [source])[:UNFILTERED] for source in Source if source is not Source.HEARTPRINT]
    others = [one_sitting_each(own) for own in (*unfiltered, *(seen(own, set(Source)) for own in filtered))]
    torch.manual_seed(SEED)
    encoder = network.with_blur(encoder, usual, others)
    hands = [one for one in people if one.source is Source.HAND_HELD and one.part is Part.CALIBRATION]
    return Model(encoder, calibration.handover(thumbs + hands), calibration.UNCALIBRATED)


def calibrated(people: Sequence[Person], models: Sequence[Model], workers: Workers) -> list[Model]:
    """Calibrate the fold models and last the shipped one. None is calibrated on the people whom it is tested on.

    Each takes its own ratios for the calibration part of PTB-XL and CinC, and the other folds' for Heartprint.
    """
    held_back = [person for person in people if person.part is Part.CALIBRATION]
    thumbs = [
        calibration.trials(model, fold)["Heartprint"]
        for model, fold in zip(models, folds(people), strict=False)
    ]

    def calibrate(number: int) -> Model:
        others = [trials for fold, own in enumerate(thumbs) if fold != number for trials in own]
        found = {"Heartprint": others} | calibration.trials(models[number], held_back)
        return replace(models[number], calibration=calibration.calibration(found))

    return workers.map("calibrating", calibrate, range(len(models)))


def _cached[Value](path: Path, make: Callable[[], Value]) -> Value:
    """Keep the result of a long step, so that a run that was cut short goes on where it was."""
    if not path.exists():
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())  # noqa: S301


def main() -> None:
    """Train and calibrate a model for each fold, and the shipped model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--folds", type=Path, default=Path("build/models"), help="Empty it to train afresh.")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument("--steps", type=int, default=network.STEPS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    options.folds.mkdir(parents=True, exist_ok=True)
    workers = Workers(progress=tracked)

    people = _cached(options.folds / "corpus.pickle", partial(corpus.load, options.data, workers))
    filtered = _cached(
        options.folds / "filtered.pickle", partial(corpus.on_other_sensors, options.data, workers)
    )
    unseen = [*folds(people), []]

    def trained(number: int) -> Model:
        return train(
            people, filtered, unseen[number], options.steps, options.folds / f"encoder-{number}.pickle"
        )

    *models, shipped = calibrated(people, workers.map("training", trained, range(len(unseen))), workers)
    listing = {}
    for number, model in enumerate(models):
        model.save(options.folds / (name := f"fold-{number}.npz"))
        listing[name] = {"heartprint": [person.name for person in unseen[number]]}
    (options.folds / "folds.json").write_text(json.dumps(listing, indent=1) + "\n")
    shipped.save(options.out)
    for term, weight in zip(TERMS, shipped.calibration.weights, strict=True):
        print(f"{weight:7.3f} x {term}")
    for decades, threshold in zip(DECADES, shipped.calibration.thresholds, strict=True):
        print(f"{threshold:7.3f} for a rate of {10**-decades:.0e}")


if __name__ == "__main__":
    main()
