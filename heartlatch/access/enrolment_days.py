"""Whose enrolment rests on one day, and so knows nothing of how their heartbeat differs from day to day."""

from collections.abc import Collection, Mapping
from datetime import date, datetime, tzinfo


def enrolled_on_one_day(times: Mapping[str, Collection[str]], zone: tzinfo | None) -> list[tuple[date, str]]:
    """That day and the person's id, earliest first. It takes the times of each person's enrolments, by id."""
    found = []
    for person_id, theirs in times.items():
        days = {datetime.fromisoformat(time).astimezone(zone).date() for time in theirs}
        if len(days) == 1:
            found.append((days.pop(), person_id))
    return sorted(found)
