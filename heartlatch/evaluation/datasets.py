"""The people and visits of each public data set."""

import re
from itertools import groupby
from pathlib import Path

from heartlatch.drivers.recordings import folders_of_people, recordings_in

HEARTPRINT_RATE_HZ = 250.0
HEARTPRINT_DOUBLES = (("153", "159"), ("157", "162"))
"""Pairs that match as closely as one person does. The data set lists them as different people."""
SAME_PERSON = (
    *HEARTPRINT_DOUBLES,
    ("201", "202"),
    ("sele0121", "sele0122"),
    ("sele0124", "sele0126"),
    ("sele0129", "sele0133"),
)
"""The same pairs, and the records that MIT-BIH and European ST-T took twice from one person."""


def visits(folder: Path) -> list[list[Path]]:
    """Group one person's recordings into visits, in order of name. Each subfolder or loose file is a visit."""
    recordings = sorted(recordings_in(folder), key=_natural)
    return [list(visit) for _, visit in groupby(recordings, lambda path: path.relative_to(folder).parts[0])]


def heartprint(root: Path, visit: str) -> dict[str, list[Path]]:
    """Each person's recordings at visit "1", "2", "3R" or "3L"."""
    return folders_of_people(root / f"Session-{visit}")


def ecg_id(root: Path) -> dict[str, list[Path]]:
    """Each person's records, in the order they were taken."""
    people = folders_of_people(root)
    return {person: sorted(records, key=_natural) for person, records in people.items() if records}


def long_records(root: Path) -> dict[str, Path]:
    """Return one record for each person in MIT-BIH or European ST-T."""
    repeats = {second for _, second in SAME_PERSON}
    return {header.stem: header for header in sorted(root.glob("*.hea")) if header.stem not in repeats}


def _natural(path: Path) -> list[str]:
    """A sort key by which visit 2 comes before visit 10."""
    return [re.sub(r"\d+", lambda number: number[0].zfill(20), part) for part in path.parts]
