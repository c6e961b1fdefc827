"""Dates as spreadsheets write them in different countries."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time
from typing import Literal

from heartlatch.drivers.sheets.grids import Cell

DateOrder = Literal["day-first", "month-first"]

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WRITTEN = re.compile(
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?P<mark>[-./ ])\s?(?P<second>\d{1,2}|[a-z]{3,9})[-./, ]\s?(?P<third>\d{1,4})\.?"
    r"(?:[t ,]+(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::\d\d(?:\.\d+)?)?\s*(?P<half>[ap]m)?)?"
)


class AmbiguousDateError(ValueError):
    """A date can be read with the day first, and also with the month first."""


def order_shown_by(cells: Iterable[Cell]) -> DateOrder | None:
    """The order of day and month in a list, if some of its dates can have only one, and none the other."""
    orders = set[DateOrder]()
    for cell in {*cells}:
        if (parts := _WRITTEN.fullmatch(str(cell).lower())) and len(readings := _readings(parts)) == 1:
            orders.update(order for order in readings if order)
    return orders.pop() if len(orders) == 1 else None


def read_date(cell: Cell, order: DateOrder | None) -> date:
    """Read a day, or a minute. Midnight is how a spreadsheet writes a whole day."""
    if isinstance(cell, datetime):
        day, clock = cell.date(), time(cell.hour, cell.minute)
    elif isinstance(cell, date):
        return cell
    elif (parts := _WRITTEN.fullmatch(str(cell).lower())) and (readings := _readings(parts)):
        if order and None not in readings:
            if order not in readings:
                raise ValueError(f"{cell} is not a date that is written {order}")
            readings = {order: readings[order]}
        if len(days := {*readings.values()}) > 1:
            choices = " or ".join(f"{one.day} {one:%B %Y}" for one in readings.values())
            raise AmbiguousDateError(f"{cell} is ambiguous: {choices}.")
        day, clock = days.pop(), _clock(parts)
    else:
        raise ValueError(f"{str(cell)[:40]!r} is not a date. Write it like 2027-03-01.")
    return day if clock == time() else datetime.combine(day, clock)


def _readings(parts: re.Match[str]) -> dict[DateOrder | None, date]:
    """Each day that a text can mean. The key is None where its form leaves no choice."""
    first, second, third = parts.group("first", "second", "third")
    candidates: dict[DateOrder | None, tuple[str, str, str]]
    if first.isalpha():
        candidates = {None: (third, first, second)}
    elif len(first) == 4:
        candidates = {None: (first, second, third)}
    elif second.isalpha() or parts["mark"] == ".":  # no country writes the month first between full stops
        candidates = {None: (third, second, first)}
    else:
        candidates = {"day-first": (third, second, first), "month-first": (third, first, second)}
    readings = {}
    for order, (year, month, day) in candidates.items():
        with suppress(ValueError):
            readings[order] = date(_year(year), _month(month), int(day))
    return readings


def _year(text: str) -> int:
    """Two digits mean the nearest such year to now."""
    if len(text) != 2:
        return int(text) if len(text) == 4 else 0
    return int(text) + (1900 if int(text) + 2000 > date.today().year + 50 else 2000)  # noqa: DTZ011


def _month(text: str) -> int:
    return int(text) if text.isdigit() else [name.startswith(text) for name in _MONTHS].index(True) + 1


def _clock(parts: re.Match[str]) -> time:
    hour = int(parts["hour"] or 0)
    return time(
        hour % 12 + 12 * (parts["half"] == "pm") if parts["half"] else hour, int(parts["minute"] or 0)
    )
