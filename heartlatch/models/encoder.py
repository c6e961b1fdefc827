"""The encoder: from a portrait's view to a point on a sphere, where one person's days lie close together."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from heartlatch.models.half_beats import Wave
from heartlatch.models.mean_beat import TIMES_S

Floats = NDArray[np.float32]

RARITY_SHARE = 0.01  # of the cohort, the nearest: about where a badge door's threshold lies
RARITY_WEIGHT = 0.3  # more evens out false accepts between people, at a cost in rank-1
RESOLUTION = 1e-3  # of cosine distance: two sittings are never closer, so a copy scores finitely

# Caution starts where the calibrated sensor's own people end. It was sized so that ECG-ID, the Holter records
# and Heartprint behind other filters, each unseen in training, come back to the stated rate.
FOREIGN_FROM, FOREIGN_SLOPE, FOREIGN_MOST = 3.0, 0.4, 0.22
BLUR_FROM, BLUR_SLOPE, BLUR_SHARE = 0.25, 2.5, 0.25

_WAVES = [(start <= TIMES_S) & (end > TIMES_S) for start, end in ((-1, -0.06), (-0.1, 0.08), (0.04, 1))]
QRS = _WAVES[1]  # which of `TIMES_S` lie within it
_FAINT_POWER = 0.003  # of the beat's: a weaker wave is mostly noise, and is not magnified further


def features(views: Wave | Floats) -> Floats:
    """Each view, followed by its P, QRS and T each at one size: a wave's shape outlasts its height."""
    waves = [views[:, :-1][:, wave] for wave in _WAVES]
    waves = [wave - wave.mean(axis=1, keepdims=True) for wave in waves]
    waves = [wave / np.sqrt(np.square(wave).mean(axis=1, keepdims=True) + _FAINT_POWER) / 3 for wave in waves]
    return np.hstack([views, *waves], dtype=np.float32)


def unit(rows: Floats) -> Floats:
    """Each row at length one."""
    return np.asarray(rows / np.sqrt(np.square(rows).sum(axis=-1, keepdims=True) + 1e-20))


@dataclass(frozen=True, slots=True, eq=False)
class Encoder:
    """An ensemble of residual perceptrons beside one linear discriminant. `training.matcher` fits it."""

    centre: Floats  # of the features
    whitening: Floats
    entry: Floats  # by member; here and below, a matrix's last row is its bias
    inner: Floats  # by block, then member
    outer: Floats
    exit: Floats  # by member
    discriminant: Floats
    fusion: Floats  # from all their embeddings, side by side, to one
    cohort: Floats  # embeddings of people who do not exist
    sensors: Floats  # the same by sensor, for many filters that a sensor might have
    familiar: Floats  # from a beat to its deviation from the calibrated sensor's beats, typically one

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[np.floating]]) -> Self:
        """The reverse of `arrays`."""
        return cls(*(np.asarray(arrays[field.name], np.float32) for field in fields(cls)))

    def arrays(self) -> dict[str, NDArray[np.float16]]:
        """The weights by name, at the precision that is stored."""
        return {field.name: getattr(self, field.name).astype(np.float16) for field in fields(self)}

    def opinions(self, views: Wave | Floats) -> Floats:
        """For each view, the embeddings of every member and of the discriminant, side by side."""
        white = (features(views) - self.centre) @ self.whitening
        state = _affine(white, self.entry)
        for inner, outer in zip(self.inner, self.outer, strict=True):
            state += _affine(np.maximum(_affine(unit(state), inner), 0), outer)
        return np.hstack([*unit(_affine(state, self.exit)), unit(white @ self.discriminant)])

    def embed(self, views: Wave | Floats) -> Floats:
        """A unit vector for each view."""
        return unit(self.opinions(views) @ self.fusion)

    def signatures(self, embeddings: Floats) -> Floats:
        """Each embedding followed by its rarity: to resemble an unusual heart is stronger evidence."""
        rarity = -RARITY_WEIGHT * _crowding(embeddings, self.cohort, RARITY_SHARE)
        return np.column_stack([embeddings, rarity])

    def cautions(self, views: Wave | Floats, embeddings: Floats) -> Floats:
        """How much more to ask of a match with each of these, for coming from an uncalibrated sensor.

        Any beat unlike the calibrated sensor's costs a little. One that some filter would make of many people
        costs more.
        """
        deviation = np.square(_affine(views[:, :-1].astype(np.float32), self.familiar)).sum(axis=1)
        foreign = FOREIGN_SLOPE * np.log(np.maximum(deviation / FOREIGN_FROM, 1))
        worst = _crowding(embeddings, self.sensors, BLUR_SHARE).max(axis=0)
        blurred = BLUR_SLOPE * (worst - _crowding(embeddings, self.cohort, BLUR_SHARE) - BLUR_FROM)
        return np.asarray(np.minimum(foreign, FOREIGN_MOST) + np.maximum(blurred, 0))


def compare(ones: Floats, others: Floats) -> Floats:
    """The score of each signature against each of the others."""
    return closeness(ones[:, :-1] @ others[:, :-1].T) + ones[:, -1:] + others[:, -1]


def _crowding(embeddings: Floats, cohorts: Floats, share: float) -> Floats:
    """How close the nearest share of a cohort comes to each embedding; by cohort, if there are several."""
    count = round(share * cohorts.shape[-2])
    cosines = embeddings @ cohorts.swapaxes(-1, -2)
    return np.asarray(closeness(np.partition(cosines, -count)[..., -count:]).mean(axis=-1))


def closeness(cosines: Floats) -> Floats:
    """On this scale the share of strangers who come closer falls exponentially, as a cap's area does."""
    return np.asarray(-np.log(np.maximum(1 - cosines, 0) + RESOLUTION))


def _affine(rows: Floats, matrices: Floats) -> Floats:
    products = rows @ matrices[..., :-1, :]
    products += matrices[..., -1:, :]
    return products
