import asyncio
import json
import re
import socket
import sqlite3
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import aiohttp
import pytest

from heartlatch.daemon.web.console.server import MAX_CONNECTIONS
from heartlatch.daemon.web.console.settings import ConsoleSettings
from heartlatch.errors import ConfigError
from heartlatch.testing.programs import free_port
from rig.console import OPERATOR, PASSWORD, cookie_of
from rig.programs import FRONT, HEARTLATCH, Daemon, cli, lines, until

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}


def add_operator(state, name, password):
    command = [HEARTLATCH, "console", "add", name, "--state", state]
    return subprocess.run(command, input=f"{password}\n", text=True, capture_output=True, check=False)


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"listen": "0.0.0.0:8220"}, "needs TLS"),
        ({"listen": "192.0.2.1:8220"}, "needs TLS"),
        ({"url": "https://doors.example"}, "needs TLS"),
        ({"listen": "[::]:8220", "cert_file": "c.pem"}, "url ="),
        ({"proxy": "127.0.0.1"}, "url ="),
        ({"proxy": "127.0.0.1", "url": "http://doors.example"}, "https://"),
        ({"listen": "8220"}, "an IP address and a port"),
        ({"key_file": "k.pem"}, "needs a cert_file"),
    ],
)
def test_settings_that_would_leave_it_unprotected_are_refused(table, complaint):
    with pytest.raises(ConfigError, match=complaint):
        ConsoleSettings.parse(table)


def test_it_starts_with_no_account_and_then_admits_nobody(start, tmp_path):
    port = free_port()
    start(f'{FRONT}[console]\nlisten = "127.0.0.1:{port}"')

    async def log_in():
        async with aiohttp.request(
            "POST", f"http://127.0.0.1:{port}/api/login", json={"name": "admin", "password": ""}
        ) as response:
            return response.status

    assert asyncio.run(log_in()) == 401
    (tmp_path / "second").mkdir()
    second = Daemon(tmp_path / "second", f'{FRONT}console.listen = "127.0.0.1:{port}"')
    assert "Address already in use" in cli("run", "--config", second.config).stderr


@pytest.mark.parametrize(
    "call",
    [
        "GET /api/people",
        "GET /api/people/alice/export",
        "GET /api/audit",
        "GET /api/live",
        "GET /api/sensors/front/live",
        "GET /api/nothing",
        "GET /metrics",
        "POST /api/doors/front/unlock",
        "DELETE /api/people/alice",
    ],
)
def test_a_call_needs_a_login(console, call):
    for headers in ({}, UPGRADE, {"Cookie": "heartlatch=guess"}, {"Authorization": "Bearer "}):
        answer = console.send(*call.split(), headers=headers)
        assert answer.status == 401
        assert "Log in" in answer.json["error"]


def test_the_route_for_recording_is_not_on_the_network(console):
    assert console.call("POST", "sensors/front/record", {"seconds": 1}).status == 404


@pytest.mark.parametrize(
    "foreign",
    [
        {"Host": "rebound.example"},
        {"Host": "["},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_host_or_origin_is_refused_even_with_a_login(console, foreign):
    headers = console.bearer | foreign
    assert console.send("POST", "/api/doors/front/unlock", headers=headers).status == 403
    assert console.send("GET", "/api/live", headers=headers | UPGRADE).status == 403
    assert console.get("doors")[0]["lock"] == "locked"


def test_every_answer_carries_the_policy(console):
    for path in ("/", "/api/people", "/health", "/../settings.py"):
        answer = console.send("GET", path)
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        assert "unsafe" not in answer.headers["Content-Security-Policy"]
        assert answer.headers["Cache-Control"] == "no-store"
    assert answer.status == 401


def test_the_page_s_own_files_may_be_kept(console):
    script = console.send("GET", re.search(r'src="(/\w{12}/js/app.js)"', console.send("GET", "/").text)[1])
    assert (script.status, "immutable" in script.headers["Cache-Control"]) == (200, True)
    assert "default-src 'none'" in script.headers["Content-Security-Policy"]


def test_a_login_is_audited_and_ends_with_its_sockets(console):
    answer = console.log_in()
    assert {"HttpOnly", "SameSite=Strict"} <= set(answer.headers["Set-Cookie"].split("; "))
    cookie = cookie_of(answer)

    async def watch_until_cut_off():
        async with (
            aiohttp.ClientSession(headers=cookie) as browser,
            browser.ws_connect(f"{console.url}/api/live") as feed,
            asyncio.timeout(30),
        ):
            assert (await feed.receive_json())["doors"][0]["door"] == "front"
            await browser.delete(f"{console.url}/api/login")
            async for _ in feed:
                pass

    asyncio.run(watch_until_cut_off())
    assert console.send("GET", "/api/people", headers=cookie).status == 401
    console.says('reason="logout"')
    acts = [(event["reason"], event["actor"]) for event in console.get("audit?limit=2")["events"]]
    assert acts == [("logout", "operator olga"), ("login", "operator olga")]


def test_a_change_to_an_account_is_answered_after_its_login_has_ended_unless_it_had_yet_to_arrive(console):
    cookie = cookie_of(console.log_in())
    with closing(console.connect()) as whole, closing(console.connect()) as partial:
        with closing(sqlite3.connect(console.state / "store.db")) as other_writer:
            other_writer.execute("BEGIN IMMEDIATE")
            whole.request("PUT", "/api/accounts/slow", "{}", cookie)
            partial.request("PUT", "/api/accounts/late", "{", cookie | {"Content-Length": "2"})
            assert console.send("DELETE", "/api/login", headers=cookie).status == 200
            with pytest.raises(ConnectionError):
                partial.getresponse()
        assert "token" in json.load(whole.getresponse())
    assert console.call("DELETE", "accounts/slow").status == 200


def test_accounts_are_changed_from_the_command_line_with_effect_at_once(console):
    state = console.state
    assert "12 to 256 characters" in add_operator(state, "pat", "short").stderr
    assert add_operator(state, "pat", "a first password").returncode == 0
    cookie = cookie_of(console.log_in("pat", "a first password"))
    assert console.send("GET", "/api/login", headers=cookie).json["name"] == "pat"
    assert add_operator(state, "pat", "a second password").returncode == 0
    assert console.send("GET", "/api/login", headers=cookie).status == 401

    token = cli("console", "token", "prometheus", "--monitor", "--state", state).stdout.strip()
    monitor = {"Authorization": f"Bearer {token}"}
    assert console.send("GET", "/metrics", headers=monitor).status == 200
    assert console.send("GET", "/api/people", headers=monitor).status == 403
    assert cli("console", "remove", "prometheus", "--state", state).returncode == 0
    assert console.send("GET", "/metrics", headers=monitor).status == 401
    assert [one["name"] for one in lines(cli("console", "--json", "--state", state))] == [
        "olga",
        "pat",
        "script",
    ]
    assert b"second password" not in b"".join(file.read_bytes() for file in state.glob("store.db*"))


@pytest.mark.parametrize(
    "sent",
    [
        b"\x16\x03\x01\x02\x00\x01\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: localhost\r\nCookie: " + b"x" * 9000 + b"\r\n\r\n",
        b"POST /api/login HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"POST /api/login HTTP/1.1\r\nHost: localhost\r\nContent-Encoding: gzip\r\nContent-Length: 1\r\n\r\nx",
    ],
    ids=["tls", "long header", "bad chunk", "compressed"],
)
def test_a_malformed_request_is_refused_and_stays_out_of_the_log(console, sent):
    with socket.create_connection(("127.0.0.1", console.port), 30) as connection:
        connection.sendall(sent)
        assert b" 400 " in connection.recv(100)
    assert "Traceback" not in console.log


def test_connections_are_limited(console):
    with ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS + 1):
            last = stack.enter_context(socket.create_connection(("127.0.0.1", console.port), 30))
            last.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            try:
                answered = last.recv(100)
            except ConnectionResetError:
                answered = b""
        assert not answered

    def healthy():
        try:
            return console.send("GET", "/health").status == 200
        except ConnectionError:
            return False

    until(healthy)


def test_behind_a_proxy_guesses_are_limited_by_name_and_by_forwarded_address(serve):
    console = serve(f'{FRONT}console.proxy = "127.0.0.1"\nconsole.url = "https://doors.example"')

    def through_proxy(client):
        return {"Host": "doors.example", "Origin": "https://doors.example", "X-Forwarded-For": client}

    answer = console.log_in(headers=through_proxy("192.0.2.1"))
    assert "Secure" in answer.headers["Set-Cookie"]
    with ThreadPoolExecutor(8) as guessers:
        guesses = guessers.map(
            lambda n: console.log_in("nobody", f"hunter{n}", through_proxy("192.0.2.2")), range(8)
        )
    assert sorted(guess.status for guess in guesses) == [401] * 5 + [429] * 3
    assert console.log_in(headers=through_proxy("192.0.2.9, 192.0.2.2")).status == 429
    assert console.log_in("nobody", headers=through_proxy("192.0.2.3")).status == 429
    assert console.log_in(OPERATOR, PASSWORD, through_proxy("192.0.2.3")).status == 200
    assert "hunter" not in console.log + console.call("GET", "audit").text

    direct = console.connect()
    direct.source_address = ("127.0.0.2", 0)
    direct.request("GET", "/health")
    assert direct.getresponse().status == 403
    direct.close()


def test_it_serves_its_own_tls(serve, tmp_path):
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=c -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=tmp_path, check=True)
    tls = ssl.create_default_context(cafile=tmp_path / "cert.pem")
    console = serve(f'{FRONT}console.cert_file = "cert.pem"\nconsole.key_file = "key.pem"', tls)
    answer = console.log_in(headers={"Origin": f"https://127.0.0.1:{console.port}"})
    assert "Secure" in answer.headers["Set-Cookie"]
    assert answer.headers["Strict-Transport-Security"]
