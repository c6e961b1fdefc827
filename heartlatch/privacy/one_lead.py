"""What is kept of a single lead, which is all that a door or a watch records, and so is the easiest to link.

Everyone gets the same normal beat, or else one of a few abnormal ones, and the rhythm loses its fine detail.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.signal import savgol_filter
from scipy.special import expit

from heartlatch.ecg.signal import Samples
from heartlatch.privacy import DEFAULT_STRENGTH, DIAGNOSTIC_STRENGTH
from heartlatch.privacy.beats import RecordingBeats, Waves
from heartlatch.privacy.findings import FindingClassifier

MOST_SHIFT_S = 0.025  # that a beat is moved
_MOST_VARIATION_S = 0.04  # of the made-up rhythm toward which it is moved
_LIMITS = {DIAGNOSTIC_STRENGTH: 0.5, DEFAULT_STRENGTH: 0.03, 1.0: 0.0}
"""By strength, the chance of being normal below which a beat is drawn as abnormal. Among people who are mostly well,
any finding singles out its owner, so the default keeps only those that are all but certain."""
_LIMIT_FACTORS = 0.6, 1.4
_SMOOTHED_BEATS = 9  # a breath or two


@dataclass(frozen=True, slots=True, eq=False)
class Codebook:
    """The few beats that lead I is drawn with, each the mean of a group of patients with similar findings."""

    centres: Waves  # (groups, 14): the chances of the findings in each abnormal group
    beats: Waves  # (1 + groups, 206), in mV: the normal beat, and then each group's

    def groups(self, chances: Waves, normal: NDArray[np.bool_] | bool) -> NDArray[np.intp]:  # noqa: FBT001
        """Return the index into `beats` for chances of shape (..., 14). It is 0 for those that count as `normal`."""
        nearest = np.square(chances[..., None, :] - self.centres).sum(axis=-1).argmin(axis=-1)
        return np.where(normal, 0, 1 + nearest)


def chances_as_lead_i(classifier: FindingClassifier, beats: RecordingBeats) -> Samples:
    """Return the chances (14,) of the findings in a single lead, whatever its name, its size and its polarity."""
    return np.asarray(expit(classifier.odds(beats.usual * beats.sign, [0], beats.rhythm, calibrated=False)))


def counts_as_normal(chance: Samples | float, strength: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Whether a chance of being normal is enough.

    The limit is drawn anew each time, so that a borderline person's recordings do not all fall on one side of it.
    """
    limit = np.interp(strength, [*_LIMITS], [*_LIMITS.values()])
    return np.asarray(chance >= limit * rng.uniform(*_LIMIT_FACTORS, np.shape(chance)))


def blurred(times: Samples, rng: np.random.Generator) -> Samples:
    """Move beat times in seconds toward a rhythm of the same pace, whose variation is drawn at random.

    How much a heart's rate varies tells people apart, and jitter alone would leave much of that.
    """
    steady = savgol_filter(times, min(_SMOOTHED_BEATS, len(times)), 1)
    made_up = steady + rng.uniform(0, _MOST_VARIATION_S) * rng.uniform(-1, 1, len(times))
    return np.asarray(times + np.clip(made_up - times, -MOST_SHIFT_S, MOST_SHIFT_S))
