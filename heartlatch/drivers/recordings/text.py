"""Text recordings: which column is the ECG, and how fast it was sampled."""

import re
from pathlib import Path

import numpy as np

from heartlatch.drivers.recordings.leads import Choice
from heartlatch.drivers.recordings.recording import Recording
from heartlatch.drivers.recordings.table import read_table
from heartlatch.ecg.signal import MAX_RATE_HZ, MIN_RATE_HZ, Samples
from heartlatch.errors import RecordingError

_STATED_RATE = re.compile(
    r"sampl(?:e|ing)[ _](?:rate|frequency)\W*(?:hz\W*)?(\d+(?:[.,]\d+)?)", re.IGNORECASE
)
_MILLISECONDS = re.compile(r"(?<![a-z])(ms|millis\w*)(?![a-z])", re.IGNORECASE)
_PAUSE_STEPS = 50  # a step of the clock this many times the usual one is a hole in the recording
_HEARTPRINT_LINES, _HEARTPRINT_SAMPLES = 7500, 3747


def read_text(file: Path, rate: float | None, choice: Choice) -> list[Recording]:
    """The samples of one column, and their rate if the file states it or has a time column."""
    table = read_table(file)
    clocks = [
        number for number, column in enumerate(table.columns) if len(table.columns) > 1 and _runs(column)
    ]
    leads = [number for number in range(len(table.columns)) if number not in clocks]
    if not leads:
        raise RecordingError("every column only counts upward, so none is an ECG.")
    rates = [float(stated.replace(",", ".")) for stated in _STATED_RATE.findall(table.preamble)]
    holes = np.zeros(len(table.columns[0]), bool)
    for clock in clocks:
        steps = np.diff(table.columns[clock])
        pauses = steps > _PAUSE_STEPS * np.nanmedian(steps[steps > 0])
        holes[1:] |= pauses
        rates += _rates(float(np.nanmean(steps[~pauses])), table.names[clock])
    if (rate := rates[0] if rates else rate) is None:
        raise RecordingError("it does not state its sampling rate. Give it with --rate HZ.")
    chosen = [leads[number] for number in choice.among([table.names[number] for number in leads])]
    return [
        Recording(_without_padding(np.where(holes, np.nan, table.columns[n])), rate, table.names[n])
        for n in chosen
    ]


def _runs(column: Samples) -> bool:
    """Whether a column is a clock or a counter: it moves on, and never back."""
    known = column[~np.isnan(column)]
    return len(known) > 2 and known[-1] > known[0] and bool(np.all(np.diff(known) >= 0))


def _rates(step: float, name: str) -> list[float]:
    """The rate that a clock's step implies, if any: only one unit of time can make it a rate for an ECG."""
    if round(step, 2) == 1 and not _MILLISECONDS.search(name):
        return []  # a row counter looks just like milliseconds at 1,000 Hz
    rates = (round(per_second / step, 3) for per_second in (1, 1e3, 1e6, 1e9))
    return [rate for rate in rates if MIN_RATE_HZ <= rate <= MAX_RATE_HZ]


def _without_padding(samples: Samples) -> Samples:
    """Cut off the R-peak numbers and zeros with which Heartprint's files end."""
    peaks, zeros = np.split(samples[_HEARTPRINT_SAMPLES:], [100])
    padded = len(samples) == _HEARTPRINT_LINES and not zeros.any() and np.all(peaks == peaks.round())
    return samples[:_HEARTPRINT_SAMPLES] if padded else samples
