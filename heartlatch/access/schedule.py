"""Weekly hours, in the site's local time."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Self

_WEEK = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_HOLIDAY = "holiday"
_DAY = "|".join(_WEEK)
_DAYS = rf"(?:(?:{_DAY})(?:-(?:{_DAY}))?|{_HOLIDAY})"
_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d"
_SPAN = re.compile(rf"({_DAYS}(?:, ?{_DAYS})*) +({_CLOCK}) ?- ?({_CLOCK}|24:00)")


@dataclass(frozen=True, slots=True)
class Span:
    """Hours such as "mon-fri 08:00-18:00". One that ends past midnight belongs to the day it starts on."""

    text: str
    days: frozenset[str]
    start: timedelta
    end: timedelta

    @classmethod
    def parse(cls, text: object) -> Self:
        """Read a span as the configuration writes it."""
        if not (parts := _SPAN.fullmatch(str(text).strip().lower())):
            raise ValueError('write hours like "mon-fri 08:00-18:00" or "sat,sun,holiday 22:00-06:00"')
        start, end = (
            timedelta(hours=int(clock[:-3]), minutes=int(clock[-2:])) for clock in parts.group(2, 3)
        )
        if start == end:
            raise ValueError('these hours start when they end; a whole day is "00:00-24:00"')
        days = frozenset(day for run in parts[1].split(",") for day in _days(run.strip()))
        return cls(parts[0], days, start, end if end > start else end + timedelta(days=1))


def _days(run: str) -> Sequence[str]:
    first, _, last = run.partition("-")
    if not last:
        return [first]
    from_first = (_WEEK * 2)[_WEEK.index(first) :]
    return from_first[: from_first.index(last) + 1]


def closing_time(spans: Sequence[Span], local: datetime, holidays: Container[date]) -> datetime | None:
    """What the clock on the wall will read when the present span ends, if there is one. A holiday is no weekday."""
    ends = []
    for day in (local.date(), local.date() - timedelta(days=1)):
        name, midnight = _HOLIDAY if day in holidays else _WEEK[day.weekday()], datetime.combine(day, time())
        reading = local.replace(tzinfo=None) - midnight
        ends += [midnight + one.end for one in spans if name in one.days and one.start <= reading < one.end]
    return max(ends, default=None)
