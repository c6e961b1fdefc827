import csv
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from heartlatch.access.events import Event
from heartlatch.store import Store
from rig.programs import cli, lines

NOW = datetime.now(UTC)


@pytest.fixture
def trail(state):
    with Store.open(state) as store:
        formula, bob = (
            store.people.change("alice", {"name": "=1+1"}, "test").person,
            store.people.get("bob").person,
        )
        store.audit.record(
            [Event("grant", "match", NOW + timedelta(day), "front", person=formula) for day in (1, 2)]
        )
        store.audit.record(
            [Event("deny", "no_match", NOW + timedelta(3), "back", claim=bob, detail='a;@b,"c"')]
        )
    return state


def test_query_and_export(trail):
    def reasons(*options):
        return [
            event["reason"] for event in lines(cli("audit", "list", *options, "--state", trail, "--json"))
        ]

    assert reasons("--person", "bob") == ["enrol", "no_match"]
    assert reasons("--door", "front", "--since", (NOW + timedelta(1.5)).isoformat()) == ["match"]
    assert reasons("--type", "admin", "--limit", 2) == ["enrol", "change"]
    rows = list(csv.DictReader(cli("audit", "export", "--state", trail).stdout.splitlines()))
    assert (rows[-2]["person"], rows[-1]["detail"]) == ("'=1+1", 'a;\'@b,"c"')
    assert lines(cli("audit", "export", "--format", "json", "--state", trail))[-2]["person"] == "=1+1"
    assert lines(cli("audit", "verify", "--state", trail, "--json")) == [{"verified": 7}]


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE audit SET payload = replace(payload, 'deny', 'grant')",
        "UPDATE audit SET payload = 'x' WHERE number = 2",
        "UPDATE audit SET person_id = 'other' WHERE number = 7",
        "UPDATE people SET name = 'carol' WHERE name = 'bob'",
        "DELETE FROM audit WHERE number = 1",
        "DELETE FROM audit WHERE number = 4",
        "DELETE FROM audit WHERE number = 7",
        "DELETE FROM audit; DELETE FROM notes WHERE name LIKE 'chain%'",
        "DELETE FROM notes WHERE name = 'chains'",
        "INSERT INTO audit SELECT 'other', time, event_type, payload, number, door, person_id, mac FROM audit",
    ],
)
def test_verify_finds_any_tampering(trail, tampering):
    with closing(sqlite3.connect(trail / "store.db")) as connection:
        connection.executescript(tampering)
    done = cli("audit", "verify", "--state", trail)
    assert (done.returncode, "removed" in done.stderr) == (1, True)


def test_what_retention_leaves_still_verifies(trail):
    with Store.open(trail) as store:
        assert store.audit.prune(NOW + timedelta(1.5), "test") == 5
        assert [number for number, _ in store.audit.verify()] == [6, 7, 8]
