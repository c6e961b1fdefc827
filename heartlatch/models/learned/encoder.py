"""The encoder maps the view of a mean beat to a signature, which changes little between days.

A signature is a unit vector, the embedding, followed by one offset to its scores. The offset is lower for a
common shape of beat, and for one that a sensor's filter has blurred, since strangers then come closer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.models.half_beats import Wave
from heartlatch.models.mean_beat import TIMES_S

type Floats = NDArray[np.float32]

SIGNATURE_SIZE = 64 + 1
CLOSENESS_WEIGHT = 4.5  # which makes scores roughly log likelihood ratios
RESOLUTION = 0.02  # of cosine distance: two sittings are seldom closer, and a copy scores finitely

_WAVES = [(start <= TIMES_S) & (end > TIMES_S) for start, end in ((-1, -0.06), (-0.1, 0.08), (0.04, 1))]
_FAINT_POWER = 0.003  # of the beat's: a weaker wave is mostly noise, and is not magnified further


def features(views: Wave | Floats) -> Floats:
    """Return (views, features): each view, then its P, QRS and T at a fixed size, as shape outlasts height."""
    waves = [views[:, :-1][:, wave] for wave in _WAVES]
    waves = [wave - wave.mean(axis=1, keepdims=True) for wave in waves]
    waves = [wave / np.sqrt(np.square(wave).mean(axis=1, keepdims=True) + _FAINT_POWER) / 3 for wave in waves]
    return np.hstack([views, *waves], dtype=np.float32)


def unit(rows: Floats) -> Floats:
    """Scale each row to length one."""
    return np.asarray(rows / np.sqrt(np.vecdot(rows, rows)[..., None] + np.float32(1e-20)))


@dataclass(frozen=True, slots=True, eq=False)
class Encoder:
    """An ensemble of residual perceptrons. `training.matcher` fits it."""

    whitening: Floats  # (features + 1, inputs); the extra row, here and below, is the bias
    entry: Floats  # (members, inputs + 1, width)
    inner: Floats  # (blocks, members, width + 1, width)
    outer: Floats  # the same shape
    exit: Floats  # (members, width + 1, SIGNATURE_SIZE)
    fusion: Floats  # (members * (SIGNATURE_SIZE - 1), SIGNATURE_SIZE - 1)
    # A small network of its own estimates how much closer strangers come on the sensor that a beat seems to be from.
    blur_hidden: Floats  # (inputs + 1, units)
    blur_exit: Floats  # (units + 1, 1)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[np.floating]]) -> Self:
        """Build an encoder from what `arrays` returned."""
        return cls(*(np.asarray(arrays[field.name], np.float32) for field in fields(cls)))

    def arrays(self) -> dict[str, NDArray[np.float16]]:
        """Return the weights by name, at the precision that is stored."""
        return {field.name: getattr(self, field.name).astype(np.float16) for field in fields(self)}

    def member_outputs(self, views: Wave | Floats) -> tuple[Floats, Floats]:
        """Return the members' embeddings side by side, as (views, outputs), and the offsets, as (views,)."""
        inputs = _affine(features(views), self.whitening)
        blur = _affine(np.maximum(_affine(inputs, self.blur_hidden), 0), self.blur_exit)[:, 0]
        state = _affine(inputs, self.entry)
        for inner, outer in zip(self.inner, self.outer, strict=True):
            state += _affine(np.maximum(_affine(unit(state), inner), 0), outer)
        outputs = _affine(unit(state), self.exit)
        return np.hstack(list(unit(outputs[..., :-1]))), outputs[..., -1].mean(axis=0) - blur / 2

    def signatures(self, views: Wave | Floats) -> Floats:
        """Encode (views, VIEW_SIZE) as (views, SIGNATURE_SIZE)."""
        embeddings, offsets = self.member_outputs(views)
        return np.column_stack([unit(embeddings @ self.fusion), offsets])


def mean_signature(signatures: Floats, weights: Sequence[float]) -> Floats:
    """Average some signatures, which cancels what belongs to only one of them."""
    mean = np.average(signatures, axis=0, weights=weights)
    return np.append(unit(mean[:-1]), mean[-1])


def compare(ones: Floats, others: Floats) -> Floats:
    """Score each signature against each of the others, as (ones, others). Higher is closer."""
    return np.asarray(
        CLOSENESS_WEIGHT * closeness(ones[:, :-1] @ others[:, :-1].T) + ones[:, -1:] + others[:, -1]
    )


def closeness(cosines: Floats) -> Floats:
    """Convert cosines to a scale on which the share of strangers who come closer falls exponentially."""
    return np.asarray(-np.log(np.float32(1 + RESOLUTION) - cosines))


def _affine(rows: Floats, matrices: Floats) -> Floats:
    products: Floats = rows @ matrices[..., :-1, :]
    products += matrices[..., -1:, :]
    return products
