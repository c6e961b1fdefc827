"""The default method keeps the rhythm, and redraws every beat from a few rounded findings."""

import math
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from heartlatch.ecg.signal import Samples
from heartlatch.ecg.watermark import WATERMARK_HEIGHT, watermark
from heartlatch.privacy import DIAGNOSTIC_STRENGTH
from heartlatch.privacy.beats import TIMES_S, RecordingBeats, Waves, beat_offsets, interpolate
from heartlatch.privacy.findings import FINDINGS, FindingClassifier
from heartlatch.privacy.leads import Ecg
from heartlatch.privacy.one_lead import Codebook, blurred, chances_as_lead_i, counts_as_normal

MOST_STEPS = 8  # from absent to certain, at strength 0
MOST_JITTER_S = 0.02  # that a beat of several leads is moved, at strength 1
NOISE_MV = 0.005  # of a quiet recording; some detectors fail on a perfectly flat line
FAINTEST_WATERMARK_MV = 2.5 * NOISE_MV  # so that it stands out in a low lead too
PLAUSIBLE_SIZE = (0.2, 4.5)  # times the usual one; beyond it, a header's "mV" is not believed
DEAD_LEAD_HEIGHT = 0.01  # as a share of the tallest lead's height

_NORMAL = np.array([finding == "NORM" for finding in FINDINGS], float)
_FADE = np.interp(TIMES_S, (TIMES_S[0], -0.23, 0.42, TIMES_S[-1]), (0, 1, 1, 0))  # avoids the next beats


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


@dataclass(frozen=True, slots=True, eq=False)
class Prototypes:
    """All that the method has learned."""

    classifier: FindingClassifier
    atlas: BeatAtlas
    lead_i_classifier: FindingClassifier  # which has learned from ten times as many people
    codebook: Codebook

    def redraw(self, ecg: Ecg, strength: float, rng: np.random.Generator) -> Waves:
        """Return new signals (leads, samples) in mV, made of shared beats. No sample of the input is copied."""
        beats, leads, calibrated = self._read(ecg)
        odds = self.classifier.odds(beats.usual, leads, beats.rhythm, calibrated=calibrated)
        if len(leads) == 1 and strength >= DIAGNOSTIC_STRENGTH:
            usual, times = self._for_one_lead(beats, leads[0], odds, strength, rng), blurred(beats.times, rng)
        else:
            usual = self.atlas.beat(round_chances(odds, strength), len(leads))
            times = beats.times + MOST_JITTER_S * strength * rng.uniform(-1, 1, len(beats.times))
        drawn, length = [lead or 0 for lead in ecg.leads], ecg.signals.shape[1]
        signals = _draw(times, beats.ectopic, (usual[drawn], self.atlas.ectopic[drawn]), ecg.rate, length)
        heights = np.maximum(WATERMARK_HEIGHT * np.ptp(usual[drawn], axis=1), FAINTEST_WATERMARK_MV)
        signals += heights[:, None] * watermark(times, ecg.rate, length)
        signals[ecg.changes == 0] = 0
        signals += rng.normal(0, NOISE_MV, signals.shape)
        return signals

    def _read(self, ecg: Ecg) -> tuple[RecordingBeats, list[int], bool]:
        """Return the beats of the leads that are alive, which leads those are, and whether they are in mV."""
        sources = ecg.sources()
        beats = RecordingBeats.of(ecg.signals[list(sources.values())], ecg.rate)
        heights = np.ptp(beats.usual, axis=1)
        alive = heights >= DEAD_LEAD_HEIGHT * heights.max()
        leads = list(compress(sources, alive))
        named = ecg.leads[sources[leads[0]]] is not None
        size = float(heights[alive].sum() / self.classifier.spans[leads].sum())
        calibrated = named and ecg.calibrated and PLAUSIBLE_SIZE[0] < size < PLAUSIBLE_SIZE[1]
        sign = 1 if named else beats.sign  # a lead with no name is taken for lead I, whose R wave points up
        return replace(beats, usual=beats.usual[alive] * sign, sign=beats.sign * sign), leads, calibrated

    def _for_one_lead(
        self, beats: RecordingBeats, lead: int, odds: Samples, strength: float, rng: np.random.Generator
    ) -> Waves:
        """Return a beat (12, 206). A name may be wrong, so any lead is normal if it would be so as lead I."""
        chances = chances_as_lead_i(self.lead_i_classifier, beats)
        normal = counts_as_normal(max(chances[0], expit(odds[0])) if lead else chances[0], strength, rng)
        usual = self.atlas.beat(_NORMAL if normal else round_chances(odds, strength), 1)
        usual[0] = self.codebook.beats[self.codebook.groups(chances, normal)]
        return usual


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
