from functools import cache

import numpy as np
import pytest

from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.access.replay import replayed, trace, unheard
from heartlatch.drivers.recordings import Recording, read
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.evaluation.datasets import HEARTPRINT_RATE_HZ, heartprint
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.matcher import Question
from heartlatch.simulator.faults import Faults
from heartlatch.simulator.sensors import resampled
from heartlatch.simulator.synthetic import SyntheticPerson

ALICE = SyntheticPerson(1)
ALTERATIONS = {
    "unchanged": lambda recording: recording,
    "rescaled": lambda recording: Recording(1e4 * recording.samples + 512, recording.rate),
    "inverted": lambda recording: Recording(-recording.samples, recording.rate),
    "shifted": lambda recording: recording.excerpt(4.321),
    "100 Hz": lambda recording: resampled(recording, 100),
    "2000 Hz": lambda recording: resampled(recording, 2000),
    "1 % faster": lambda recording: Recording(recording.samples, recording.rate * 1.01),
    "5 % slower": lambda recording: Recording(recording.samples, recording.rate * 0.95),
    "noised": lambda recording: Recording(Faults(noise=0.05).apply(recording)[0], recording.rate),
}


def tracked(recording):
    return track_recording(recording.samples, recording.rate)


def frames_of(recording):
    return tracked(recording).frames


@cache
def visit(number):
    return frames_of(ALICE.record(visit=number))


@pytest.fixture(scope="module")
def seen():
    return np.concatenate([trace(visit(number)) for number in range(20)])


def ask(frames, seen):
    """The answer that a door gets, asking from the third frame on."""
    answers = (
        replayed(frames[:count], seen, final=count == len(frames)) for count in range(3, len(frames) + 1)
    )
    return next(answer for answer in answers if answer is not None)


def blurred(frames, level):
    """Noise, as a share of the signal, which also moves R-peaks: by 0.3 ms at a tenth."""
    normal = np.random.default_rng(0).normal
    return [
        Frame(normal(frame.slots, level * frame.slots.std()), normal(frame.rr, 0.003 * level))
        for frame in frames
    ]


def test_a_trace_is_small_and_free_of_the_unit():
    frames = visit(0)
    remembered = trace(frames)
    assert (remembered.dtype, len(remembered), remembered[0].nbytes) == (np.float32, len(frames), 100)
    in_counts = trace([Frame(4096 * frame.slots + 100, frame.rr) for frame in frames])
    np.testing.assert_allclose(in_counts, remembered, atol=1e-5)


def test_the_outline_keeps_its_meaning_since_traces_are_stored():
    ramp = np.arange(SLOTS) / SLOTS
    rise_in_a_bin = 0.028 / 0.8 / ramp.std()
    stretch = rise_in_a_bin * (np.arange(12) - 5.5)
    np.testing.assert_allclose(trace([Frame(ramp, 0.8)]), [[0.8, *stretch, *stretch]], atol=0.002)


@pytest.mark.parametrize("rr", [0.2, 0.8, 3.0])
def test_a_flat_frame_at_any_rate_upsets_nothing(rr, seen):
    flat = [Frame(np.zeros(SLOTS), rr)] * 3
    assert np.isfinite(trace(flat)).all()
    assert replayed(flat, seen, final=True) is False


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_a_visit_is_new_to_a_memory_of_next_to_nothing(rows):
    assert replayed(visit(1)[:3], trace(visit(0)[:rows]), final=False) is False


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_frames_wait_unless_final(count, seen):
    assert replayed(visit(0)[:count], seen, final=False) is None
    assert replayed(visit(0)[:count], seen, final=True) is False


def test_any_three_frames_of_a_copy_are_denied_at_once(seen):
    for start in range(len(visit(7)) - 2):
        assert replayed(visit(7)[start : start + 3], seen, final=False) is True


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_an_altered_synthetic_visit_is_a_replay(alter, seen):
    assert ask(frames_of(alter(ALICE.record(visit=5))), seen) is True


def test_new_synthetic_visits_pass_and_seldom_wait(seen):
    visits = [visit(number) for number in range(20, 40)]
    assert not any(ask(frames, seen) or replayed(frames, seen, final=True) for frames in visits)
    looks = [replayed(frames[i : i + 3], seen, final=False) for frames in visits for i in range(12)]
    assert True not in looks
    assert looks.count(None) < 0.05 * len(looks)


def test_doubt_waits_and_more_beats_settle_it(seen):
    frames = blurred(visit(3), 0.2)
    assert replayed(frames[:3], seen, final=False) is None
    assert replayed(frames[:3], seen, final=True) is False
    assert ask(frames, seen) is True


def test_strong_doubt_denies_when_it_cannot_wait(seen):
    looks = [blurred(visit(3), 0.2)[:count] for count in range(3, 12)]
    answers = {(replayed(look, seen, final=False), replayed(look, seen, final=True)) for look in looks}
    assert (None, True) in answers


def test_frames_may_be_missing_on_either_side():
    frames = visit(0)
    without_every_third = [frame for number, frame in enumerate(frames) if number % 3 != 1]
    assert ask(blurred(without_every_third, 0.05), trace(frames)) is True
    assert ask(blurred(frames, 0.05), trace(without_every_third)) is True


def test_new_beats_before_or_after_a_copy_do_not_hide_it(seen):
    assert replayed(visit(20)[:5] + visit(0)[:3] + visit(21)[:8], seen, final=False) is True


def test_many_remembered_copies_do_not_hide_one_more():
    assert replayed(blurred(visit(0)[:3], 0.02), np.tile(trace(visit(0)), (50, 1)), final=False) is True


def test_the_same_rhythm_with_other_beats_is_new_in_a_paced_heart():
    paced = [[Frame(frame.slots, 60 / 70) for frame in visit(number)] for number in range(25)]
    seen = np.concatenate([trace(frames) for frames in paced[:20]])
    assert not any(ask(frames, seen) or replayed(frames, seen, final=True) for frames in paced[20:])
    assert ask(paced[0], seen) is True


def test_a_copy_that_is_taken_upside_down_is_a_replay(seen):
    assert replayed([Frame(-frame.slots, frame.rr) for frame in visit(7)[:3]], seen, final=False) is True


def test_one_shared_half_of_a_beat_is_worth_waiting_for_but_denies_nobody(seen):
    old, new = visit(7)[4], visit(20)
    cut_early = Frame(np.interp(np.arange(SLOTS) * 0.95, np.arange(SLOTS), old.slots), old.rr * 0.95)
    assert replayed(new[:3], seen, final=False) is False
    assert replayed([*new[:2], cut_early], seen, final=False) is None
    assert replayed([*new[:2], cut_early], seen, final=True) is False


def test_one_copied_beat_is_waited_for_past_two_that_were_not_remembered(seen):
    without_two = np.concatenate([np.tile(seen, (50, 1)), trace(visit(20)[:1] + visit(20)[3:])])
    assert replayed(visit(20)[:3], without_two, final=False) is None
    assert ask(visit(20), without_two) is True


def test_only_the_rows_that_are_not_remembered_yet_are_unheard(seen):
    old, new = trace(visit(3)), trace(visit(20))
    np.testing.assert_array_equal(unheard(np.concatenate([old[5:], new, old[:4]]), seen), new)
    np.testing.assert_array_equal(unheard(new[:1], seen), new[:1])
    np.testing.assert_array_equal(unheard(new, trace([])), new)


def thumbs(data, visit, person):
    return [read(path, HEARTPRINT_RATE_HZ) for path in heartprint(data / "heartprint", visit)[person]]


def test_real_visits_are_new_and_their_altered_copies_are_not(data):
    people = sorted(heartprint(data / "heartprint", "2"))[1:13:2]
    for person in people:
        first = thumbs(data, "1", person)
        seen = np.concatenate([trace(frames_of(recording)) for recording in first])
        for recording in thumbs(data, "2", person):
            assert ask(frames_of(recording), seen) is False, person
        for name, alter in ALTERATIONS.items():
            assert ask(frames_of(alter(first[0])), seen) is True, (person, name)


def test_a_file_that_heartprint_holds_in_two_visits_is_a_replay(data):
    seen = np.concatenate([trace(frames_of(recording)) for recording in thumbs(data, "1", "119")])
    assert ask(frames_of(thumbs(data, "2", "119")[0]), seen) is True


@pytest.mark.parametrize("name", ["100", "107", "119"], ids=["steady", "paced", "bigeminy"])
def test_a_later_stretch_of_a_long_record_is_new(data, name):
    record = read(data / "mitdb" / name)
    seen, later = trace(frames_of(record.excerpt(0, 300))), frames_of(record.excerpt(300, 100))
    assert len(later) > 60
    assert not any(ask(later[start : start + 12], seen) for start in range(len(later) - 12))
    assert ask(frames_of(resampled(record.excerpt(123.4, 12), 250)), seen) is True


@pytest.mark.parametrize(
    ("folder", "name", "start"),
    [
        ("mitdb", "108", 175),
        ("mitdb", "200", 57),
        ("mitdb", "207", 151),
        ("european-st-t", "sele0110", 33),
        ("european-st-t", "sele0129", 131),
    ],
)
def test_a_replay_that_is_framed_otherwise_than_the_first_time_is_caught(data, folder, name, start):
    record = read(data / folder / name)
    seen = trace(tracked(record.excerpt(0, start + 30)).heard)
    assert ask(frames_of(record.excerpt(start, 10)), seen) is True


def test_a_replay_of_flawed_beats_opens_no_door_and_would_be_caught_without_the_flaw(data):
    """The ST segment is raised so far here that the beats are taken for pulse waves."""
    record = read(data / "european-st-t" / "sele0129")
    first, replay = tracked(record.excerpt(0, 169)), tracked(record.excerpt(139, 10))
    matcher = LearnedMatcher()
    gallery = matcher.gallery({"owner": matcher.template([enrol_on([first], "file")])})
    assert replay.decision(gallery, Question("owner")).verdict.reason == "poor_signal"
    assert ask(replay.heard, trace(first.heard)) is True
