"""An enrolment: the frames of one sitting that the gate has accepted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.ecg.watermark import WATERMARKED, is_watermarked
from heartlatch.errors import EnrolmentError
from heartlatch.models import gate
from heartlatch.models.mean_beat import unit_power

MIN_FRAMES = 6  # what a clean 15 s leaves of a slow heart with ectopic beats
MAX_FRAMES = 120  # more add size and no accuracy
MAX_SCATTER = 0.5  # of a beat's power: past this, a frame is as much noise as heart
ADVISED_S = 50.0


@dataclass(frozen=True, slots=True, eq=False)
class Enrolment:
    """What is kept of a person's heartbeat. Every matcher derives what it needs from the frames."""

    frames: tuple[Frame, ...]  # scaled together, so that the sensor's unit is gone
    sensor: str
    adapted: bool = False  # learned at a door, with no operator present

    @property
    def reference(self) -> NDArray[np.float64]:
        """The sitting's reference beat, of shape (SLOTS,): the mean of each slot of its standardised frames."""
        return np.asarray(standardised(self.frames).mean(axis=0))

    @property
    def errors(self) -> NDArray[np.float64]:
        """The mean squared error of each frame against the reference, of shape (frames,)."""
        return np.asarray(np.square(standardised(self.frames) - self.reference).mean(axis=1))

    @property
    def limit(self) -> float:
        """The UCL of those errors."""
        return control_limit(self.errors)


def control_limit(errors: NDArray[np.floating]) -> float:
    """Return the upper control limit (UCL) of some errors, which is three deviations above their mean."""
    return float(errors.mean() + 3 * errors.std())


def standardised(frames: Sequence[Frame]) -> NDArray[np.float64]:
    """Return (frames, SLOTS) with zero mean and unit power in each row, so that the sensor's unit is gone."""
    return unit_power(np.array([frame.slots for frame in frames]).reshape(-1, SLOTS))


def enrol(frames: Sequence[Frame], sensor: str, *, adapted: bool = False) -> Enrolment:
    """Make an enrolment of a sitting's frames, or say why they will not do."""
    if is_watermarked(frames):
        raise EnrolmentError(f"{WATERMARKED} Enrol the person on their own heartbeat.")
    kept = list(compress(frames, gate.accepted(frames)))
    if len(kept) < MIN_FRAMES:
        raise EnrolmentError(
            f"Only {len(kept)} usable heartbeats, and {MIN_FRAMES} are needed. "
            f"Record at least 15 s ({ADVISED_S:.0f} s is better), sitting still with a light, steady grip."
        )
    spaced = [kept[i] for i in np.linspace(0, len(kept) - 1, min(len(kept), MAX_FRAMES)).round().astype(int)]
    scale = np.median([frame.slots.std() for frame in spaced])
    enrolment = Enrolment(tuple(Frame(frame.slots / scale, frame.rr) for frame in spaced), sensor, adapted)
    if np.median(enrolment.errors) > MAX_SCATTER:
        raise EnrolmentError(
            "The heartbeats are buried in noise. Clean or moisten the skin, rest the arms, "
            "keep away from mains cables, and record again."
        )
    return enrolment
