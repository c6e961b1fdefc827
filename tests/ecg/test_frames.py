import numpy as np
import pytest

from heartlatch.ecg.frames import AFTER_S, BEFORE_S, SLOTS, frame_between

FIRST_S, SECOND_S = 1.003, 1.857
WAVES = ((0.1, -0.16, 0.02), (1, 0, 0.012), (-0.3, 0.03, 0.012), (0.3, 0.25, 0.05))  # height, time, width
RATES = (100.0, 128.0, 250.0, 360.0, 500.0, 1000.0, 2000.0)


def heart(time):
    return sum(
        height * np.exp(-(((time - peak - offset) / width) ** 2) / 2)
        for peak in (FIRST_S, SECOND_S)
        for height, offset, width in WAVES
    )


def framed(signal, rate):
    return frame_between(signal(np.arange(3 * rate) / rate), FIRST_S * rate, SECOND_S * rate, rate)


@pytest.mark.parametrize("rate", RATES)
def test_a_frame_is_the_heart_itself_at_any_rate(rate):
    frame = framed(heart, rate)
    assert frame.rr == pytest.approx(SECOND_S - FIRST_S)
    assert frame.slots == pytest.approx(
        heart(np.linspace(FIRST_S, SECOND_S, SLOTS, endpoint=False)), abs=0.025
    )


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("hertz", [49.8, 50, 60, 60.2])
def test_hum_as_tall_as_the_r_wave_is_removed(rate, hertz):
    hummed = framed(lambda time: heart(time) + np.sin(2 * np.pi * hertz * time + 1), rate)
    assert hummed.slots == pytest.approx(framed(heart, rate).slots, abs=0.003)


@pytest.mark.parametrize("rate", RATES)
def test_offset_and_drift_are_removed_and_gain_is_kept(rate):
    drifting = framed(lambda time: 1e3 * (heart(time) + time) + 1e9, rate)
    assert drifting.slots / 1e3 == pytest.approx(framed(heart, rate).slots, abs=0.003)


@pytest.mark.parametrize("rate", RATES)
def test_no_sample_beyond_the_stated_margins_is_read(rate):
    def fenced(time):
        return np.where((time >= FIRST_S - BEFORE_S) & (time <= SECOND_S + AFTER_S), heart(time), np.nan)

    assert np.array_equal(framed(fenced, rate).slots, framed(heart, rate).slots)
