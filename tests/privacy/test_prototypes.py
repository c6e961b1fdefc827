from dataclasses import replace

import numpy as np
import pytest
import wfdb
from scipy.signal import resample_poly

from heartlatch.drivers.recordings import Recording, read, read_leads
from heartlatch.ecg.peaks import find_peaks
from heartlatch.errors import RecordingError
from heartlatch.privacy import Method
from heartlatch.privacy.beats import RecordingBeats
from heartlatch.privacy.leads import LEADS, Ecg, standard_lead
from heartlatch.privacy.methods import MODEL, alter, deidentify
from heartlatch.privacy.one_lead import MOST_SHIFT_S
from heartlatch.privacy.prototypes import NOISE_MV
from heartlatch.simulator import SyntheticPerson

ALICE = SyntheticPerson(0).record(20)


def shared(ecg, strength=0.5):
    return alter(ecg, Method.PROTOTYPES, strength, np.random.default_rng(0))


def sensor(samples, rate=250):
    return Ecg(samples[None], rate, [None], calibrated=False)


def distances(these, those):
    return np.abs(these[:, None] - those).min(axis=1)


@pytest.fixture
def twelve(data):
    return Ecg.of(read_leads(data / "ptbxl/records100/00000/00008_lr"))


@pytest.mark.parametrize("rate", [100, 128, 250, 360, 500, 2000])
def test_beat_times_are_kept(rate):
    raw = SyntheticPerson(1).record(20, rate).samples
    before, after = (find_peaks(x, rate) / rate for x in (raw, shared(sensor(raw, rate))[0]))
    assert len(after) == len(before)
    assert np.abs(after - before).max() < MOST_SHIFT_S + 1.5 / min(rate, 250)


def test_nothing_between_or_beside_the_beats_passes():
    """Noise, wander, hum and a mark at each edge leave no trace."""
    seconds = np.arange(len(ALICE.samples)) / ALICE.rate
    mark = 0.03 * np.random.default_rng(1).normal(size=len(seconds)) + 0.1 * np.sin(2 * np.pi * 50 * seconds)
    mark += 0.3 * np.sin(seconds) + 0.2 * ((seconds < 0.1) | (seconds > 19.9))
    change = shared(sensor(ALICE.samples + mark))[0] - shared(sensor(ALICE.samples))[0]
    assert abs(np.corrcoef(change, mark)[0, 1]) < 0.05
    assert change.std() < 0.02


@pytest.mark.parametrize(("gain", "offset"), [(1e-3, 0), (400, 512), (-7, 1e6)])
def test_a_sensors_gain_offset_and_polarity_do_not_pass(gain, offset):
    assert shared(sensor(ALICE.samples * gain + offset)) == pytest.approx(
        shared(sensor(ALICE.samples)), abs=1e-3
    )


@pytest.mark.parametrize("gain", [1, 15, -0.4])
def test_lead_i_in_millivolts_keeps_no_more_than_a_doors_lead(twelve, gain):
    lead = twelve.signals[0]
    assert shared(Ecg(lead[None] * gain, 100, [0])) == pytest.approx(shared(sensor(lead, 100)), abs=1e-3)


@pytest.mark.parametrize("name", ["I", "II", "aVR", "V1"])
def test_healthy_people_get_one_beat_whatever_their_lead_is_called(data, name):
    def beat(person):
        samples = read(min((data / "heartprint/Session-1" / person).iterdir()), 250).samples / 15
        return RecordingBeats.of(shared(Ecg(samples[None], 250, [LEADS.index(name)])), 250).usual[0]

    assert np.corrcoef([beat(person) for person in ("103", "007", "031", "082")]).min() > 0.97


def test_a_bundle_branch_block_survives_in_one_lead(data):
    blocked = read(data / "ptbxl/records100/00000/00180_lr", channel="I").samples
    raw, after, normal = (
        RecordingBeats.of(signals, 100).usual[0]
        for signals in (blocked[None], shared(sensor(blocked, 100)), shared(sensor(blocked, 100), 1))
    )
    assert np.corrcoef(raw, after)[0, 1] > 0.85
    assert np.corrcoef(raw, normal)[0, 1] < 0.6


def test_full_strength_gives_everyone_the_same_beat(data, twelve):
    other = Ecg.of(read_leads(data / "ptbxl/records100/00000/00180_lr"))  # left bundle branch block

    def likeness(strength):
        beats = (RecordingBeats.of(shared(ecg, strength), 100).usual.ravel() for ecg in (twelve, other))
        return np.corrcoef(*beats)[0, 1]

    assert likeness(1) > 0.98
    assert likeness(0.5) < 0.7


def test_the_reading_does_not_depend_on_the_rate(twelve):
    fast = replace(twelve, signals=resample_poly(twelve.signals, 5, 1, axis=1), rate=500)
    assert np.corrcoef(shared(fast)[:, ::5].ravel(), shared(twelve).ravel())[0, 1] > 0.97


def test_a_lead_off_stays_off_and_a_flat_line_stays_flat():
    raw = ALICE.samples.copy()
    raw[1000:1800], raw[3000:4000] = np.nan, raw[3000]
    [after] = shared(sensor(raw))
    assert (np.isnan(after) == np.isnan(raw)).all()
    assert after[3150:3900].std() < 1.2 * NOISE_MV


def test_dead_leads_stop_nothing(twelve):
    signals = twelve.signals.copy()
    signals[1], signals[7], signals[8, 100:] = 0, np.nan, np.nan
    after = shared(replace(twelve, signals=signals))
    assert np.corrcoef(after[10], shared(twelve)[10])[0, 1] > 0.9
    assert np.isnan(after[7]).all()
    assert after[1].std() < 1.2 * NOISE_MV


def test_ventricular_beats_stay_ectopic_through_half_an_hour(data):
    ecg = Ecg.of([read(data / "mitdb/119")])
    notes = wfdb.read_annotations(data / "mitdb/119", annotator="atr")
    ventricular = notes.sample[np.isin(notes.symbol, ["V"])] / ecg.rate
    beats = RecordingBeats.of(shared(ecg), ecg.rate)
    assert (distances(ventricular, beats.times[beats.ectopic]) < 0.1).mean() > 0.95
    assert (distances(beats.times[beats.ectopic], ventricular) < 0.1).mean() > 0.95


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("samples", [ALICE.samples[:400], ALICE.samples[:1]])
def test_a_snippet_is_refused(method, samples):
    with pytest.raises(RecordingError, match="at least 2 s"):
        deidentify([Recording(samples, 250)], method)


def test_noise_is_not_drawn_as_a_heart(data):
    noises = [read(data / "nstdb" / name, channel=0).samples[:3600] for name in ("em", "ma", "bw")]
    for samples in (*noises, np.zeros(3600), np.random.default_rng(0).normal(size=36000)):
        with pytest.raises(RecordingError, match="no heartbeat"):
            deidentify([Recording(samples, 360)])


def test_lead_names():
    names = {"AVR": "aVR", "MLII": "II", "ECG I filtered": "I", "Lead III": "III", "v5 (mV)": "V5"}
    assert {name: LEADS[standard_lead(name)] for name in names} == names
    assert not any(standard_lead(name) is not None for name in ("", "ECG", "Ida", "V1 Smith", "II\n"))


def test_the_model_is_small():
    assert MODEL.stat().st_size < 2e6
