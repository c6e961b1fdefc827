"""A growing delay after repeated failures. A badge that keeps failing is blocked until an operator clears it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from heartlatch.access.events import Moment
from heartlatch.access.people import Person

FREE_FAILURES = 5
MOST_FAILURES = 10  # of one badge with no grant between them, however much time passes
FIRST_DELAY_S = 20.0
LONGEST_DELAY_S = {
    "door": 120.0,  # short, as it keeps out everyone who comes without a badge
    "badge": 900.0,
    "login": 900.0,
}
FORGET_S = 900.0  # this long after a delay has run out, the count starts again, unless it is a badge's

type Saved = Mapping[str, tuple[int, float, str]]
"""For each subject: its failures, and the wall time and the door of the last."""


class Subject(NamedTuple):
    """What failures are counted against."""

    kind: str  # a key of `LONGEST_DELAY_S`
    name: str


def badge_subject(holder: Person, number: str) -> Subject:
    """Clearing a person's lockouts changes this name, so every host of a site starts to count again."""
    return Subject("badge", f"{holder.id} {holder.lockouts_cleared} {number}")


class _Failures(NamedTuple):
    failures: int
    tick: float  # of the last one
    door: str


class Lockouts:
    """The failures of a whole host, so that a badge's count follows it from door to door."""

    def __init__(self) -> None:
        self._records: dict[Subject, _Failures] = {}
        self._people: Mapping[str, Person] = {}
        self._idle: set[Subject] = set()  # badges that their holder no longer has

    def remaining(self, subject: Subject, now: Moment) -> float:
        """Seconds until the subject may try again; zero or less if it may now, and infinite if it is blocked."""
        if not (record := self._records.get(subject)):
            return 0.0
        if subject.kind == "badge" and record.failures >= MOST_FAILURES:
            return math.inf
        doublings = min(record.failures - FREE_FAILURES, 16)
        delay = min(FIRST_DELAY_S * 2.0**doublings, LONGEST_DELAY_S[subject.kind]) if doublings >= 0 else 0.0
        return record.tick + delay - now.tick

    def remaining_at(self, door: str, now: Moment) -> float:
        """The same for the longest of the lockouts that began at a door, but for badges that were withdrawn."""
        subjects = (
            one for one, record in self._records.items() if record.door == door and one not in self._idle
        )
        return max((self.remaining(subject, now) for subject in subjects), default=0.0)

    def holders(self, now: Moment) -> list[Person]:
        """The people who have a badge that is locked out."""
        ids = {subject.name.split()[0] for subject in self._records if subject.kind == "badge"}
        return [one for id_ in sorted(ids) if (one := self._people.get(id_)) and self.blocks(one, now)]

    def blocks(self, holder: Person, now: Moment) -> bool:
        """Whether one of this person's badges is locked out."""
        return any(self.remaining(badge_subject(holder, number), now) > 0 for number in holder.numbers)

    def fail(self, subject: Subject, now: Moment, door: str = "") -> None:
        """Count a failure."""
        earlier = self._records[subject].failures if self._counts(subject, now) else 0
        self._records[subject] = _Failures(earlier + 1, now.tick, door)

    def clear(self, subject: Subject) -> None:
        """Forget the subject's failures."""
        self._records.pop(subject, None)

    def follow(self, people: Mapping[str, Person]) -> None:
        """Forget the failures that an operator has cleared. A badge that is only taken back keeps its own."""
        if people is self._people:
            return
        self._people, self._idle = people, set()
        for subject in [subject for subject in self._records if subject.kind == "badge"]:
            person_id, _, number = subject.name.split()
            if not (holder := people.get(person_id)) or subject != badge_subject(holder, number):
                del self._records[subject]
            elif number not in holder.numbers:
                self._idle.add(subject)

    def saved(self, now: Moment) -> Saved:
        """The counts, in a form that outlasts a restart."""
        boot = now.wall.timestamp() - now.tick
        return {
            "/".join(subject): (count, boot + tick, door)
            for subject, (count, tick, door) in self._records.items()
            if self._counts(subject, now)
        }

    def restore(self, saved: Saved, now: Moment) -> None:
        """Take up saved counts. A clock that has gone back restarts a delay, but never lengthens it."""
        for subject, (failures, wall, door) in saved.items():
            elapsed = max(now.wall.timestamp() - wall, 0)
            self._records[Subject(*subject.split("/", 1))] = _Failures(failures, now.tick - elapsed, door)

    def _counts(self, subject: Subject, now: Moment) -> bool:
        return subject in self._records and (
            subject.kind == "badge" or self.remaining(subject, now) > -FORGET_S
        )
