"""The documents in docs/contract are those of the code, and real traffic obeys them."""

import asyncio
import json
import re
import signal
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from jsonschema import Draft202012Validator, ValidationError
from openapi_spec_validator import validate

from heartlatch.daemon.contract import documents
from heartlatch.daemon.web.client import call
from heartlatch.testing.programs import Process
from rig.console import OPERATOR, PASSWORD, Console, cookie_of
from rig.contract import FOLDER, check_answer, check_message, document
from rig.programs import ALICE, BADGE_LAB, LAB, ROOT, STRANGER, Subscriber, cli, lines, play, until

SIGNED = 'sensors.signed = { mqtt = "ecg/signed", rate = 250, key_file = "signed.key" }\n'
SWITCHES = 'doors.lab.contact = { type = "mqtt", topic = "lab/contact" }\n'


def test_the_published_documents_are_current_and_valid(tmp_path):
    assert cli("contract", tmp_path).returncode == 0
    written = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert written == {file.name: file.read_text() for file in FOLDER.iterdir()}, (
        "heartlatch contract docs/contract"
    )
    validate(documents()["openapi.json"])
    for name in written.keys() - {"openapi.json", "asyncapi.json"}:
        Draft202012Validator.check_schema(json.loads(written[name]))


def test_a_key_or_a_value_that_is_not_in_the_documents_is_noticed():
    for wrong in ({"lockdowns": [], "extra": 1}, {"lockdowns": [1]}, {}):
        with pytest.raises(ValidationError):
            check_answer("PUT", "/api/lockdown", 200, [wrong])


def test_the_manual_has_a_valid_example_of_each_payload_and_the_subscriber():
    page = (ROOT / "docs/mqtt.md").read_text()
    examples = re.findall(r"<!-- ([\w-]+) -->\n```(json|text)\n(.*?)\n```", page, re.DOTALL)
    for kind, form, text in examples:
        value = json.loads(text) if form == "json" else text
        Draft202012Validator(document(f"{kind}.schema.json")).validate(value)
    assert {f"{kind}.schema.json" for kind, *_ in examples} == {
        file.name for file in FOLDER.glob("*.schema.json")
    }
    subscriber = (ROOT / "examples/subscriber.py").read_text()
    assert subscriber in page
    assert subscriber.count("\n") <= 20


def test_every_topic_obeys_its_schema_and_a_subscriber_gets_the_whole_trail(
    state, start, broker, stack, monkeypatch
):
    (state.parent / "signed.key").write_text("12" * 16)
    monkeypatch.chdir(state.parent)
    listener = stack.enter_context(Subscriber(broker))
    command = [sys.executable, ROOT / "examples/subscriber.py", "127.0.0.1", str(broker.port)]
    example = stack.enter_context(Process(command, state.parent / "example.log")).start()
    until(lambda: listener.publish("heartlatch/admin/event", '{"id": "ready"}') or example.log)
    listener.messages.clear()

    before = len(lines(cli("audit", "--json", "--state", state)))
    daemon = start(broker.toml + BADGE_LAB + SWITCHES + SIGNED)
    listener.publish("lab/contact", "closed")
    listener.publish("heartlatch/door/lab/badge", "1001")
    listener.sees("door/lab/state", prompt="touch", open=False)
    play((broker, "ecg/lab"), ALICE.record(8, visit=1), STRANGER.record(8))
    daemon.events(2)
    cli("enroll", "carol", "--synthetic", 2, "--seconds", 15, "--state", state)
    cli("people", "suspend", "bob", "--state", state)
    listener.sees("admin/event", reason="change", person="bob")
    call(state, "DELETE", "people/carol")
    daemon.signal(signal.SIGHUP)
    daemon.says("reloaded")
    call(state, "PUT", "lockdown")
    daemon.events(3)
    daemon.stop()
    listener.on("status", 2)

    heard = [
        message
        for message in listener.messages
        if b'"ready"' not in message.payload and "badge" not in message.topic
    ]
    sent = {name for name, one in document("asyncapi.json")["operations"].items() if one["action"] == "send"}
    assert set(map(check_message, heard)) == sent - {"hostStatus", "hostChallenge"}
    admin = [json.loads(message.payload) for message in heard if message.topic == "heartlatch/admin/event"]
    assert [event["reason"] for event in admin] == ["rules", "enrol", "change", "erase", "reload", "lockdown"]
    assert admin[3]["person"] == "an erased person"

    listener.publish("heartlatch/admin/event", json.dumps(admin[0]))  # a duplicate
    listener.publish("heartlatch/admin/event", '{"id": "last"}')
    until(lambda: "last" in example.log)
    trail = [event["id"] for event in lines(cli("audit", "--json", "--state", state))]
    assert sorted(json.loads(line)["id"] for line in example.log.splitlines()) == sorted(
        [*trail[before:], "ready", "last"]
    )
    with closing(sqlite3.connect("events.db")) as kept:
        assert kept.execute("SELECT count(*) FROM events").fetchone() == (len(trail) - before + 2,)


@pytest.fixture
def console(state, broker, stack):
    return stack.enter_context(
        Console(state.parent, broker.toml + LAB + BADGE_LAB.replace("lab", "hall"))
    ).start()


def run_the_building(send, broker):
    send("PUT", "doors/lab/hold", {"until": (datetime.now(UTC) + timedelta(hours=1)).isoformat()})
    for part in ("hold", "lockout", "alarms/lost_badge"):
        send("DELETE", f"doors/lab/{part}")
    with ThreadPoolExecutor() as pool, Subscriber(broker) as reader:
        card = pool.submit(send, "POST", "doors/hall/read-badge")
        reader.sees("admin/event", reason="read_badge")
        reader.publish("heartlatch/door/hall/badge", "0077")
    assert send("POST", "people", {"name": "vera", "pin": "583920", "groups": ["guests"]} | card.result())[
        "warnings"
    ]
    for method, part in (
        ("PUT", "lost-badges/77"),
        ("PUT", "badges/77?found=true"),
        ("DELETE", "badges/77"),
        ("DELETE", "lockout"),
    ):
        send(method, f"people/vera/{part}")
    assert send("POST", "people/vera/pin", {"pin_until": "2020-01-01"})["warnings"] == [
        "A PIN follows a badge, and they have none. Give them one.",
        "The end of that PIN has already passed.",
        "No door is set up to take PINs.",
    ]
    assert send("GET", "groups")[0] == {"name": "guests", "members": 1, "doors": []}
    assert send("POST", "import", "name;valid until\n" + "\n" * 70_000 + "cy;31.12.2099")["applied"]
    assert send("GET", "access?person=cy")["permissions"]
    assert send("GET", f"access?limit=1&door={send('GET', 'access/doors')[0]}")["door"]["allow"]
    send("GET", "access/export")
    assert send("PUT", "accounts/night", {"role": "guard"})["token"]
    send("PATCH", "accounts/night", {"role": "auditor"})
    send("GET", "accounts")
    send("DELETE", "accounts/night")
    send("POST", "key/rotate")
    send("POST", "clock/trust")


def test_every_call_obeys_the_openapi_document(console, broker, state):
    called = set()

    def send(method, path, body=None, headers=None):
        answer = console.send(method, f"/api/{path}", body, headers or console.bearer)
        assert answer.status == 200, answer.text
        if "ndjson" in answer.headers["Content-Type"]:
            values = list(map(json.loads, answer.text.splitlines()))
        else:
            values = [answer.text if path.startswith(("audit/export", "access/export")) else answer.json]
        called.add(check_answer(method, f"/api/{path}", answer.status, values))
        return values[-1]

    def at_the_sensor(work, touch):
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(work)
            until(lambda: console.get("sensors")[-1]["lent"] or waiting.done())
            send("GET", "sensors")
            play((broker, "ecg/lab"), touch)
            return waiting.result()

    async def follow(path):
        async with (
            aiohttp.ClientSession(headers=console.bearer) as session,
            session.ws_connect(console.url + path) as feed,
        ):
            playing = asyncio.create_task(
                asyncio.to_thread(play, (broker, "ecg/lab"), STRANGER.record(8), speed=20)
            )
            while not playing.done():
                called.add(check_answer("GET", path, 101, [message := await feed.receive_json()]))
                if message.get("beats") or message.get("events"):
                    break
            await playing

    asyncio.run(follow("/api/live"))
    asyncio.run(follow("/api/sensors/lab/live"))
    send("GET", f"denials/{console.events(2)[0]['id']}")
    enrolment = {"person": {"name": "alice"}, "seconds": 15, "shapes": True}
    assert at_the_sensor(lambda: send("POST", "sensors/lab/enrol", enrolment), ALICE.record(18, visit=1))[
        "beats"
    ]
    assert at_the_sensor(
        lambda: send("POST", "sensors/lab/trial", {"person": "alice"}), ALICE.record(8, visit=2)
    )["recognised"]
    with ThreadPoolExecutor() as pool:
        steps = []
        recording = pool.submit(call, state, "POST", "sensors/lab/record", {"seconds": 1}, steps.append)
        until(lambda: steps)
        play((broker, "ecg/lab"), ALICE.record(2))
        called.add(
            check_answer(
                "POST",
                "/api/sensors/lab/record",
                200,
                [*({"progress": one} for one in steps), recording.result()],
            )
        )

    alice = send("PATCH", "people/alice", {"consent": "in writing", "valid_until": "2099-01-01"})
    for path in (
        "doors",
        "health",
        "hosts",
        "people?limit=1",
        "people/alice",
        "people/alice/export",
        "often-denied",
        "enrolled-once",
        "recognition",
        "audit?limit=1",
        "audit/choices",
        "audit/export",
    ):
        send("GET", path)
    send("POST", f"doors/lab/unlock?ticket={send('POST', 'tickets')['ticket']}")
    for method in ("PUT", "DELETE"):
        send(method, "lockdown")
        send(method, "doors/lab/lockdown")
    run_the_building(send, broker)
    send("DELETE", "alarms/rolled_back")
    send("DELETE", f"people/alice/enrolments/{alice['enrolments'][0]['id']}")
    send("DELETE", "people/bob")
    send("POST", "login", {"name": OPERATOR, "password": PASSWORD})
    cookie = cookie_of(console.log_in()) | {"Origin": console.url}
    send("GET", "login", headers=cookie)
    send("DELETE", "login", headers=cookie)

    paths = document("openapi.json")["paths"]
    assert called == {operation["operationId"] for path in paths.values() for operation in path.values()}


def test_no_call_takes_a_parameter_that_it_would_ignore(console):
    def refusal(method, path, body=None):
        answer = console.send(method, path, body, console.bearer)
        check_answer(method, path, answer.status, [answer.json])
        return answer.status, answer.json["error"]

    for template, operations in document("openapi.json")["paths"].items():
        path = re.sub(r"{\w+}", "lab", template)
        for method in () if path.endswith("record") else operations:
            status, error = refusal(method.upper(), f"{path}?seconds=3600")
            assert (status, "unknown key 'seconds'" in error) == (400, True), (method, path)
    assert "unknown key 'seconds'" in refusal("POST", "/api/doors/lab/unlock", {"seconds": 3600})[1]
    assert "more than once" in refusal("GET", "/api/audit?door=a&door=b")[1]
    assert console.call("POST", "doors/lab/unlock", {}).status == 200
    assert [event["reason"] for event in console.events(1)] == ["operator"]
