"""The people whom the matcher learns from, heard through the door's own tracker."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from heartlatch.access.playback import track_recording
from heartlatch.drivers.recordings import Recording, read
from heartlatch.ecg.frames import Frame
from heartlatch.evaluation import datasets

HEARTPRINT, ECG_ID, PTB_XL, PTB_XL_OTHER = "heartprint", "ecg-id", "ptbxl", "ptbxl-other-leads"
HOLTERS = ("mitdb", "european-st-t")

MIN_FRAMES = 4
HOLTER_STARTS_S, HOLTER_SITTING_S = range(0, 880, 80), 15.0
OTHER_LEADS = ("II", "III", "AVL", "V1", "V2", "V3", "V4", "V5", "V6")

Sitting = list[Frame]
"""The frames of one recording."""


@dataclass(frozen=True, slots=True)
class Person:
    """Someone's sittings, by visit."""

    source: str
    name: str
    visits: dict[str, list[Sitting]]


def load(data: Path) -> list[Person]:
    """Everyone with a usable recording."""
    people = [
        *_heartprint(data / HEARTPRINT),
        *_ecg_id(data / ECG_ID),
        *_holters(data),
        *_ptb_xl(data / PTB_XL),
    ]
    return [person for person in people if person.visits]


def _person(source: str, name: str, visits: dict[str, list[Recording]]) -> Person:
    """Heartprint files some recordings under two visits: only the first copy counts."""
    seen: set[bytes] = set()
    heard: dict[str, list[Sitting]] = {}
    for visit, recordings in visits.items():
        for recording in recordings:
            frames = track_recording(recording.samples, recording.rate).frames
            if len(frames) >= MIN_FRAMES and (signal := recording.samples.tobytes()) not in seen:
                seen.add(signal)
                heard.setdefault(visit, []).append(frames)
    return Person(source, name, heard)


def _heartprint(root: Path) -> Iterator[Person]:
    paths = {visit: datasets.heartprint(root, visit) for visit in ("1", "2", "3R", "3L")}
    for name in paths["1"]:
        visits = {
            visit: [read(path, datasets.HEARTPRINT_RATE_HZ) for path in people.get(name, [])]
            for visit, people in paths.items()
        }
        yield _person(HEARTPRINT, name, visits)


def _ecg_id(root: Path) -> Iterator[Person]:
    for name, records in datasets.ecg_id(root).items():
        yield _person(ECG_ID, name, {record.stem: [read(record, channel=0)] for record in records})


def _holters(data: Path) -> Iterator[Person]:
    for source in HOLTERS:
        for name, record in datasets.long_records(data / source).items():
            whole = read(record)
            yield _person(
                source, name, {str(s): [whole.excerpt(s, HOLTER_SITTING_S)] for s in HOLTER_STARTS_S}
            )


def _ptb_xl(root: Path) -> Iterator[Person]:
    """Lead I of the healthy is what a door sees. Any other lead of anyone stands for an unusual heart."""
    with (root / "ptbxl_database.csv").open(newline="") as table:
        patients = {row["patient_id"]: row for row in csv.DictReader(table)}
    rng = np.random.default_rng(0)
    for name, row in patients.items():
        for lead in ("I", *rng.choice(OTHER_LEADS, 2, replace=False).tolist()):
            source = PTB_XL if lead == "I" and "NORM" in row["scp_codes"] else PTB_XL_OTHER
            yield _person(source, f"{name}-{lead}", {"1": [read(root / row["filename_lr"], channel=lead)]})
