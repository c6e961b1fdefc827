import numpy as np
import pytest

from heartlatch.access import playback
from heartlatch.access.playback import (
    enrol_on,
    track_first_attempt,
    track_recording,
    track_recordings,
    track_sitting,
)
from heartlatch.ecg.quality import Flaw
from heartlatch.errors import EnrolmentError
from heartlatch.models.choice import DEFAULT_MATCHER
from heartlatch.models.matcher import Question
from rig.programs import ALICE, STRANGER, enrolment_of


@pytest.fixture(scope="module")
def gallery():
    matcher = DEFAULT_MATCHER.build()
    return matcher.gallery({"alice": matcher.template([enrolment_of(ALICE)])})


@pytest.mark.parametrize(("heart", "reason"), [(ALICE, "match"), (STRANGER, "no_match")])
def test_a_recording_gets_the_decision_of_its_first_attempt(gallery, heart, reason):
    recording = track_recording(heart.record(visit=1).samples, 250)
    assert recording.decision(gallery, Question("alice")).reason == reason
    assert len(recording.heard) == len(recording.frames) + len(recording.flawed) > 10


@pytest.mark.parametrize(("heart", "seconds"), [(ALICE, 60), (STRANGER, 60), (ALICE, 4)])
def test_tracking_stops_with_the_first_attempt_and_decides_the_same(gallery, heart, seconds):
    samples = np.concatenate([np.zeros(5000), heart.record(seconds, visit=1).samples])
    blocks = iter(np.split(samples, range(1250, len(samples), 1250)))
    first = track_first_attempt(blocks, 250).decision(gallery, Question("alice"))
    whole = track_recording(samples, 250).decision(gallery, Question("alice"))
    assert (first.verdict, first.seconds, len(first.frames)) == (
        whole.verdict,
        whole.seconds,
        len(whole.frames),
    )
    assert len(list(blocks)) == (8 if seconds == 60 else 0)


def test_a_sitting_keeps_only_so_many_beats(monkeypatch):
    monkeypatch.setattr(playback, "MAX_BEATS", 20)
    clean = ALICE.record(60).samples
    blocks = iter([clean, clean])
    assert (len(track_sitting(blocks, 250).frames), len(list(blocks))) == (20, 1)
    looped = np.tile(clean[1000:1200], 60)
    assert len(track_sitting([looped], 250).flawed) < 23
    assert len(track_recording(looped, 250).flawed) > 50


def test_a_flat_line_is_a_poor_signal_that_says_what_is_wrong(gallery):
    flat = track_recording(np.zeros(5000), 250)
    assert flat.decision(gallery, Question()).verdict.detail == Flaw.FLAT.advice
    with pytest.raises(EnrolmentError, match=Flaw.FLAT.advice):
        enrol_on([flat], "file")


def test_a_clean_recording_that_is_too_short_blames_no_flaw():
    with pytest.raises(EnrolmentError) as refusal:
        enrol_on([track_recording(ALICE.record(5).samples, 250)], "file")
    assert not any(flaw.advice in str(refusal.value) for flaw in Flaw)


def test_recordings_that_are_tracked_together_give_what_each_gives_alone():
    signals = [
        (ALICE.record(seconds, rate).samples, rate) for seconds, rate in [(9, 250), (6.03, 250), (7, 500)]
    ]
    signals[0][0][1100:1110] = np.nan
    for together, signal in zip(track_recordings(signals), signals, strict=True):
        alone = track_recording(*signal)
        assert [event.at for event in together.tracker_events] == [event.at for event in alone.tracker_events]
        np.testing.assert_allclose(
            [one.slots for one in together.heard], [one.slots for one in alone.heard], atol=1e-9
        )
        assert together.heard
