"""A sensor whose link loses messages or whose rate is off, from its bytes to its door's events, on a fake clock."""

from dataclasses import replace
from itertools import count
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from heartlatch.access import messages
from heartlatch.access.lockout import MOST_FAILURES
from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.daemon.doors import sensor as sensor_module
from heartlatch.daemon.doors.enrolling import Take
from heartlatch.drivers.formats import Drop
from heartlatch.drivers.formats.signed import Challenges
from heartlatch.drivers.sensors import SensorSettings
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.matcher import MatchRequest
from rig.programs import ALICE, STRANGER
from tests.access.driven_door import ANN, RULES, DrivenDoor

NUMBERED = {"mqtt": "ecg", "trust_broker": True, "sequence": "n"}


@pytest.fixture(scope="module")
def gallery():
    matcher, sitting = LearnedMatcher(), track_recording(ALICE.record(30).samples, 250)
    return matcher.gallery({ANN.id: matcher.template([enrol_on([sitting], "s")])})


class Entrance(DrivenDoor):
    """A badge door with the real matcher, behind a real sensor that is set to 250 Hz."""

    def __init__(self, gallery, keys):
        super().__init__(replace(RULES, fewest_frames=gallery.fewest_frames))
        settings = SensorSettings.parse({"rate": 250, **keys})
        self.gallery, self.encoder = gallery, settings.codec()
        self.sensor = sensor_module.Sensor("s", settings, Mock(), Challenges(), Mock())
        self.sensor.door = self

    def follow(self, tracker_events, _):
        self.tell(*tracker_events)

    def gap(self, now):
        self.tell(messages.Gap(now))

    def answer(self, action):
        if isinstance(action, MatchRequest):
            self.tell(messages.MatchResult(action, *self.gallery.judge_each([action])))
        else:
            super().answer(action)

    def play(self, samples, arrives=lambda _: True, size=5, rate=250):
        for number, start in enumerate(range(0, len(samples), size)):
            data = self.encoder.encode(samples[start : start + size])
            self.tick += size / rate
            self.sensor.tick(self.tick)
            if arrives(number):
                self.sensor.receive(data)
                self.sensor.catch_up()

    def visit(self, samples, *link, **more):
        """Show the badge, touch and let go, and return the decision."""
        self.tell(messages.Badge("1", self.sensor.tracker.seconds, touching=False))
        self.play(samples, *link, **more)
        self.play(np.full(50, np.nan))
        for _ in range(18):  # until the badge has run out
            self.wait(1).sensor.tick(self.tick)
        return self.did(messages.Decided)[-1].event


@pytest.fixture
def entrance(gallery, monkeypatch):
    def made(keys=NUMBERED):
        doors = []
        clock = SimpleNamespace(monotonic=lambda: doors[0].tick if doors else 0.0)
        monkeypatch.setattr(sensor_module, "time", clock)
        doors.append(Entrance(gallery, keys))
        return doors[0]

    return made


def losing(share, seed=0):
    random = np.random.default_rng(seed)
    return lambda _: random.random() >= share


@pytest.mark.parametrize("size", [5, 25])
def test_a_member_gets_in_over_a_lossy_link_and_a_stranger_s_tries_still_count(entrance, size):
    front, link = entrance(), losing(0.05)
    visits = [front.visit(ALICE.record(12, visit=n).samples, link, size).reason for n in (1, 2, 3)]
    assert visits == ["match"] * 3
    visits = [front.visit(STRANGER.record(12, visit=n).samples, link, size).reason for n in range(5)]
    assert visits == ["no_match"] * 5
    assert "alarm locked_out" in front.events
    assert front.sensor.lost > 500


@pytest.mark.parametrize(
    "arrives",
    [lambda n: n % 4, lambda n: n % 170 < 130, lambda n: n % 60 < 20],
    ids=["holes", "a gap after every two beats", "no contact"],
)
def test_a_link_too_bad_to_judge_by_is_named_and_locks_nobody_out(entrance, arrives):
    front, samples = entrance(), ALICE.record(10, visit=1).samples
    for _ in range(MOST_FAILURES // 2):
        event = front.visit(samples, arrives)
        assert event.reason in {"poor_signal", "timeout"}
        assert "link is losing samples" in event.detail
    assert "alarm locked_out" not in front.events
    assert front.visit(samples).reason == "match"


def test_breaking_the_link_after_the_matcher_has_looked_is_no_free_try(entrance):
    front = entrance()
    for visit in range(5):
        event = front.visit(STRANGER.record(7, visit=visit).samples, lambda n: not 250 <= n < 300)
        assert event.reason == "poor_signal"
    assert "alarm locked_out" in front.events


@pytest.mark.parametrize(
    ("lost", "joined"),
    [(range(140, 160), True), (range(140, 175), False), (set(range(140, 182)) - {160, 161}, False)],
    ids=["0.4 s", "0.7 s", "twice 0.4 s"],
)
def test_beats_are_joined_only_across_a_loss_too_short_for_a_change_of_hands(entrance, lost, joined):
    front = entrance()
    front.gallery = Mock(judge_each=lambda _: [None])
    front.rules = replace(front.rules, fewest_frames=1)
    front.visit(ALICE.record(9, visit=1).samples, lambda n: n not in lost)
    first, *_, last = front.did(MatchRequest)
    assert (first.frames[0] is last.frames[0]) == joined


def test_missing_messages_of_a_link_that_counts_only_those_are_bridged(entrance):
    front, numbers = entrance({"mqtt": "ecg", "trust_broker": True}), count()

    def arrives(_):
        if lost := next(numbers) % 45 == 44:
            front.sensor.backlog.take(
                [Drop("missing messages", messages=1)], None, front.tick, any_speed=True
            )
        return not lost

    assert front.visit(ALICE.record(9, visit=1).samples, arrives).reason == "match"
    assert front.sensor.lost == 50


@pytest.mark.parametrize("rate", [200, 300])
def test_a_serial_sensor_s_true_rate_is_followed(entrance, rate, caplog):
    front, intervals = entrance({"serial": "port"}), []
    for visit in (1, 2):
        recording = ALICE.record(11, rate, visit=visit)
        event = front.visit(recording.samples, rate=rate)
        true = track_recording(recording.samples, rate).frames[0].rr
        intervals.append(front.did(messages.Decided)[-1].decision.frames[0].rr / true)
    assert intervals == pytest.approx([rate / 250, 1], rel=0.01)
    assert (event.reason, front.sensor.state()["rate_ok"]) == ("match", False)
    assert "its rate is set to 250" in caplog.text


def test_an_enrolment_keeps_no_beat_from_before_the_rate_was_known(entrance):
    front, recording = entrance({"serial": "port"}), ALICE.record(30, 300)
    front.sensor.borrower = take = Take("ann", 15)
    front.play(recording.samples, rate=300)
    true = np.array([frame.rr for frame in track_recording(recording.samples, 300).frames])
    assert take.done
    assert all(np.abs(true - frame.rr).min() < 0.002 for frame in take.frames)


def test_a_topic_s_rate_is_not_followed_since_it_may_be_losing_messages(entrance):
    front = entrance({"mqtt": "ecg", "trust_broker": True})
    front.play(ALICE.record(13).samples, lambda n: n % 10)
    assert (front.sensor.measured_rate, front.sensor.tracker.rate) == (pytest.approx(225, abs=1), 250)
