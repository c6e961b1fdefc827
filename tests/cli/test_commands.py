import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import heartlatch
from heartlatch.daemon.config import Config
from heartlatch.simulator import SyntheticPerson
from rig.programs import ALICE, BOB, FRONT, HEARTLATCH, STRANGER, cli, lines, outcomes


@pytest.fixture
def save(tmp_path):
    def saved(name, samples):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(
            file, np.column_stack([np.arange(len(samples)) / 250, samples]), "%.5f", ",", header="time,ecg"
        )
        return file

    return saved


@pytest.mark.installed
@pytest.mark.parametrize(("command", "allowed"), [("--help", set()), ("doors", {"pydantic"})])  # Typer's own
def test_help_and_a_call_to_the_daemon_load_nothing_heavy(tmp_path, start, command, allowed):
    start(FRONT)
    done = cli(command, cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in loaded) == (0, True)
    assert {"numpy", "pydantic", "sqlalchemy", "asyncio", "rich"} & loaded <= allowed


@pytest.mark.usefixtures("state")
def test_a_slip_in_the_configuration_stops_no_lockdown_unless_it_hides_the_state(tmp_path):
    (tmp_path / "heartlatch.toml").write_text('state = "state"\ntimzone = "UTC"')
    assert cli("doors", "lockdown", cwd=tmp_path).stdout == "In lockdown: every door.\n"
    for text, cause in (
        ('stat = "state"', "did you mean 'state'"),
        ("state = 1", "state:"),
        ("[", "not valid"),
    ):
        (tmp_path / "heartlatch.toml").write_text(text)
        assert cause in cli("doors", "lockdown", cwd=tmp_path).stderr


@pytest.mark.parametrize("answer", [b"", b"HTTP/1.0 500 Oops\r\n\r\nServer got itself in trouble"])
def test_a_daemon_that_fails_in_mid_call_is_an_error_message(tmp_path, answer):
    with socket.create_server(str(tmp_path / "admin.sock"), family=socket.AF_UNIX) as daemon:
        daemon.settimeout(60)
        with ThreadPoolExecutor() as thread:
            asking = thread.submit(cli, "doors", "--state", tmp_path)
            with daemon.accept()[0] as caller:
                caller.recv(4096)
                caller.sendall(answer)
    assert "stopped before it answered" in asking.result().stderr


def test_init_writes_a_configuration_that_loads_and_never_overwrites(tmp_path):
    assert cli("init", cwd=tmp_path).returncode == 0
    assert Config.load(tmp_path / "heartlatch.toml").doors["front"].mode == "verify"
    assert cli("init", cwd=tmp_path).returncode == 2
    assert cli("people", "--json", cwd=tmp_path).stdout == ""
    assert (tmp_path / "state/store.db").exists()


@pytest.mark.parametrize("matcher", [(), ("--matcher", "rrif")])
def test_check_gives_a_line_and_an_exit_status_and_changes_nothing(state, save, matcher):
    alice, stranger = save("a.csv", ALICE.record(visit=1).samples), save("s.csv", STRANGER.record().samples)
    before, common = (state / "store.db").read_bytes(), ("--state", state, "--json", *matcher)
    granted = cli("check", alice, "--scores", *common)
    (line,) = lines(granted)
    assert (granted.returncode, line["recording"], line["person"], line["reason"]) == (
        0,
        str(alice),
        "alice",
        "match",
    )
    assert line["scores"]["alice"] > line["scores"]["bob"]
    claimed = cli("check", alice, stranger, "--claim", "alice", "--claim", "bob", *common)
    assert (claimed.returncode, outcomes(lines(claimed))) == (
        1,
        ["alice", "no_match", "no_match", "no_match"],
    )
    assert [line["claim"] for line in lines(claimed)] == ["alice", "bob"] * 2
    assert (state / "store.db").read_bytes() == before


def test_check_reports_bad_input_and_goes_on(state, save):
    done = cli("check", "missing", save("flat.csv", np.zeros(4000)), "--state", state, "--json")
    assert (done.returncode, outcomes(lines(done))) == (2, ["poor_signal"])
    assert "flat" in lines(done)[0]["detail"]
    assert "missing: there is no such file" in done.stderr
    assert "Nobody called 'zed'" in cli("check", "missing", "--claim", "zed", "--state", state).stderr


def test_enroll_from_a_folder_reports_those_it_could_not_and_goes_on(tmp_path, save):
    save("people/Ann Ö/one.csv", ALICE.record(15).samples)
    (tmp_path / "people/empty").mkdir()
    save("people/brief/one.csv", BOB.record(4).samples)
    save("people/noisy/one.csv", np.random.default_rng(0).normal(size=5000))
    save("people/twin/one.csv", ALICE.record(15, visit=1).samples)
    done = cli("enroll", "--from", tmp_path / "people", "--state", tmp_path / "new/state", "--json")
    assert done.returncode == 2
    assert [line["person"] for line in lines(done) if "error" not in line] == ["Ann Ö", "twin"]
    assert "brief was not enrolled" in done.stderr
    assert "Record at least 15 s" in done.stderr
    assert "twin is too close to Ann Ö" in done.stderr


def test_another_heart_is_refused_under_a_taken_name_unless_it_is_forced(state, save):
    other, later = save("s.csv", STRANGER.record().samples), save("a.csv", ALICE.record(visit=1).samples)
    assert "another badge" in cli("enroll", "alice", other, "--badge", "7", "--state", state).stderr
    assert cli("enroll", "ALICE", later, "--consent", "By letter", "--state", state).stderr == ""
    for arguments in (
        ["alice", other],
        ["alice", other, "--replace"],
        ["alice", later, other],
        ["new", later, other],
    ):
        refused = cli("enroll", *arguments, "--state", state)
        assert (refused.returncode, "clearly not" in refused.stderr, "--force" in refused.stderr) == (
            2,
            True,
            True,
        )
    alice, _ = lines(cli("people", "--state", state, "--json"))
    assert (alice["name"], len(alice["enrolments"]), alice["consent"]) == ("alice", 2, "By letter")
    assert "unlike alice's earlier" in cli("enroll", "alice", other, "--force", "--state", state).stderr
    assert lines(cli("audit", "--state", state, "--json"))[-1]["detail"] == "forced"


def test_a_change_to_what_a_door_allows_needs_confirming(state, save, tmp_path):
    (tmp_path / "heartlatch.toml").write_text('state = "state"' + FRONT.replace('"everyone"', '"Bob"'))
    other = save("s.csv", STRANGER.record().samples)
    for command in (
        ["people", "set", "bob", "--rename", "rob"],
        ["enroll", "bob", other],
        ["people", "erase", "bob"],
    ):
        refused = cli(*command, cwd=tmp_path)
        assert (refused.returncode, "door front" in refused.stderr, "--yes" in refused.stderr) == (
            2,
            True,
            True,
        )
        assert cli(*command, "--yes", cwd=tmp_path).returncode == 0
    assert [person["name"] for person in lines(cli("people", "--state", state, "--json"))] == ["alice", "rob"]


def test_the_version_is_that_of_the_package():
    assert cli("--version").stdout == f"heartlatch {heartlatch.__version__}\n"


@pytest.mark.parametrize(
    "command",
    [
        "people show j\udcff",
        "audit --since 0001-01-01T00:00+05:00",
        "audit --type denied",
        "people set bob --valid-until 0",
    ],
    ids=ascii,
)
def test_a_mistyped_argument_is_bad_input(state, command):
    assert cli(*command.split(), "--state", state).returncode == 2


@pytest.mark.parametrize("name", ["", "a\nb", "\x1b[2J", "Everyone", "x" * 65])
def test_a_bad_name_is_refused(tmp_path, save, name):
    done = cli("enroll", name, save("a.csv", ALICE.record().samples), "--state", tmp_path / "state")
    assert (done.returncode, "name:" in done.stderr, "\x1b" in done.stderr) == (2, True, False)


def test_people_are_listed_changed_and_erased(state, save):
    file = save("c.csv", SyntheticPerson(2).record().samples)
    assert cli("enroll", "[red]c", file, "--badge", "1:1", "--group", "a", "--state", state).returncode == 0
    cli(
        "people", "--state", state, "set", "bob", "--badge", "", "--valid-until", "2030-01-31", "--group", "b"
    )
    cli("people", "erase", "alice", "--state", state)
    carol, bob = lines(cli("people", "list", "--state", state, "--json"))
    assert (carol["name"], carol["badge"], carol["groups"]) == ("[red]c", "1:1", ["a"])
    assert (bob["badge"], bob["valid_until"], bob["groups"]) == (None, "2030-01-31", ["b"])
    assert "[red]c  1:1" in cli("people", "--state", state).stdout
    assert cli("people", "set", "bob", "--valid-from", "soon", "--state", state).returncode == 2


def test_every_command_says_which_lead_it_took(tmp_path, state):
    samples, file = ALICE.record(visit=1).samples, tmp_path / "strap.csv"
    columns = np.column_stack([np.full(len(samples), 128), samples])
    np.savetxt(file, columns, "%.5f", ",", header="fs = 250\nECG_Status,ECG_CH1")
    for command in ["beats", file], ["check", "--state", state], ["enroll", "alice", "--state", state]:
        assert {line["lead"] for line in lines(cli(*command, file, "--json"))} == {"ECG_CH1"}
        assert cli(*command, file).stdout.endswith(" [lead: ECG_CH1]\n")
    assert lines(cli("deid", file, "--out", tmp_path / "out", "--json"))[0]["lead"] == "ECG_CH1"


def test_check_and_enroll_read_no_further_than_they_need(tmp_path, state):
    rows = "".join(f"{value:.4f}\n" for value in ALICE.record(60, 100, visit=1).samples)
    (file := tmp_path / "day.txt").write_text(f"fs = 100\n{rows * 35}oops\n{rows}")
    assert outcomes(lines(cli("check", file, "--state", state, "--json"))) == ["alice"]
    enrolled = cli("enroll", "alice", file, "--state", state)
    assert (enrolled.returncode, "only the first" in enrolled.stderr) == (0, True)
    assert "line 210002 has 'oops'" in cli("beats", file).stderr


def test_beats_lists_and_draws_the_peaks(tmp_path, save):
    samples = ALICE.record().samples
    (line,) = lines(cli("beats", save("$a^.csv", samples), "--json", "--plot", tmp_path / "beats.png"))
    assert len(line["peaks"]) > 12
    assert samples[line["peaks"]].min() > 0.7 * samples.max()
    assert (tmp_path / "beats.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("state")
def test_simulate_plays_files_and_synthetic_people_as_either_sensor(start, broker, save):
    daemon = start(
        broker.toml
        + 'sensors.a = { serial = "a.pty", rate = 512.5 }\n'
        + 'sensors.b = { mqtt = "b", rate = 250, trust_broker = true }\n'
        + "".join(
            f'doors.{name} = {{ sensor = "{name}", mode = "identify", allow = ["everyone"] }}\n'
            for name in "ab"
        )
    )
    first, second = (save(f"{visit}.csv", ALICE.record(visit=visit).samples) for visit in (1, 2))
    played = cli(
        "simulate",
        first,
        "--synthetic",
        1,
        "--sensor",
        "a",
        "--config",
        daemon.config,
        "--speed",
        0,
        "--seed",
        5,
    )
    assert played.returncode == 0
    assert cli("simulate", second, "--mqtt", "b", "--port", broker.port, "--speed", 50).returncode == 0
    assert outcomes(daemon.events(3)) == ["alice", "bob", "alice"]


def test_simulate_names_its_pty_and_stops_on_an_interrupt():
    with subprocess.Popen(
        [HEARTLATCH, "simulate", "--synthetic", "1", "--json"], stdout=subprocess.PIPE
    ) as playing:
        with open(json.loads(playing.stdout.readline())["address"]) as port:  # noqa: PTH123
            assert abs(float(port.readline())) < 2
        playing.send_signal(2)
    assert playing.returncode == 130
