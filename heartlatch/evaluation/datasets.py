"""Who is in each public data set, and which recordings belong to which visit."""

from pathlib import Path

from heartlatch.drivers.recordings import recordings_in
from heartlatch.errors import RecordingError

HEARTPRINT_RATE_HZ = 250.0
SAME_PERSON = (("153", "159"), ("157", "162"), ("201", "202"))
"""Heartprint pairs that match as closely as one person does, and MIT-BIH's two records of one man."""


def folders_of_people(root: Path) -> dict[str, list[Path]]:
    """Each subfolder's name, and the recordings in it."""
    if not root.is_dir():
        raise RecordingError(f"{root} is not a folder. Give one that holds a subfolder for each person.")
    return {folder.name: recordings_in(folder) for folder in sorted(root.glob("[!.]*/"))}


def heartprint(root: Path, visit: str) -> dict[str, list[Path]]:
    """Each person's recordings at visit "1", "2", "3R" or "3L"."""
    return folders_of_people(root / f"Session-{visit}")


def ecg_id(root: Path) -> dict[str, list[Path]]:
    """Each person's records, in the order they were taken."""
    return {
        person: sorted(records, key=lambda record: (len(record.stem), record.stem))
        for person, records in folders_of_people(root).items()
        if records
    }


def long_records(root: Path) -> dict[str, Path]:
    """The one record of each person in MIT-BIH or European ST-T."""
    repeats = {second for _, second in SAME_PERSON}
    return {header.stem: header for header in sorted(root.glob("*.hea")) if header.stem not in repeats}
