"""The default method keeps the rhythm, and redraws every beat from a few rounded findings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from heartlatch.ecg.signal import Samples
from heartlatch.privacy.beats import TIMES_S, RecordingBeats, Waves, beat_offsets, interpolate
from heartlatch.privacy.findings import FINDINGS, FindingClassifier
from heartlatch.privacy.leads import Ecg

MOST_STEPS = 8  # from absent to certain, at strength 0
NOISE_MV = 0.005  # of a quiet recording; some detectors fail on a perfectly flat line
PLAUSIBLE_SIZE = (0.2, 4.5)  # times the usual one; beyond it, a header's "mV" is not believed
DEAD_LEAD_HEIGHT = 0.01  # as a share of the tallest lead's height

_NORMAL = np.array([finding == "NORM" for finding in FINDINGS], float)
_FADE = np.interp(TIMES_S, (TIMES_S[0], -0.23, 0.42, TIMES_S[-1]), (0, 1, 1, 0))  # avoids the next beats


class Blurring(NamedTuple):
    """How much detail is removed at strength 1. Lower strengths remove it in proportion."""

    jitter_s: float  # the most that a beat is moved, since differences of a few ms tell people apart
    penalty: float  # subtracted from the log-odds of every abnormal finding


CLINICAL = Blurring(jitter_s=0.02, penalty=0.0)
SENSOR = Blurring(jitter_s=0.03, penalty=7.0)
"""For one lead of unknown position or size, as from a door. The classifier learned on patients, but in a
door's users a faint finding is more often a personal trait than a disease, so it must be hidden."""


@dataclass(frozen=True, slots=True, eq=False)
class BeatAtlas:
    """Twelve-lead beats in mV, each a weighted mean over many people."""

    alone: Waves  # (15, 12, 206): what each finding adds if read from one lead, and then the base beat
    together: Waves  # the same, for findings read from several leads
    ectopic: Waves  # (12, 206)

    def beat(self, chances: Samples, leads: int) -> Waves:
        """Return the mean beat (12, 206) of people with these `chances` (14,), read from this many leads."""
        return np.tensordot(np.append(chances, 1), self.alone if leads == 1 else self.together, 1)


def round_chances(odds: Samples, strength: float) -> Samples:
    """Turn log-odds (14,) into chances in a few steps that many people share. At strength 1 all are normal."""
    steps = math.ceil(MOST_STEPS * (1 - strength))
    return np.round(expit(odds) * steps) / steps if steps else _NORMAL


def redraw(
    ecg: Ecg, classifier: FindingClassifier, atlas: BeatAtlas, strength: float, rng: np.random.Generator
) -> Waves:
    """Return new signals (leads, samples) in mV, made of shared beats. No sample of the input is copied."""
    sources = ecg.sources()
    beats = RecordingBeats.of(ecg.signals[list(sources.values())], ecg.rate)
    odds, leads, blurring = _read_findings(classifier, ecg, sources, beats)
    usual = atlas.beat(round_chances(odds + blurring.penalty * strength * (2 * _NORMAL - 1), strength), leads)
    times = beats.times + blurring.jitter_s * strength * rng.uniform(-1, 1, len(beats.times))
    drawn, length = [lead or 0 for lead in ecg.leads], ecg.signals.shape[1]
    signals = _draw(times, beats.ectopic, (usual[drawn], atlas.ectopic[drawn]), ecg.rate, length)
    signals[ecg.changes == 0] = 0
    signals += rng.normal(0, NOISE_MV, signals.shape)
    return signals


def _read_findings(
    classifier: FindingClassifier, ecg: Ecg, sources: Mapping[int, int], beats: RecordingBeats
) -> tuple[Samples, int, Blurring]:
    """Return the log-odds of the findings, the number of leads they were read from, and the blurring to use."""
    heights = np.ptp(beats.usual, axis=1)
    alive = heights >= DEAD_LEAD_HEIGHT * heights.max()
    leads = list(compress(sources, alive))
    named = ecg.leads[sources[leads[0]]] is not None
    size = float(heights[alive].sum() / classifier.spans[leads].sum())
    calibrated = named and ecg.calibrated and PLAUSIBLE_SIZE[0] < size < PLAUSIBLE_SIZE[1]
    beat = beats.usual[alive] * (1 if named else beats.sign)
    odds = classifier.odds(beat, leads, beats.rhythm, calibrated=calibrated)
    return odds, len(leads), CLINICAL if calibrated or len(leads) > 1 else SENSOR


def _draw(
    times: Samples, ectopic: NDArray[np.bool_], shapes: tuple[Waves, Waves], rate: float, length: int
) -> Waves:
    """Draw the usual or the ectopic shape (leads, 206) at each time in seconds, giving (leads, length)."""
    signals = np.zeros((len(shapes[0]), length))
    offsets, steps = beat_offsets(times), np.arange(len(TIMES_S))
    faded = [shape * _FADE for shape in shapes]
    for time, is_ectopic in zip(times.tolist(), ectopic.tolist(), strict=True):
        start = max(math.ceil((time + offsets[0]) * rate), 0)
        stop = min(math.ceil((time + offsets[-1]) * rate), length)
        places = np.interp(np.arange(start, stop) / rate - time, offsets, steps)
        signals[:, start:stop] += interpolate(faded[is_ectopic], places)
    return signals
