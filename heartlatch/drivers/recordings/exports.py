"""What particular programs write: OpenSignals, Apple Health, a serial monitor, and Heartprint's publishers."""

import json
import math
import re
from collections import Counter

import numpy as np

from heartlatch.drivers.formats.text import LEAD_OFF, fields
from heartlatch.drivers.recordings.cells import seconds
from heartlatch.drivers.recordings.table import TIME_COLUMN, Table, head_of, read_table
from heartlatch.ecg.signal import Samples
from heartlatch.errors import RecordingError

_STAMP = re.compile(r"(?:(\d\d?:\d\d:\d\d[.:]\d+) ?-?> ?)?(.*)")
_APPLE_UNIT = re.compile(r'[^,;]+[,;\t] ?"?[uµμ\ufffd]V["\s,;]*')
_APPLE_RATE = re.compile(
    r'[^,;]+[,;\t] ?"?([45]\d\d(?:[.,]\d+)?)\s*[^\W\d]+["\s,;]*'
)  # labels are translated
_HEARTPRINT_LINES, _HEARTPRINT_SAMPLES = 7500, 3747


def table_of(text: str) -> Table:
    """Read the columns of any text recording."""
    head = head_of(text)
    if head[0].startswith("# OpenSignals"):
        return _opensignals(read_table(text))
    rates = [found[1] for line in head[:30] if (found := _APPLE_RATE.fullmatch(line))]
    if len(rates) == 1 and any(map(_APPLE_UNIT.fullmatch, head[:30])):
        table = read_table(re.sub(r"(?m)[,;]+$", "", text), one_column=True)
        return Table(f"sample rate {rates[0]}", table.names, table.columns)
    if 2 * sum(map(_is_logged, head)) > sum(map(bool, head)):
        return _serial_log(text)
    table = read_table(text)
    return Table(table.preamble, table.names, [_without_padding(one, table) for one in table.columns])


def _opensignals(table: Table) -> Table:
    """The analog channels, named after their sensors, with a hole wherever a device's counter skips."""
    try:
        devices = json.loads(table.preamble.split("\n")[1].lstrip("# ")).values()
        columns, names, signals = iter(table.columns), [], []
        for device in sorted(devices, key=lambda device: device.get("position", 0)):
            named = {name: next(columns) for name in device["column"]}
            steps = np.diff(named["nSeq"], prepend=named["nSeq"][0] - 1)
            skips = (steps != 1) & (named["nSeq"] != 0)
            analog = device["column"][-len(device["sensor"]) :]
            names += [f"{sensor} ({name})" for sensor, name in zip(device["sensor"], analog, strict=True)]
            signals += [np.where(skips, np.nan, named[name]) for name in analog]
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError) as error:
        raise RecordingError("its OpenSignals header does not fit its columns. Export it again.") from error
    return Table(table.preamble, names, signals)


def _is_logged(line: str) -> bool:
    stamp, rest = _parts(line)
    return bool(stamp) or any(isinstance(key, str) for key in fields(rest))


def _parts(line: str) -> tuple[str | None, str]:
    found = _STAMP.match(line.strip())
    return (found[1], found[2]) if found else (None, line)


def _serial_log(text: str) -> Table:
    """Lines with the usual fields are samples, and `!` is a lead-off; the rest is the board's chatter."""
    import pandas as pd

    lines = [(stamp, rest, fields(rest)) for stamp, rest in map(_parts, text.split("\n"))]
    layouts = Counter(tuple(found) for _, _, found in lines if found)
    if not layouts:
        raise RecordingError("no line of this serial log is a sample. Check the monitor's baud.")
    keys = max(
        layouts, key=lambda keys: (2 * layouts[keys] > max(layouts.values()), "ecg" in keys, layouts[keys])
    )
    rows = [(stamp, found) for stamp, rest, found in lines if tuple(found) == keys or rest == LEAD_OFF]
    names = [key if isinstance(key, str) else "" for key in keys]
    columns = [np.array([found.get(key, math.nan) for _, found in rows]) for key in keys]
    times = seconds(pd.Series([stamp for stamp, _ in rows], dtype="string"))
    return Table("", names, columns) if times is None else Table("", [TIME_COLUMN, *names], [times, *columns])


def _without_padding(samples: Samples, table: Table) -> Samples:
    """Cut off the R-peak numbers and zeros with which Heartprint's files end."""
    peaks, zeros = np.split(samples[_HEARTPRINT_SAMPLES:], [100])
    padded = len(samples) == _HEARTPRINT_LINES and not zeros.any() and np.all(peaks == peaks.round())
    return samples[:_HEARTPRINT_SAMPLES] if padded and len(table.columns) == 1 else samples
