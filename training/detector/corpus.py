"""Recordings with their beats marked, for training and measuring the R-peak detector.

MIT-BIH carries its cardiologists' annotations. The rest is model-labelled: by a vote of sleepecg over
the 12 leads for PTB-XL, and elsewhere by sleepecg and XQRS agreeing on every beat of a recording.
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sleepecg
import wfdb
from scipy.signal import resample_poly
from wfdb.processing import xqrs_detect

FOLDS = 4
BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")
HEARTPRINT_SAMPLES = 3747  # R indices follow in the same file
SAME_BEAT_S = 0.1
SAME_PERSON = {"202": "201", "159": "153", "162": "157"}


@dataclass(frozen=True)
class Recording:
    """One lead and the sample numbers of its beats. A person's recordings share a fold."""

    name: str
    samples: np.ndarray
    rate: int
    beats: np.ndarray
    fold: int


def read(path: Path) -> np.ndarray:
    """A WFDB record, a row for each lead."""
    return np.ascontiguousarray(wfdb.read_record(path, layout="uniform").signals.values.T)


def noises(data: Path, *, held_out: bool) -> dict[str, np.ndarray]:
    """Recorded noise at 360 Hz, two channels each: the first half is for training, the second for tests."""
    return {kind: np.hsplit(read(data / "nstdb" / kind), 2)[held_out] for kind in ("em", "ma", "bw")}


def mitdb(data: Path) -> Iterator[Recording]:
    """MIT-BIH Arrhythmia. Flutter waves are not beats."""
    names = sorted(path.stem for path in data.glob("mitdb/*.hea"))
    people = [name for name in names if name not in SAME_PERSON]
    for name in names:
        notes = wfdb.read_annotations(data / "mitdb" / name, annotator="atr")
        beats = notes.sample[np.isin(notes.symbol, BEAT_SYMBOLS)]
        fold = people.index(SAME_PERSON.get(name, name)) % FOLDS
        yield Recording(name, read(data / "mitdb" / name)[0], 360, beats, fold)


def _trimmed(name: str, samples: np.ndarray, rate: int, beats: np.ndarray, fold: int) -> Recording:
    """Cut to the stretch that the labels vouch for: the peers often miss a beat at either end."""
    start, stop = max(0, beats[0] - rate // 4), beats[-1] + rate // 4
    return Recording(name, samples[start:stop], rate, beats - start, fold)


def _agreed(name: str, samples: np.ndarray, rate: int, fold: int) -> Iterator[Recording]:
    ours, theirs = sleepecg.detect_heartbeats(samples, rate), xqrs_detect(samples, rate, verbose=False)
    ours, theirs = (beats[(beats > rate) & (beats < len(samples) - rate // 2)] for beats in (ours, theirs))
    if len(ours) == len(theirs) > 5 and np.abs(ours - theirs).max() < SAME_BEAT_S * rate:
        yield _trimmed(name, samples, rate, ours, fold)


def door_touches(data: Path, source: str) -> Iterator[tuple[str, np.ndarray, int, int]]:
    """Every recording of `heartprint` or `ecg-id`, unlabelled: person, samples, rate and fold."""
    if source == "heartprint":
        for path in sorted(data.glob("heartprint/*/*/*.txt")):
            person = path.parent.name
            fold = int(SAME_PERSON.get(person, person)) % FOLDS
            yield person, np.loadtxt(path, max_rows=HEARTPRINT_SAMPLES), 250, fold
    else:
        for path in sorted(data.glob("ecg-id/*/*.hea")):
            yield path.parent.name, read(path)[0], 500, int(path.parent.name[-2:]) % FOLDS


def hands(data: Path, source: str) -> Iterator[Recording]:
    """The recordings of `heartprint` or `ecg-id` on which the peers agree."""
    for touch in door_touches(data, source):
        yield from _agreed(*touch)


def european(data: Path) -> Iterator[Recording]:
    """European ST-T, in pieces of 30 s."""
    for number, path in enumerate(sorted(data.glob("european-st-t/*.hea"))):
        for piece in np.array_split(read(path)[0], 30):
            yield from _agreed(path.stem, piece, 250, number % FOLDS)


def ptbxl(data: Path) -> Iterator[Recording]:
    """Each lead of the PTB-XL records in which every beat has a clear majority of the leads."""
    with (data / "ptbxl" / "ptbxl_database.csv").open() as table:
        rows = list(csv.DictReader(table))
    for row in rows:
        leads = resample_poly(read(data / "ptbxl" / row["filename_lr"]), 5, 2, axis=1, padtype="line")
        if np.ptp(leads, axis=1).min() == 0:
            continue
        votes = np.sort(np.concatenate([sleepecg.detect_heartbeats(lead, 250) for lead in leads]))
        votes = votes[(votes > 100) & (votes < 2400)]
        groups = np.split(votes, np.flatnonzero(np.diff(votes) > 0.08 * 250) + 1)
        beats = np.array([int(np.median(group)) for group in groups if len(group) >= 8])
        if len(beats) > 4 and not any(4 <= len(group) < 8 for group in groups[1:-1]):
            for number, lead in enumerate(leads):
                yield _trimmed(f"{row['ecg_id']}/{number}", lead, 250, beats, int(row["strat_fold"]) % FOLDS)
