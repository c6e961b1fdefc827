"""The gain ratio, defined once: the accuracy that an attacker loses, over the accuracy that a diagnosis loses."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.evaluation.metrics import Estimate, estimate
from heartlatch.studies.deid.ptbxl import Mask
from heartlatch.studies.deid.selection import Task


@dataclass(frozen=True, slots=True)
class Fall:
    """An accuracy before and after a method."""

    before: float
    after: float
    by: Estimate

    @classmethod
    def of(cls, task: Task, before: Mask, after: Mask, patients: NDArray[np.str_]) -> Self:
        """From the hits on the same records."""
        by = estimate(
            lambda w: task.accuracy(before, w) - task.accuracy(after, w), patients[task.tested].tolist()
        )
        return cls(task.accuracy(before), task.accuracy(after), by)


@dataclass(frozen=True, slots=True)
class Gain:
    """Both terms, and their ratio unless the diagnosis may not have fallen at all."""

    private: Fall
    diagnosis: Fall
    ratio: float | None

    @classmethod
    def of(cls, private: Fall, diagnosis: Fall) -> Self:
        """Divide, if the denominator's interval lies above zero."""
        fell = diagnosis.by.interval is not None and diagnosis.by.interval[0] > 0
        return cls(private, diagnosis, private.by.value / diagnosis.by.value if fell else None)
