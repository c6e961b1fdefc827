import resource
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from heartlatch.simulator import Faults, Recording
from heartlatch.store import Store
from heartlatch.store.notes import CLOCK
from heartlatch.testing.programs import free_port
from rig.programs import ALICE, BADGE_LAB, BOB, LAB, STRANGER, Subscriber, cli, lines, outcomes, play, until

BADGE = "heartlatch/door/lab/badge"
SWITCHES = """
doors.lab.contact = { type = "mqtt", topic = "lab/contact" }
doors.lab.exit_button = { type = "mqtt", topic = "lab/exit", trust_broker = true }
"""

pytestmark = pytest.mark.usefixtures("state")


@pytest.fixture
def badge(subscriber):
    def shown(number, prompt="touch"):
        subscriber.publish(BADGE, number)
        subscriber.sees("door/lab/state", prompt=prompt)

    return shown


def test_badge_then_heartbeat(start, broker, subscriber, badge):
    subscriber.publish(BADGE, "1001", retain=True)
    daemon = start(broker.toml + BADGE_LAB)
    subscriber.sees("door/lab/state", prompt="badge", lock="locked")
    play((broker, "ecg/lab"), ALICE.record(visit=1))
    daemon.events(1)
    badge("1002")
    play((broker, "ecg/lab"), ALICE.record(visit=2))
    daemon.events(2)
    badge("1001")
    subscriber.publish(BADGE, "1001")
    play((broker, "ecg/lab"), ALICE.record(visit=3), ALICE.record(visit=4))
    daemon.events(4)
    subscriber.publish(BADGE, b"\xff" * 9999)
    events = daemon.events(5)
    assert outcomes(events) == ["no_badge", "no_match", "alice", "no_badge", "unknown_badge"]
    assert (events[1]["person"], events[1]["claim"]) == (None, "bob")
    assert len(subscriber.on("unlock", 1)) == 1
    assert {"hold_still", "granted", "denied"} <= {
        state["prompt"] for state in subscriber.json("door/lab/state")
    }


def test_only_a_confident_grant_after_a_badge_is_learned_from(start, broker, badge, state):
    def adapted():
        with Store.open(state) as store:
            return {
                name: sum(one.adapted for one in store.people.get(name).entries) for name in ("alice", "bob")
            }

    with closing(sqlite3.connect(state / "store.db")) as connection, connection:
        connection.execute("UPDATE enrolments SET created = '2026-06-01T00:00:00.000Z'")
    daemon = start(broker.toml + BADGE_LAB + LAB.replace("lab", "hall"))
    play((broker, "ecg/hall"), BOB.record(visit=1))
    for visit, (number, person) in enumerate([("1002", STRANGER), ("1001", ALICE)], 2):
        badge(number)
        play((broker, "ecg/lab"), person.record(visit=visit))
        daemon.events(visit)
    until(lambda: adapted()["alice"], 60)
    assert outcomes(daemon.events(3)) == ["bob", "no_match", "alice"]
    assert adapted() == {"alice": 1, "bob": 0}


def test_a_replay_is_denied_at_any_door_and_after_a_restart(start, broker):
    daemon, touch = start(broker.toml + LAB), ALICE.record(40, visit=1)
    altered = Recording(900 - 40 * touch.samples, 250).excerpt(17.3)
    play((broker, "ecg/lab"), ALICE.record(40), touch, altered)
    assert outcomes(daemon.events(3)) == ["replay", "alice", "replay"]
    assert "replay_guard = false" in daemon.log
    daemon.stop()
    daemon = start(broker.toml + LAB.replace("doors.lab", "doors.other"))
    play((broker, "ecg/lab"), touch, ALICE.record(visit=2), faults=Faults(noise=0.02))
    assert outcomes(daemon.events(2)) == ["replay", "alice"]
    daemon.stop()
    daemon = start(broker.toml + LAB + "doors.lab.replay_guard = false")
    play((broker, "ecg/lab"), touch)
    assert outcomes(daemon.events(1)) == ["alice"]


def test_a_lockout_survives_a_kill(start, broker):
    daemon = start(broker.toml + LAB)
    play((broker, "ecg/lab"), *(STRANGER.record(visit=visit) for visit in range(5)), speed=0)
    assert outcomes(daemon.events(6)) == ["no_match"] * 5 + ["locked_out"]
    daemon.kill()
    daemon = start(broker.toml + LAB)
    play((broker, "ecg/lab"), ALICE.record(visit=1))
    assert [event["event_type"] for event in daemon.events(2)] == ["alarm", "deny"]
    assert lines(cli("doors", "clear-lockout", "lab", "--json", "--state", daemon.state))[0]["alarms"] == []
    play((broker, "ecg/lab"), ALICE.record(visit=2))
    assert outcomes(daemon.events(4)) == ["locked_out"] * 3 + ["alice"]


def test_switches_alarms_and_duplicates(start, broker, subscriber):
    subscriber.publish("lab/exit", "ON", retain=True)
    subscriber.publish("lab/contact", "closed", retain=True)
    daemon = start(broker.toml + LAB + SWITCHES + "doors.lab.held_open_seconds = 1")
    subscriber.sees("door/lab/state", open=False, lock="locked")
    daemon.configure(daemon.toml + "\ndoors.lab.unlock_seconds = 9")
    daemon.signal(signal.SIGHUP)
    daemon.says("reloaded")
    subscriber.publish("lab/exit", "ON")  # stuck since before the start
    subscriber.publish("lab/contact", "open")
    subscriber.sees("door/lab/state", alarms=["forced", "held_open"])
    subscriber.publish("lab/contact", "closed")
    subscriber.publish("lab/exit", "OFF")
    subscriber.publish("lab/exit", "ON")
    subscriber.sees("door/lab/state", lock="unlocked", alarms=[])
    subscriber.publish("lab/contact", "open")
    subscriber.publish("lab/contact", "junk")
    subscriber.sees("door/lab/state", open=True)
    subscriber.publish("lab/contact", "closed")
    subscriber.sees("door/lab/state", lock="locked")
    assert sorted(outcomes(daemon.events(5))) == ["button", "forced", "forced", "held_open", "held_open"]
    assert len(subscriber.on("unlock")) == 1


def test_an_erasure_that_waits_for_a_reader_holds_up_no_door(start, broker, subscriber, state):
    daemon = start(broker.toml + LAB)
    with closing(sqlite3.connect(state / "store.db")) as reader, ThreadPoolExecutor() as pool:
        reader.executescript("BEGIN; SELECT * FROM audit")
        erasing = pool.submit(cli, "people", "erase", "bob", "--state", state)
        until(lambda: len(lines(cli("people", "--json", "--state", state))) == 1)
        play((broker, "ecg/lab"), ALICE.record(visit=1))
        subscriber.on("unlock", 1)
        assert not erasing.done()
        reader.rollback()
        assert (erasing.result().returncode, outcomes(daemon.events())) == (0, ["alice"])


def test_lockdown_outlasts_a_restart_but_not_an_operator(start, broker, subscriber, state):
    start(broker.toml + LAB).kill()
    assert "no store in" in cli("doors", "lockdown", "--state", state / "typo").stderr
    assert "every door" in cli("doors", "lockdown", "--state", state).stdout
    daemon = start(broker.toml + LAB)
    play((broker, "ecg/lab"), ALICE.record(visit=1))
    assert outcomes(daemon.events(2)) == ["lockdown", "lockdown"]
    assert not subscriber.on("unlock")
    assert cli("doors", "unlock", "lab", "--state", state).returncode == 0
    assert lines(cli("doors", "--state", state, "--json"))[0]["lock"] == "unlocked"
    assert "There is no door 'lap'" in cli("doors", "lockdown", "lap", "--state", state).stderr
    cli("doors", "lockdown", "--end", "--state", state)
    subscriber.sees("door/lab/state", lockdown=False)
    play((broker, "ecg/lab"), ALICE.record(visit=2))
    assert outcomes(daemon.events(5))[-1] == "alice"


@pytest.mark.parametrize("error", [10**7, -(10**7)])
def test_a_clock_that_boots_wrong_denies_on_schedules_until_it_is_vouched_for(start, broker, state, error):
    with Store.open(state) as store:
        store.notes.put(CLOCK, time.time() + error)
    always = 'schedules.always = ["mon-sun 00:00-24:00"]'
    daemon = start(
        broker.toml + always + LAB.replace('"everyone"', '"bob", { who = "staff", schedule = "always" }')
    )
    play((broker, "ecg/lab"), ALICE.record(visit=1), BOB.record(visit=1))
    daemon.events(2)
    cli("doors", "trust-clock", "--state", state)
    play((broker, "ecg/lab"), ALICE.record(visit=2))
    assert outcomes(daemon.events(3)) == ["clock", "bob", "alice"]


def test_a_full_disk_denies_and_raises_an_alarm_and_loses_no_event(start, broker, subscriber, state):
    daemon, unlimited = start(broker.toml + LAB), resource.RLIM_INFINITY
    subscriber.sees("door/lab/state", prompt="touch")
    resource.prlimit(
        daemon.process.pid, resource.RLIMIT_FSIZE, ((state / "store.db-wal").stat().st_size, unlimited)
    )
    play((broker, "ecg/lab"), ALICE.record(visit=1))
    events = subscriber.json("door/lab/event", 2)
    assert [(event["event_type"], event["reason"]) for event in events] == [
        ("deny", "audit_failed"),
        ("alarm", "audit_failed"),
    ]
    assert cli("doors", "unlock", "lab", "--state", state).returncode == 2
    assert not subscriber.on("unlock")
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    play((broker, "ecg/lab"), ALICE.record(visit=2))
    subscriber.sees("door/lab/state", alarms=[], lock="unlocked")
    recorded = lines(cli("audit", "--door", "lab", "--state", state, "--json"))
    assert recorded[:2] == events


def test_events_missed_across_a_kill_follow_in_order_and_unlocks_never_do(start, broker, state, stack):
    toml = broker.toml + LAB
    with Subscriber(broker, session="lock"):  # the broker now keeps what it can for this client
        daemon = start(toml)
    cli("doors", "unlock", "lab", "--state", state)
    daemon.stop()
    daemon = start(toml.replace(str(broker.port), str(free_port())))
    for _ in range(2):
        assert "Network lock failed" in cli("doors", "unlock", "lab", "--state", state).stderr
    daemon.events(4)
    daemon.kill()
    start(toml)
    recorded = lines(cli("audit", "--door", "lab", "--state", state, "--json"))
    returned = stack.enter_context(Subscriber(broker, session="lock"))
    assert outcomes(recorded) == ["operator", *["operator", "mqtt_failed"] * 2]
    assert returned.json("lab/event", 5) == recorded
    assert not returned.on("unlock")


def test_home_assistant_discovers_each_door_and_forgets_a_removed_one(start, broker, subscriber, stack):
    daemon = start(broker.toml + "home_assistant = {}" + LAB + SWITCHES)
    assistant = stack.enter_context(Subscriber(broker, "homeassistant/#"))
    entities = assistant.json("config", 7)
    assert {entity["device"]["name"] for entity in entities} == {"Door lab"}
    assert len({entity["unique_id"] for entity in entities}) == 7
    assert not any("command_topic" in entity for entity in entities)
    for entity in entities:
        assert entity["state_topic"].endswith("event") or subscriber.on(entity["state_topic"], 1)
    daemon.configure(broker.toml + LAB)
    daemon.signal(signal.SIGHUP)
    assert assistant.json("config", 14)[7:] == [None] * 7
