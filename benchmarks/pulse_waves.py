"""How many pulse waves get through, and what telling them costs real ECG: python -m benchmarks.pulse_waves DATA."""

import argparse
import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.signal import butter, resample_poly, sosfilt

from heartlatch.access.playback import TrackedRecording, enrol_on, track_recording
from heartlatch.drivers.recordings import Recording, read
from heartlatch.ecg.pulse import PulseWatch
from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.tracker import Beat
from heartlatch.errors import EnrolmentError
from heartlatch.evaluation import datasets
from heartlatch.models.enrolment import Enrolment
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.learned.gallery import MIN_BEATS
from heartlatch.models.matcher import Question

FINGER_HZ = 125
PIECE_S = 20  # a long record is cut into touches of this length


def enrolment_of(sitting: TrackedRecording) -> Enrolment | str:
    """The enrolment, or the words of its refusal."""
    try:
        return enrol_on([sitting], "file")
    except EnrolmentError as error:
        return str(error)


def sensors(samples: np.ndarray) -> Iterator[tuple[str, np.ndarray, float]]:
    """A pulse wave as other sensors would send it."""
    yield "as recorded", samples, FINGER_HZ
    yield "inverted", -samples, FINGER_HZ
    for rate in (100, 1000):
        yield f"at {rate} Hz", resample_poly(samples, rate, FINGER_HZ, padtype="line"), rate
    hiss = np.random.default_rng(0).standard_normal(len(samples))
    yield "white noise at 20 dB", samples + 0.1 * samples.std() * hiss, FINGER_HZ
    for hertz in (0.5, 1, 2):
        high_pass = butter(2, hertz, "high", fs=FINGER_HZ, output="sos")
        yield f"{hertz} Hz high-pass", sosfilt(high_pass, samples - samples[0]), FINGER_HZ
    yield "played 1.3 times as fast", samples, 1.3 * FINGER_HZ
    for piece in np.array_split(samples, 6):
        yield "pieces of 10 s", piece, FINGER_HZ


def pulses(data: Path) -> None:
    """Print how many finger pulses are enrolled, how many reach the matcher, and how many are named."""
    counts: dict[str, Counter[str]] = {}
    for path in sorted((data / "finger-pulse").glob("*.txt")):
        for title, samples, rate in sensors(np.loadtxt(path)):
            outcome = enrolment_of(sitting := track_recording(samples, rate))
            counts.setdefault(title, Counter()).update(
                recordings=1,
                enrolled=int(isinstance(outcome, Enrolment)),
                compared=int(len(sitting.frames) >= MIN_BEATS),
                named=int(isinstance(outcome, str) and Flaw.PULSE_WAVE.advice in outcome),
            )
    for title, count in counts.items():
        print(f"{title:28}", dict(count), flush=True)


def cost(title: str, recordings: Iterable[Recording]) -> None:
    """Print what is lost beside a tracker that never looks for pulse waves. A grant is on the recording itself."""
    matcher, count = (
        LearnedMatcher(),
        Counter(recordings=0, beats=0, beats_lost=0, enrolments_lost=0, grants_lost=0),
    )
    for recording in recordings:
        watched = unwatched = track_recording(recording.samples, recording.rate)
        if any(
            isinstance(tracker_event, Beat) and tracker_event.flaw is Flaw.PULSE_WAVE
            for tracker_event in watched.tracker_events
        ):
            with patch.object(PulseWatch, "is_pulse", return_value=False):
                unwatched = track_recording(recording.samples, recording.rate)
            if isinstance(enrolment := enrolment_of(unwatched), Enrolment):
                door = matcher.gallery({"own": matcher.template([enrolment])})
                before, after = (
                    one.decision(door, Question("own")).verdict.person for one in (unwatched, watched)
                )
                count["enrolments_lost"] += isinstance(enrolment_of(watched), str)
                count["grants_lost"] += bool(before and not after)
        beats = len(unwatched.frames)
        count.update(recordings=1, beats=beats, beats_lost=beats - len(watched.frames))
    print(f"{title:28}", dict(count), flush=True)


def pieces(folder: Path) -> Iterator[Recording]:
    """Every long record in a folder, as touches."""
    for whole in map(read, sorted(folder.glob("*.hea"))):
        for number in range(int(len(whole.samples) / whole.rate) // PIECE_S):
            yield whole.excerpt(number * PIECE_S, PIECE_S)


def main() -> None:
    """Measure the pulse waves, and then each set of ECG."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    pulses(data)

    thumbs = sorted((data / "heartprint").glob("Session-*/*/*.txt"))
    cost("Heartprint", (read(path, datasets.HEARTPRINT_RATE_HZ) for path in thumbs))
    cost("ECG-ID", (read(path, channel=0) for path in sorted((data / "ecg-id").glob("*/*.hea"))))
    cost("Exercise", map(read, sorted((data / "exercise").glob("*/*.hea"))))
    cost("MIT-BIH", pieces(data / "mitdb"))
    cost("European ST-T", pieces(data / "european-st-t"))
    cost("CinC 2017, every sixth", map(read, sorted((data / "cinc2017").glob("*.hea"))[::6]))
    with (data / "ptbxl-lead1/ptbxl_database.csv").open(newline="") as table:
        rows = list(csv.DictReader(table))
    wide = [row for row in rows if "CLBBB" in row["scp_codes"] or "PACE" in row["scp_codes"]]
    for title, chosen in (("PTB-XL, every tenth", rows[::10]), ("PTB-XL, paced or left block", wide)):
        cost(title, (read(data / "ptbxl-lead1" / row["filename_lr"]) for row in chosen))


if __name__ == "__main__":
    main()
