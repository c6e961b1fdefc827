"""De-identification's speed and memory, its beats and its watermark: python -m benchmarks.deid DATA."""

import argparse
import os
import subprocess
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import wfdb
from scipy.signal import resample_poly

from heartlatch.access.attempts import Attempts
from heartlatch.access.playback import MAX_BEATS, track_recordings
from heartlatch.drivers.recordings import Recording, read, read_leads, recordings_in, write_wfdb
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.peaks import find_peaks
from heartlatch.ecg.watermark import SUSPECT, evidence_of_watermark, is_watermarked
from heartlatch.errors import RecordingError
from heartlatch.evaluation.datasets import HEARTPRINT_RATE_HZ
from heartlatch.models.matcher import Verdict
from heartlatch.privacy.beats import RecordingBeats
from heartlatch.privacy.methods import deidentify
from rig.programs import HEARTLATCH

SAME_BEAT_S, SAME_LABEL_S = 0.05, 0.15


def cost(label: str, records: list[Path], folder: Path) -> None:
    """Print what one command takes."""
    began = time.perf_counter()
    process = subprocess.Popen([HEARTLATCH, "deid", *records, "--out", folder], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{label} failed.")
    wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    print(f"{label:36}{wall:6.1f} s{cpu:6.1f} s of CPU{usage.ru_maxrss / 1e3:6.0f} MB")


def nearest(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """How far each of these times is from one of those."""
    return np.abs(these[:, None] - those).min(axis=1, initial=np.inf)


def timing(label: str, records: list[list[Recording]], lead: int) -> None:
    """Print how far the detector finds each beat from where it was."""

    def beats(leads: list[Recording]) -> np.ndarray:
        return find_peaks(leads[lead].samples, leads[lead].rate) / leads[lead].rate

    shifts = np.concatenate([nearest(beats(raw), beats(deidentify(raw))) for raw in records])
    print(
        f"{label:36}{np.mean(shifts < SAME_BEAT_S):.1%} within 50 ms, median {1e3 * np.median(shifts):.0f} ms"
    )


def ectopy(records: list[Path]) -> None:
    """Print how the beats that are drawn as ectopic agree with the cardiologists' ventricular ones."""
    found, right = [], []
    for record in records:
        raw, notes = read(record), wfdb.read_annotations(record.with_suffix(""), annotator="atr")
        beats = RecordingBeats.of(raw.samples[None], raw.rate)
        ventricular = notes.sample[np.isin(notes.symbol, ["V"])] / raw.rate
        found.extend(nearest(ventricular, beats.times[beats.ectopic]) < SAME_LABEL_S)
        right.extend(nearest(beats.times[beats.ectopic], ventricular) < SAME_LABEL_S)
    print(
        f"{'MIT-BIH, ventricular beats':36}{np.mean(found):.1%} found, {np.mean(right):.1%} of those drawn are right"
    )


def verdicts(recordings: Iterable[Recording]) -> Counter[str]:
    """What the watermark does to a door whose matcher would admit anyone on three beats."""
    found = Counter[str]()
    for some in batched(recordings, 200, strict=False):
        for one in track_recordings([(one.samples, one.rate) for one in some]):
            attempts, frames = Attempts(), one.frames
            if len(frames) > 2:
                decisions = (attempts.decide(attempts.follow(event), admit) for event in one.tracker_events)
                decision = next((each for each in decisions if each and len(each.frames) > 2), None)
                found["tried"] += bool(decision)
                found["refused"] += bool(decision and decision.stopped)
                found["held up"] += evidence_of_watermark(frames[:3]) > SUSPECT
                found["not enrolled"] += is_watermarked(frames[:MAX_BEATS])
    return found


def admit(frames: Sequence[Frame], *, final: bool) -> Verdict | None:  # noqa: ARG001
    """Take anyone for someone, as soon as a matcher could."""
    return Verdict("match", "anyone") if len(frames) > 2 else None


def every(step: int, folder: Path) -> Iterator[Recording]:
    """The first lead of some of a data set's recordings."""
    is_text = folder.name == "heartprint"
    paths = [path for path in recordings_in(folder) if is_text or path.suffix == ".hea"]
    return (read(path, HEARTPRINT_RATE_HZ if is_text else None, 0) for path in paths[::step])


def watermarks(data: Path) -> None:
    """Print how often real recordings are taken for de-identified ones, and how often those are found out."""
    for name, step in {"heartprint": 1, "ecg-id": 1, "mitdb": 1, "cinc2017": 2, "ptbxl-lead1": 3}.items():
        print(f"{name:36}{dict(verdicts(every(step, data / name)))}")
    rng = np.random.default_rng(0)
    for name, step in {"heartprint": 1, "ptbxl-lead1": 15}.items():
        outputs = []
        for recording in every(step, data / name):
            with suppress(RecordingError):
                outputs += deidentify([recording])
        for noise_mv in (0, 0.02, 0.05):
            noisy = (Recording(rng.normal(one.samples, noise_mv), one.rate) for one in outputs)
            print(f"{name}, de-identified, under {noise_mv} mV of noise: {dict(verdicts(noisy))}")


def main() -> None:
    """Measure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    data = parser.parse_args().data
    twelve, holters = recordings_in(data / "ptbxl/records100"), sorted((data / "mitdb").glob("*.hea"))
    with TemporaryDirectory() as name:
        folder, holter = Path(name), read(holters[0])
        for count in (1, 100, 1000):
            cost(f"{count} x 12 leads, 10 s, 100 Hz", twelve[:count], folder)
        fast = [
            replace(one, samples=resample_poly(one.samples, 5, 1), rate=500) for one in read_leads(twelve[0])
        ]
        cost(
            "1000 x 12 leads, 10 s, 500 Hz",
            [write_wfdb(folder / f"fast{n}", fast) for n in range(1000)],
            folder,
        )
        cost(
            "1000 x lead I, 10 s, 100 Hz",
            [write_wfdb(folder / f"one{n}", [read(twelve[0], channel="I")]) for n in range(1000)],
            folder,
        )
        for copies in (4, 40):
            long = write_wfdb(
                folder / f"long{copies}", [replace(holter, samples=np.tile(holter.samples, copies))]
            )
            cost(f"one lead, {copies // 2} h, 360 Hz", [long], folder)
    thumbs = recordings_in(data / "heartprint/Session-2")
    timing("Heartprint", [read_leads(path, HEARTPRINT_RATE_HZ) for path in thumbs], 0)
    timing("PTB-XL, lead II of twelve", [read_leads(path) for path in twelve[:500]], 1)
    ectopy(holters)
    watermarks(data)


if __name__ == "__main__":
    main()
