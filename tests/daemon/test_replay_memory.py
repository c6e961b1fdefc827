"""Every beat that a sensor hears is remembered, whatever became of its touch."""

# ruff: noqa: SLF001

import asyncio
from contextlib import aclosing

import numpy as np
import pytest

from heartlatch.access.events import Reason
from heartlatch.access.people import Person
from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.daemon.doors.enrolling import EnrolmentRequest
from heartlatch.ecg.quality import Flaw, Inspector
from heartlatch.ecg.tracker import Tracker
from heartlatch.errors import StoreError
from heartlatch.simulator import Recording
from rig.programs import ALICE, BADGE_LAB, BOB, STRANGER, enrolment_of, outcomes, play
from tests.daemon.building import TOUCH, in_a_building, running


def test_the_seconds_before_a_badge_cannot_be_replayed(state, start, broker, subscriber):
    def badge(prompt):
        subscriber.publish("heartlatch/door/lab/badge", "1001")
        subscriber.sees("door/lab/state", prompt=prompt)

    daemon, touch = start(broker.toml + BADGE_LAB), ALICE.record(25, visit=1)
    play((broker, "ecg/lab"), touch.excerpt(0, 10), release=False)
    subscriber.sees("sensor/lab/state", contact=True)
    badge("hold_still")
    play((broker, "ecg/lab"), touch.excerpt(10))
    assert outcomes(daemon.events(1)) == ["alice"]
    daemon.stop()
    daemon = start(broker.toml + BADGE_LAB)
    subscriber.sees("door/lab/state", prompt="badge")
    badge("touch")
    play((broker, "ecg/lab"), touch.excerpt(0, 10))
    assert outcomes(daemon.events(1)) == ["replay"]


async def without_a_badge(building):
    await building.hold(TOUCH)
    assert outcomes(building.events) == ["no_badge"]


async def with_the_wrong_badge(building):
    assert await building.enter(TOUCH, "1002") == "no_match"


async def in_a_lockdown(building):
    building.store.lock_down("a", "test", on=True)
    await building.refresh()
    await building.hold(TOUCH)
    assert outcomes(building.events) == ["lockdown", "lockdown"]  # the alarm and the deny


async def in_a_lockout(building):
    await building.configure(mode="identify")
    for visit in range(5):
        await building.hold(STRANGER.record(8, visit=visit))
    await building.hold(TOUCH)
    assert outcomes(building.events)[-1] == "locked_out"


async def in_an_overloaded_door(building):
    await building.badge()
    building.send(TOUCH)
    building.wiring.doors["a"].abort(Reason.OVERLOAD)
    await building.wiring.journal.flush()
    assert outcomes(building.events) == ["overload"]


async def in_a_stall(building):
    sensor, push = building.wiring.sensors["a"], Tracker.push

    def slow_push(samples):
        sensor._heard -= 10
        return push(sensor.tracker, samples)

    sensor.tracker.push = slow_push
    await building.hold(TOUCH)
    assert sensor.dropped


async def through_a_reload(building):
    await building.hold(TOUCH.excerpt(0, 5), release=False)
    await building.configure(", unlock_seconds = 9")
    await building.hold(TOUCH.excerpt(5))
    assert outcomes(building.events) == ["stopping"]


async def at_a_test_door(building):
    await building.configure(", replay_guard = false")
    assert await building.enter(TOUCH) == "alice"


async def in_a_trial(building):
    alice = building.store.people.get("alice").person
    async with aclosing(
        building.wiring.enrolment.try_touch(building.wiring.sensors["a"], alice, None)
    ) as steps:
        await anext(steps)
        building.send(TOUCH)
        assert [step async for step in steps][-1]["recognised"]


async def in_an_enrolment_that_is_given_up(building, name="alice", touch=TOUCH):
    appointment = EnrolmentRequest(person=Person(name=name))
    async with aclosing(
        building.wiring.enrolment.enrol(building.wiring.sensors["a"], appointment, "test")
    ) as steps:
        await anext(steps)
        building.send(touch)


async def before_an_enrolment_takes_the_sensor(building):
    await building.hold(TOUCH, release=False)
    await in_an_enrolment_that_is_given_up(building, "carol", Recording(np.zeros(1), 250))
    await building.wiring.journal.flush()
    assert outcomes(building.events) == ["enrolling"]


async def with_a_badge_as_an_enrolment_starts_and_another_while_it_runs(building):
    await building.badge()
    request = EnrolmentRequest(person=Person(name="carol"))
    async with aclosing(
        building.wiring.enrolment.enrol(building.wiring.sensors["a"], request, "test")
    ) as steps:
        await anext(steps)
        await building.badge("1002")
        building.send(TOUCH)
    await building.wiring.journal.flush()
    assert [(event["reason"], event["claim"]) for event in building.events] == [
        ("enrolling", "alice"),
        ("enrolling", "bob"),
    ]


async def with_a_flaw_in_every_beat(building):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Inspector, "inspect", lambda *_: Flaw.NOISE)
        assert await building.enter(TOUCH) == "poor_signal"


@pytest.mark.parametrize("saved", [False, True], ids=["at once", "saved"])
@pytest.mark.parametrize(
    "first_heard",
    [
        without_a_badge,
        with_the_wrong_badge,
        in_a_lockdown,
        in_a_lockout,
        in_an_overloaded_door,
        in_a_stall,
        through_a_reload,
        at_a_test_door,
        in_a_trial,
        in_an_enrolment_that_is_given_up,
        before_an_enrolment_takes_the_sensor,
        with_a_badge_as_an_enrolment_starts_and_another_while_it_runs,
        with_a_flaw_in_every_beat,
    ],
)
@in_a_building
async def test_a_touch_is_remembered_however_it_was_heard(building, first_heard, saved):
    enrolled, bobs = building.remembered(), building.remembered("1002")
    await first_heard(building)
    if saved:
        await building.save()
        assert building.remembered() - enrolled == len(track_recording(TOUCH.samples, 250).heard)
        assert building.remembered("1002") == bobs
    assert await building.enter(TOUCH.excerpt(0, 6), door="b") == "replay"
    assert await building.enter(TOUCH.excerpt(6.1), door="b") == "replay"
    assert await building.enter(ALICE.record(8, visit=2), door="b") == "alice"


def test_a_touch_that_is_going_on_when_the_daemon_stops_is_remembered(state):
    async def twice():
        async with running(state) as building:
            await building.hold(TOUCH, release=False)
        async with running(state) as building:
            return await building.enter(TOUCH)

    assert asyncio.run(twice()) == "replay"


@in_a_building
async def test_a_touch_that_is_saved_between_a_badge_and_its_replay_is_known(building):
    await building.badge(door="b")
    await building.hold(TOUCH)
    await building.save()
    await building.hold(TOUCH, "b")
    assert outcomes(building.events) == ["no_badge", "replay"]


@in_a_building
async def test_a_touch_is_no_replay_of_itself_when_its_door_is_slower_than_the_saving(building):
    await building.badge()
    matcher, held = building.wiring.services.matcher, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matcher._batch, "add", held.append)
        building.send(ALICE.record(40, visit=1))
        await building.save()
    matcher._batch.add(*held)
    await building.until(lambda: not building.wiring.doors["a"].door.waiting)
    await building.wiring.journal.flush()
    assert outcomes(building.events) == ["alice"]


@in_a_building
async def test_a_worn_sensor_is_remembered_to_its_end_and_pushes_out_no_touch(building, monkeypatch):
    monkeypatch.setattr("heartlatch.store.traces._ROW_FRAMES", 10)
    monkeypatch.setattr("heartlatch.store.traces._KEPT_ROWS", 5)  # of one segment each
    worn, enrolled = ALICE.record(480, visit=3), building.remembered()
    await building.hold(TOUCH)
    await building.badge()
    for start in range(0, 480, 60):
        await building.hold(worn.excerpt(start, 60), release=start == 420)
        await building.save()
    assert outcomes(building.events) == ["no_badge", "alice"]
    assert building.remembered() - enrolled <= 2 * 6 * 30 < len(track_recording(worn.samples, 250).heard)
    for replay in TOUCH, worn.excerpt(50, 8), worn.excerpt(400, 8), worn.excerpt(473):
        assert await building.enter(replay) == "replay"


@in_a_building
async def test_only_the_fresh_remainder_of_a_replay_is_added(building):
    whole, enrolled = ALICE.record(40, visit=1), building.remembered()
    assert await building.enter(whole.excerpt(0, 12)) == "alice"
    for _ in range(3):
        await building.save()
        assert await building.enter(whole) == "replay"
    await building.save()
    assert building.remembered() - enrolled == len(track_recording(whole.samples, 250).heard)
    assert await building.enter(whole.excerpt(20)) == "replay"


@pytest.mark.parametrize("saved", [False, True], ids=["at once", "saved"])
@in_a_building
async def test_what_a_newcomer_gave_before_they_were_enrolled_is_remembered(building, saved):
    touch = STRANGER.record(12, visit=1)
    await in_an_enrolment_that_is_given_up(building, "carol", touch)
    await building.save()
    await building.enrol("carol", "1003", STRANGER)
    if saved:
        enrolled = building.remembered("1003")
        await building.save()
        assert building.remembered("1003") > enrolled
    assert await building.enter(touch, "1003") == "replay"


@in_a_building
async def test_a_few_usable_beats_among_flawed_ones_are_a_replay(building, monkeypatch):
    touch = ALICE.record(15, visit=1)
    usable = [frame.rr for frame in track_recording(touch.samples, 250).frames[2::5]]

    def inspect(_inspector, _samples, frame, _height):
        return None if np.isclose(frame.rr, usable, rtol=0, atol=5e-5).any() else Flaw.NOISE

    monkeypatch.setattr(Inspector, "inspect", inspect)
    assert await building.enter(touch) == "alice"
    await building.save()
    assert await building.enter(touch) == "replay"


@in_a_building
async def test_a_file_is_enrolled_with_its_flawed_beats(building):
    clean = STRANGER.record(60, visit=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Inspector, "inspect", lambda *_: Flaw.NOISE)
        flawed = track_recording(clean.excerpt(0, 15).samples, 250)
    enrolment = enrol_on([track_recording(clean.excerpt(20).samples, 250)], "file")
    building.store.people.enrol(Person(name="carol", badge="1003"), enrolment, "test", flawed=flawed.flawed)
    await building.refresh()
    assert await building.enter(clean.excerpt(0, 15), "1003") == "replay"


@in_a_building
async def test_saved_and_unsaved_beats_go_with_their_person(building):
    bobs, later = building.remembered("1002"), ALICE.record(12, visit=2)
    await building.hold(TOUCH)
    await building.save()
    assert await building.enter(later) == "alice"
    building.store.people.erase("alice", "test")
    await building.refresh()
    await building.save()
    await building.enrol("newcomer", "1001", ALICE)
    await building.save()
    assert building.remembered() == len(enrolment_of(ALICE).frames)
    assert building.remembered("1002") == bobs


@in_a_building
async def test_a_touch_outlasts_a_store_that_cannot_be_written(building):
    def full_disk(_touches):
        raise StoreError("The disk is full.")

    enrolled = building.remembered("1002")
    await building.hold(BOB.record(12, visit=1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(building.store.traces, "add_touches", full_disk)
        with pytest.raises(StoreError):
            await building.save()
    await building.save()
    assert building.remembered("1002") > enrolled
