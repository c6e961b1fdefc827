import shutil
from collections import Counter

import pytest

from heartlatch.evaluation.datasets import ecg_id
from heartlatch.simulator import read
from rig.programs import cli, lines, outcomes, play

DOORS = """
sensors.pty = { serial = "ecg.pty", rate = 500 }
sensors.mqtt = { mqtt = "ecg/lab", rate = 500, trust_broker = true }
doors.pty = { sensor = "pty", mode = "identify", allow = ["everyone"], lockout = false, replay_guard = false }
doors.mqtt = { sensor = "mqtt", mode = "identify", allow = ["everyone"], lockout = false, replay_guard = false }
"""

pytestmark = pytest.mark.installed


def test_ecg_id_people_enter_through_a_pty_and_mqtt_and_strangers_do_not(
    data, tmp_path, broker, subscriber, start
):
    people = {name: records for name, records in ecg_id(data / "ecg-id").items() if len(records) > 1}
    people = dict(list(people.items())[::2])
    members = list(people)[:15]
    for name in members:
        (folder := tmp_path / "people" / name).mkdir(parents=True)
        for suffix in (".hea", ".dat"):
            shutil.copy(people[name][0].with_suffix(suffix), folder)
    enrolled = lines(cli("enroll", "--from", tmp_path / "people", "--state", tmp_path / "state", "--json"))
    assert sum("error" not in outcome for outcome in enrolled) >= 14
    probes = [records[1] for records in people.values()]
    checked = lines(cli("check", *probes, "--state", tmp_path / "state", "--json"))
    start(broker.toml + DOORS)

    play((broker, "ecg/lab"), *map(read, probes), rate=500, speed=0)
    play(tmp_path / "ecg.pty", *map(read, probes), rate=500, speed=0)

    expected = outcomes(line for line in checked if line["beats"])
    for door in ("pty", "mqtt"):
        events = subscriber.json(f"door/{door}/event", len(expected))
        grants = [event for event in events if event["event_type"] == "grant"]
        unlocks = subscriber.json(f"door/{door}/unlock", len(grants))
        assert [unlock["id"] for unlock in unlocks] == [grant["id"] for grant in grants]
        agreed = Counter(outcomes(events)) & Counter(expected)
        assert agreed.total() >= len(expected) - 2  # a port loses its first line, which may tip a close call
        assert set(outcomes(grants)) <= set(members)
        assert len(grants) >= 7
        print(door, len(people), "touches:", Counter(event["reason"] for event in events))  # noqa: T201
    wrong = [line for name, line in zip(people, checked, strict=True) if line["person"] not in {None, name}]
    assert not wrong
