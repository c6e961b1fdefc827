"""What a signal is, and the rates at which it can be read."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float64]
"""One lead in any unit. NaN stands for a sample taken while a lead was off."""

MIN_RATE_HZ = 100.0
MAX_RATE_HZ = 2000.0
MAX_AMPLITUDE = 1e12  # far above a 32-bit converter, far below where squares overflow


def windows(rows: Samples, length: int, step: int) -> Samples:
    """Cut contiguous rows into overlapping windows, as (windows, length). `sliding_window_view` is far slower."""
    shape = len(rows), (rows.shape[1] - length) // step + 1, length
    strides = rows.strides[0], step * rows.itemsize, rows.itemsize
    return np.ndarray(shape, rows.dtype, rows, 0, strides).reshape(-1, length)
