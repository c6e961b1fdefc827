import weakref
from itertools import pairwise

import numpy as np
import pytest
import wfdb

from heartlatch.access.playback import track_recording
from heartlatch.drivers.recordings import read
from heartlatch.ecg.frames import SLOTS, Frame, frame_between
from heartlatch.ecg.tracker import Beat
from heartlatch.models import gate
from heartlatch.models.enrolment import enrol
from heartlatch.models.half_beats import HalfBeats
from heartlatch.models.mean_beat import MeanBeat

RATE = 250.0
SHAPES = {  # height, time and width of each wave
    "N": ((0.1, -0.16, 0.02), (1, 0, 0.012), (-0.2, 0.03, 0.012), (0.3, 0.25, 0.04)),
    "V": ((1.6, 0, 0.028), (-0.7, 0.22, 0.07)),
}
INTERVALS_S = {"NN": 0.8, "NV": 0.55, "VN": 1.05}


def frames_of(beats, intervals=None):
    intervals = [INTERVALS_S[a + b] for a, b in pairwise(beats)] if intervals is None else intervals
    peaks = np.cumsum([1, *intervals])
    time = np.arange((peaks[-1] + 1) * RATE) / RATE
    signal = np.random.default_rng(0).normal(0, 0.01, len(time))
    for beat, peak in zip(beats, peaks, strict=True):
        for height, offset, width in SHAPES[beat]:
            signal += height * np.exp(-(((time - peak - offset) / width) ** 2) / 2)
    return [frame_between(signal, first, second, RATE) for first, second in pairwise(peaks * RATE)]


@pytest.mark.parametrize("count", [0, 1, 2, 3, 20])
def test_a_steady_heart_loses_no_frame(count):
    assert gate.accepted(frames_of("N" * (count + 1))).tolist() == [True] * count


def test_atrial_fibrillation_loses_no_frame():
    assert gate.accepted(frames_of("N" * 31, np.random.default_rng(0).uniform(0.5, 1.3, 30))).all()


@pytest.mark.parametrize("beats", ["NNNNNVNNNNNN", "NNV" * 8 + "N"])
def test_both_frames_of_an_ectopic_beat_are_left_out(beats):
    assert gate.accepted(frames_of(beats)).tolist() == [a == b == "N" for a, b in pairwise(beats)]


def test_a_corrupted_frame_is_left_out():
    frames = frames_of("N" * 12)
    frames[4] = Frame(frames[4].slots + np.sin(np.arange(SLOTS) / 9), frames[4].rr)
    assert np.flatnonzero(~gate.accepted(frames)).tolist() == [4]


@pytest.mark.parametrize("beats", ["NV" * 9, "VN" * 9])
def test_bigeminy_enrols_and_shows_the_normal_beat(beats):
    normal, frames = MeanBeat.of(frames_of("N" * 12)).view()[:-1], frames_of(beats)
    for shown in (frames, enrol(frames, "file").frames):
        assert np.corrcoef(MeanBeat.of(shown).view()[:-1], normal)[0, 1] > 0.97


@pytest.mark.parametrize("level", [0.0, np.nan])
def test_frames_with_nothing_in_them_are_left_out(level):
    frames = [Frame(np.full(SLOTS, level), 0.8)] * 5
    assert not gate.accepted(frames).any()
    assert MeanBeat.of(frames) is None


@pytest.mark.parametrize("record", ["106", "119", "221", "233"])
def test_annotated_ventricular_beats_carry_little_weight_and_normal_ones_are_kept(data, record):
    recording = read(data / "mitdb" / record).excerpt(100, 120)
    notes = wfdb.read_annotations(str(data / "mitdb" / record), annotator="atr")
    marked = np.isin(notes.symbol, ["N", "V"])
    times, ventricular = notes.sample[marked] / recording.rate - 100, np.array(notes.symbol)[marked] == "V"
    beats = [
        tracker_event
        for tracker_event in track_recording(recording.samples, recording.rate).tracker_events
        if isinstance(tracker_event, Beat)
    ]
    ends = np.array([[beat.peak, beat.peak + beat.frame.rr] for beat in beats])
    ectopic = ventricular[np.abs(ends[..., None] - times).argmin(axis=2)]
    frames = [beat.frame for beat in beats]
    weights = np.vstack(gate.weights(HalfBeats.of(frames))).T
    assert ectopic.mean() > 0.1
    assert weights[ectopic].mean() < 0.2 * weights[~ectopic].mean()
    assert gate.accepted(frames)[~ectopic.any(axis=1)].mean() > 0.9


def test_groups_of_any_lengths_get_the_mean_beats_that_they_get_alone():
    frames = frames_of("NNNNVNNNNNNNVNNNNNN")
    groups = [frames[:count] for count in (18, 1, 0, 4, 5, 9)]
    for together, group in zip(MeanBeat.of_each(groups), groups, strict=True):
        if not (alone := MeanBeat.of([Frame(frame.slots, frame.rr) for frame in group])):
            assert (together, group) == (None, [])
            continue
        assert together.beats == alone.beats
        assert together.view() == pytest.approx(alone.view(), abs=1e-4)


def test_the_half_beats_that_are_kept_for_a_frame_do_not_keep_it_alive():
    frames = frames_of("NNNN")
    assert MeanBeat.of(frames)
    first = weakref.ref(frames[0])
    del frames
    assert first() is None
