"""Estimate the chance of each finding from the median beat of any of the twelve leads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.signal import Samples
from heartlatch.privacy.beats import TIMES_S, Waves

SUPERCLASSES = ("NORM", "MI", "STTC", "CD", "HYP")
FINDINGS = (*SUPERCLASSES, "AMI", "IMI", "ISC_", "LAFB/LPFB", "IRBBB", "CRBBB", "CLBBB", "_AVB", "AFIB")
"""These are PTB-XL's names for its superclasses, the subclasses with a shape of their own, and atrial fibrillation."""

POINTS = np.searchsorted(TIMES_S, (np.r_[-256:-64:16, -64:96:8, 96:465:24] - 0.5) / 1000)
"""The 48 indices into `TIMES_S` that the classifier reads. They are densest across the QRS."""

KNEE_MV = 0.15  # waves beyond this are compressed, so that an ST shift counts beside a QRS
FAINT_MV = 0.01  # a weaker lead is mostly noise, and is not magnified further

_USUAL_RHYTHM = np.array([-0.2, -3.4, -3.0])


def features(waves: Waves) -> Waves:
    """Turn waves (..., 48) at `POINTS`, in mV, into (..., 99): voltage, shape, size and extremes."""
    size = np.sqrt(np.square(waves).mean(axis=-1, keepdims=True)) + FAINT_MV
    extremes = 3 * np.stack([waves.max(axis=-1) - 0.7, waves.min(axis=-1) + 0.5], axis=-1).clip(-3, 3)
    return np.concatenate(
        [0.7 * np.asinh(waves / KNEE_MV), 0.5 * waves / size, np.log(size) + 2, extremes], -1
    )


def context(rhythm: Samples, leads: Samples | int, calibrated: NDArray[np.bool_] | bool) -> Samples:  # noqa: FBT001
    """Return the other inputs, shape (..., 5): the rhythm, the number of leads and whether they are in mV."""
    return np.concatenate([rhythm - _USUAL_RHYTHM, np.stack([np.log(leads) / 2, calibrated], -1)], axis=-1)


@dataclass(frozen=True, slots=True, eq=False)
class FindingClassifier:
    """An ensemble of perceptrons, each of which sums over the available leads. `training.privacy` fits it."""

    entry: Waves  # (members, 99, width)
    entry_bias: Waves  # (members, 12, width)
    pooling: Waves  # (members, 12, width, width)
    setting: Waves  # (members, 5, width): the weights of `context`
    pooling_bias: Waves  # (members, width)
    exit: Waves  # (members, width, 14)
    exit_bias: Waves  # (members, 14)
    spans: Samples  # (12,): each lead's median peak-to-peak height, in mV

    def odds(self, beat: Waves, leads: Sequence[int], rhythm: Samples, *, calibrated: bool) -> Samples:
        """Return the log-odds of `FINDINGS`, shape (14,), for a beat of shape (leads, 206).

        A beat that is not `calibrated` in mV is first scaled to the usual size.
        """
        if not calibrated:
            beat = beat * self.spans[leads].sum() / np.ptp(beat, axis=1).sum()
        each = np.maximum(features(beat[:, POINTS]) @ self.entry + self.entry_bias[:, leads], 0)
        pooled = (each[:, :, None] @ self.pooling[:, leads]).sum(axis=(1, 2)) / np.sqrt(len(leads))
        pooled += context(rhythm, len(leads), calibrated) @ self.setting + self.pooling_bias
        return np.asarray(((np.maximum(pooled, 0)[:, None] @ self.exit)[:, 0] + self.exit_bias).mean(axis=0))
