"""Everything that training fits, and the file that holds it."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

from heartlatch.errors import HeartlatchError
from heartlatch.models.learned.calibration import Calibration
from heartlatch.models.learned.encoder import Encoder
from heartlatch.models.learned.handover import Handover

SHIPPED = Path(__file__).with_name("model.npz")


@dataclass(frozen=True, slots=True)
class Model:
    """The parts of the learned matcher that are the same for every person."""

    encoder: Encoder
    handover: Handover
    calibration: Calibration

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model file."""
        try:
            with np.load(path, allow_pickle=False) as arrays:
                calibration = Calibration(arrays["weights"].tolist(), arrays["thresholds"].tolist())
                return cls(
                    Encoder.from_arrays(arrays), Handover(arrays["heads"], arrays["tails"]), calibration
                )
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise HeartlatchError(f"{path} is not a heartlatch model file: {error}") from error

    def save(self, path: Path) -> None:
        """Write what `load` reads."""
        np.savez(
            path,
            allow_pickle=False,
            weights=self.calibration.weights,
            thresholds=self.calibration.thresholds,
            **self.handover._asdict(),
            **self.encoder.arrays(),
        )


@cache
def shipped_model() -> Model:
    """Load the model that comes with the package, once."""
    return Model.load(SHIPPED)
