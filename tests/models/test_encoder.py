import numpy as np
import pytest

from heartlatch.access.playback import track_recording
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.models.half_beats import interpolate
from heartlatch.models.learned.encoder import Encoder, compare
from heartlatch.models.learned.model import SHIPPED, shipped_model
from heartlatch.models.mean_beat import TIMES_S, MeanBeat
from heartlatch.models.mean_beat import views as seen
from heartlatch.simulator.synthetic import SyntheticPerson

ENCODER = shipped_model().encoder


def mean_beat(rr, waves):
    time = np.arange(SLOTS) * rr / SLOTS
    slots = sum(h * np.exp(-(((time - peak - t) / w) ** 2) / 2) for peak in (0, rr) for h, t, w in waves)
    return MeanBeat.of([Frame(slots, rr)] * 4)


def views(seeds, visit=0):
    recordings = (SyntheticPerson(seed).record(visit=visit) for seed in seeds)
    return np.array([MeanBeat.of(track_recording(one.samples, one.rate).frames).view() for one in recordings])


def test_interpolation_is_exact_for_a_cubic():
    places = np.array([[0, 0.5, 3.25, 8.9, 9]])
    assert interpolate(np.arange(10.0)[None] ** 3, places) == pytest.approx(places**3)


@pytest.mark.parametrize("rr", [0.55, 1.2])
def test_heart_rate_moves_neither_the_qrs_nor_the_t_wave_of_a_view(rr):
    def view(rr):
        qt = (rr / 0.8) ** 0.45
        return mean_beat(rr, [(1, 0, 0.012), (-0.3, 0.03, 0.012), (0.3, 0.05 + 0.2 * qt, 0.04 * qt)]).view()[
            :-1
        ]

    near = TIMES_S > -0.15
    assert np.corrcoef(view(rr)[near], view(0.8)[near])[0, 1] > 0.999


@pytest.mark.parametrize(("height", "time"), [(-3.0, 0.035), (-0.33, -0.035)])
def test_a_biphasic_qrs_is_also_seen_as_aligned_on_its_other_wave(height, time):
    waves = [(1, 0, 0.008), (height, time, 0.008), (0.3, 0.25, 0.04)]
    turned = mean_beat(0.8, [(-h, t - time, w) for h, t, w in waves])
    upright, mirrored = seen(mean_beat(0.8, waves).orientations())
    assert mirrored == pytest.approx(turned.view(), abs=0.15)
    assert upright == pytest.approx(seen(turned.orientations())[1], abs=0.15)


def test_an_ordinary_qrs_has_one_view():
    assert len(mean_beat(0.8, [(-0.1, -0.03, 0.008), (1, 0, 0.012), (-0.4, 0.03, 0.012)]).orientations()) == 1


def test_people_are_closest_to_themselves_on_another_day():
    first, second = (ENCODER.signatures(views(range(10), visit)) for visit in (0, 1))
    scores = compare(first, second)
    assert scores.argmax(axis=1).tolist() == list(range(10))
    assert scores == pytest.approx(compare(second, first).T, abs=1e-3)


def test_an_embedding_is_a_unit_vector_whatever_is_embedded_with_it():
    together = ENCODER.signatures(some := views(range(3)))
    assert np.linalg.norm(together[:, :-1], axis=1) == pytest.approx(1, abs=1e-5)
    assert ENCODER.signatures(some[1:2])[0] == pytest.approx(together[1], abs=1e-4)


def test_the_weights_are_small_and_survive_storage():
    assert SHIPPED.stat().st_size < 5e6
    assert np.array_equal(
        Encoder.from_arrays(ENCODER.arrays()).signatures(views([0])), ENCODER.signatures(views([0]))
    )
