"""Who comes to the demonstration's doors."""

from dataclasses import dataclass
from pathlib import Path

from heartlatch.errors import RecordingError
from heartlatch.evaluation.datasets import ecg_id
from heartlatch.simulator import Recording, SyntheticPerson, read

_NAMES = ("alice", "bob", "carol", "dave")
_STRANGERS = 2


@dataclass(frozen=True, slots=True)
class Visitor:
    """Someone, the recording they are enrolled on (a stranger has none), and their later touch."""

    name: str
    enrolment: Recording | None
    touch: Recording


def synthetic() -> list[Visitor]:
    """Four people and two strangers, made up from fixed seeds."""
    people = [SyntheticPerson(seed) for seed in range(len(_NAMES) + _STRANGERS)]
    known = [
        Visitor(name, who.record(50), who.record(visit=1)) for name, who in zip(_NAMES, people, strict=False)
    ]
    return known + [Visitor("a stranger", None, who.record()) for who in people[len(_NAMES) :]]


def from_ecg_id(folder: Path) -> list[Visitor]:
    """ECG-ID's first people, enrolled on their first record and touching with their second."""
    people = [(name, records) for name, records in ecg_id(folder).items() if len(records) > 1]
    count = 2 * len(_NAMES)
    if len(people) < count + _STRANGERS:
        raise RecordingError(f"{folder} is not ECG-ID: it should hold Person_01/rec_1.hea and so on.")
    known = [Visitor(name, read(first), read(second)) for name, (first, second, *_) in people[:count]]
    return known + [
        Visitor("a stranger", None, read(records[1])) for _, records in people[count:][:_STRANGERS]
    ]
