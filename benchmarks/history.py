"""A made-up past for a store: months of grants and denials, and enrolments that are older than those."""

import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from uuid import uuid4

from heartlatch.access.events import Event, EventType, Reason, timestamp
from heartlatch.access.people import Person
from heartlatch.store.records import Records
from heartlatch.store.schema import enrolments

DAYS = 84
STRUGGLERS = 4  # the first of the people, who make one visit in thirty between them
_RECORDS_A_VISIT = 1.15


def add_history(store: Records, people: Sequence[Person], doors: Sequence[str], records: int) -> None:
    """Add about this many grants and denials, and date the enrolments before them."""
    _backdate_enrolments(store)
    events = traffic(people, doors, records)
    while batch := list(islice(events, 50_000)):
        store.audit.record(batch)


def traffic(people: Sequence[Person], doors: Sequence[str], records: int) -> Iterator[Event]:
    """Visits in the working hours of the last 12 weeks, oldest first.

    The first door is the busiest, and takes a touch without a badge. The last has a sensor that wears out.
    Elsewhere, fewer tries fail as the weeks go by.
    """
    draw, now = random.Random(0), datetime.now(UTC)  # noqa: S311
    hours = [now - timedelta(hours=back) for back in range(24 * DAYS, 1, -1)]
    hours = [hour for hour in hours if hour.weekday() < 5 and 7 <= hour.hour < 19]
    visits = round(records / _RECORDS_A_VISIT)
    for number in range(visits):
        passed = number / visits
        hour, part = divmod(passed * len(hours), 1)
        door = doors[max(draw.randrange(-len(doors) // 2, len(doors)), 0)]
        failing = 0.06 + 0.3 * passed**4 if door == doors[-1] else 0.15 - 0.11 * passed
        if draw.random() < 1 / 30:
            person, failing = draw.choice(people[:STRUGGLERS]), 0.6
        else:
            person = draw.choice(people[STRUGGLERS:])
        time = hours[int(hour)] + timedelta(hours=part)
        yield from _visit(draw, time, door, person, failing, badge=door != doors[0])


def _visit(  # noqa: PLR0913
    draw: random.Random, time: datetime, door: str, person: Person, failing: float, *, badge: bool
) -> Iterator[Event]:
    event = partial(Event, door=door, sensor=door)
    if draw.random() < 0.01:
        yield event(EventType.DENY, Reason.SCHEDULE, time, claim=person, seconds=0)
        return
    while draw.random() < failing:
        reason = draw.choice([Reason.NO_MATCH, Reason.NO_MATCH, Reason.POOR_SIGNAL])
        yield event(EventType.DENY, reason, time, claim=person if badge else None, seconds=10)
        time += timedelta(seconds=draw.uniform(6, 16))
        if draw.random() < 0.2:  # they give up
            return
    [seconds] = draw.choices([5, 10, 15], [1, 2 * failing, failing / 2])
    yield event(EventType.GRANT, Reason.MATCH, time, person=person, seconds=seconds)


def _backdate_enrolments(store: Records) -> None:
    """Two in three are also repeated a week later."""
    draw, start = random.Random(0), datetime.now(UTC) - timedelta(DAYS)  # noqa: S311
    with store.database.writing(revise=True) as connection:
        rows = []
        for row in connection.execute(enrolments.select()).mappings():
            first = start - timedelta(draw.uniform(7, 60))
            rows.append({**row, "created": timestamp(first)})
            if draw.random() < 2 / 3:
                rows.append({**row, "id": uuid4().hex[:12], "created": timestamp(first + timedelta(7))})
        connection.execute(enrolments.delete())
        connection.execute(enrolments.insert(), rows)
