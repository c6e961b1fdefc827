"""Text recordings: which columns are leads, and how fast they were sampled."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from heartlatch.drivers.recordings.cells import past_midnight
from heartlatch.drivers.recordings.clock import (
    CATCH_UP_S,
    TimeColumn,
    is_counter,
    is_named_clock,
    read_time_column,
)
from heartlatch.drivers.recordings.exports import tables_of
from heartlatch.drivers.recordings.leads import Channel, SignalFile
from heartlatch.drivers.recordings.rates import stated_rate
from heartlatch.drivers.recordings.table import TIME_COLUMN, Table
from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError

PART_LINES = 50_000  # parsed at once, roughly. The first part gives the layout and the rate.
_PART_CHARACTERS = 2**22  # at most
_SNIFFED_CHARACTERS = 2**16  # from which the length of a line is judged
_AGREEMENT = 0.02  # between a stated rate and a time column's


def open_text(file: Path, rate: float | None) -> SignalFile:
    """The columns that may be leads, at the rate that the file states or its time column gives, or else at `rate`."""
    first = next(tables := tables_of(_parts(file)))
    is_long = file.stat().st_size > _SNIFFED_CHARACTERS and next(tables, None) is not None
    counters = [
        number
        for number, (name, column) in enumerate(zip(first.names, first.columns, strict=True))
        if name == TIME_COLUMN
        or is_named_clock(name, column)
        or (len(first.names) > 1 and is_counter(column))
    ]
    leads = [number for number in range(len(first.names)) if number not in counters]
    if not leads:
        raise RecordingError("every column only counts upward or holds words, so none is an ECG.")
    signal = np.any([~np.isnan(first.columns[number]) for number in leads], axis=0)
    clocks = {
        n: found for n in counters if (found := read_time_column(first.names[n], first.columns[n], signal))
    }
    steadiest = min(clocks, key=lambda number: clocks[number].jitter, default=-1)
    clock = clocks.get(steadiest)
    rate = _rate(stated_rate(first.preamble), clock, rate)

    def rest() -> Iterator[Table]:
        if is_long:
            yield from islice(tables_of(_parts(file)), 1, None)

    def blocks(numbers: Sequence[int]) -> Iterator[Sequence[Samples]]:
        wanted = [leads[number] for number in numbers] + [steadiest] * bool(clock)
        parts = (np.array([table.columns[number] for number in wanted]) for table in chain([first], rest()))
        timed = _with_holes(parts, clock, of_day=first.names[steadiest] == TIME_COLUMN) if clock else parts
        return map(list, timed)

    return SignalFile([Channel(first.names[number], rate) for number in leads], blocks, clinical=False)


def _parts(file: Path) -> Iterator[str]:
    """The text in parts of whole lines. The last is never short, so that it holds all of any footer."""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        part = stream.read(_SNIFFED_CHARACTERS)
        size = min(PART_LINES * len(part) // (part.count("\n") + 1), _PART_CHARACTERS)
        part += stream.read(max(size - len(part), 0)) + stream.readline(size)
        while len(following := stream.read(size) + stream.readline(size)) > size:
            if not part.endswith("\n"):
                break  # no table has such a line, as its reader will say
            yield part
            part = following
        yield part + following
        if stream.read(1):
            raise RecordingError(
                "it has a line of many thousands of characters. Save it with a sample a line."
            )


def _with_holes(parts: Iterator[Samples], clock: TimeColumn, *, of_day: bool) -> Iterator[Samples]:
    """Turn parts of shape (leads + 1, rows), which end with the times, into (leads, rows) with NaN after each hole.

    Whether a row follows a hole depends on the rows around it, so the last ones wait for the next part.
    """
    context = round(CATCH_UP_S * clock.rate) + 1
    rows, done = next(parts), 0
    while True:
        marked = np.where(clock.holes(past_midnight(rows[-1]) if of_day else rows[-1]), np.nan, rows[:-1])
        settled = max(rows.shape[1] - context, done)
        yield marked[:, done:settled]
        if (part := next(parts, None)) is None:
            yield marked[:, settled:]
            return
        done = min(settled, context)
        rows = np.hstack([rows[:, settled - done :], part])


def _rate(stated: float | None, clock: TimeColumn | None, given: float | None) -> float:
    if stated and clock and abs(clock.rate / stated - 1) > _AGREEMENT:
        if given is None:
            raise RecordingError(
                f"it states {stated:g} Hz, but its times give {clock.rate:g} Hz. Say which is true with --rate HZ."
            )
        return given
    if (rate := stated or (clock.rate if clock else given)) is None:
        raise RecordingError("it does not state its sampling rate. Give it with --rate HZ.")
    return rate
