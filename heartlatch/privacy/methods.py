"""De-identifying a recording by any method, at a strength from 0 to 1."""

import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from heartlatch.drivers.recordings import Recording
from heartlatch.privacy import DEFAULT_STRENGTH, Method, thesis
from heartlatch.privacy.beats import Waves, bridged
from heartlatch.privacy.findings import Reader
from heartlatch.privacy.leads import Ecg
from heartlatch.privacy.prototypes import Atlas, redraw
from heartlatch.privacy.thesis import Centroids

SINUSOIDS_HZ = {Method.SINUSOIDS_10: (10.0, 2.0), Method.SINUSOIDS_20: (20.0, 5.0)}
MOST_SINUSOIDS = 10_000
HIGHEST_CUT_OFF_HZ = 30.0
USUAL_SWING_MV = 0.75  # of lead I, from its 1st to its 99th percentile
NAME_LETTERS, NAME_LENGTH = "bcdfghjkmnpqrstvwxz", 16  # 68 bits that spell no word and no date


MODEL = Path(__file__).with_name("model.npz")


def deidentify(
    channels: Sequence[Recording], method: Method = Method.PROTOTYPES, strength: float = DEFAULT_STRENGTH
) -> list[Recording]:
    """New leads of the same rate and length, in mV. A name is kept only if it is a standard lead's."""
    ecg = Ecg.of(channels)
    signals = alter(ecg, method, strength, np.random.default_rng(secrets.randbits(256)))
    return [
        Recording(signal, ecg.rate, "" if lead is None else channel.lead, "mV")
        for signal, lead, channel in zip(signals, ecg.leads, channels, strict=True)
    ]


def random_name() -> str:
    """A name for a record that says nothing of it."""
    return "".join(secrets.choice(NAME_LETTERS) for _ in range(NAME_LENGTH))


def alter(ecg: Ecg, method: Method, strength: float, rng: np.random.Generator) -> Waves:
    """The signals after a method. Where a lead was off it stays off, so that a gap is not read as a pause."""
    if not 0 <= strength <= 1:
        raise ValueError(f"A strength is from 0 to 1, not {strength}.")
    if method is Method.PROTOTYPES:
        model = Model.shipped()
        signals = redraw(ecg, model.reader, model.atlas, strength, rng)
    else:
        signals = _as_the_thesis(ecg, method, strength, rng)
    signals[np.isnan(ecg.signals)] = np.nan
    return signals


def _as_the_thesis(ecg: Ecg, method: Method, strength: float, rng: np.random.Generator) -> Waves:
    sources = ecg.sources()
    signals, row = bridged(ecg.signals), sources[min(sources)]
    if not ecg.calibrated:
        signals *= USUAL_SWING_MV / (np.ptp(np.percentile(signals[row], (1, 99))) or 1)
    if method in SINUSOIDS_HZ:
        return thesis.add_sinusoids(
            signals, ecg.rate, round(MOST_SINUSOIDS**strength), SINUSOIDS_HZ[method], rng
        )
    if method is Method.LOW_PASS:
        return thesis.low_pass(signals, ecg.rate, HIGHEST_CUT_OFF_HZ ** (1 - strength))
    centroids = Model.shipped().centroids
    move = centroids.pulled if method is Method.CENTROID else centroids.pruned
    wanted = move(thesis.features(signals[row], ecg.rate), min(thesis.PULL * strength / DEFAULT_STRENGTH, 1))
    return thesis.rebuild(signals, ecg.rate, row, wanted)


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
        np.savez_compressed(
            MODEL, allow_pickle=False, **{name: array.astype(np.float16) for name, array in arrays.items()}
        )
