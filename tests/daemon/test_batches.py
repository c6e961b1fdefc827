"""Doors share their batches, and must not share their faults."""

import asyncio
import time
from contextlib import ExitStack

import numpy as np
import pytest

from heartlatch.access.playback import track_recording
from heartlatch.daemon.config import Config
from heartlatch.daemon.tasks import Batch
from heartlatch.daemon.wiring import Wiring
from heartlatch.drivers.formats.text import encode_text
from heartlatch.ecg.filters import QrsFilter
from heartlatch.ecg.tracker import Tracker
from heartlatch.models.learned.gallery import LearnedGallery
from heartlatch.store import Store
from heartlatch.store.schema import traces
from rig.programs import ALICE, BOB, FRONT, STRANGER, Wire, outcomes

DOORS = {"a": ALICE, "b": BOB, "c": STRANGER}
BLOCK, POISON = 750, 77.0
STALL_S = 2.1  # after which samples that have waited are stale


def touch_all(state, prepare=lambda wiring: None, midway=lambda: None, poisoned=None):
    """Each door's outcomes when they are all touched in the same turns of the loop."""
    file = state.with_name("heartlatch.toml")
    file.write_text('state = "state"\n' + "".join(FRONT.replace("front", name) for name in DOORS))
    config, events = Config.load(file), []
    signals = {name: np.append(person.record(visit=1).samples, np.nan) for name, person in DOORS.items()}
    if poisoned:
        signals[poisoned][BLOCK] = POISON  # in the middle of every door's attempt

    async def run(store):
        wiring = Wiring(store, config)
        wiring.journal.listeners.add(lambda event, _: events.append(event.payload()))
        await wiring.apply(config)
        prepare(wiring)
        for start in range(0, len(signals["a"]), BLOCK):
            for name, samples in signals.items():
                wiring.sensors[name].receive(encode_text(samples[start : start + BLOCK]))
            if not start:
                midway()
            async with asyncio.timeout(10):
                while any(  # noqa: ASYNC110
                    one.sensor.arrived is not None or one.door.waiting for one in wiring.doors.values()
                ):
                    await asyncio.sleep(0)
        await wiring.journal.flush()
        await asyncio.sleep(0)  # for the doors to hear that their events are on record
        await wiring.close()

    with Store.open(state) as store, ExitStack() as ports:
        for name in DOORS:
            ports.enter_context(Wire(state.with_name(f"{name}.pty")))
        asyncio.run(run(store))
    return {name: outcomes(event for event in events if event["door"] == name) for name in DOORS}


def test_the_jobs_of_one_turn_are_done_together_and_so_are_those_that_they_lead_to():
    done, finished = [], asyncio.Event()

    def work(jobs):
        done.append(jobs)
        for job in filter(None, jobs):
            batch.add(job - 1)
        if not any(jobs):
            finished.set()

    async def turns():
        for job in (2, 0, 1):
            batch.add(job)
        await asyncio.wait_for(finished.wait(), 10)
        assert done == [[2, 0, 1], [1, 0], [0]]

    batch = Batch(work)
    asyncio.run(turns())


def test_doors_that_are_touched_together_each_get_their_own_answer(state):
    assert touch_all(state) == {"a": ["alice"], "b": ["bob"], "c": ["no_match"]}


def test_a_fault_in_one_tracker_harms_no_other_door(state, caplog):
    class Broken(Tracker):
        def push(self, block):
            raise ZeroDivisionError

    def prepare(wiring):
        wiring.sensors["a"].tracker = Broken(250)

    assert touch_all(state, prepare).items() >= {"b": ["bob"], "c": ["no_match"]}.items()
    assert caplog.text.count("unexpected failure") == caplog.text.count("sensor a: unexpected failure") == 1


def test_a_block_that_breaks_the_detector_s_batch_denies_only_its_own_door(state, monkeypatch):
    gather = QrsFilter.gather

    def fragile(qrs_filter, block):
        if np.any(block == POISON):
            raise ZeroDivisionError
        return gather(qrs_filter, block)

    monkeypatch.setattr(QrsFilter, "gather", fragile)
    heard = touch_all(state, poisoned="c")
    assert (heard["a"], heard["b"], heard["c"][0]) == (["alice"], ["bob"], "error")


def test_a_request_that_breaks_the_matcher_is_denied_and_harms_no_other_door(state, monkeypatch):
    poisoned, judge_each = (
        track_recording(ALICE.record(visit=1).samples, 250).frames[0].rr,
        LearnedGallery.judge_each,
    )

    def fragile(gallery, requests):
        if any(
            request.frames[0].rr == pytest.approx(poisoned, abs=1e-5)
            for request in requests
            if not request.final
        ):
            raise ZeroDivisionError
        return judge_each(gallery, requests)

    monkeypatch.setattr(LearnedGallery, "judge_each", fragile)
    assert touch_all(state) == {"a": ["error"], "b": ["bob"], "c": ["no_match"]}


def test_one_persons_damaged_traces_deny_nobody_else(state):
    with Store.open(state) as store, store.database.writing() as connection:
        alice = store.profiles.id_of(connection, "alice")
        connection.execute(traces.update().where(traces.c.person == alice).values(sealed=bytes(99)))
    assert touch_all(state) == {"a": ["store_error"], "b": ["bob"], "c": ["no_match"]}


def test_a_door_that_cannot_even_deny_holds_up_no_other(state):
    def prepare(wiring):
        wiring.doors["a"].door.handle = lambda *_: 1 / 0

    assert touch_all(state, prepare) == {"a": [], "b": ["bob"], "c": ["no_match"]}


def test_samples_that_wait_for_their_batch_through_a_stall_open_nothing(state, caplog):
    heard = touch_all(state, midway=lambda: time.sleep(STALL_S))
    assert "alice" not in heard["a"]
    assert "bob" not in heard["b"]
    assert caplog.text.count("samples that arrived late") == len(DOORS)
