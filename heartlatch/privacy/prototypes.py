"""The default method: the rhythm is kept, and every beat is drawn anew from a few coarse findings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from heartlatch.ecg.signal import Samples
from heartlatch.privacy.beats import TIMES_S, Beats, Waves, between, paced
from heartlatch.privacy.findings import FINDINGS, Reader
from heartlatch.privacy.leads import Ecg

MOST_STEPS = 8  # from absent to certain, at strength 0
NOISE_MV = 0.005  # of a quiet recording; some detectors fail on a perfectly flat line
PLAUSIBLE_SIZE = (0.2, 4.5)  # times the usual one; beyond it, a header's "mV" is not believed
DEAD = 0.01  # of the tallest lead's height

_NORMAL = np.array([finding == "NORM" for finding in FINDINGS], float)


_FADE = np.interp(TIMES_S, (TIMES_S[0], -0.23, 0.42, TIMES_S[-1]), (0, 1, 1, 0))  # neighbours lie beyond


class Caution(NamedTuple):
    """What is given up at strength 1, and in proportion below it."""

    jitter_s: float  # of each beat, at most: how intervals differ by a few ms tells people apart
    doubt: float  # log-odds against every finding


CLINICAL = Caution(jitter_s=0.02, doubt=0.0)
SENSOR = Caution(jitter_s=0.03, doubt=7.0)
"""For one lead of unknown place or size, as from a door. The reader learned on patients; among a door's
users a faint finding is more often a trait than a disease, and their recordings are keys."""


@dataclass(frozen=True, slots=True, eq=False)
class Atlas:
    """Twelve-lead beats in mV, each a weighted mean over many people."""

    alone: Waves  # what each finding adds when it was read from that lead alone, and last what it adds to
    together: Waves  # the same, for findings read from several leads
    ectopic: Waves

    def beat(self, chances: Samples, leads: int) -> Waves:
        """The mean beat of people in whom so many leads show these findings."""
        return np.tensordot(np.append(chances, 1), self.alone if leads == 1 else self.together, 1)


def coarse(odds: Samples, strength: float) -> Samples:
    """Chances in a few steps, so that many people share them. With no step left, everyone is normal."""
    steps = math.ceil(MOST_STEPS * (1 - strength))
    return np.round(expit(odds) * steps) / steps if steps else _NORMAL


def redraw(ecg: Ecg, reader: Reader, atlas: Atlas, strength: float, rng: np.random.Generator) -> Waves:
    """The new signals, in mV."""
    sources = ecg.sources()
    beats = Beats.of(ecg.signals[list(sources.values())], ecg.rate)
    odds, leads, caution = _read_findings(reader, ecg, sources, beats)
    usual = atlas.beat(coarse(odds + caution.doubt * strength * (2 * _NORMAL - 1), strength), leads)
    times = beats.times + caution.jitter_s * strength * rng.uniform(-1, 1, len(beats.times))
    drawn, length = [lead or 0 for lead in ecg.leads], ecg.signals.shape[1]
    signals = _draw(times, beats.ectopic, (usual[drawn], atlas.ectopic[drawn]), ecg.rate, length)
    signals[ecg.changes == 0] = 0
    signals += rng.normal(0, NOISE_MV, signals.shape)
    return signals


def _read_findings(
    reader: Reader, ecg: Ecg, sources: Mapping[int, int], beats: Beats
) -> tuple[Samples, int, Caution]:
    """The log-odds of the findings, how many leads show them, and how far to trust them."""
    heights = np.ptp(beats.usual, axis=1)
    alive = heights >= DEAD * heights.max()
    leads = list(compress(sources, alive))
    named = ecg.leads[sources[leads[0]]] is not None
    size = heights[alive].sum() / reader.spans[leads].sum()
    calibrated = named and ecg.calibrated and PLAUSIBLE_SIZE[0] < size < PLAUSIBLE_SIZE[1]
    beat = beats.usual[alive] * (1 if named else beats.sign)
    odds = reader.odds(beat, leads, beats.rhythm, calibrated=calibrated)
    return odds, len(leads), CLINICAL if calibrated or len(leads) > 1 else SENSOR


def _draw(
    times: Samples, ectopic: NDArray[np.bool_], shapes: tuple[Waves, Waves], rate: float, length: int
) -> Waves:
    """A flat line with the usual shape, or else the ectopic one, at each of these times."""
    signals = np.zeros((len(shapes[0]), length))
    offsets, steps = paced(times), np.arange(len(TIMES_S))
    faded = [shape * _FADE for shape in shapes]
    for time, odd in zip(times.tolist(), ectopic.tolist(), strict=True):
        start = max(math.ceil((time + offsets[0]) * rate), 0)
        stop = min(math.ceil((time + offsets[-1]) * rate), length)
        places = np.interp(np.arange(start, stop) / rate - time, offsets, steps)
        signals[:, start:stop] += between(faded[odd], places)
    return signals
