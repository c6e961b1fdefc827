import shutil
import subprocess
import sys
from xml.etree import ElementTree as ET

import pytest

from heartlatch.errors import ConfigError
from heartlatch.testing import Scenario
from rig.programs import ROOT, cli, lines

EXAMPLES = ROOT / "examples"
HEAD = f"""
config = "{EXAMPLES}/heartlatch.toml"
people.alice = {{ synthetic = 0, badge = 1001, groups = ["staff", "security"] }}
"""
EVERYTHING = """
people.bob = { synthetic = 1, badge = "1002" }
steps = [
  { door = "front", touch = { synthetic = 0, visit = 1 }, expect = { reason = "no_badge" } },
  { door = "front", badge = 1001, touch = 4 },
  { door = "front", badge = 1001, touch = "alice" },
  { door = "front", badge = 1002, touch = "bob" },
  { door = "front", badge = 1001 },
  { door = "front", badge = 9 },
  { door = "lab", touch = { synthetic = 0, visit = 1 } },
  { door = "lab", touch = { synthetic = 0, visit = 2, seconds = 2.9 } },
  { door = "lab", touch = "bob" },
  { change.bob.groups = ["staff"], door = "lab", touch = "bob" },
  { door = "lab", plugged_in = false, touch = "bob" },
  { door = "lab", plugged_in = true, lockdown = true, touch = "bob" },
  { door = "lab", lockdown = false, unlock = true },
  { erase = "bob", door = "lab", touch = 1 },
  { door = "front", exit_button = true, open = true },
  { door = "front", open = false },
  { after = 1.5, door = "front", open = true },
  { door = "front", open = false },
]
"""


def scenario(folder, text, name="scenario.toml"):
    (folder / name).write_text(HEAD + text)
    return folder / name


def test_the_example_scenarios_pass():
    files = sorted(set(EXAMPLES.glob("*.toml")) - {EXAMPLES / "heartlatch.toml"})
    done = cli("test", *files)
    assert (done.returncode, done.stdout.count("passed")) == (0, 5), done.stdout + done.stderr


def test_the_example_tests_pass_with_nothing_but_the_installed_plugin(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert "2 passed" in done.stdout, done.stdout


def test_a_scenario_gives_the_same_events_on_a_virtual_site_and_through_the_daemon(tmp_path, live_site):
    def events(site):
        results = Scenario(scenario(tmp_path, EVERYTHING)).results(site)
        keys = ("door", "event_type", "reason", "person", "claim", "seconds", "detail")
        return [[tuple(map(event.get, keys)) for event in result.step.events] for result in results]

    virtual = events(None)
    assert events(live_site(EXAMPLES / "heartlatch.toml")) == virtual
    assert [" ".join(event[2] for event in step) for step in virtual] == [
        "no_badge", "no_match", "match", "not_allowed", "", "interrupted unknown_badge", "replay",
        "poor_signal", "not_allowed", "match", "", "lockdown lockdown", "lockdown operator", "no_match", "button", "",
        "forced", "forced",
    ]  # fmt: skip


def test_a_step_has_the_events_of_its_wait_and_the_decision_of_its_action(tmp_path):
    steps = """steps = [
      { after = 3600, door = "front", open = true, expect_state.alarms = ["forced"] },
      { at = 2027-03-01T17:30:00, door = "front", unlock = true },
    ]"""
    _, (_, _, step, *_) = Scenario(scenario(tmp_path, steps)).results()
    assert [event["reason"] for event in step.events] == ["held_open", "operator"]
    assert step.decision["time"] == "2027-03-01T16:30:00.000Z"


def test_a_failure_is_told_reported_and_drawn(tmp_path):
    steps = """
        [[steps]]
        name = "<a & b>\\u0007"
        door = "lab"
        touch = 4
        expect = { event_type = "grant" }
        [[steps]]
        door = "lab"
        touch = "alice"
        expect = { event_type = "grant" }
    """
    good, bad = EXAMPLES / "replay.toml", scenario(tmp_path, steps)
    done = cli("test", bad, good, "--junit", tmp_path / "out/junit.xml", "--plot", tmp_path / "out")
    assert done.returncode == 1
    assert 'step 1 (<a & b>\\x07): Expected event_type="grant", but got event_type="deny"' in done.stdout
    assert "lab: touch by synthetic person 4" in done.stdout
    report = ET.parse(tmp_path / "out/junit.xml").getroot()
    assert report.attrib == {"tests": "5", "failures": "1", "errors": "0"}
    assert "no_match" in report.find("testsuite/testcase/failure").get("message")
    assert (tmp_path / "out/scenario-step-1.png").read_bytes().startswith(b"\x89PNG")


def test_a_bad_scenario_stops_no_other_and_json_has_each_step(tmp_path):
    done = cli(
        "test", tmp_path / "none.toml", EXAMPLES / "replay.toml", "--json", "--junit", tmp_path / "j.xml"
    )
    assert done.returncode == 2
    assert [(step["passed"], step["decision"]["reason"]) for step in lines(done)] == [
        (True, "match"),
        (True, "replay"),
        (True, "match"),
    ]
    assert "none.toml" in ET.parse(tmp_path / "j.xml").find("testsuite/testcase/error").get("message")


def test_recordings_are_found_beside_the_scenario_and_steps_may_overlap(tmp_path, data):
    shutil.copytree(data / "ecg-id/Person_02", tmp_path / "two")
    steps = """
        people.two = { enroll = ["two/rec_1"], badge = "2", groups = ["staff"] }
        steps = [
          { at = 2020-03-02T09:00:00, door = "front", badge = "2", touch = "two/rec_2", expect.person = "two" },
          { at = 2020-03-02T09:00:05, door = "front", badge = "2", touch = "two/rec_2", expect.reason = "replay" },
        ]
    """
    assert [result.failure for result in Scenario(scenario(tmp_path, steps)).results()] == [None, None]


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ('{ door = "lab", touch = 0 }', "could never fail"),
        ("{ expect_events = [] }", "neither waits nor does anything"),
        (
            "{ at = 2027-03-01T09:00:00 }, { after = 432000 }, { at = 2027-03-02T09:00:00, expect_events = [] }",
            "step 3: Time cannot go back",
        ),
        ("{ expect = {} }", "step 1: expect: give at least one key"),
        ('{}, { expect.persn = "a" }', "step 2: expect: unknown key 'persn'; did you mean 'person'"),
        ('{ tuch = 0, expect.door = "" }', "did you mean 'touch'"),
        ('{ touch = 0, expect.door = "" }', "Say which door"),
        ('{ door = "back", unlock = true, expect.door = "" }', "no door 'back'"),
        ('{ door = "lab", touch = "bob", expect.door = "" }', "bob: there is no such file"),
        (
            '{ door = "lab", touch = { synthetic = 0, start = 1 }, expect.door = "" }',
            "start does not go with",
        ),
        ('{ at = 2027-03-02T09:00:00, after = 1, expect.door = "" }', "either at or after"),
        ('{ at = 09:00:00, expect.door = "" }', "step 1: at"),
        ('{ at = 5, expect.door = "" }', "step 1: "),
        (
            '{ at = 2027-03-02T09:00:00 }, { at = 2027-03-01T09:00:00, expect.door = "" }',
            "step 2: Time cannot go back",
        ),
        ('{ change.carol.suspended = true, expect.door = "" }', "Nobody called 'carol'"),
    ],
)
def test_a_mistake_is_named_with_its_step(tmp_path, steps, cause):
    with pytest.raises(ConfigError, match=cause):
        Scenario(scenario(tmp_path, f"steps = [{steps}]")).run()
