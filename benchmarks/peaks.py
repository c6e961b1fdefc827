"""R-peak errors and speed beside XQRS, sleepecg and NeuroKit2: `python -m benchmarks.peaks --folds DIR`.

With `--folds`, every recording is scored by weights that never saw its person; `training.detector`
writes them. Without it the shipped weights are scored, on recordings that they were trained on.
With `--long`, only the speed and memory of `heartlatch beats` are measured, beside sleepecg's speed.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import neurokit2
import numpy as np
import sleepecg
from wfdb.processing import xqrs_detect

from heartlatch.cli import app
from heartlatch.drivers.recordings import read
from heartlatch.ecg.candidates import WEIGHTS, load_networks
from heartlatch.ecg.peaks import find_peaks
from training.detector import corpus
from training.detector.corpus import Marked

type Detect = Callable[[Marked], np.ndarray]


def neurokit(recording: Marked) -> np.ndarray:
    """NeuroKit2's default cleaning and detector."""
    clean = neurokit2.ecg_clean(recording.samples, recording.rate)
    return np.asarray(neurokit2.ecg_findpeaks(clean, recording.rate)["ECG_R_Peaks"])


PEERS: dict[str, Detect] = {
    "XQRS": lambda recording: xqrs_detect(recording.samples, recording.rate, verbose=False),
    "sleepecg": lambda recording: sleepecg.detect_heartbeats(recording.samples, recording.rate),
    "NeuroKit2": neurokit,
}


def errors(found: np.ndarray, recording: Marked, tolerance_s: float) -> int:
    """Missed plus false beats. Each beat pairs with at most one peak."""
    tolerance, peaks = tolerance_s * recording.rate, np.round(found).tolist()
    paired = place = 0
    for beat in recording.beats.tolist():
        while place < len(peaks) and peaks[place] < beat - tolerance:
            place += 1
        if place < len(peaks) and peaks[place] <= beat + tolerance:
            paired += 1
            place += 1
    return len(peaks) + len(recording.beats) - 2 * paired


def with_noise(recording: Marked, noise: np.ndarray, decibels: float) -> Marked:
    """Mix in noise. The signal's power is that of a sine as tall as the median QRS, as in WFDB's `nst`."""
    qrs = recording.samples.take(recording.beats[:, None] + np.arange(-18, 19), mode="clip")
    power = np.median(np.ptp(qrs, axis=1)) ** 2 / 8
    noise = np.resize(np.concatenate([noise, noise[::-1]]), len(recording.samples))
    gain = np.sqrt(power / noise.var() / 10 ** (decibels / 10))
    return replace(recording, samples=recording.samples + gain * noise)


def row(title: str, cells: Iterable[object]) -> None:
    """Print a line of a Markdown table."""
    print("|", " | ".join(map(str, [title, *cells])), "|", flush=True)


def compare(title: str, recordings: list[Marked], detectors: dict[str, Detect]) -> None:
    """Print each detector's errors at 150 ms."""
    counts = (sum(errors(detect(each), each, 0.15) for each in recordings) for detect in detectors.values())
    row(f"{title}, {sum(len(each.beats) for each in recordings):,} beats", (f"{count:,}" for count in counts))


def clean_figures(recordings: list[Marked], detectors: dict[str, Detect]) -> None:
    """Print errors at both tolerances, and speed."""
    found, speeds = [], []
    for detect in detectors.values():
        detect(recordings[0])
        began = time.process_time()
        found.append([detect(recording) for recording in recordings])
        speeds.append(sum(len(each.samples) for each in recordings) / (time.process_time() - began))
    row("Million samples a second", (f"{speed / 1e6:.0f}" for speed in speeds))
    for tolerance in (0.15, 0.05):
        counts = (
            sum(errors(*pair, tolerance) for pair in zip(peaks, recordings, strict=True)) for peaks in found
        )
        row(f"MIT-BIH, {1000 * tolerance:.0f} ms", (f"{count:,}" for count in counts))


def fastest(contenders: Sequence[Callable[[], object]]) -> list[float]:
    """Each one's least seconds on the wall clock. They take five turns, since a shared machine's speed wanders."""
    turns = [[timeit.timeit(work, number=1) for work in contenders] for _ in range(5)]
    return [min(seconds) for seconds in zip(*turns, strict=True)]


def beats_command(*arguments: object) -> None:
    """Run `heartlatch beats --json` in this process, so that reading and printing count but start-up does not."""
    with contextlib.redirect_stdout(io.StringIO()):
        app(["beats", "--json", *map(str, arguments)], standalone_mode=False)


def peak_megabytes(*arguments: object) -> float:
    """The most resident memory that a command of its own takes."""
    script = (
        "import atexit, pathlib, heartlatch.cli as cli; "
        "atexit.register(lambda: print(pathlib.Path('/proc/self/status').read_text())); cli.main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return int(done.stdout.rpartition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def long_figures(data: Path) -> None:
    """Print the speed on MIT-BIH, as 48 records and joined into one of 24 hours, and the memory for the latter."""
    records = sorted((data / "mitdb").glob("*.hea"))
    leads = [read(record).samples for record in records]
    joined = np.concatenate(leads)
    with tempfile.TemporaryDirectory() as folder:
        day, state = Path(folder, "day.hea"), Path(folder, "state")
        (200 * joined).round().astype("<i2").tofile(day.with_suffix(".dat"))
        day.write_text(f"day 1 360 {len(joined)}\nday.dat 16 200/mV 16 0 0 0 0 MLII\n")
        row("Million samples a second", ["`beats`", "`beats --jobs 1`", "sleepecg"])
        row("---", ["---"] * 3)
        for title, paths, signals in (
            (f"{len(records)} records", records, leads),
            ("One of 24 hours", [day], [joined]),
        ):
            contenders = (
                partial(beats_command, *paths),
                partial(beats_command, *paths, "--jobs", 1),
                lambda signals=signals: [sleepecg.detect_heartbeats(signal, 360) for signal in signals],
            )
            row(title, (f"{len(joined) / seconds / 1e6:.0f}" for seconds in fastest(contenders)))
        for command in (
            ["beats", day],
            ["enroll", "someone", day, "--state", state],
            ["check", day, "--state", state],
        ):
            print(f"`{command[0]}` on 24 hours: {peak_megabytes(*command):.0f} MB")


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--folds", type=Path, help="the folder of weights for cross-validation")
    parser.add_argument("--long", action="store_true", help="time `heartlatch beats` on long records")
    options = parser.parse_args()
    if options.long:
        long_figures(options.data)
        return
    warnings.simplefilter("ignore")  # the peers warn of every noisy record

    def ours(recording: Marked) -> np.ndarray:
        weights = options.folds / f"{recording.fold}.npz" if options.folds else WEIGHTS
        return find_peaks(recording.samples, recording.rate, load_networks(weights))

    detectors = {"heartlatch": ours, **PEERS}
    row("", detectors)
    row("---", ["---"] * len(detectors))
    mitdb = list(corpus.mitdb(options.data))
    clean_figures(mitdb, detectors)
    for kind, channels in corpus.noises(options.data, held_out=True).items():
        for decibels in (12, 6, 0):
            noisy = [with_noise(recording, channels[0], decibels) for recording in mitdb]
            compare(f"`{kind}` at {decibels} dB", noisy, detectors)
    compare("PTB-XL, every 7th lead", list(corpus.ptbxl(options.data))[::7], detectors)
    for source in ("heartprint", "ecg-id"):
        compare(source, list(corpus.hands(options.data, source)), {"heartlatch": ours})


if __name__ == "__main__":
    main()
