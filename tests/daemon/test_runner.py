"""What a door's runner does when something around it fails, or when it is stopped."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from heartlatch.access.messages import Relock
from heartlatch.access.playback import track_recording
from heartlatch.errors import StoreError
from rig.programs import ALICE, BOB, outcomes
from tests.daemon.building import TOUCH, in_a_building


@in_a_building
async def test_an_unexpected_failure_of_the_audit_trail_keeps_the_door_locked_and_hangs_nothing(building):
    door = building.wiring.doors["a"]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(StoreError, match="stayed locked"):  # noqa: PT012
        patch.setattr(building.store.audit, "record", lambda *_: 1 / 0)
        await door.unlock("olga", time.monotonic())
    assert (await door.unlock("olga", time.monotonic())).reason == "operator"


@in_a_building
async def test_a_failure_inside_a_locked_door_locks_its_outputs_again(building, monkeypatch):
    door, carried_out = building.wiring.doors["a"], []
    monkeypatch.setattr(door.door, "state", lambda *_: 1 / 0)
    monkeypatch.setattr(door, "_carry_out", carried_out.append)
    door.contact(is_open=False)
    assert Relock() in carried_out


@in_a_building
async def test_a_failed_action_loses_no_event(building, monkeypatch):
    monkeypatch.setattr(building.wiring.services.denials, "keep", lambda *_: 1 / 0)
    assert await building.enter(TOUCH, "1002") == "no_match"


@in_a_building
async def test_a_door_that_a_reload_has_replaced_takes_no_more_input(building):
    old = building.wiring.doors["a"]
    await building.configure(", unlock_seconds = 9")
    old.badge("9")
    old.exit_button(pressed=True)
    assert (await building.enter(TOUCH), outcomes(building.events)) == ("alice", ["alice"])


@in_a_building
async def test_every_door_locks_at_once_though_the_first_waits_for_the_disk(building):
    await building.badge(door="a")
    await (other := building.wiring.doors["b"]).unlock("olga", time.monotonic())
    with closing(sqlite3.connect(building.store.state / "store.db")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        closed = asyncio.create_task(building.wiring.close())
        await asyncio.sleep(0)
        assert (other.door.latch.unlocked, closed.done()) == (False, False)
    await closed


@in_a_building
async def test_a_door_that_stops_withdraws_an_unlock_that_is_on_its_way_and_locks(building, monkeypatch):
    door, steps = building.wiring.doors["a"], []

    class SlowOutput:
        async def unlock(self, _command):
            steps.append("unlocking")
            try:
                await asyncio.Future()
            finally:
                steps.append("withdrawn")

        async def lock(self):
            steps.append("locked")

    monkeypatch.setattr(door, "_outputs", {"webhook": SlowOutput()})
    door.exit_button(pressed=True)
    await building.wiring.journal.flush()
    await building.until(lambda: steps)
    door.stop()
    await door.close()
    assert steps == ["unlocking", "withdrawn", "locked"]


@in_a_building
async def test_a_person_is_learned_from_once_a_day(building):
    def adapted(badge):
        return sum(entry.adapted for entry in building.store.people.get(building.key(badge)).entries)

    with closing(sqlite3.connect(building.store.state / "store.db")) as connection, connection:
        connection.execute("UPDATE enrolments SET created = '2026-06-01T00:00:00.000Z'")
    learner = building.wiring.services.learner
    for visit, (badge, heart) in enumerate([("1001", ALICE), ("1001", ALICE), ("1002", BOB)], 2):
        learner.offer(
            building.key(badge), track_recording(heart.record(visit=visit).samples, 250).frames, "a"
        )
    learning = asyncio.create_task(learner.run())
    await building.until(lambda: adapted("1002"), 90)  # whose touch is the last in line
    learning.cancel()
    assert adapted("1001") == 1
