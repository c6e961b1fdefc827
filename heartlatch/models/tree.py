"""A regression tree as plain arrays: scikit-learn fits it, and nothing but numpy is needed to use it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

MIN_LEAF = 4  # the published method's "fine tree"

NODE = np.dtype(
    [("left", "<i4"), ("right", "<i4"), ("feature", "<i1"), ("threshold", "<f8"), ("value", "<f4")]
)
"""One node. A leaf has no children, which is written as -1."""


@dataclass(frozen=True, slots=True, eq=False)
class Tree:
    """A fitted tree; node 0 is its root."""

    nodes: NDArray[np.void]

    @classmethod
    def fit(cls, features: NDArray[np.float64], targets: NDArray[np.float64]) -> Self:
        """Fit targets of shape (rows,) to features of shape (rows, features)."""
        from sklearn.tree import DecisionTreeRegressor

        fitted = DecisionTreeRegressor(min_samples_leaf=MIN_LEAF, random_state=0).fit(features, targets).tree_
        nodes = np.empty(fitted.node_count, NODE)
        nodes["left"], nodes["right"] = fitted.children_left, fitted.children_right
        nodes["feature"], nodes["threshold"] = np.maximum(fitted.feature, 0), fitted.threshold
        nodes["value"] = fitted.value.ravel()
        return cls(nodes)

    def predict(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        """Walk each row of (rows, features) down to its leaf, and return the leaves' values as (rows,)."""
        left, right, feature, threshold, value = (self.nodes[name] for name in NODE.names or ())
        columns = features.astype(np.float32)  # as they were when the thresholds were chosen
        rows = np.arange(len(features))
        at = np.zeros(len(features), np.intp)
        while (inner := left[at] >= 0).any():
            child = np.where(columns[rows, feature[at]] <= threshold[at], left[at], right[at])
            at = np.where(inner, child, at)
        return np.asarray(value[at], np.float64)
