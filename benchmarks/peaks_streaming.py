"""The signal path at a door: `python -m benchmarks.peaks_streaming`.

Delay, recovery, contact and release on real touches; floating electrodes; CPU and memory.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from scipy.signal import resample_poly

from heartlatch.ecg.peaks import Detector, find_peaks
from heartlatch.ecg.tracker import Beat, Contact, Release, Tracker, TrackerEvent
from training.detector import corpus
from training.detector.corpus import Marked

BLOCK = 25
SENSORS = 50
SEED = 3


def blocks(samples: np.ndarray) -> list[np.ndarray]:
    """The samples as a sensor sends them."""
    return np.split(samples, range(BLOCK, len(samples), BLOCK))


def track(samples: np.ndarray, rate: float) -> list[TrackerEvent]:
    """All events, but for those that the end of the input would cause."""
    return Tracker(rate).push(samples)


def times(events: list[TrackerEvent], kind: type) -> list[float]:
    """When each event of one kind happened."""
    return [event.at for event in events if isinstance(event, kind)]


def spread(seconds: list[float]) -> str:
    """Median, 99th percentile and worst."""
    return "median {:.2f} s, 99 % {:.2f} s, worst {:.2f} s".format(*np.percentile(seconds, [50, 99, 100]))


def delays(recordings: list[Marked]) -> Iterator[float]:
    """From each R-peak to the end of the block that reports it."""
    for recording in recordings:
        detector = Detector(recording.rate)
        for number, block in enumerate(blocks(recording.samples[: 120 * recording.rate]), 1):
            yield from ((number * BLOCK - peak.position) / recording.rate for peak in detector.push(block))


def recoveries(touches: list[Marked], random: np.random.Generator, *, at: float) -> Iterator[float]:
    """From the end of a second's rail-to-rail swing to the first true beat found after it."""
    for touch in touches:
        start, stop = int(at * touch.rate), int((at + 1) * touch.rate)
        samples = touch.samples.copy()
        swing = np.sin(np.linspace(0, random.uniform(5, 30), stop - start))
        samples[start:stop] += 30 * np.ptp(samples) * (3 * swing).clip(-1, 1)
        peaks, beats = find_peaks(samples, touch.rate), touch.beats[touch.beats > stop]
        found = beats[np.abs(peaks - beats[:, None]).min(axis=1) < 0.05 * touch.rate]
        yield (found[0] - stop) / touch.rate


def floating(random: np.random.Generator, count: int, rate: float) -> dict[str, np.ndarray]:
    """Signals of unit power from electrodes that nobody touches."""
    spectrum = np.fft.rfft(random.standard_normal(count))
    hertz = np.fft.rfftfreq(count, 1 / rate).clip(0.05)
    white, pink, brown = (np.fft.irfft(spectrum / hertz**power, count) for power in (0, 0.5, 1))
    hum = np.sin(2 * np.pi * 50.03 * np.arange(count) / rate)
    signals = {
        "white": white,
        "pink": pink,
        "drift": brown,
        "hum": np.round(200 * hum),
        "rails": (10 * (brown - brown.mean()) / brown.std()).clip(-1, 1),
        "mixture": (white + brown / brown.std() + 3 * hum).clip(-3, 3),
    }
    return {name: signal / signal.std() for name, signal in signals.items()}


def report_touches(data: Path, source: str) -> None:
    """Contacts, flaws and polarity over every recording of a set."""
    contacts, flaws, waits, signs = Counter(), Counter(), [], {}
    for person, samples, rate, _ in corpus.door_touches(data, source):
        events = track(samples, rate)
        contacts[len(times(events, Contact))] += 1
        flaws.update(str(event.flaw) for event in events if isinstance(event, Beat))
        waits += times(events, Contact)[:1]
        signs.setdefault(person, set()).update(peak.sign for peak in Detector(rate).push(samples)[3:])
    print(f"{source}: recordings by contacts {dict(contacts)}; contact at {spread(waits)}")
    print(f"  beats by flaw {dict(flaws)}")
    print(
        f"  one polarity in all recordings: {sum(len(s) == 1 for s in signs.values())} of {len(signs)} people"
    )


def report_interruptions(touches: list[Marked], random: np.random.Generator) -> None:
    """Floating electrodes, from a tenth to ten times as loud as the heart, after six seconds of a touch."""
    for seconds in (0.5, 1, 1.5, 2, 3, 5):
        waits = []
        for touch in touches:
            start, count = 6 * touch.rate, int(seconds * touch.rate)
            noise = random.choice(list(floating(random, 8 * touch.rate, touch.rate).values())[:4])
            samples = touch.samples.copy()
            samples[start : start + count] = noise[:count] * samples.std() * 10 ** random.uniform(-1, 1)
            waits += [at - 6 for at in times(track(samples, touch.rate), Release)[:1]]
        print(f"{seconds} s off the electrodes: {len(waits) / len(touches):.0%} released")
    print(f"  release after {spread(waits)}")


def report_floating(random: np.random.Generator, hours: int) -> None:
    """False contacts."""
    contacts = Counter()
    for rate in np.resize([100, 250, 500], hours).tolist():
        for name, signal in floating(random, 3600 * rate, rate).items():
            contacts[name] += len(times(track(signal, rate), Contact))
    print(f"contacts in {hours} hours of each: {dict(contacts)}")


def report_cost(samples: np.ndarray, rate: int) -> None:
    """CPU for a block, from samples to frames, with many sensors taking turns."""
    trackers, stream = [Tracker(rate) for _ in range(SENSORS)], blocks(resample_poly(samples, rate, 360))
    began = time.process_time()
    for block in stream:
        for tracker in trackers:
            tracker.push(block)
    print(f"{rate} Hz: {(time.process_time() - began) / SENSORS / len(stream) * 1e6:.0f} µs a block")


def report_memory(samples: np.ndarray) -> None:
    """How the process grows from the first hour of a day to the last, given half an hour at 360 Hz."""
    tracker, resident = Tracker(360), []
    for _ in range(48):
        for block in np.array_split(samples, 1000):
            tracker.push(block)
        resident.append(psutil.Process().memory_info().rss)
    print(f"resident memory grew by {(resident[-1] - resident[1]) // 1000} kB from hour 1 to hour 24")


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--hours", type=int, default=3, help="of each kind of floating signal")
    options = parser.parse_args()
    random, mitdb = np.random.default_rng(SEED), list(corpus.mitdb(options.data))
    touches = [
        each for each in corpus.hands(options.data, "heartprint") if len(each.samples) > 12 * each.rate
    ]
    print("delay, MIT-BIH:", spread(list(delays(mitdb))))
    print("delay, Heartprint:", spread(list(delays(touches))))
    for at in (0, 5):
        print(f"first beat after a swing at {at} s:", spread(list(recoveries(touches, random, at=at))))
    for source in ("heartprint", "ecg-id"):
        report_touches(options.data, source)
    report_interruptions(touches[::2], random)
    for rate in (100, 250, 360, 500):
        report_cost(mitdb[0].samples[: 60 * 360], rate)
    report_floating(random, options.hours)
    report_memory(mitdb[0].samples)


if __name__ == "__main__":
    main()
