"""The people and visits of each public data set."""

import csv
import re
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from heartlatch.drivers.recordings import folders_of_people, recordings_in

HEARTPRINT_RATE_HZ = 250.0
PTB_XL_UNSEEN_FOLDS = (9, 10)  # no encoder is trained on these patients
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


def exercise(root: Path) -> dict[str, tuple[Path, Path]]:
    """Each person's record at rest, and their record minutes later after exercise."""
    return {
        rest.parent.name: (rest, rest.with_name("2-after.hea")) for rest in sorted(root.glob("*/1-rest.hea"))
    }


class Patient(NamedTuple):
    """One of PTB-XL's patients."""

    days: list[list[Path]]  # the records of each day, in order
    healthy: bool  # whether every record is labelled normal
    fold: int  # from 1 to 10


def ptb_xl(root: Path) -> dict[str, Patient]:
    """Each patient of PTB-XL by their id."""
    rows: dict[str, list[dict[str, str]]] = {}
    with (root / "ptbxl_database.csv").open(newline="") as table:
        for row in sorted(csv.DictReader(table), key=lambda row: row["recording_date"]):
            rows.setdefault(row["patient_id"].removesuffix(".0"), []).append(row)
    return {
        name: Patient(
            [
                [root / f"{row['filename_lr']}.hea" for row in day]
                for _, day in groupby(own, lambda row: row["recording_date"][:10])
            ],
            all("NORM" in row["scp_codes"] for row in own),
            int(own[0]["strat_fold"]),
        )
        for name, own in rows.items()
    }


def _natural(path: Path) -> list[str]:
    """A sort key by which visit 2 comes before visit 10."""
    return [re.sub(r"\d+", lambda number: number[0].zfill(20), part) for part in path.parts]
