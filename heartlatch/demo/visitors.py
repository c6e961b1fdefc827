"""Who comes to the demonstration's doors."""

from dataclasses import dataclass
from pathlib import Path

from heartlatch.errors import RecordingError
from heartlatch.simulator import Recording, SyntheticPerson, read

_NAMES = ("alice", "bob", "carol", "dave")
_REAL_MEMBERS, _STRANGERS = 8, 2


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
    people = [record.parent for record in sorted(folder.glob("Person_*/rec_2.hea"))]
    if len(people) < _REAL_MEMBERS + _STRANGERS:
        raise RecordingError(f"{folder} is not ECG-ID: it should hold Person_01/rec_1.hea and so on.")
    members, strangers = people[:_REAL_MEMBERS], people[_REAL_MEMBERS:][:_STRANGERS]
    known = [Visitor(person.name, read(person / "rec_1"), read(person / "rec_2")) for person in members]
    return known + [Visitor("a stranger", None, read(person / "rec_2")) for person in strangers]
