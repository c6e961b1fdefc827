"""Everything that was learned from PTB-XL, in one file of plain arrays."""

from dataclasses import asdict, dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from heartlatch.privacy.findings import Reader
from heartlatch.privacy.prototypes import Atlas
from heartlatch.privacy.thesis import Centroids

MODEL = Path(__file__).with_name("model.npz")


@dataclass(frozen=True, slots=True, eq=False)
class Model:
    """What `python -m training.privacy` makes."""

    reader: Reader
    atlas: Atlas
    centroids: Centroids

    @classmethod
    @cache
    def shipped(cls) -> Self:
        """The one in the package."""
        with np.load(MODEL, allow_pickle=False) as arrays:

            def part(kind: type[Any]) -> list[Any]:
                return [arrays[field.name].astype(float) for field in fields(kind)]

            return cls(Reader(*part(Reader)), Atlas(*part(Atlas)), Centroids(*part(Centroids)))

    def save(self) -> None:
        """Replace the one in the package."""
        arrays = {name: array for part in asdict(self).values() for name, array in part.items()}
        np.savez(
            MODEL, allow_pickle=False, **{name: array.astype(np.float16) for name, array in arrays.items()}
        )
