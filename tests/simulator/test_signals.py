import numpy as np
import pytest

from heartlatch.ecg.peaks import find_peaks
from heartlatch.simulator import Faults, Recording, SyntheticPerson
from heartlatch.simulator.sensors import resampled


def test_a_seed_is_one_person_and_a_visit_one_recording():
    first, again, later = (SyntheticPerson(7).record(visit=visit).samples for visit in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.allclose(first, later, atol=0.1)


def test_faults_are_as_large_as_asked():
    clean = SyntheticPerson(7).record(60)
    samples, sent = Faults(noise=0.5, dropouts=1, lead_offs=1, seconds=2).apply(clean)
    assert np.nanstd(samples - clean.samples) == pytest.approx(0.5 * clean.samples.std(), rel=0.05)
    assert (np.isnan(samples).sum(), (~sent).sum()) == (500, 500)


def test_resampling_keeps_beat_times_and_lead_offs():
    original = SyntheticPerson(7).record(20, 360)
    other = resampled(original, 192.5)
    assert np.allclose(
        find_peaks(other.samples, 192.5) / 192.5, find_peaks(original.samples, 360) / 360, atol=0.004
    )
    broken = Recording(np.where(np.arange(7200) == 3600, np.nan, original.samples), 360)
    assert 0 < np.isnan(resampled(broken, 250).samples).sum() < 50
