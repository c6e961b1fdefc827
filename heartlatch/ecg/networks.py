"""The detector's two small networks. `training.detector` rebuilds their weights."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from heartlatch.ecg.candidates import Features

WEIGHTS = Path(__file__).with_name("networks.npz")
DEPTH = 3


class Network(NamedTuple):
    """A perceptron with ReLU between its layers, each a matrix and a bias."""

    layers: tuple[tuple[Features, Features], ...]

    def odds(self, features: Features) -> Features:
        """The log-odds that each row shows a QRS."""
        for matrix, bias in self.layers[:-1]:
            features = features.dot(matrix)
            features += bias
            np.maximum(features, 0, out=features)
        matrix, bias = self.layers[-1]
        return np.asarray(features.dot(matrix) + bias)


class Networks(NamedTuple):
    """One network for the glance and one for the review."""

    glance: Network
    review: Network

    def save(self, path: Path) -> None:
        """Write the weights as plain arrays."""
        arrays: dict[str, Features] = {}
        for name, network in self._asdict().items():
            for depth, (matrix, bias) in enumerate(network.layers):
                arrays |= {f"{name}_matrix{depth}": matrix, f"{name}_bias{depth}": bias}
        np.savez(path, allow_pickle=False, **arrays)


@cache
def load(path: Path = WEIGHTS) -> Networks:
    """Read the weights, once for all sensors."""
    with np.load(path, allow_pickle=False) as arrays:
        glance, review = (
            Network(tuple((arrays[f"{name}_matrix{n}"], arrays[f"{name}_bias{n}"]) for n in range(DEPTH)))
            for name in Networks._fields
        )
    return Networks(glance, review)
