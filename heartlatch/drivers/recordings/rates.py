"""The sampling rate that a file's header states, as a frequency or as an interval."""

import re

from heartlatch.ecg.signal import MAX_RATE_HZ, MIN_RATE_HZ

TIME_UNITS = {
    1.0: "s|secs?|seconds?",
    1e3: r"ms|msecs?|millis\w*",
    1e6: r"[uµμ]s|usecs?|micros\w*",
    1e9: r"ns|nanos\w*",
}
"""The names of each unit, by how many of it make a second."""

_AMOUNT = r"(?P<amount>\d*[.,]?\d+(?:e[-+]?\d+)?)"
_UNIT = rf"(?:{'|'.join(TIME_UNITS.values())})\b"
_GAP = r"[ \t_:=,;\"'()\[\]]*?"  # between a label, its unit and its value
_FREQUENCY = re.compile(
    r"(?:sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)|\bfs)\W*(?:hz\W*)?"
    r"(\d,\d{3}(?!\d)|\d+(?:[.,]\d+)?)[ \"]*(k(?=hz))?",
    re.IGNORECASE,
)
_LABEL = r"sampl(?:e|ing)[ _]?(?:interval|period)|^[\W_]*(?:interval|time[ _]?step|dt|delta[ _]?[tx])"
_INTERVALS = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rf"(?<![\d.]){_AMOUNT} ?(?P<unit>{_UNIT}) ?(?:/|per) ?sample",
        rf"(?:{_LABEL}){_GAP}(?P<unit>{_UNIT}){_GAP}{_AMOUNT}",
        rf"(?:{_LABEL}){_GAP}{_AMOUNT}[ \t,;\"]*(?P<unit>{_UNIT})",
        rf"(?:{_LABEL}){_GAP}{_AMOUNT}(?P<unit>)[ \t,;\"]*$",
        # As PhysioNet exports it: a column that counts samples, with the interval in the place of its unit.
        rf"^\W*sample interval\b.*\n['\"( ]*{_AMOUNT} ?(?P<unit>{_UNIT})",
    )
]


def stated_rate(preamble: str) -> float | None:
    """The rate in Hz that these lines state, if they do."""
    per_sample, *labelled = (_from_interval(pattern.search(preamble)) for pattern in _INTERVALS)
    if per_sample or not (found := _FREQUENCY.search(preamble)):
        return per_sample or next(filter(None, labelled), None)
    thousands = found[2] or re.fullmatch(r"\d[.,]\d{3}", found[1])
    return round(float(found[1].replace(",", ".")) * (1000 if thousands else 1), 6)


def units_in(name: str) -> list[float]:
    """The units of time that a name mentions, each as its number in a second."""
    return [
        per_s
        for per_s, unit in TIME_UNITS.items()
        if re.search(rf"(?<![a-z])({unit})(?![a-z])", name.lower())
    ]


def rate_from(step: float, units: list[float]) -> float | None:
    """The rate in Hz at which samples are `step` apart. Of no stated unit, one at most gives a usable rate."""
    rates = [round(float(per_s / step), 3) for per_s in units[-1:] or TIME_UNITS]
    return next((rate for rate in rates if units or MIN_RATE_HZ <= rate <= MAX_RATE_HZ), None)


def _from_interval(found: re.Match[str] | None) -> float | None:
    if not found or not (step := float(found["amount"].replace(",", "."))):
        return None
    rate = rate_from(step, units_in(found["unit"]))
    return rate if rate and rate > 1 else None  # a longer "period" is the length of the recording
