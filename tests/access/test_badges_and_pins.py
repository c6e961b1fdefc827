"""Doors in either mode, PINs, lost badges and lockouts."""

import pytest

from heartlatch.access import messages
from heartlatch.access.lockout import MOST_FAILURES
from heartlatch.access.pins import hash_pin, new_pin, pin_matches
from heartlatch.access.rules import Policy, Rules
from heartlatch.errors import ConfigError
from heartlatch.models.matcher import MatchRequest
from tests.access.driven_door import ANN, TOUCH, DrivenDoor, at

PIN = "583920"
WITH_PIN = ANN.changed({"pin": PIN, "badges": ["1", "11"]})


def knowing(person, **more):
    badges = dict.fromkeys(person.numbers + person.lost_numbers, person)
    return {"people": {person.id: person}, "badges": badges, **more}


def pin_door(person=WITH_PIN, **rules):
    return DrivenDoor(Rules(**knowing(person, **rules)), pin=True)


def guess(front, text, badge="1"):
    return front.wait(1000).badge(badge).tell(messages.Pin(text))


def test_a_badge_and_its_pin_open_and_the_output_gets_the_badge_that_was_shown():
    front = guess(pin_door(), PIN, badge="11")
    assert (front.events, front.prompts[-2:]) == (["grant pin"], ["pin", "granted"])
    assert [unlock.badge for unlock in front.unlocks] == ["11"]
    assert front.wait(9).enter().events[-1] == "grant match"


def test_a_pin_opens_nothing_alone_or_late_or_at_a_door_that_takes_none():
    assert pin_door().tell(messages.Pin(PIN)).events == []
    assert guess(DrivenDoor(Rules(**knowing(WITH_PIN))), PIN).events == []
    late = pin_door().badge("1")
    late.tick += 21
    assert late.tell(messages.Pin(PIN)).events == ["deny timeout"]
    assert pin_door().badge("1").change(current=False).tell(messages.Pin(PIN)).events == ["deny store_error"]


@pytest.mark.parametrize(
    ("now", "events"),
    [
        (WITH_PIN.changed({"pin": None}), ["deny wrong_pin"]),
        (WITH_PIN.changed({"suspended": True}), ["deny suspended"]),
        (WITH_PIN.with_badge("1", "lost"), ["deny lost_badge", "alarm lost_badge"]),
    ],
)
def test_a_change_between_the_badge_and_the_pin_counts(now, events):
    assert pin_door().badge("1").change(**knowing(now)).tell(messages.Pin(PIN)).events == events


def test_an_erasure_between_the_badge_and_the_pin_counts():
    assert pin_door().badge("1").change(people={}).tell(messages.Pin(PIN)).events == ["deny wrong_pin"]


def test_a_keypad_s_number_is_a_pin_only_after_a_badge_and_gives_no_free_guess():
    def keyed(front, text):
        return front.wait(1).tell(messages.Badge(text, 0, touching=False, keypad=True))

    assert keyed(keyed(pin_door(), "1"), PIN).events == ["grant pin"]
    assert keyed(keyed(pin_door(), "1"), "11").events == ["deny interrupted"]
    assert keyed(keyed(pin_door(), "1").wait(2), "1").events == []
    clash = pin_door(WITH_PIN.with_badge(PIN, "held"))
    assert keyed(keyed(clash, "1"), PIN).events == ["grant pin"]
    with pytest.raises(ConfigError, match="number of their badge"):
        clash.rules.people[ANN.id].changed({"pin": PIN})
    swapped = pin_door()
    for _ in range(5):
        keyed(keyed(swapped.wait(3), "1"), "11")
    assert "alarm locked_out" in swapped.events
    assert keyed(pin_door(), PIN).events == ["deny unknown_badge"]
    assert pin_door().badge("1").wait(1).badge(PIN).events == ["deny interrupted", "deny unknown_badge"]


def test_an_operator_is_given_no_number_that_is_someone_s_badge_or_may_be_a_pin():
    front = pin_door()
    assert [front.door.is_new_badge(text, at(0), front.rules) for text in ("7", "1", "?")] == [
        True,
        False,
        False,
    ]
    assert not front.badge("1").door.is_new_badge("7", at(0), front.rules)


def test_someone_without_a_heartbeat_is_told_so_once_their_pin_has_ended():
    visitor = WITH_PIN.changed({"pin_until": at(1500).wall.replace(second=0, tzinfo=None)})
    front = pin_door(visitor, unenrolled={visitor.id})
    assert guess(guess(front, PIN), PIN).events == ["grant pin", "deny not_enrolled"]


def test_a_stolen_badge_gets_ten_tries_in_all_and_its_holder_s_other_badge_still_works():
    front = pin_door()
    for _ in range(MOST_FAILURES + 5):
        guess(front.wait(86400), "000001")
    assert front.events.count("deny wrong_pin") == MOST_FAILURES
    assert guess(front, PIN).events[-1] == "deny locked_out"
    assert (
        "until an operator"
        in [one.event.detail for one in front.did(messages.Record) if one.event.detail][-1]
    )
    assert guess(front, PIN, badge="11").events[-1] == "grant pin"
    assert front.change(**knowing(WITH_PIN.changed({"name": "anna"}))).door.latch.alarms == {"locked_out"}
    assert front.change(**knowing(WITH_PIN.with_badge("1", "returned"))).door.latch.alarms == set()
    assert guess(front.change(**knowing(WITH_PIN)), PIN).events[-1] == "deny locked_out"
    cleared = WITH_PIN.model_copy(update={"lockouts_cleared": 1})
    assert guess(front.change(**knowing(cleared)), PIN).events[-2:] == [
        "alarm_cleared locked_out",
        "grant pin",
    ]


def test_a_lost_badge_raises_an_alarm_each_time_until_it_is_acknowledged():
    front = pin_door(WITH_PIN.with_badge("001", "lost")).badge("1").wait(3).badge("1")
    assert front.tell(messages.Acknowledge()).events == [
        *["deny lost_badge", "alarm lost_badge"] * 2,
        "alarm_cleared lost_badge",
    ]


def test_an_either_door_opens_to_a_conclusive_touch_and_otherwise_asks_for_a_badge():
    front = DrivenDoor(mode="either", false_accept=0.02).touch(ANN).wait(9).touch(None)
    assert front.prompts[-1] == "badge"
    assert front.enter().events == ["grant match", "deny no_badge", "grant match"]
    assert {(bool(one.question.claim), one.question.false_accept) for one in front.did(MatchRequest)} == {
        (False, 0.001),
        (True, 0.02),
    }
    assert len(front.did(messages.Learn)) == 1


@pytest.mark.parametrize(
    ("rates", "alone", "loosest"),
    [({}, 1e-3, 0), ({"false_accept": 1e-5}, 1e-5, 1e-5), ({"false_accept_alone": 0.05}, 0.05, 0.05)],
)
def test_a_touch_alone_is_never_looser_than_was_stated(rates, alone, loosest):
    policy = Policy.parse({"sensor": "s", "allow": [], "mode": "either", **rates})
    assert (policy.rate_alone, policy.loosest_rate) == (alone, loosest)


def test_strangers_at_an_either_door_shut_only_the_way_without_a_badge():
    front = DrivenDoor(mode="either")
    for _ in range(5):
        front.touch(None)
    assert front.touch(ANN).events[-2:] == ["alarm locked_out", "deny locked_out"]
    assert front.wait(11).prompts[-1] == "badge"
    assert front.tell(messages.ClearLockout()).prompts[-1] == "touch"
    assert front.touch(ANN).events[-2:] == ["alarm_cleared locked_out", "grant match"]


def test_a_badge_in_the_middle_of_a_touch_gives_no_free_try_without_one():
    front = DrivenDoor(mode="either")
    front.slow = (MatchRequest,)
    for _ in range(5):
        for event in TOUCH[:5]:
            front.tell(event)
            while front.held:
                front.tell(messages.MatchResult(front.held.pop(), None))
        front.badge("1").wait(21)
    assert "alarm locked_out" in front.events


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"false_accept_alone": 0.001}, "only for"),
        ({"pin": True, "mode": "identify"}, "follows a badge"),
        ({"pin": True, "lockout": False}, "could be guessed"),
    ],
)
def test_a_door_whose_keys_disagree_is_refused(keys, message):
    with pytest.raises(ConfigError, match=message):
        Policy.parse({"sensor": "s", "allow": [], **keys})


@pytest.mark.parametrize("pin", ["123", "12a4", 583920, "0000", "3456", "210987"])
def test_a_short_or_obvious_pin_is_refused(pin):
    with pytest.raises(ConfigError, match="PIN"):
        hash_pin(pin)


def test_a_pin_is_salted_and_a_random_one_is_never_obvious(monkeypatch):
    draws = iter([111111, 4711])
    monkeypatch.setattr("secrets.randbelow", lambda _: next(draws))
    assert new_pin() == "004711"
    assert hash_pin(PIN) != (kept := hash_pin(PIN))
    assert (pin_matches(PIN, kept), pin_matches(f"0{PIN}", kept)) == (True, False)
    assert kept not in str(ANN.model_copy(update={"pin_hash": kept}).payload())
