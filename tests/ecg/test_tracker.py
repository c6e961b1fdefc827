import re
import tracemalloc
from itertools import zip_longest

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heartlatch.ecg.frames import AFTER_S, BEFORE_S
from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.tracker import Beat, Contact, Release, Tracker, look_ahead
from tests.ecg.signals import coloured, heart, only, record, split, track, usable


def plain(events):
    """Events in a form that compares by value."""
    return [
        (event.at, event.peak, event.frame.rr, event.frame.slots.tobytes(), event.flaw)
        if isinstance(event, Beat)
        else event
        for event in events
    ]


def story(events):
    return "".join(type(event).__name__[0] for event in events if not isinstance(event, Beat))


@pytest.fixture(scope="module")
def morning():
    """Four touches, parted by a lead-off, floating electrodes and a flat line."""
    breaks = [np.full(7, np.nan), coloured(1000, 0.5) / 3, np.zeros(300), np.zeros(0)]
    return np.concatenate([part for n, pause in enumerate(breaks) for part in (heart(5, seed=n)[0], pause)])


def test_a_touch_is_a_contact_then_every_beat_then_a_release():
    samples, true = heart()
    contact, *beats, release = track(samples)
    assert contact == Contact(beats[0].at, beats[0].peak)
    assert contact.at < 3
    np.testing.assert_allclose([beat.peak for beat in usable(beats)], true[:-1], atol=0.002)
    np.testing.assert_allclose([beat.frame.rr for beat in beats], np.diff(true), atol=0.001)
    assert release == Release(12.0)


@settings(max_examples=20)
@given(st.lists(st.integers(1, 700), min_size=1, max_size=6))
def test_block_sizes_change_no_bit_of_any_event(morning, sizes):
    tracker = Tracker(250)
    events = [event for block in split(morning, [*sizes, 0]) for event in tracker.push(block)]
    assert plain(events + tracker.release()) == plain(track(morning))
    assert story(events) == "CRCRCRC"
    assert tracker.seconds == len(morning) / 250


@settings(max_examples=10)
@given(st.lists(st.integers(1, 120), min_size=6, max_size=6))
def test_trackers_that_look_ahead_together_find_what_each_finds_alone(morning, sizes):
    noisy = heart(20, noise=0.25, seed=1)[0]  # so that candidates are reviewed
    signals = [morning, 1e12 * coloured(5000, 0), 1e-6 * noisy, np.zeros(5000), -noisy, heart(10, 500)[0]]
    trackers = [Tracker(rate) for rate in (250, 250, 250, 250, 250, 500)]
    together = {tracker: [] for tracker in trackers}
    for turn in zip_longest(*map(split, signals, sizes, strict=True), fillvalue=np.zeros(0)):
        look_ahead(blocks := dict(zip(trackers, turn, strict=True)))
        for tracker, block in blocks.items():
            together[tracker] += tracker.push(block)
    for signal, (tracker, events) in zip(signals, together.items(), strict=True):
        alone = Tracker(tracker.rate).push(signal)
        assert [(type(event), event.at) for event in events] == [(type(event), event.at) for event in alone]
        assert [beat.peak for beat in usable(events)] == pytest.approx([beat.peak for beat in usable(alone)])
    assert [bool(events) for events in together.values()] == [True, False, True, False, True, True]


@settings(max_examples=20)
@given(st.floats(-4, 4), st.floats(-1e4, 1e4), st.sampled_from([1, -1]))
def test_frames_follow_the_gain_and_ignore_offset_and_swapped_hands(decades, offset, tracker_event):
    samples = heart(6)[0]
    frames = [beat.frame.slots for beat in usable(track(tracker_event * 10**decades * samples + offset))]
    expected = [beat.frame.slots for beat in usable(track(samples))]
    np.testing.assert_allclose(np.array(frames) / 10**decades, expected, atol=1e-5)
    assert min(slots[0] for slots in expected) > 0.8


@settings(max_examples=20)
@given(st.floats(100, 2000))
def test_any_rate_gives_every_beat(rate):
    samples, true = heart(6, rate)
    np.testing.assert_allclose([beat.peak for beat in usable(track(samples, rate))], true[:-1], atol=0.003)


@pytest.mark.parametrize("rr", [0.4, 1.0, 1.6])
def test_no_beat_is_lost_before_contact_at_any_heart_rate(rr):
    samples, true = heart(rr=rr)
    assert len(usable(track(samples))) == len(true) - 1


def test_a_noisy_heart_makes_contact():
    assert story(track(heart(noise=0.2)[0])) == "CR"


@pytest.mark.parametrize("name", ["119", "201", "208", "217"], ids=["bigeminy", "AF", "ectopic", "paced"])
def test_an_irregular_heart_holds_one_contact(data, name):
    events = track(record(data / "mitdb" / name)[: 360 * 120], 360)
    assert story(events) == "CR"
    assert len(usable(events)) > 0.95 * len(only(Beat, events))


def test_real_touches_make_one_prompt_contact_with_the_r_wave_up(data):
    paths = sorted(data.glob("heartprint/Session-2/*/*.txt"))[::5]
    touches = [track(np.loadtxt(path, max_rows=3747)) for path in paths]
    assert np.mean([story(events) == "CR" for events in touches]) > 0.97
    assert np.median([events[0].at for events in touches]) < 3
    beats = [beat for events in touches for beat in only(Beat, events)]
    assert len(usable(beats)) > 0.99 * len(beats)
    assert np.mean([beat.frame.slots[0] > 0 for beat in beats]) > 0.995


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_lead_off_releases_at_once(bad):
    tracker = Tracker(250)
    tracker.push(heart(6)[0])
    assert tracker.push(np.array([bad]))[-1] == Release(6.0)
    assert tracker.push(np.array([bad])) == []


@pytest.mark.parametrize(
    ("after", "limit_s"),
    [
        (np.zeros(1000), 1.0),
        (np.full(1000, 50.0), 1.0),
        (coloured(1000, 0) / 20, 2.2),
        (coloured(1000, 0.5), 2.2),
    ],
    ids=["flat", "rail", "hiss", "rumble"],
)
def test_letting_go_is_noticed_and_two_people_never_share_a_contact(after, limit_s):
    events = track(np.concatenate([heart(6)[0], after, -heart(6, seed=1)[0]]))
    assert story(events) == "CRCR"
    assert only(Release, events)[0].at <= 6 + limit_s
    assert only(Contact, events)[1].since > 10
    assert all(beat.frame.slots[0] > 0.8 for beat in usable(events))


@pytest.mark.parametrize("start", [1200, 1270, 1340])
def test_a_brief_artefact_is_no_release(start):
    samples = heart()[0]
    samples[start : start + 220] += 5 * coloured(220, 0.5)
    assert story(track(samples)) == "CR"


@pytest.mark.parametrize("cut", [400, 1500, 1610])
def test_no_frame_spans_a_gap_or_comes_from_before_it(cut):
    samples, tracker = heart(16)[0], Tracker(250)
    before = tracker.push(samples[:cut])
    tracker.gap()
    after = tracker.push(samples[cut + 130 :])
    assert story(before + after) == "C"
    assert len(usable(after)) > 6
    assert min(beat.peak for beat in only(Beat, after)) > cut / 250 + BEFORE_S


def with_a_hole(samples, cut, count, sizes=(10**6,)):
    tracker = Tracker(250)
    events = tracker.push(samples[:cut])
    assert tracker.bridge(count)
    for block in split(samples[cut + count :], sizes):
        look_ahead({tracker: block})
        events += tracker.push(block)
    return events + tracker.release()


@pytest.mark.parametrize("hum_hz", [0, 50, 60])
def test_a_brief_hole_between_two_qrs_costs_no_beat_and_hardly_changes_it(hum_hz):
    samples, true = heart()
    samples = samples + np.sin(2 * np.pi * hum_hz * np.arange(len(samples)) / 250)
    whole, bridged = usable(track(samples)), usable(with_a_hole(samples, int((true[6] + 0.45) * 250), 5))
    for one, other in zip(whole, bridged, strict=True):
        assert other.peak == pytest.approx(one.peak, abs=1e-4)
        assert np.abs(other.frame.slots - one.frame.slots).max() < 0.03 * one.frame.slots[0]


@pytest.mark.parametrize(("after_s", "count", "spoilt"), [(0.01, 5, [5, 6]), (0.2, 25, [6]), (0.01, 1, [])])
def test_a_hole_on_a_qrs_or_a_long_one_costs_only_the_beats_that_it_touches(after_s, count, spoilt):
    samples, true = heart()
    cut = int((true[6] + after_s) * 250)
    beats = only(Beat, events := with_a_hole(samples, cut, count))
    assert len(beats) == len(only(Beat, track(samples)))
    assert [beat.peak for beat in beats if beat.flaw] == pytest.approx(true[spoilt], abs=0.02)
    assert {beat.flaw for beat in beats} <= {None, Flaw.LOST_SAMPLES}
    in_blocks = only(Beat, with_a_hole(samples, cut, count, [60, 7]))
    assert [beat.peak for beat in in_blocks] == pytest.approx([beat.peak for beat in beats])
    assert story(events) == "CR"


def test_a_slow_heart_s_touch_outlasts_a_hole_that_takes_a_whole_qrs():
    samples, true = heart(14, rr=1.2)
    assert story(with_a_hole(samples, int((true[6] - 0.1) * 250), 50)) == "CR"


def test_a_change_of_rate_keeps_the_touch_and_the_clock():
    tracker = Tracker(250)
    before = tracker.push(heart(6)[0])
    tracker.restart_detector(300)
    after = tracker.push(heart(6, 300)[0])
    assert (story(before + after), tracker.seconds) == ("C", pytest.approx(12))
    assert usable(after)[0].peak == pytest.approx(6.4, abs=0.01)


def test_release_flushes_the_last_beat_and_the_clock_goes_on():
    samples, true = heart(6)
    samples, tracker = samples[: int((true[-1] + AFTER_S + 0.02) * 250)], Tracker(250)
    tracker.push(samples)
    assert only(Beat, tracker.release())[-1].peak == pytest.approx(true[-2], abs=0.002)
    assert tracker.release() == []
    assert tracker.push(samples)[0].since == pytest.approx(len(samples) / 250 + true[0], abs=0.002)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(
                ["heart", "heart", "noise", "steps", "flat", "lead off", "gap", "hole", "release"]
            ),
            st.integers(0, 1500),
            st.sampled_from([1e-9, 1, -1, 1e3, 1e12]),
        ),
        max_size=12,
    )
)
def test_any_sequence_of_mishaps_gives_well_formed_events(steps):
    hiss, tracker, events = coloured(1500, 0), Tracker(250), []
    signals = {"heart": heart(6)[0], "noise": hiss, "steps": np.round(hiss / 4), "flat": np.ones(1500)}
    for kind, count, gain in steps:
        if kind == "gap":
            tracker.gap()
        elif kind == "hole":
            tracker.bridge(count // 8)
        elif kind == "release":
            events += tracker.release()
        else:
            events += tracker.push(gain * signals.get(kind, hiss * np.nan)[:count])
        assert tracker.flaw is None or tracker.flaw.advice
    events += tracker.release()
    assert re.fullmatch("(CB+R)*", "".join(type(event).__name__[0] for event in events))
    assert (np.diff([event.at for event in events]) >= 0).all()
    assert all(np.isfinite(beat.frame.slots).all() for beat in only(Beat, events))
    assert all(beat.peak + beat.frame.rr < beat.at for beat in only(Beat, events))


def test_a_sensor_holds_under_100_kb_however_long_it_runs():
    samples = heart(20, 2000)[0]
    track(samples, 2000)
    tracemalloc.start()
    tracker = Tracker(2000)
    for _ in range(5):
        tracker.push(samples)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 100_000
