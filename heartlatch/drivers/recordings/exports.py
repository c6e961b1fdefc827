"""What particular programs write: OpenSignals, Apple Health, a serial monitor, and Heartprint's publishers."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np

from heartlatch.drivers.formats.text import LEAD_OFF, fields
from heartlatch.drivers.recordings.cells import are_times, seconds
from heartlatch.drivers.recordings.table import TIME_COLUMN, Table, head_of, read_tables
from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError

_STAMP = re.compile(r"(?:(\d\d?:\d\d:\d\d[.:]\d+) ?-?> ?)?(.*)")
_APPLE_UNIT = re.compile(r'[^,;]+[,;\t] ?"?[uµμ\ufffd]V["\s,;]*')
_APPLE_RATE = re.compile(
    r'[^,;]+[,;\t] ?"?([45]\d\d(?:[.,]\d+)?)\s*[^\W\d]+["\s,;]*'
)  # labels are translated
_HEARTPRINT_LINES, _HEARTPRINT_SAMPLES = 7500, 3747


def tables_of(parts: Iterator[str]) -> Iterator[Table]:
    """Read the columns of any text recording, a table for each part of it."""
    text = next(parts)
    head, parts = head_of(text), chain([text], parts)
    if head[0].startswith("# OpenSignals"):
        return _opensignals(read_tables(parts))
    rates = [found[1] for line in head[:30] if (found := _APPLE_RATE.fullmatch(line))]
    if len(rates) == 1 and any(map(_APPLE_UNIT.fullmatch, head[:30])):
        tables = read_tables((re.sub(r"(?m)[,;]+$", "", part) for part in parts), one_column=True)
        return (Table(f"sample rate {rates[0]}", table.names, table.columns) for table in tables)
    if 2 * sum(map(_is_logged, head)) > sum(map(bool, head)):
        return _serial_log(parts)
    return (
        Table(table.preamble, table.names, [_without_padding(one, table) for one in table.columns])
        for table in read_tables(parts)
    )


def _opensignals(tables: Iterator[Table]) -> Iterator[Table]:
    """The analog channels, named after their sensors, with a hole wherever a device's counter skips."""
    counts: dict[int, float] = {}  # each device's, at the end of the last table
    for table in tables:
        try:
            devices = json.loads(table.preamble.split("\n")[1].lstrip("# ")).values()
            columns, names, signals = iter(table.columns), [], []
            for number, device in enumerate(sorted(devices, key=lambda device: device.get("position", 0))):
                named = {name: next(columns) for name in device["column"]}
                counter = named["nSeq"]
                skips = (np.diff(counter, prepend=counts.get(number, counter[0] - 1)) != 1) & (counter != 0)
                counts[number] = counter[-1]
                analog = device["column"][-len(device["sensor"]) :]
                names += [f"{sensor} ({name})" for sensor, name in zip(device["sensor"], analog, strict=True)]
                signals += [np.where(skips, np.nan, named[name]) for name in analog]
        except (ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError) as error:
            raise RecordingError(
                "its OpenSignals header does not fit its columns. Export it again."
            ) from error
        yield Table(table.preamble, names, signals)


def _is_logged(line: str) -> bool:
    stamp, rest = _parts(line)
    return bool(stamp) or any(isinstance(key, str) for key in fields(rest))


def _parts(line: str) -> tuple[str | None, str]:
    found = _STAMP.match(line.strip())
    return (found[1], found[2]) if found else (None, line)


def _serial_log(parts: Iterator[str]) -> Iterator[Table]:
    """Lines with the usual fields are samples, and `!` is a lead-off; the rest is the board's chatter."""
    import pandas as pd

    keys: tuple[str | int, ...] = ()
    stamped = None
    for text in parts:
        lines = [(stamp, rest, fields(rest)) for stamp, rest in map(_parts, text.split("\n"))]
        keys = keys or _usual_fields(Counter(tuple(found) for _, _, found in lines if found))
        rows = [(stamp, found) for stamp, rest, found in lines if tuple(found) == keys or rest == LEAD_OFF]
        names = [key if isinstance(key, str) else "" for key in keys]
        columns = [np.array([found.get(key, math.nan) for _, found in rows]) for key in keys]
        stamps = pd.Series([stamp for stamp, _ in rows], dtype="string")
        stamped = are_times(stamps) if stamped is None else stamped
        yield (
            Table("", [TIME_COLUMN, *names], [seconds(stamps), *columns])
            if stamped
            else Table("", names, columns)
        )


def _usual_fields(layouts: Counter[tuple[str | int, ...]]) -> tuple[str | int, ...]:
    if not layouts:
        raise RecordingError("no line of this serial log is a sample. Check the monitor's baud.")
    return max(
        layouts, key=lambda keys: (2 * layouts[keys] > max(layouts.values()), "ecg" in keys, layouts[keys])
    )


def _without_padding(samples: Samples, table: Table) -> Samples:
    """Cut off the R-peak numbers and zeros with which Heartprint's files end."""
    peaks, zeros = np.split(samples[_HEARTPRINT_SAMPLES:], [100])
    padded = len(samples) == _HEARTPRINT_LINES and not zeros.any() and np.all(peaks == peaks.round())
    return samples[:_HEARTPRINT_SAMPLES] if padded and len(table.columns) == 1 else samples
