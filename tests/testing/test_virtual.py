import asyncio
import socket
from datetime import timedelta

import numpy as np
import pytest

from heartlatch.errors import ConfigError, StoreError
from heartlatch.simulator import Recording, read
from heartlatch.testing import ExpectationError, VirtualSite
from rig.programs import ALICE, ROOT, STRANGER

CONFIG = ROOT / "examples/heartlatch.toml"


@pytest.fixture
def site(virtual_site):
    site = virtual_site(CONFIG, at="2027-03-01 09:00")
    site.enroll("alice", synthetic=0, badge=1001, groups=["staff", "security"])
    return site


@pytest.fixture
def front(site):
    return site.door("front")


def test_a_grant_has_its_prompts_and_a_pulse_at_each_output(site, front):
    step = front.touch("alice", badge=1001).expect(event_type="grant", person="alice", claim=None)
    assert front.prompts == ["badge", "touch", "hold_still", "granted", "badge"]
    assert {name: [one.seconds for one in own] for name, own in front.pulses.items()} == {
        "mqtt": [5],
        "gpio": [5],
    }
    assert timedelta(seconds=2) < front.pulses["gpio"][0].start - step.began < timedelta(seconds=6)
    assert site.events == front.events == [step.decision]
    assert step.decision["time"].startswith("2027-03-01T08:00:0")


def test_a_closing_door_cuts_a_relays_pulse_short(site, front):
    front.press_exit().expect(event_type="exit")
    front.open().expect_events()
    site.wait(1)
    front.close().expect_state(lock="locked", open=False)
    assert (front.pulses["gpio"][0].seconds, front.pulses["mqtt"][0].seconds) == (1.4, 5)


def test_no_socket_is_opened_and_no_file_is_written(tmp_path, monkeypatch):
    config = tmp_path / "heartlatch.toml"
    config.write_text(CONFIG.read_text().replace("/var/lib/heartlatch", "state"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(socket, "socket")
    with VirtualSite(config) as site:
        site.enroll("alice", synthetic=0, groups=["staff"])
        site.door("lab").touch("alice").expect(person="alice")
    assert list(tmp_path.iterdir()) == [config]


def test_it_works_inside_a_running_event_loop(front):
    async def enter():
        return front.touch("alice", badge=1001).decision

    assert asyncio.run(enter())["event_type"] == "grant"


def test_an_unplugged_sensor_ends_the_touch_and_hears_no_other(site, front):
    front.hold(ALICE.record(visit=1).excerpt(0, 12), badge=1001)
    site.wait(2.9)
    assert front.unplug().decision["reason"] == "poor_signal"
    front.touch("alice", badge=1001).expect(reason="timeout")
    front.plug_in()
    front.touch("alice", badge=1001).expect(event_type="grant")


def test_a_worn_sensor_needs_only_a_badge_and_a_badge_runs_out(site, front):
    front.hold("alice", seconds=60)
    site.wait(20).expect_events({"reason": "no_badge"})
    front.badge(1001).expect_state(prompt="hold_still")
    site.wait(10).expect_events({"event_type": "grant"})
    front.let_go().expect_events()
    front.badge(1001)
    site.wait(19).expect_events()
    site.wait(2).expect_events({"reason": "timeout", "claim": "alice"})


def test_two_doors_are_touched_at_once_and_each_step_has_its_own_decision(site, front):
    site.enroll("bob", synthetic=1, groups=["staff"])
    held = front.hold("alice", badge=1001)
    site.door("lab").touch("bob").expect_events({"person": "bob"})
    held.expect_events({"person": "alice"})
    assert len(site.events) == 2


def test_a_lockout_ends_by_itself(site, front):
    for _ in range(5):
        front.touch(STRANGER, badge=1001).expect(reason="no_match")
    front.badge(1001).expect(reason="locked_out")
    site.wait(4).expect_events()
    assert front.state["alarms"] == ["locked_out"]
    site.wait(20).expect_events({"event_type": "alarm_cleared"})
    front.touch("alice", badge=1001).expect(event_type="grant")


def test_changes_to_people_and_lockdowns_count_at_once(site, front):
    site.change("alice", suspended=True)
    front.badge(1001).expect(reason="suspended")
    site.change("alice", suspended=False, valid_until="2027-03-07")
    site.lockdown("lab").expect(event_type="alarm", reason="lockdown", door="lab")
    site.door("lab").touch("alice").expect(reason="lockdown")
    front.touch("alice", badge=1001).expect(event_type="grant")
    site.wait(weeks=1)
    front.badge(1001).expect(reason="expired")
    site.erase("alice")
    site.wait(3)
    front.badge(1001).expect(reason="unknown_badge")
    front.unlock().expect(event_type="unlock", actor="test")


@pytest.mark.parametrize("touches_between", [0, 40], ids=["unsaved", "saved"])
def test_a_replay_is_known_after_any_number_of_touches(site, front, touches_between):
    touch = ALICE.record(12, visit=1)
    front.touch(touch).expect(reason="no_badge")
    for _ in range(touches_between):
        front.touch("alice", badge=1001).expect(event_type="grant")
    site.door("lab").touch(touch.excerpt(3)).expect(reason="replay")


def test_a_door_learns_once_a_day_and_only_from_a_grant_after_a_badge(site, front):
    def learned():
        return sum(entry.adapted for entry in site.person("alice").entries)

    front.touch("alice", badge=1001, seconds=15)
    assert learned() == 0
    site.wait(days=1)
    site.door("lab").touch("alice", seconds=15).expect(event_type="grant")
    front.touch(STRANGER, badge=1001, seconds=15)
    assert learned() == 0
    for _ in range(2):
        front.touch("alice", badge=1001, seconds=15)
    assert learned() == 1


def test_a_panel_gets_only_a_badge_that_fits_its_format(tmp_path, virtual_site):
    panel = '{ type = "osdp", serial = "/dev/ttyUSB0", key_file = "absent.key" }'
    (tmp_path / "panel.toml").write_text(CONFIG.read_text() + f"outputs = [{panel}]\n")
    site = virtual_site(tmp_path / "panel.toml")
    site.enroll("alice", synthetic=0, badge=2**24, groups=["staff"])
    site.door("lab").touch("alice").expect_events({"event_type": "grant"}, {"reason": "osdp_failed"})
    site.change("alice", badge=2**24 - 1)
    site.door("lab").touch("alice").expect_events(
        {"event_type": "grant"}, {"reason": "credential_sent"}, {"event_type": "alarm_cleared"}
    )


def test_real_recordings_are_enrolled_and_played_at_the_sensors_rate(site, front, data):
    site.enroll("one", data / "ecg-id/Person_02/rec_1", badge=7, groups=["staff"])
    front.touch(data / "ecg-id/Person_02/rec_2", badge=7).expect(event_type="grant", person="one")
    front.touch(read(data / "ecg-id/Person_01/rec_2"), badge=7).expect(reason="no_match")


def test_a_failed_expectation_tells_what_happened_step_by_step(site, front):
    site.wait(days=5)
    with pytest.raises(ExpectationError) as failure:
        front.touch(4, badge=1001).expect(event_type="grant", person="alice")
    lines = str(failure.value).splitlines()
    assert lines[0] == (
        'Expected event_type="grant" person="alice", '
        'but got event_type="deny" reason="no_match" person=null claim="alice".'
    )
    assert lines[2:5] == [
        "Mon 2027-03-01 09:00:00 CET  enrol alice",
        "Mon 2027-03-01 09:00:00 CET  wait 5 days, 0:00:00",
        "Sat 2027-03-06 09:00:00 CET  front: badge 1001, touch by synthetic person 4",
    ]
    assert [line.split("s  front: ")[1][:17] for line in lines[5:9]] == [
        "prompt touch",
        "prompt hold_still",
        "event event_type=",
        "prompt denied",
    ]


@pytest.mark.parametrize(
    "check",
    [
        lambda step: step.expect(person=None),
        lambda step: step.expect(),
        lambda step: step.expect_events({"event_type": "deny"}),
        lambda step: step.expect_state(lock="unlocked"),
    ],
)
def test_no_expectation_passes_when_nothing_happened(front, check):
    with pytest.raises(ExpectationError):
        check(front.touch(Recording(np.zeros(2000), 250)))


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda site: site.door("back"), "has: front, lab"),
        (lambda site: site.door(), "Say which door"),
        (lambda site: site.door("lab").badge(1), "takes no badge"),
        (lambda site: site.door("lab").open(), "has no contact"),
        (lambda site: site.door("lab").press_exit(), "has no exit_button"),
        (lambda site: site.wait(1).expect(persn=None), "did you mean 'person'"),
        (lambda site: site.wait(1) and site.go_to("2027-02-01 09:00"), "cannot go back"),
        (lambda site: site.go_to("2027-03-28 02:30"), "skip"),
        (lambda site: site.go_to("2027-10-31 02:30"), "repeat"),
        (lambda site: site.go_to("Monday"), "not a time"),
        (lambda site: site.enroll("bob"), "either"),
        (lambda site: site.enroll("bob", synthetic=1, group="staff"), "did you mean 'groups'"),
        (lambda site: site.enroll("bob", synthetic=1, badge=1001), "belongs to alice"),
    ],
)
def test_a_mistake_in_a_test_is_named(site, action, cause):
    with pytest.raises((ConfigError, StoreError), match=cause):
        action(site)
