"""The counting of attempts, with a matcher whose every answer is known."""

from dataclasses import dataclass

import numpy as np

from heartlatch.access.playback import TrackedRecording
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.ecg.tracker import Beat, Contact, Release
from heartlatch.evaluation.cohort import Cohort
from heartlatch.evaluation.doors import assess_doors
from heartlatch.evaluation.outcome import Mistake, PersonResults
from heartlatch.models.matcher import Verdict
from heartlatch.workers import Workers

SILENCE = TrackedRecording([], 15, None)


@dataclass
class ByNumber:
    """A heart is a number, and matches whoever is enrolled with the same."""

    templates: dict | None = None

    def gallery(self, templates):
        return ByNumber(templates)

    def judge_each(self, requests):
        return [self.judge(frames, question) for frames, question, _ in requests]

    def judge(self, frames, question):
        names = [question.claim] if question.claim else self.templates
        same = [name for name in names if self.templates.get(name) == frames[0].slots[0]]
        return Verdict("match", same[0]) if same else Verdict("no_match")


def touch(heart, seconds=2):
    beat = Beat(seconds, 1, Frame(np.full(SLOTS, heart), 1), None)
    return TrackedRecording([Contact(1, 0), beat, Release(15)], 15, None)


def counts(figures):
    return {key: (figure.count, figure.of) for key, figure in figures.items()}


def test_both_doors_count_every_attempt():
    templates = {"a": 1, "twin": 1, "b": 2, "unenrolled": None}
    probes = {
        "a": [touch(1, 2)],
        "twin": [touch(1, 3)],
        "b": [touch(2, 4), SILENCE],
        "unenrolled": [touch(3)],
    }
    figures, doors = assess_doors([Cohort(ByNumber(), templates, probes)], [("a", "twin")], Workers(1))
    assert figures.pop("badge_seconds").value == 4  # of 2, 3, 4 and two denials
    assert figures.pop("stranger_seconds").value == 2  # of 2, 2, 2, 2, 3, 4 and 4
    assert all(figure.too_few for figure in figures.values())
    assert doors.people["a"] == PersonResults(attempts=1, admitted=1, strangers=3, strangers_granted=1)
    assert counts(figures) == {
        "badge_admitted": (3, 5),
        "badge_false_accept": (2, 9),  # three people try two badges, and the unenrolled one three
        "worst_badge": (1, 3),
        "weak_badges": (2, 3),
        "alone_admitted": (3, 5),
        "alone_wrong_name": (0, 5),
        "alone_false_accept": (2, 12),  # four touches at the three doors that do not know them
        "alone_false_accept_without_doubles": (0, 10),
    }
    assert (doors.admitted_after, doors.refusals) == ([2, 3, 4], {"poor_signal": 1, "not_enrolled": 1})
    assert set(doors.mistakes) == {Mistake("a", "twin", 1), Mistake("twin", "a", 1)}
