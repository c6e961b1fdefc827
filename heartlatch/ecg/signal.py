"""What a signal is, and the rates at which it can be read."""

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float64]
"""One lead in any unit. NaN stands for a sample taken while a lead was off."""

MIN_RATE_HZ = 100.0
MAX_RATE_HZ = 2000.0
MAX_AMPLITUDE = 1e12  # far above a 32-bit converter, far below where squares overflow
