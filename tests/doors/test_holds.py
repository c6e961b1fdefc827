import pytest

from heartlatch.errors import HeartlatchError

OFFICE = 'schedules.office = ["mon-fri 08:00-18:00"]'
FIRST_IN = 'hold_open = { schedule = "office", who = "staff" }'


def lock(site):
    return site.door("a").state["lock"]


def test_a_scheduled_hold_starts_with_the_first_of_the_staff_and_ends_with_the_hours(site_with):
    site = site_with(FIRST_IN, 'schedules.office = ["mon-fri 08:00-09:30"]')
    door = site.door("a")
    door.touch("bob", badge="1002").expect(event_type="grant")
    site.wait(10).expect_events()
    assert lock(site) == "locked"
    door.touch("alice", badge="1001").expect_events({"reason": "match"}, {"event_type": "hold"})
    assert door.state["held_until"] == "2027-03-01T08:30:00.000Z"
    site.go_to("2027-03-02 08:30").expect_events({"event_type": "hold_ended", "reason": "expired"})
    assert lock(site) == "locked"


def test_a_lockdown_ends_a_hold_for_good_and_refuses_a_new_one(site_with):
    site = site_with(FIRST_IN, OFFICE)
    site.hold_open("a", "2027-03-01 12:00").expect_state(lock="unlocked", prompt="open")
    site.lockdown()
    with pytest.raises(HeartlatchError, match="in lockdown"):
        site.hold_open("a", "2027-03-01 12:00")
    site.lockdown(on=False)
    site.wait(60)
    assert lock(site) == "locked"
    site.door("a").touch("alice", badge="1001").expect_state(prompt="open")


def test_a_scheduled_hold_that_an_operator_ends_stays_ended_for_that_day(site_with):
    site = site_with(FIRST_IN, OFFICE)
    site.door("a").touch("alice", badge="1001")
    site.hold_open("a", None).expect(event_type="hold_ended", reason="operator")
    site.door("a").touch("alice", badge="1001").expect_events({"event_type": "grant"})
    site.go_to("2027-03-02 08:00")
    site.door("a").touch("alice", badge="1001").expect_state(prompt="open")


@pytest.mark.parametrize("until", ["2027-03-01 08:59", "2027-03-08 09:01"])
def test_a_hold_ends_within_a_week(site_with, until):
    with pytest.raises(HeartlatchError, match="within 7 days"):
        site_with().hold_open("a", until)


@pytest.mark.parametrize("then_released", [False, True])
def test_an_operator_s_own_hold_overrules_the_hours_for_that_day(site_with, then_released):
    site = site_with(FIRST_IN, OFFICE)
    site.door("a").touch("alice", badge="1001")
    site.hold_open("a", "2027-03-01 09:10")
    if then_released:
        site.hold_open("a", None)
    site.go_to("2027-03-01 09:11")
    site.door("a").touch("alice", badge="1001").expect_events({"event_type": "grant"})


def test_an_arrival_during_an_operator_s_shorter_hold_still_starts_the_hours(site_with):
    site = site_with(FIRST_IN, OFFICE)
    site.hold_open("a", "2027-03-01 09:10")
    site.door("a").touch("alice", badge="1001").expect_state(held_until="2027-03-01T17:00:00.000Z")
