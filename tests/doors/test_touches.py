import pytest

from heartlatch.access.playback import track_recording
from heartlatch.models.matcher import Question
from heartlatch.simulator import SyntheticPerson
from rig.programs import ALICE, outcomes

TOUCH = ALICE.record(12, visit=1)


def test_a_worn_sensor_needs_only_a_new_badge_and_a_badge_runs_out(site_with):
    site = site_with()
    door = site.door("a")
    door.hold("alice", seconds=60)
    site.wait(20)
    door.badge("1001")
    site.wait(40)
    door.badge("1002")
    site.wait(21)
    assert outcomes(door.events) == ["no_badge", "alice", "timeout"]


@pytest.mark.parametrize("door", "ab")
def test_a_touch_that_is_still_going_on_cannot_be_replayed(site_with, door):
    site, touch = site_with(), ALICE.record(60, visit=1)
    site.door("a").hold(touch)
    site.wait(20)
    site.door(door).touch(touch.excerpt(2, 8), badge="1001").expect(reason="replay")


@pytest.mark.parametrize("badge", [None, "1001"])
def test_one_heart_under_two_names_has_one_memory(site_with, badge):
    site = site_with()
    site.enroll("alias", synthetic=0, badge="1003")
    site.door("a").touch(TOUCH, badge=badge)
    site.wait(minutes=1)
    site.save_touches(all_of_them=True)
    for number in ("1001", "1003"):
        site.door("a").touch(TOUCH, badge=number).expect(reason="replay")


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_in_a_crowd_a_denied_touch_opens_for_no_badge(site_with, rate):
    site = site_with(f"false_accept = {rate}, lockout = false")
    for seed in range(10, 30):
        site.enroll(f"p{seed}", synthetic=seed, badge=seed)
    door, snapshot, opened = site.door("a"), site.roster.snapshot, []
    for seed in range(24, 36):  # half of them are strangers
        touch = SyntheticPerson(seed).record(10, visit=1)
        door.touch(touch).expect(reason="no_badge")
        site.wait(minutes=1)
        site.save_touches(all_of_them=True)
        sitting = track_recording(touch.samples, touch.rate)
        opened += [
            door.touch(touch, badge=badge).decision["reason"]
            for badge, holder in snapshot.badges.items()
            if sitting.decision(snapshot.gallery, Question(holder.id, rate)).verdict.person
        ]
    assert len(opened) >= 6
    assert set(opened) == {"replay"}


def test_one_failing_badge_keeps_nobody_else_out_and_is_blocked_at_every_door(site_with):
    site = site_with()
    for _ in range(10):
        site.wait(hours=1)
        site.door("a").touch(4, badge="1001").expect(reason="no_match")
    site.door("a").touch("bob", badge="1002").expect(event_type="grant").expect_state(alarms=["locked_out"])
    site.wait(weeks=9)
    site.door("b").badge("1001").expect(reason="locked_out")
    site.clear_lockout("alice").expect(event_type="alarm_cleared")
    site.wait(3)
    site.door("b").touch("alice", badge="1001").expect(event_type="grant")


def test_an_either_door_takes_a_badge_where_a_touch_alone_is_not_conclusive(site_with):
    site = site_with('mode = "either"')
    door = site.door("a")
    door.touch("bob").expect(event_type="grant", person="bob")
    site.enroll("twin", synthetic=0)
    site.wait(days=1)
    door.touch("alice").expect(event_type="deny", reason="no_badge").expect_state(prompt="badge")
    door.touch("alice", badge="1001").expect(event_type="grant", person="alice")
    door.touch(4, badge="1001").expect(reason="no_match")
    assert [entry.adapted for entry in site.person("alice").entries] == [False, True]
