"""How well recognition is going: tries are joined into visits, and visits are counted by week and by door.

A try is a touch whose heartbeat was judged, and which ended in a grant or in `no_match` or `poor_signal`.
A visit is a run of tries at one door, each within 30 s of the one before, up to the try that opens it.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Literal, NamedTuple, Self, TypedDict

from heartlatch.access.denial_stats import HEARTBEAT_REASONS, RETRY
from heartlatch.access.events import Reason, coarse, documented, timestamp

WEEKS = 12
TRY_REASONS = {Reason.MATCH, *HEARTBEAT_REASONS}

type Outcome = Literal["first_try", "retried", "refused", "nameless"]


@dataclass(frozen=True, slots=True)
class Weeks:
    """The latest weeks, oldest first. Each begins on a Monday at the site's midnight."""

    mondays: tuple[date, ...]
    bounds: tuple[str, ...]  # the timestamp at which each week begins, and that at which the last one ends

    @classmethod
    def up_to(cls, now: datetime, zone: tzinfo | None) -> Self:
        """The weeks of which the last is the present one. With no zone, they are in the host's."""
        today = now.astimezone(zone).date()
        mondays = [today + timedelta(-today.weekday(), weeks=week) for week in range(1 - WEEKS, 2)]
        midnights = (datetime.combine(monday, time.min, zone) for monday in mondays)
        return cls(tuple(mondays[:-1]), tuple(map(timestamp, midnights)))

    def of(self, moment: str) -> date:
        """The Monday of the week that holds a timestamp, which must lie within the bounds."""
        return self.mondays[bisect_right(self.bounds, moment) - 1]


class Try(NamedTuple):
    """A grant or a denial with one of the `TRY_REASONS`."""

    time: str  # of the decision
    door: str
    person_id: str | None  # who was admitted, or whose badge was shown
    reason: str
    seconds: int  # from the touch to the decision


class Visit(NamedTuple):
    """What is counted of a visit, which names nobody."""

    week: date  # of its first try
    door: str
    outcome: Outcome
    seconds: int | None = None  # from the first touch to the grant


class _Unfinished(NamedTuple):
    """A visit that has had only denials, and that another try may continue."""

    visit: Visit
    person_id: str | None
    began: datetime  # with its first touch
    denied: datetime  # last


class Visits:
    """Counts the visits in one host's tries, which it takes in the order in which they were recorded.

    A denial counts at once as a visit that was not admitted. If another try continues the visit, that is taken back.
    """

    def __init__(self, weeks: Weeks) -> None:
        self.counts = Counter[Visit]()
        self._weeks = weeks
        self._unfinished: dict[str, list[_Unfinished]] = {}  # by door

    def add(self, one: Try) -> None:
        """Count the next try."""
        now = datetime.fromisoformat(one.time)
        if earlier := self._take_unfinished(one, now):
            self.counts[earlier.visit] -= 1
        week = earlier.visit.week if earlier else self._weeks.of(one.time)
        if one.reason not in HEARTBEAT_REASONS:
            seconds = coarse((now - earlier.began).total_seconds()) if earlier else one.seconds
            self.counts[Visit(week, one.door, "retried" if earlier else "first_try", seconds)] += 1
            return
        visit = Visit(week, one.door, "refused" if one.person_id else "nameless")
        self.counts[visit] += 1
        began = earlier.began if earlier else now - timedelta(seconds=one.seconds)
        self._unfinished.setdefault(one.door, []).append(_Unfinished(visit, one.person_id, began, now))

    def _take_unfinished(self, one: Try, now: datetime) -> _Unfinished | None:
        """The visit that a try continues: the same person's, or else one that has named nobody so far."""
        if not (at_door := self._unfinished.get(one.door)):
            return None
        at_door[:] = [earlier for earlier in at_door if earlier.denied <= now <= earlier.denied + RETRY]
        for person_id in (one.person_id, None):
            for earlier in at_door:
                if earlier.person_id == person_id:
                    at_door.remove(earlier)
                    return earlier
        return None


@documented
class VisitFigures(TypedDict):
    """How some visits went. The four outcomes add up to `visits`."""

    visits: int
    first_try: int
    """Those that were admitted at the first try."""
    retried: int
    """Those that were admitted at a later try."""
    refused: int
    """Those whose heartbeat was never accepted, although a badge had named the person."""
    nameless: int
    """Those that were not admitted and name nobody, so that they may have been strangers."""
    opened_within: dict[int, int]
    """How many were admitted after each time from the first touch, in seconds rounded up to a multiple of 5."""
    median_seconds: int | None
    """The time within which half of those were admitted, or null if nobody was."""
    p90_seconds: int | None
    """The time within which nine in ten were."""


def figures(counts: Iterable[tuple[Visit, int]]) -> VisitFigures:
    """Add up visits, each of which comes with its count."""
    outcomes, times = defaultdict[Outcome, int](int), defaultdict[int, int](int)
    for (_, _, outcome, seconds), count in counts:
        outcomes[outcome] += count
        if seconds is not None:
            times[seconds] += count
    opened_within = dict(sorted(times.items()))
    return {
        "visits": sum(outcomes.values()),
        "first_try": outcomes["first_try"],
        "retried": outcomes["retried"],
        "refused": outcomes["refused"],
        "nameless": outcomes["nameless"],
        "opened_within": opened_within,
        "median_seconds": _percentile(opened_within, 50),
        "p90_seconds": _percentile(opened_within, 90),
    }


def _percentile(counts: Mapping[int, int], percent: int) -> int | None:
    """The least of some ascending values that this share of their counts does not exceed."""
    total, reached = sum(counts.values()), 0
    for value, count in counts.items():
        reached += count
        if 100 * reached >= percent * total:
            return value
    return None
