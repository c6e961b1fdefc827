"""Signals for the tests of the signal path."""

from functools import cache

import numpy as np
import wfdb

from heartlatch.ecg.tracker import Beat, Tracker

# Each wave's time from R in s, width in s, and height.
USUAL = ((-0.16, 0.02, 0.12), (-0.03, 0.008, -0.1), (0, 0.011, 1), (0.03, 0.01, -0.25), (0.26, 0.045, 0.3))


def heart(seconds=12.0, rate=250.0, *, waves=USUAL, rr=0.8, variability=0.03, noise=0.005, seed=0):
    """A breathing heart of Gaussian waves, and the times of its R-peaks."""
    random = np.random.default_rng(seed)
    peaks = 0.4 + np.cumsum([0, *(rr * random.normal(1, variability, int(seconds / rr) + 5))])
    peaks = peaks[peaks < seconds - 0.3]
    lag = np.arange(int(seconds * rate)) / rate - peaks[:, None]
    beats = sum(height * np.exp(-0.5 * ((lag - at) / width) ** 2) for at, width, height in waves)
    samples = (1 + 0.05 * np.sin(1.6 * peaks)) @ beats
    return samples + random.normal(0, noise, len(samples)), peaks


def pulse_wave(seconds=20.0, rate=250.0, *, rise=0.12, rr=0.8, seed=0):
    """A finger's pulse: it rises in so many seconds, and drains away under a smaller reflected wave."""
    random = np.random.default_rng(seed)
    feet = np.cumsum(rr * random.normal(1, 0.03, int(seconds / rr) + 5)) - 2 * rr
    lag = np.arange(int(seconds * rate)) / rate - feet[:, None]
    filling = np.sin(np.pi / 2 * (lag / rise).clip(0, 1)) ** 2 * np.exp(-np.maximum(lag - rise, 0) / 0.25)
    reflected = 0.2 * np.exp(-0.5 * ((lag - rise - 0.25) / 0.05) ** 2)
    samples = random.normal(1, 0.05, len(feet)) @ (filling + reflected)
    return samples + random.normal(0, 0.004, len(samples))


def coloured(count, slope, seed=0):
    """Noise of unit power: white at slope 0, pink at 0.5, brown at 1."""
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(count))
    noise = np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** slope, count)
    return (noise - noise.mean()) / noise.std()


@cache
def record(path):
    """The first lead of a WFDB record."""
    return wfdb.read_record(path, layout="uniform", channels=[0]).signals.values[:, 0]


def annotated_beats(path):
    notes = wfdb.read_annotations(path, annotator="atr")
    return notes.sample[np.isin(notes.symbol, list("NLRBAaJSVrFejnE/fQ?"))]


def missed_and_false(found, true, tolerance):
    distance = np.abs(found[:, None] - true)
    return int((distance.min(axis=0) > tolerance).sum()), int((distance.min(axis=1) > tolerance).sum())


def split(samples, sizes):
    """Blocks of these sizes, over and over."""
    cuts = np.cumsum(np.resize(sizes, len(samples)))
    return np.split(samples, cuts[cuts < len(samples)])


def track(samples, rate=250.0):
    """Every event, to the end of the input."""
    tracker = Tracker(rate)
    return tracker.push(samples) + tracker.release()


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def usable(events):
    return [beat for beat in only(Beat, events) if not beat.flaw]
