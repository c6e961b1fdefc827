"""Live signals, backlogs and recordings on a virtual clock."""

import random
from itertools import accumulate

import pytest

from heartlatch.drivers.pace import HOLD_S, Burst, Pace


class Link:
    """Sends blocks to a `Pace`. They carry nothing, a number or a time in seconds, by `kind`."""

    def __init__(self, kind, block_s=0.1):
        self.pace, self.kind, self.block_s = Pace(1.0 if kind == "time" else None), kind, block_s
        self.now, self.clock = 0.0, 1000.0

    def send(self, seconds, speed=1.0, *, lead_off=False):
        """The seconds of this signal that get through."""
        passed = 0
        for _ in range(round(seconds / self.block_s)):
            self.now, self.clock = self.now + self.block_s / speed, self.clock + self.block_s
            position = {"time": self.clock, "number": round(self.clock / self.block_s)}.get(self.kind)
            passed += not self.pace.is_late(self.now, self.block_s, position, lead_off=lead_off)
        return passed * self.block_s


@pytest.fixture(params=["nothing", "number", "time"])
def link(request):
    link = Link(request.param)
    link.send(5)
    return link


@pytest.mark.parametrize("speed", [2, 10, 1000])
@pytest.mark.parametrize("block_s", [0.004, 0.1, 0.56, 1])
@pytest.mark.parametrize("kind", ["nothing", "number", "time"])
def test_a_backlog_is_dropped_and_the_live_signal_after_it_is_whole(kind, block_s, speed):
    link = Link(kind, block_s)
    link.send(5)
    link.now += 25
    assert link.send(22, speed) < (2.3 if speed == 2 else 1.2)
    link.send(25 / (1 - 1 / speed) - 22, speed)
    assert link.send(14) == pytest.approx(14)


def test_a_backlog_in_one_message_is_dropped(link):
    assert link.pace.is_late(link.now + 25, 25)


def test_a_board_that_reports_a_lead_off_at_its_own_pace_is_live():
    for speed in (0.1, 1.7):
        link = Link("nothing")
        link.send(9, speed, lead_off=True)
        link.now += 25
        assert link.send(20, 10) < 1.7


def test_a_time_shows_a_delay_at_any_speed():
    for speed in (0.5, 1, 1.5):
        link = Link("time")
        link.send(0.1)
        link.now += 25
        assert not link.send(14, speed)


def test_a_clock_that_had_stopped_is_believed_in_the_end():
    link = Link("time")
    link.send(5)
    link.now += 3600
    link.send(17)
    assert link.send(10) == pytest.approx(10)


@pytest.mark.parametrize(
    ("silence_s", "jump_s"), [(25, 25), (8 * 3600, 8 * 3600 - 3), (10, -1000), (0, -500), (0, 10**6)]
)
def test_a_loss_a_reboot_or_a_jump_of_its_clock_costs_nothing(link, silence_s, jump_s):
    link.now, link.clock = link.now + silence_s, link.clock + jump_s
    assert link.send(10) == pytest.approx(10)
    link.now += 25
    assert link.send(20, 10) < 1.2


@pytest.mark.parametrize("speed", [0.9, 0.98, 1.02, 1.1])
def test_a_rate_that_is_a_little_off_costs_nothing(link, speed):
    assert link.send(3600, speed) == pytest.approx(3600)


@pytest.mark.parametrize("block_s", [0.1, 0.56])
@pytest.mark.parametrize("tick_s", [None, 1.0])
def test_jitter_costs_nothing_even_after_a_silence(block_s, tick_s):
    pace, chance = Pace(tick_s), random.Random(0)
    taken = [touch * 60 + n * block_s for touch in range(50) for n in range(round(15 / block_s))]
    arrivals = accumulate((at + chance.choice([0.01] * 5 + [0.1, 0.45]) for at in taken), max)
    assert not any(pace.is_late(now, block_s, tick_s and at) for at, now in zip(taken, arrivals, strict=True))


@pytest.mark.parametrize("speed", [1.5, 5, 50])
@pytest.mark.parametrize("kind", ["nothing", "number", "time"])
def test_recordings_may_be_played_with_pauses_between_them(kind, speed):
    link = Link(kind)
    for pause_s in (0, 1, 2, 30):
        link.now += pause_s
        assert link.send(15, speed) == pytest.approx(15)
        link.send(4, speed, lead_off=True)


@pytest.mark.parametrize(
    ("arrivals", "is_backlog"),
    [
        pytest.param([n * 0.0001 for n in range(40)] + [0.1, 0.2], True, id="a backlog, and then live"),
        pytest.param([0.0] + [0.04 + n * 0.0001 for n in range(140)], True, id="behind a delayed ACK"),
        pytest.param([n * 0.002 for n in range(125)], False, id="50 times real time"),
        pytest.param([n // 20 * 0.04 for n in range(125)], False, id="the same in TCP's bunches"),
        pytest.param([0.0] * 9, False, id="too short to be stale"),
    ],
)
def test_a_burst_is_a_backlog_only_at_a_network_s_speed(arrivals, is_backlog):
    burst = Burst(0.0)
    for now in arrivals:
        assert now < HOLD_S
        burst.arrived(now, 0.1, hurried=True)
    assert burst.is_backlog == is_backlog
