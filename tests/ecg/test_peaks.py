import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly

from heartlatch.ecg import stretches
from heartlatch.ecg.peaks import Detector, find_peaks
from tests.ecg.signals import USUAL, annotated_beats, heart, missed_and_false, record, split


@pytest.fixture
def hard(data):
    """Half a minute of noise and ectopic beats, so that reviews are exercised too."""
    return record(data / "mitdb" / "203")[108_000:118_800]


@pytest.fixture(scope="module")
def noisy():
    return heart(20, noise=0.2, variability=0.1)[0]


@pytest.mark.parametrize(("name", "allowed"), [("100", 1), ("234", 1), ("108", 30), ("203", 50), ("207", 60)])
def test_mitdb_records_have_few_errors(data, name, allowed):
    path = data / "mitdb" / name
    assert sum(missed_and_false(find_peaks(record(path), 360), annotated_beats(path), 54)) <= allowed


def test_the_noise_stress_record_is_mostly_followed(data):
    path = data / "nstdb" / "118e06"
    assert sum(missed_and_false(find_peaks(record(path), 360), annotated_beats(path), 54)) < 200


@pytest.mark.parametrize(
    "shape",
    [
        {"waves": (*USUAL[:-1], (0.26, 0.04, 1.5))},
        {"waves": ((0, 0.01, 0.6), (0.03, 0.011, -1), (0.26, 0.045, 0.4))},
        {"waves": ((0, 0.03, 1), (0.3, 0.06, -0.4))},
        {"waves": (*USUAL[1:-1], (0.17, 0.03, 0.3)), "rr": 0.32},
        {"rr": 1.9},
        {"variability": 0.2},
        {"noise": 0, "variability": 0},
    ],
    ids=["tall T", "S outgrows R", "wide", "fast", "slow", "irregular", "flawless"],
)
def test_every_beat_is_found_on_its_r_wave(shape):
    samples, true = heart(20, **shape)
    np.testing.assert_allclose(find_peaks(samples, 250) / 250, true, atol=0.008)


@given(st.floats(100, 2000))
def test_any_rate_gives_the_same_peaks_to_well_below_a_sample(rate):
    samples, true = heart(5, rate, noise=0)
    offsets = find_peaks(samples, rate) / rate - true
    assert np.abs(offsets).max() < 0.002
    assert np.ptp(offsets) < 0.001


@pytest.mark.parametrize("rate", [100, 128, 250, 1000, 2000])
def test_a_real_record_gives_the_same_peaks_at_other_rates(data, rate):
    samples = record(data / "mitdb" / "119")[:21_600]
    moved = find_peaks(resample_poly(samples, rate, 360, padtype="line"), rate)
    np.testing.assert_allclose(moved / rate, find_peaks(samples, 360) / 360, atol=0.005)


@given(st.lists(st.integers(1, 900), min_size=1, max_size=6))
def test_block_sizes_make_no_difference(noisy, sizes):
    detector = Detector(250)
    peaks = [peak for block in split(noisy, [*sizes, 0]) for peak in detector.push(block)] + detector.flush()
    np.testing.assert_allclose([peak.position for peak in peaks], find_peaks(noisy, 250), rtol=0, atol=1e-9)


@given(st.floats(-4, 4), st.floats(-1e6, 1e6), st.sampled_from([1, -1]))
def test_gain_offset_and_polarity_make_no_difference(noisy, decades, offset, sign):
    peaks = find_peaks(sign * 10**decades * noisy + offset, 250)
    np.testing.assert_allclose(peaks, find_peaks(noisy, 250), rtol=0, atol=1e-3)


def test_a_stream_gives_the_peaks_of_the_whole_soon_after_each(hard):
    detector, peaks, delays = Detector(360), [], []
    for number, block in enumerate(split(hard, [4]), 1):
        for peak in detector.push(block):
            peaks.append(peak.position)
            delays.append((4 * number - peak.position) / 360)
    peaks += [peak.position for peak in detector.flush()]
    np.testing.assert_allclose(peaks, find_peaks(hard, 360), rtol=0, atol=1e-9)
    assert 1 < max(delays) < 1.35


@pytest.mark.parametrize("hops", [7, 100])
def test_stretches_searched_by_threads_give_the_peaks_of_a_stream(data, monkeypatch, hops):
    monkeypatch.setattr(stretches, "STRETCH_HOPS", hops)
    samples = record(data / "nstdb" / "118e06")[100_000:150_003]
    samples[20_000:21_000] = np.nan
    samples[30_000:] *= -1
    detector = Detector(360)
    streamed = [peak.position for peak in detector.push(samples) + detector.flush()]
    with ThreadPoolExecutor(2) as pool:
        peaks, length = stretches.peaks_of(split(samples, [9001, 0, 3]), 360, each=pool.map)
    assert length == len(samples)
    np.testing.assert_allclose(peaks, streamed, rtol=0, atol=1e-9)


def test_a_clear_beat_is_reported_within_300_ms_at_the_median():
    detector, blocks = Detector(250), split(heart(30)[0], [5])
    delays = [5 * n - peak.position for n, block in enumerate(blocks, 1) for peak in detector.push(block)]
    assert np.median(delays) / 250 < 0.3


@pytest.mark.parametrize("start", [0, 4.1, 4.5])
def test_beats_are_found_again_soon_after_a_swing_from_rail_to_rail(start):
    samples, true = heart()
    swing = slice(int(start * 250), int(start * 250) + 250)
    samples[swing] = (3000 * np.sin(np.arange(250) / 15)).clip(-1000, 1000)
    peaks, after = find_peaks(samples, 250) / 250, true[true > start + 1.4]
    np.testing.assert_allclose(peaks[peaks > after[0] - 0.1], after, atol=0.004)


@pytest.mark.parametrize("rate", [100, 250, 500])
@pytest.mark.parametrize("mains", [50, 60])
def test_hum_ten_times_the_heart_moves_no_peak(rate, mains):
    samples, true = heart(rate=rate)
    hum = 10 * np.sin(2 * np.pi * mains * np.arange(len(samples)) / rate + 1)
    peaks = find_peaks(samples + hum, rate) / rate
    np.testing.assert_allclose(peaks[(peaks > 0.8) & (peaks < true[-1] - 0.4)], true[1:-1], atol=0.004)


def test_a_lead_off_costs_only_the_beats_within_it():
    samples, true = heart()
    samples[1050:1650] = np.nan
    np.testing.assert_allclose(find_peaks(samples, 250) / 250, true[(true < 4.2) | (true > 6.6)], atol=0.004)


@pytest.mark.parametrize("samples", [np.zeros(0), np.ones(1), np.full(5000, 7.0), np.full(5000, np.nan)])
def test_nothing_has_no_peaks(samples):
    assert len(find_peaks(samples, 250)) == 0


def test_the_signal_path_needs_only_numpy():
    code = "import sys, heartlatch.ecg.tracker as t; t.Tracker(250); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"scipy", "sklearn", "torch", "asyncio"} & set(loaded.split())
