"""An enrolment: one sitting's accepted frames, the tree fitted to them, and its control limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.errors import EnrolmentError
from heartlatch.models import gate
from heartlatch.models.mean_beat import unit_power
from heartlatch.models.tree import Tree

MIN_FRAMES = 6  # what a clean 15 s leaves of a slow heart with ectopic beats
MAX_FRAMES = 120  # more add size and no accuracy
MAX_SCATTER = 0.5  # of a beat's power: past this, a frame is as much noise as heart
ADVISED_S = 50.0


@dataclass(frozen=True, slots=True, eq=False)
class Enrolment:
    """What is kept of a person's heartbeat."""

    frames: tuple[Frame, ...]  # scaled together, so that the sensor's unit is gone
    tree: Tree  # from (mean RR, slot) to the amplitude of a standardised frame
    limit: float  # the UCL of the frames' mean squared errors against the reference
    sensor: str
    adapted: bool = False  # learned at a door, with no operator present

    @property
    def reference(self) -> NDArray[np.float64]:
        """The reference beat, of shape (SLOTS,): the tree's prediction for every slot."""
        return self.tree.predict(_features(self.frames))


def standardised(frames: Sequence[Frame]) -> NDArray[np.float64]:
    """Return (frames, SLOTS) with zero mean and unit power in each row, so that the sensor's unit is gone."""
    return unit_power(np.array([frame.slots for frame in frames]).reshape(-1, SLOTS))


def enrol(frames: Sequence[Frame], sensor: str) -> Enrolment:
    """Fit an enrolment to a sitting's frames, or say why they will not do."""
    kept = list(compress(frames, gate.accepted(frames)))
    if len(kept) < MIN_FRAMES:
        raise EnrolmentError(
            f"Only {len(kept)} usable heartbeats, and {MIN_FRAMES} are needed. "
            f"Record at least 15 s ({ADVISED_S:.0f} s is better), sitting still with a light, steady grip."
        )
    return fit(kept, sensor)


def fit(frames: Sequence[Frame], sensor: str, *, adapted: bool = False) -> Enrolment:
    """Fit the tree and its control limit to frames that the gate has accepted."""
    spaced = np.linspace(0, len(frames) - 1, min(len(frames), MAX_FRAMES)).round().astype(int)
    scale = np.median([frames[i].slots.std() for i in spaced])
    kept = tuple(Frame(frames[i].slots / scale, frames[i].rr) for i in spaced)
    features, beats = _features(kept), standardised(kept)
    tree = Tree.fit(np.tile(features, (len(kept), 1)), beats.ravel())
    errors = np.mean((beats - tree.predict(features)) ** 2, axis=1)
    if np.median(errors) > MAX_SCATTER:
        raise EnrolmentError(
            "The heartbeats are buried in noise. Clean or moisten the skin, rest the arms, "
            "keep away from mains cables, and record again."
        )
    return Enrolment(kept, tree, float(errors.mean() + 3 * errors.std()), sensor, adapted)


def _features(frames: Sequence[Frame]) -> NDArray[np.float64]:
    mean_rr = sum(frame.rr for frame in frames) / len(frames)
    return np.column_stack([np.full(SLOTS, mean_rr), np.arange(SLOTS)])
