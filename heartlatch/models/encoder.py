"""The encoder maps the view of a mean beat to a unit vector, its embedding, that changes little between days.

A signature is an embedding followed by one offset to its scores, which is higher for an unusual heart.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.models.half_beats import Wave
from heartlatch.models.mean_beat import TIMES_S

Floats = NDArray[np.float32]

OFFSET_SHARE = 0.01  # of the cohort, the nearest: about where a badge door's threshold lies
OFFSET_WEIGHT = 0.3  # more evens out false accepts between people, at a cost in rank-1
RESOLUTION = 1e-3  # of cosine distance: two sittings are never closer, so a copy scores finitely

# The sensor penalty is zero for beats like the calibrated sensor's. It was sized so that ECG-ID, the Holter records
# and Heartprint behind other filters, each unseen in training, come back to the stated false-accept rate.
FOREIGN_FROM, FOREIGN_SLOPE, FOREIGN_MOST = 3.0, 0.4, 0.22
BLUR_FROM, BLUR_SLOPE, BLUR_SHARE = 0.25, 2.5, 0.25

_WAVES = [(start <= TIMES_S) & (end > TIMES_S) for start, end in ((-1, -0.06), (-0.1, 0.08), (0.04, 1))]
QRS = _WAVES[1]  # which of `TIMES_S` lie within it
_FAINT_POWER = 0.003  # of the beat's: a weaker wave is mostly noise, and is not magnified further


def features(views: Wave | Floats) -> Floats:
    """Return (views, features): each view, then its P, QRS and T at a fixed size, as shape outlasts height."""
    waves = [views[:, :-1][:, wave] for wave in _WAVES]
    waves = [wave - wave.mean(axis=1, keepdims=True) for wave in waves]
    waves = [wave / np.sqrt(np.square(wave).mean(axis=1, keepdims=True) + _FAINT_POWER) / 3 for wave in waves]
    return np.hstack([views, *waves], dtype=np.float32)


def unit(rows: Floats) -> Floats:
    """Scale each row to length one."""
    return np.asarray(rows / np.sqrt(np.square(rows).sum(axis=-1, keepdims=True) + 1e-20))


@dataclass(frozen=True, slots=True, eq=False)
class Encoder:
    """An ensemble of residual perceptrons beside one linear discriminant. `training.matcher` fits it."""

    centre: Floats  # (features,)
    whitening: Floats  # (features, features)
    entry: Floats  # (members, features + 1, width); the extra row, here and below, is the bias
    inner: Floats  # (blocks, members, width + 1, width)
    outer: Floats  # the same shape
    exit: Floats  # (members, width + 1, outputs)
    discriminant: Floats  # (features, directions)
    fusion: Floats  # (members * outputs + directions, dimensions)
    cohort: Floats  # (people, dimensions): the embeddings of synthetic people
    sensors: Floats  # (sensors, people, dimensions): the same behind many filters that a sensor might have
    familiar: Floats  # (samples + 1, samples): whitens the calibrated sensor's beats to a length of about one

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[np.floating]]) -> Self:
        """Build an encoder from what `arrays` returned."""
        return cls(*(np.asarray(arrays[field.name], np.float32) for field in fields(cls)))

    def arrays(self) -> dict[str, NDArray[np.float16]]:
        """Return the weights by name, at the precision that is stored."""
        return {field.name: getattr(self, field.name).astype(np.float16) for field in fields(self)}

    def member_embeddings(self, views: Wave | Floats) -> Floats:
        """Return a row for each view, with the outputs of every member and of the discriminant side by side."""
        white = (features(views) - self.centre) @ self.whitening
        state = _affine(white, self.entry)
        for inner, outer in zip(self.inner, self.outer, strict=True):
            state += _affine(np.maximum(_affine(unit(state), inner), 0), outer)
        return np.hstack([*unit(_affine(state, self.exit)), unit(white @ self.discriminant)])

    def embed(self, views: Wave | Floats) -> Floats:
        """Return the embedding of each view, as (views, dimensions)."""
        return unit(self.member_embeddings(views) @ self.fusion)

    def signatures(self, embeddings: Floats) -> Floats:
        """Append the offsets, giving (views, dimensions + 1). Resembling an unusual heart is stronger evidence."""
        offsets = -OFFSET_WEIGHT * _cohort_closeness(embeddings, self.cohort, OFFSET_SHARE)
        return np.column_stack([embeddings, offsets])

    def sensor_penalties(self, views: Wave | Floats, embeddings: Floats) -> Floats:
        """Return what to subtract from scores against each view, as (views,), if its sensor seems uncalibrated.

        Any beat unlike the calibrated sensor's costs a little. One that some filter would make of many people
        costs more.
        """
        deviation = np.square(_affine(views[:, :-1].astype(np.float32), self.familiar)).sum(axis=1)
        foreign = FOREIGN_SLOPE * np.log(np.maximum(deviation / FOREIGN_FROM, 1))
        worst = _cohort_closeness(embeddings, self.sensors, BLUR_SHARE).max(axis=0)
        blurred = BLUR_SLOPE * (worst - _cohort_closeness(embeddings, self.cohort, BLUR_SHARE) - BLUR_FROM)
        return np.asarray(np.minimum(foreign, FOREIGN_MOST) + np.maximum(blurred, 0))


def compare(ones: Floats, others: Floats) -> Floats:
    """Score each signature against each of the others, as (ones, others). Higher is closer."""
    return closeness(ones[:, :-1] @ others[:, :-1].T) + ones[:, -1:] + others[:, -1]


def _cohort_closeness(embeddings: Floats, cohorts: Floats, share: float) -> Floats:
    """Average the closeness of the nearest share of a cohort, as (embeddings,) or (cohorts, embeddings)."""
    count = round(share * cohorts.shape[-2])
    cosines = embeddings @ cohorts.swapaxes(-1, -2)
    return np.asarray(closeness(np.partition(cosines, -count)[..., -count:]).mean(axis=-1))


def closeness(cosines: Floats) -> Floats:
    """Convert cosines to a scale on which the share of strangers who come closer falls exponentially."""
    return np.asarray(-np.log(np.maximum(1 - cosines, 0) + RESOLUTION))


def _affine(rows: Floats, matrices: Floats) -> Floats:
    products = rows @ matrices[..., :-1, :]
    products += matrices[..., -1:, :]
    return products
