from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import butter, resample_poly, sosfilt

from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.ecg.pulse import PulseWatch
from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.tracker import Beat, Tracker
from heartlatch.errors import EnrolmentError
from heartlatch.models.enrolment import enrol
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.matcher import Question
from tests.ecg.signals import coloured, heart, only, pulse_wave, record, split, track, usable

SAID = "This is a pulse wave, not an ECG"
FINGER_HZ = 125

SENSORS = {
    "inverted at 100 Hz": lambda samples: (resample_poly(-samples, 4, 5, padtype="line"), 100),
    "at 1000 Hz": lambda samples: (resample_poly(samples, 8, 1, padtype="line"), 1000),
    "noisy": lambda samples: (samples + 0.1 * samples.std() * coloured(len(samples), 0), FINGER_HZ),
    "high-passed": lambda samples: (
        sosfilt(butter(2, 1, "high", fs=FINGER_HZ, output="sos"), samples - samples[0]),
        FINGER_HZ,
    ),
}


@pytest.fixture(scope="module")
def fingers(data):
    return [np.loadtxt(path) for path in sorted((data / "finger-pulse").glob("*.txt"))]


def hobby_sensor(seed):
    """A pulse behind a narrow filter, which falls as fast as it rises."""
    return heart(20, 100, waves=[(0, 0.06, 1), (0.33, 0.07, 0.4)], rr=0.9, seed=seed)[0]


def test_real_pulse_waves_give_no_usable_beat_and_are_named(fingers):
    named = 0
    for samples in fingers:
        sitting = track_recording(samples, FINGER_HZ)
        assert sitting.frames == []
        with pytest.raises(EnrolmentError) as refusal:
            enrol_on([sitting], "file")
        named += SAID in str(refusal.value)
    assert named == len(fingers) == 27


@pytest.mark.parametrize("sensor", SENSORS.values(), ids=SENSORS)
def test_no_sensor_makes_a_real_pulse_wave_usable(fingers, sensor):
    assert max(len(usable(track(*sensor(samples[: 20 * FINGER_HZ])))) for samples in fingers) < 3


@pytest.mark.parametrize("rise", [0.06, 0.08, 0.12])
@pytest.mark.parametrize("gain", [1e-3, -1e3])
def test_a_sharp_upstroke_is_no_qrs(rise, gain):
    events = track(gain * pulse_wave(rise=rise))
    assert {beat.flaw for beat in only(Beat, events)} == {Flaw.PULSE_WAVE}


def test_a_pulse_wave_that_is_already_enrolled_opens_nothing():
    enrolled, probe = (track_recording(hobby_sensor(seed), 100) for seed in (0, 1))
    with pytest.raises(EnrolmentError, match=SAID):
        enrol_on([enrolled], "file")
    matcher = LearnedMatcher()
    template = matcher.template([enrol([beat.frame for beat in only(Beat, enrolled.tracker_events)], "file")])
    door = matcher.gallery({"finger": template})
    unchecked = [
        replace(tracker_event, flaw=None) if isinstance(tracker_event, Beat) else tracker_event
        for tracker_event in probe.tracker_events
    ]
    for question in (Question(), Question("finger")):
        assert replace(probe, tracker_events=unchecked).decision(door, question).verdict.person == "finger"
        verdict = probe.decision(door, question).verdict
        assert verdict.reason == "poor_signal"
        assert SAID in verdict.detail


@pytest.mark.parametrize("sizes", [[1], [25], [7, 300, 2]])
def test_a_live_sensor_names_a_pulse_wave_in_blocks_of_any_size(sizes):
    tracker, samples = Tracker(100), hobby_sensor(0)
    tracker_events = [
        tracker_event for block in split(samples, sizes) for tracker_event in tracker.push(block)
    ]
    assert tracker.flaw is Flaw.PULSE_WAVE
    beats, whole = only(Beat, tracker_events + tracker.release()), only(Beat, track(samples, 100))
    assert [(beat.peak, beat.flaw) for beat in beats] == [(beat.peak, beat.flaw) for beat in whole]


@pytest.mark.parametrize("name", ["102", "104", "107", "109", "111", "118", "214", "217"])
def test_paced_beats_and_bundle_branch_blocks_lose_no_usable_beat(data, name, monkeypatch):
    samples = record(data / "mitdb" / name)[: 30 * 360]
    watched = len(usable(track(samples, 360)))
    monkeypatch.setattr(PulseWatch, "is_pulse", lambda *_: False)
    assert watched == len(usable(track(samples, 360))) > 15


def test_a_heart_whose_every_other_beat_is_huge_and_slow_loses_few_beats_and_enrols(data):
    sitting = track_recording(record(data / "mitdb/207")[: 30 * 360], 360)
    assert len(sitting.frames) >= 22  # of 27 that have no other flaw
    assert enrol_on([sitting], "file").frames


def test_peaks_too_close_together_to_judge_are_no_pulse_wave():
    assert not PulseWatch(250).is_pulse(np.zeros(100))
