import numpy as np
import pytest

from heartlatch.simulator import SyntheticPerson


@pytest.fixture(scope="session")
def record():
    """Writes 15 s of a synthetic person as a text file at 250 Hz; with no seed, a flat line."""

    def write(file, seed=None, visit=0):
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(
            file, np.zeros(3750) if seed is None else SyntheticPerson(seed).record(visit=visit).samples
        )

    return write
