"""Cross-validation models, and the people whom each of them never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter, ValidationError

from heartlatch.errors import ConfigError
from heartlatch.evaluation.protocols import Participant, Protocol
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.learned.model import Model

_INDEX = "folds.json"
_UNSEEN = TypeAdapter(dict[str, dict[str, frozenset[str]]])


@dataclass(frozen=True, slots=True)
class Folds:
    """For each model file, the people of each data set whom it was not trained on."""

    unseen: Mapping[Path, Mapping[str, frozenset[str]]]

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the index that training writes beside its models."""
        index = folder / _INDEX
        if not index.is_file():
            raise ConfigError(f"There is no {index}. docs/model-card.md says how to train the models.")
        try:
            listed = _UNSEEN.validate_json(index.read_bytes())
        except ValidationError as error:
            raise ConfigError(
                f"{index} must map each model file to data sets, and each of those to a list of people."
            ) from error
        return cls({folder / file: people for file, people in listed.items()})

    def assign(self, people: Sequence[Participant]) -> dict[Path, list[Participant]]:
        """Assign each person to a model that never saw them, largest gallery first, and leave out the rest."""
        shares: dict[Path, list[Participant]] = {}
        left = list(people)
        while True:
            offers = {
                model: [person for person in left if person.name in unseen.get(person.source, ())]
                for model, unseen in self.unseen.items()
            }
            model = max(offers, key=lambda model: len(offers[model]), default=None)
            if model is None or len(offers[model]) < 2:
                return shares
            shares[model] = offers[model]
            left = [person for person in left if person not in shares[model]]


def matchers_for(
    protocol: Protocol, folds: Folds | None
) -> list[tuple[LearnedMatcher, Sequence[Participant]]]:
    """Pair a matcher with the people of each gallery. The shipped one takes them, unless folds are of use."""
    matchers = (
        [(LearnedMatcher(), protocol.people)]
        if not (folds and protocol.trained_on)
        else _unseen(protocol, folds)
    )
    return [
        (matcher, [person for person in people if person.turn == turn])
        for matcher, people in matchers
        for turn in sorted({person.turn for person in people})
    ]


def _unseen(protocol: Protocol, folds: Folds) -> list[tuple[LearnedMatcher, Sequence[Participant]]]:
    if not (shares := folds.assign(protocol.people)):
        raise ConfigError(f"{protocol.title}: no model lists these people as unseen. Leave out --models.")
    return [(LearnedMatcher(Model.load(model)), people) for model, people in shares.items()]
