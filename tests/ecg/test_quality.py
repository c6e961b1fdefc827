import numpy as np
import pytest

from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.tracker import Beat, Tracker
from tests.ecg.signals import coloured, heart, only, record, track, usable

TIME = np.arange(120 * 250) / 250
HISS = coloured(len(TIME), 0)
HUM = np.sin(2 * np.pi * 50.02 * TIME)
NOBODY = {
    "flat": (np.full(len(TIME), 512.0), Flaw.FLAT),
    "lead off": (np.full(len(TIME), np.nan), Flaw.LEAD_OFF),
    "white": (HISS, Flaw.NOISE),
    "pink": (coloured(len(TIME), 0.5), Flaw.NOISE),
    "drift": (np.sin(TIME) + np.sin(0.37 * TIME) + HISS / 100, Flaw.DRIFT),
    "hum": (HUM, Flaw.HUM),
    "counted hum": (np.round(512 + 200 * np.sin(2 * np.pi * 60 * TIME)), Flaw.HUM),
    "mixture": (HUM + coloured(len(TIME), 1) / 3 + HISS / 10, Flaw.HUM),
    "rails": ((20 * HISS).clip(-1, 1), Flaw.CLIPPING),
    "square": (np.sign(np.sin(7.3 * TIME)), Flaw.ARTIFICIAL),
    "sine": (np.sin(7.3 * TIME), Flaw.ARTIFICIAL),
    "pulses": (1.0 * (TIME % 0.8 < 0.04), Flaw.ARTIFICIAL),
}


def flaws(events):
    return {beat.flaw for beat in only(Beat, events)}


@pytest.mark.parametrize(("samples", "flaw"), NOBODY.values(), ids=NOBODY)
def test_what_is_no_heart_makes_no_contact_and_is_named(samples, flaw):
    tracker = Tracker(250)
    assert tracker.push(samples) == []
    assert tracker.flaw is flaw
    assert tracker.release() == []
    assert tracker.flaw is flaw


@pytest.mark.parametrize("kind", ["bw", "ma"])
def test_recorded_noise_makes_no_contact(data, kind):
    assert track(record(data / "nstdb" / kind)[-360 * 300 :], 360) == []


@pytest.mark.parametrize(("seconds", "flaw"), [(0.3, Flaw.TOO_SHORT), (1.8, Flaw.TOO_SHORT), (8, None)])
def test_a_heart_has_no_flaw_once_there_is_enough_of_it(seconds, flaw):
    tracker = Tracker(250)
    tracker.push(heart()[0][: int(seconds * 250)])
    tracker.release()
    assert tracker.flaw is flaw


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("variability", [0, 0.05])
@pytest.mark.parametrize("width", [0.008, 0.02])
def test_a_train_of_smooth_pulses_is_unusable(width, variability, noise):
    assert len(usable(track(heart(30, waves=[(0, width, 1)], variability=variability, noise=noise)[0]))) < 3


@pytest.mark.parametrize("noise", [0, 0.01, 0.03])
@pytest.mark.parametrize(("name", "rate"), [("mitdb/100", 360), ("ecg-id/Person_01/rec_1", 500)])
def test_one_real_beat_looped_is_unusable(data, name, rate, noise):
    samples = record(data / name)[: 10 * rate]
    beat = only(Beat, track(samples, rate))[3]
    start = int((beat.peak - 0.3) * rate)
    loop = np.tile(samples[start : start + round(beat.frame.rr * rate)], 40)
    events = track(loop + noise * coloured(len(loop), 0), rate)
    assert len(usable(events)) < 3
    assert Flaw.LOOPED in flaws(events)


def test_a_heart_paced_like_a_metronome_is_no_loop_while_it_breathes():
    events = track(heart(30, variability=0, noise=0.002)[0])
    assert len(usable(events)) > 0.9 * len(only(Beat, events))


@pytest.mark.parametrize(
    ("spoil", "flaw"),
    [
        (lambda samples: (samples + 0.2).clip(0.15, 0.45), Flaw.CLIPPING),
        (lambda samples: samples + 3 * np.sin(7 * TIME[: len(samples)]), Flaw.DRIFT),
        (lambda samples: samples + 0.3 * HISS[: len(samples)], Flaw.NOISE),
    ],
)
def test_a_spoiled_heart_makes_contact_and_its_beats_say_what_is_wrong(spoil, flaw):
    tracker = Tracker(250)
    assert flaw in flaws(tracker.push(spoil(heart(15, rr=1.1)[0])))
    assert tracker.flaw is flaw


@pytest.mark.parametrize("flaw", Flaw)
def test_every_flaw_has_one_sentence_of_advice(flaw):
    assert flaw.advice.count(".") == 1
    assert flaw.advice.endswith(".")
