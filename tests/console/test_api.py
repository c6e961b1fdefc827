import csv
import json
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, urlencode

import pytest

from heartlatch.access.events import Event
from heartlatch.access.people import Person
from heartlatch.store import Store
from rig.programs import ALICE, STRANGER, SyntheticPerson, enrolment_of, play, until

LONG_AGO = datetime(2026, 3, 1, tzinfo=UTC)


def enrol(console, name, seed):
    with Store.open(console.state) as store:
        return store.people.enrol(Person(name=name), enrolment_of(SyntheticPerson(seed)), "test").person


def record(console, events):
    with Store.open(console.state) as store:
        store.audit.record(events)


def touch(console, person, visit):
    """The event that a touch at the door ends in."""
    before = len(console.events())
    play(console.state.parent / "front.pty", person.record(visit=visit))
    return console.events(before + 1)[before]


def every_page(console, path, key, **query):
    while True:
        page = console.get(f"{path}?{urlencode(query)}")
        yield from page[key]
        if not page["next"]:
            return
        query |= page["next"]


def test_a_reader_who_leaves_before_a_feed_has_begun_is_no_error(console):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    for _ in range(10):
        with closing(console.connect()) as connection:
            key = {"Sec-WebSocket-Key": "A" * 22 + "=="}
            connection.request("GET", "/api/live", headers=console.bearer | upgrade | key)
    assert console.get("doors")
    assert "Traceback" not in console.log


def test_people_are_searched_and_paged(console):
    names = [person["name"] for person in every_page(console, "people", "people", limit=1)]
    assert names == sorted(set(names)) and {"alice", "bob"} <= set(names)  # noqa: PT018
    for text in ("LIC", "1001", "staff"):
        assert [person["name"] for person in console.get(f"people?search={text}")["people"]] == ["alice"]


def test_a_person_is_changed_exported_and_erased_on_record(console):
    enrol(console, name := "a/{b}?%2F é", seed=2)
    path = f"people/{quote(name, safe='')}"
    assert console.call("PATCH", path, {"suspended": True, "groups": ["night"]}).json["suspended"]
    assert "belongs to alice" in console.call("PATCH", path, {"badge": "1001"}).json["error"]
    dossier = console.get(f"{path}/export")
    assert dossier["person"]["groups"] == ["night"]
    assert len(dossier["heartbeats"][0]["frames"]) == dossier["person"]["enrolments"][0]["beats"]
    assert dossier["replay_traces"]
    assert [event["reason"] for event in dossier["events"]] == ["export_person", "change", "enrol"]
    assert console.call("DELETE", path).json == {"name": name, "erased": True}
    assert console.call("GET", path).status == 404
    latest = console.get(f"audit?{urlencode({'person': dossier['person']['id']})}")["events"][0]
    assert (latest["reason"], latest["actor"], latest["person"]) == (
        "erase",
        "program script",
        "an erased person",
    )


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "people?limit=0", None, 400, "limit"),
        ("GET", "people?serch=a", None, 400, "did you mean 'search'"),
        ("GET", "people/%00", None, 400, "printable"),
        ("GET", "audit?since=yesterday", None, 400, "not a time"),
        ("GET", "audit?until=0001-01-01T00:00%2B05:00", None, 400, "year"),
        ("GET", "audit/export?format=xml", None, 400, "csv"),
        ("GET", "denials/0", None, 404, "10 minutes"),
        ("GET", "live", None, 400, "WebSocket"),
        ("PATCH", "people/alice", "[", 400, "JSON object"),
        ("PATCH", "people/alice", {}, 400, "what to change"),
        ("PATCH", "people/alice", {"name": "\ud800"}, 400, "name"),
        ("PATCH", "people/alice", {"valid_from": "soon"}, 400, "valid_from"),
        ("PATCH", "people/alice", {"consent": "x" * 70_000}, 413, "size"),
        ("PATCH", "people/alice", {"id": "0" * 32}, 400, "id cannot be changed"),
        ("PATCH", "people/alice", {"consents": []}, 400, "consents cannot be changed"),
        ("POST", "doors/front/unlock?ticket=mine", None, 400, "Ask again"),
        ("POST", "doors/back/unlock", None, 404, "The daemon has: front"),
        ("POST", "sensors/front/enrol", {"person": {"name": "c"}, "seconds": 1}, 400, "seconds"),
        ("POST", "sensors/front/enrol", {"person": {"name": "alice"}, "new": True}, 200, "already enrolled"),
        ("POST", "sensors/front/enrol", {"person": {"name": "c", "badge": "1002"}}, 200, "belongs to bob"),
        ("POST", "sensors/front/trial", {"person": "nobody"}, 200, "Nobody called"),
        ("POST", "login", {"name": "\ud800", "password": "\ud800"}, 400, "name"),
    ],
)
def test_bad_input_is_answered_with_its_cause(console, method, path, body, status, cause):  # noqa: PLR0917
    answer = console.call(method, path, body)
    assert answer.status == status
    assert cause in answer.json["error"]


def test_pages_and_exports_miss_no_record_even_of_one_millisecond(console):
    times = [LONG_AGO + timedelta(milliseconds=number // 450) for number in range(1000)]
    formula = enrol(console, "=1+1", seed=8)
    record(console, events := [Event("grant", "match", time, "old", person=formula) for time in times])
    newest_first = [event.id for event in reversed(events)]
    paged = every_page(console, "audit", "events", door="old", limit=70)
    assert [event["id"] for event in paged] == newest_first
    rows = list(csv.DictReader(console.call("GET", "audit/export?door=old").text.splitlines()))
    assert [row["id"] for row in rows] == newest_first
    assert rows[0]["person"] == "'=1+1"
    since = console.call("GET", "audit/export?door=old&format=jsonl&since=2026-03-01T00:00:00.002Z").text
    assert [json.loads(line)["id"] for line in since.splitlines()] == newest_first[:100]
    assert console.get("audit?limit=1")["events"][0]["reason"] == "export_audit"


def test_someone_is_often_denied_until_they_enrol_again(console):
    dora = enrol(console, "dora", seed=3)
    record(console, [Event("deny", "no_match", datetime.now(UTC), "side", claim=dora) for _ in range(3)])
    record(console, [Event("grant", "match", datetime.now(UTC), "side", person=dora)])
    [found] = until(lambda: console.get("often-denied"))
    assert (found["name"], found["denied"], found["attempts"]) == ("dora", 3, 4)
    enrol(console, "dora", seed=3)
    until(lambda: console.get("often-denied") == [])


def test_a_denial_is_explained_to_an_operator_and_to_nobody_else(console):
    event = touch(console, STRANGER, visit=1)
    denial = console.get(f"denials/{event['id']}")
    assert denial["event"] == event
    assert denial["score"] < denial["threshold"]
    assert len(denial["shapes"]) >= 3
    assert len(denial["references"][0]) == len(denial["shapes"][0]) == 220
    assert "score" not in console.log + console.call("GET", "audit").text


def test_the_beats_of_a_denial_go_with_their_person(console):
    enrol(console, "erin", seed=6)
    console.call("PATCH", "people/erin", {"suspended": True})
    event = touch(console, SyntheticPerson(6), visit=1)
    assert event["reason"] == "suspended"
    assert console.get(f"denials/{event['id']}")["compared_with"] == "erin"
    console.call("DELETE", "people/erin")
    until(lambda: console.call("GET", f"denials/{event['id']}").status == 404)


def test_a_stuck_download_holds_up_neither_a_door_nor_an_erasure(console):
    record(console, [Event("alarm", "forced", LONG_AGO, "bulk", detail="x" * 4000) for _ in range(4000)])
    enrol(console, "fred", seed=7)
    with closing(console.connect()) as stuck:
        stuck.request("GET", "/api/audit/export?door=bulk", headers=console.bearer)
        assert stuck.getresponse().status == 200
        assert touch(console, ALICE, visit=1)["event_type"] == "grant"
        assert console.call("DELETE", "people/fred").status == 200


def test_an_enrolment_that_is_given_up_frees_the_door_and_saves_nothing(console):
    with closing(console.connect()) as operator:
        operator.request("POST", "/api/sensors/front/enrol", '{"person": {"name": "gus"}}', console.bearer)
        with operator.getresponse() as steps:
            assert json.loads(steps.readline())["progress"]["beats"] == 0
            assert console.get("sensors")[0]["lent"] == {"for": "enrolment", "person": "gus"}
    until(lambda: console.get("sensors")[0]["lent"] is None)
    assert console.call("GET", "people/gus").status == 404


def test_a_ticket_unlocks_once(console):
    path = f"doors/front/unlock?ticket={console.call('POST', 'tickets').json['ticket']}"
    assert [console.call("POST", path).status for _ in range(2)] == [200, 400]


def test_metrics_and_health_name_nobody(console):
    assert touch(console, ALICE, visit=2)["person"] == "alice"
    metrics, health = console.send("GET", "/metrics", headers=console.bearer), console.send("GET", "/health")
    assert 'heartlatch_events_total{door="front",event_type="grant",reason="match"}' in metrics.text
    assert (health.status, health.json["store"]) == (200, True)
    assert f"heartlatch {health.json['version']}" in console.log.splitlines()[0]
    assert not any(name in metrics.text + health.text for name in ("alice", "bob", "olga"))
