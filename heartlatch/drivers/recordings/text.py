"""Text recordings: which columns are leads, and how fast they were sampled."""

import re
from pathlib import Path

import numpy as np

from heartlatch.drivers.recordings.clock import TIME_NAME, TimeColumn, is_counter, read_time_column
from heartlatch.drivers.recordings.exports import table_of
from heartlatch.drivers.recordings.leads import LeadChoice, Recording
from heartlatch.drivers.recordings.table import TIME_COLUMN
from heartlatch.errors import RecordingError

MAX_BYTES = 256 * 2**20  # a day at 500 Hz
_STATED_RATE = re.compile(
    r"(?:sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)|\bfs)\W*(?:hz\W*)?"
    r"(\d,\d{3}(?!\d)|\d+(?:[.,]\d+)?)[ \"]*(k(?=hz))?",
    re.IGNORECASE,
)
_AGREEMENT = 0.02  # between a stated rate and a time column's


def read_text(file: Path, rate: float | None, choice: LeadChoice) -> list[Recording]:
    """The chosen columns, at the rate that the file states or its time column gives, or else at `rate`."""
    if file.stat().st_size > MAX_BYTES:
        raise RecordingError(f"it is larger than {MAX_BYTES >> 20} MiB. Split it, or convert it to WFDB.")
    table = table_of(file.read_text(encoding="utf-8-sig", errors="replace"))
    columns = list(zip(table.names, table.columns, strict=True))
    counting = [
        name == TIME_COLUMN or ((len(columns) > 1 or TIME_NAME.search(name)) and is_counter(column))
        for name, column in columns
    ]
    leads = [column for column, counts in zip(columns, counting, strict=True) if not counts]
    if not leads:
        raise RecordingError("every column only counts upward or holds words, so none is an ECG.")
    leads = [leads[number] for number in choice.among([name for name, _ in leads])]
    signal = ~np.isnan(leads[0][1])
    clocks = (
        read_time_column(*column, signal) for column, counts in zip(columns, counting, strict=True) if counts
    )
    clock = min(filter(None, clocks), key=lambda clock: clock.jitter, default=None)
    rate = _rate(_stated_rate(table.preamble), clock, rate)
    holes = clock.holes if clock else False
    return [Recording(np.where(holes, np.nan, lead), rate, name) for name, lead in leads]


def _stated_rate(preamble: str) -> float | None:
    if not (found := _STATED_RATE.search(preamble)):
        return None
    thousands = found[2] or re.fullmatch(r"\d[.,]\d{3}", found[1])
    return round(float(found[1].replace(",", ".")) * (1000 if thousands else 1), 6)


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
