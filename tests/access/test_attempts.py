from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heartlatch.access.attempts import LIMIT_S, Attempts
from heartlatch.access.replay import trace
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.quality import Flaw
from heartlatch.ecg.tracker import Beat, Contact, Release, Tracker
from heartlatch.models.matcher import Verdict
from rig.programs import ALICE, BOB
from tests.access.driven_door import FRAMES, TOUCH


def decide(tracker_events, needed=3, attempts=None):
    """The decisions of a matcher that is content with so many frames."""

    def judge(frames, *, final):
        return Verdict("match", "x") if len(frames) >= needed else Verdict("poor_signal") if final else None

    attempts = attempts or Attempts()
    return list(filter(None, [attempts.decide(attempts.follow(event), judge) for event in tracker_events]))


def beats(start, stop, flaw=None):
    """One a second; each frame's `rr` tells when it began."""
    return [Beat(second + 1.2, second, Frame(np.zeros(220), second), flaw) for second in range(start, stop)]


def summary(decisions):
    return [
        (decision.verdict.reason, len(decision.frames), round(decision.seconds, 6)) for decision in decisions
    ]


def test_it_decides_as_soon_as_it_can_and_once():
    assert summary(decide([Contact(1, 0), *beats(0, 40), Release(42)])) == [("match", 3, 3.2)]


def test_it_gives_up_at_the_limit_and_says_what_was_wrong():
    (decision,) = decide([Contact(1, 0), *beats(0, 20, Flaw.HUM), *beats(20, 30)])
    assert (decision.seconds, decision.verdict.detail) == (LIMIT_S, Flaw.HUM.advice)


def test_beats_before_a_release_do_not_count():
    tracker_events = [Contact(1, 0), *beats(0, 2), Release(3), Contact(5, 4), *beats(4, 6), Release(7)]
    assert summary(decide(tracker_events)) == [("poor_signal", 2, 3)] * 2


def test_beats_before_a_gap_do_not_count_even_if_they_are_reported_after_it():
    attempts = Attempts()
    decide([Contact(1, 0), *beats(0, 2)], attempts=attempts)
    attempts.gap(2.5)
    (decision,) = decide(beats(2, 9), attempts=attempts)
    assert [frame.rr for frame in decision.frames] == [3, 4, 5]


def test_beats_that_gaps_kept_apart_were_never_judged_together_and_the_advice_names_the_link():
    attempts = Attempts()
    decide([Contact(1, 0)], attempts=attempts)
    for start in (0, 4, 8):
        decide(beats(start, start + 2), attempts=attempts)
        attempts.gap(start + 3)
    (decision,) = decide([Release(12)], attempts=attempts)
    assert (decision.beats_judged, decision.verdict.detail) == (2, Flaw.LOST_SAMPLES.advice)


@pytest.mark.parametrize(("lost", "kept"), [(2, [0, 1, 4]), (3, [5, 6, 7])])
def test_evidence_reaches_across_two_lost_beats_but_no_more(lost, kept):
    spoilt = beats(2, 2 + lost, Flaw.LOST_SAMPLES)
    (decision,) = decide([Contact(1, 0), *beats(0, 2), *spoilt, *beats(2 + lost, 9)])
    assert [frame.rr for frame in decision.frames] == kept


@pytest.mark.parametrize(("flaw", "replay"), [(Flaw.NOISE, False), (Flaw.LOST_SAMPLES, None)])
def test_lost_beats_take_away_the_benefit_of_the_doubt_about_a_replay(flaw, replay):
    attempts = Attempts()
    for event in [*TOUCH[:2], replace(TOUCH[2], flaw=flaw), *TOUCH[3:5], Release(TOUCH[4].at)]:
        evidence = attempts.follow(event)
    assert attempts.is_replay(evidence, trace([FRAMES[3], *FRAMES[8:]])) is replay


def test_a_badge_starts_an_attempt_on_a_worn_sensor():
    attempts = Attempts()
    decide([Contact(1, 0), *beats(0, 50)], attempts=attempts)
    attempts.restart(50.5, touching=True)
    assert summary(decide(beats(50, 60), attempts=attempts)) == [("match", 3, 3.7)]


@given(st.lists(st.integers(0, 25), max_size=6), st.integers(1, 20))
def test_every_touch_ends_in_exactly_one_decision_within_the_limit(lengths, needed):
    tracker_events = []
    for number, length in enumerate(lengths):
        start = 30 * number
        tracker_events += [
            Contact(start + 1, start),
            *beats(start, start + length),
            Release(start + length + 2),
        ]
    decisions = decide(tracker_events, needed)
    assert [decision.verdict.reason == "match" for decision in decisions] == [
        needed <= min(n, 14) for n in lengths
    ]
    assert all(decision.seconds <= LIMIT_S for decision in decisions)


def test_decisions_do_not_depend_on_the_blocks():
    samples = np.concatenate([ALICE.record(8).samples, [np.nan] * 9, BOB.record(20).samples])

    def decisions(size):
        tracker, attempts = Tracker(250), Attempts()
        blocks = np.split(samples, range(size, len(samples), size))
        return summary(d for block in blocks for d in decide(tracker.push(block), 12, attempts))

    assert [reason for reason, *_ in decisions(len(samples))] == ["poor_signal", "match"]
    assert decisions(1) == decisions(25) == decisions(777) == decisions(len(samples))
