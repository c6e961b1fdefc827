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

from heartlatch.drivers.recordings import read, read_leads
from heartlatch.evaluation.datasets import SAME_PERSON

FOLDS = 4
BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")
SAME_BEAT_S = 0.1
FIRST_NAME = {second: first for first, second in SAME_PERSON}


@dataclass(frozen=True)
class Marked:
    """One lead and the sample numbers of its beats. Whoever is measured has all their recordings in one fold."""

    samples: np.ndarray
    rate: int
    beats: np.ndarray
    fold: int


def _leads(path: Path) -> np.ndarray:
    """A WFDB record, a row for each lead."""
    return np.array([lead.samples for lead in read_leads(path)])


def noises(data: Path, *, held_out: bool) -> dict[str, np.ndarray]:
    """Recorded noise at 360 Hz, two channels each: the first half is for training, the second for tests."""
    return {kind: np.hsplit(_leads(data / "nstdb" / kind), 2)[held_out] for kind in ("em", "ma", "bw")}


def mitdb(data: Path) -> Iterator[Marked]:
    """MIT-BIH Arrhythmia. Flutter waves are not beats."""
    names = sorted(path.stem for path in data.glob("mitdb/*.hea"))
    people = [name for name in names if name not in FIRST_NAME]
    for name in names:
        notes = wfdb.read_annotations(data / "mitdb" / name, annotator="atr")
        beats = notes.sample[np.isin(notes.symbol, BEAT_SYMBOLS)]
        fold = people.index(FIRST_NAME.get(name, name)) % FOLDS
        yield Marked(read(data / "mitdb" / name).samples, 360, beats, fold)


def _trimmed(samples: np.ndarray, rate: int, beats: np.ndarray, fold: int) -> Marked:
    """Cut to the stretch that the labels vouch for: the peers often miss a beat at either end."""
    start, stop = max(0, beats[0] - rate // 4), beats[-1] + rate // 4
    return Marked(samples[start:stop], rate, beats - start, fold)


def _agreed(samples: np.ndarray, rate: int, fold: int) -> Iterator[Marked]:
    ours, theirs = sleepecg.detect_heartbeats(samples, rate), xqrs_detect(samples, rate, verbose=False)
    ours, theirs = (beats[(beats > rate) & (beats < len(samples) - rate // 2)] for beats in (ours, theirs))
    if len(ours) == len(theirs) > 5 and np.abs(ours - theirs).max() < SAME_BEAT_S * rate:
        yield _trimmed(samples, rate, ours, fold)


def door_touches(data: Path, source: str) -> Iterator[tuple[str, np.ndarray, int, int]]:
    """Every recording of `heartprint` or `ecg-id`, unlabelled: person, samples, rate and fold."""
    if source == "heartprint":
        for path in sorted(data.glob("heartprint/*/*/*.txt")):
            person = path.parent.name
            fold = int(FIRST_NAME.get(person, person)) % FOLDS
            yield person, read(path, 250).samples, 250, fold
    else:
        for path in sorted(data.glob("ecg-id/*/*.hea")):
            yield path.parent.name, read(path, channel=0).samples, 500, int(path.parent.name[-2:]) % FOLDS


def hands(data: Path, source: str) -> Iterator[Marked]:
    """The recordings of `heartprint` or `ecg-id` on which the peers agree."""
    for _, samples, rate, fold in door_touches(data, source):
        yield from _agreed(samples, rate, fold)


def european(data: Path) -> Iterator[Marked]:
    """European ST-T, in pieces of 30 s. It only teaches, so its folds go by record, not by person."""
    for number, path in enumerate(sorted(data.glob("european-st-t/*.hea"))):
        for piece in np.array_split(read(path).samples, 30):
            yield from _agreed(piece, 250, number % FOLDS)


def ptbxl(data: Path) -> Iterator[Marked]:
    """Each lead of the PTB-XL records in which every beat has a clear majority of the leads."""
    with (data / "ptbxl" / "ptbxl_database.csv").open() as table:
        rows = list(csv.DictReader(table))
    for row in rows:
        leads = resample_poly(_leads(data / "ptbxl" / row["filename_lr"]), 5, 2, axis=1, padtype="line")
        if np.ptp(leads, axis=1).min() == 0:
            continue
        votes = np.sort(np.concatenate([sleepecg.detect_heartbeats(lead, 250) for lead in leads]))
        votes = votes[(votes > 100) & (votes < 2400)]
        groups = np.split(votes, np.flatnonzero(np.diff(votes) > 0.08 * 250) + 1)
        beats = np.array([int(np.median(group)) for group in groups if len(group) >= 8])
        if len(beats) > 4 and not any(4 <= len(group) < 8 for group in groups[1:-1]):
            for lead in leads:
                yield _trimmed(lead, 250, beats, int(row["strat_fold"]) % FOLDS)
