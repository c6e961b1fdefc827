"""A growing delay after repeated failures, by door and by claimed person."""

from collections.abc import Mapping
from typing import NamedTuple

from heartlatch.access.events import Moment

FREE_FAILURES = 5
FIRST_DELAY_S = 20.0
LONGEST_DELAY_S = {
    "door": 120.0,  # short, as it keeps everyone out
    "person": 900.0,
}
FORGET_S = 900.0  # this long after a delay has run out, the count starts again


class Subject(NamedTuple):
    """What failures are counted against."""

    kind: str  # "door" or "person"
    name: str


class _Failures(NamedTuple):
    failures: int
    tick: float  # of the last one


class Lockouts:
    """The failures of a whole host, so that a claimed person's count follows them from door to door."""

    def __init__(self) -> None:
        self._records: dict[Subject, _Failures] = {}

    def remaining(self, subject: Subject, now: Moment) -> float:
        """Seconds until the subject may try again; zero or less if it may now."""
        if not (record := self._records.get(subject)):
            return 0.0
        doublings = min(record.failures - FREE_FAILURES, 16)
        delay = min(FIRST_DELAY_S * 2.0**doublings, LONGEST_DELAY_S[subject.kind]) if doublings >= 0 else 0.0
        return record.tick + delay - now.tick

    def fail(self, subject: Subject, now: Moment) -> None:
        """Count a failure."""
        recent = subject in self._records and self.remaining(subject, now) > -FORGET_S
        self._records[subject] = _Failures(self._records[subject].failures + 1 if recent else 1, now.tick)

    def clear(self, subject: Subject) -> None:
        """Forget the subject's failures."""
        self._records.pop(subject, None)

    def saved(self, now: Moment) -> dict[str, tuple[int, float]]:
        """The counts, each with the wall time of its last failure."""
        boot = now.wall.timestamp() - now.tick
        return {
            "/".join(subject): (count, boot + tick)
            for subject, (count, tick) in self._records.items()
            if self.remaining(subject, now) > -FORGET_S
        }

    def restore(self, saved: Mapping[str, tuple[int, float]], now: Moment) -> None:
        """Take up saved counts. A clock that has gone back restarts a delay, but never lengthens it."""
        for subject, (failures, wall) in saved.items():
            elapsed = max(now.wall.timestamp() - wall, 0)
            self._records[Subject(*subject.split("/", 1))] = _Failures(failures, now.tick - elapsed)
