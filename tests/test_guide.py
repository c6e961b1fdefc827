"""Each recipe of the day-to-day guide is run from the page itself, in order, against one daemon."""

import json
import re
import shlex
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from heartlatch.access.door import ECHO_S
from heartlatch.simulator import SyntheticPerson
from rig.programs import ALICE, BADGE_LAB, ROOT, cli, lines, outcomes, play, until

SECTIONS = dict(
    re.findall(r"^## (.+?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/guide.md").read_text(), re.DOTALL | re.MULTILINE)
)
DOOR = BADGE_LAB.replace("lab", "front").replace('"everyone"', '"staff", "visitors"')
STAFF = (
    "Name;Employee number;Badge;Groups\nAlice Roth;1;1001;staff\nBob Stein;2;1002;staff\nNina Berg;3;;staff\n"
)


def test_every_recipe_does_what_it_says(start, broker, subscriber, tmp_path):
    daemon, done = start(f'timezone = "UTC"\n{broker.toml}{DOOR}'), set()
    (safe := tmp_path / "safe").mkdir()
    (tmp_path / "staff.csv").write_text(STAFF)
    replacements = {
        '"Nina Berg" --sensor front': '"Nina Berg" --synthetic 2',
        "--sensor front": "--synthetic 0",
        "--suspend-missing": "--suspend-missing --yes",
        "/mnt/safe": str(safe),
        "/media/stick": str(safe),
        "/etc/heartlatch": str(tmp_path / "new"),
        "2027-03-01": str(datetime.now(UTC).date()),
    }

    def recipe(title, commands=slice(None)):
        outputs = []
        for line in re.findall(r"^    heartlatch (.*)", SECTIONS[title], re.MULTILINE)[commands]:
            command = re.sub("|".join(replacements), lambda found: replacements[found[0]], line)
            outputs.append(run := cli(*shlex.split(command), cwd=tmp_path))
            assert run.returncode == 0, (command, run.stderr)
            done.add(line)
        return [run.stdout for run in outputs]

    def enter(badge, recording=None):
        time.sleep(ECHO_S)  # by when the daemon has also taken up every change
        before = len(daemon.events())
        subscriber.publish("heartlatch/door/front/badge", badge)
        if recording:
            subscriber.sees("door/front/state", prompt="touch")
            play((broker, "ecg/front"), recording)
        return outcomes(daemon.events(before + 1))[before]

    def person(name):
        return lines(cli("people", "list", name, "--json", cwd=tmp_path))

    with ThreadPoolExecutor() as pool:
        hired = pool.submit(recipe, "A new hire")
        until(
            lambda: (
                any(one["reason"] == "read_badge" for one in subscriber.json("admin/event")) or hired.done()
            )
        )
        assert enter("0077") == "unknown_badge"
    assert re.search(r"front +Nina Berg +yes", hired.result()[-1])
    until(lambda: person("nina")[0]["badge"] == "0077")

    (tmp_path / "staff.csv").write_text(STAFF.replace("Bob Stein;2;1002;staff\n", "").replace(";;", ";77;"))
    assert re.search("suspend .*Bob Stein", recipe("A leaver")[0])
    assert not person("bob")
    assert enter("77", SyntheticPerson(2).record(visit=1)) == "Nina Berg"

    recipe("A lost badge")
    assert re.search(r"PIN is \d{6}", recipe("A visitor")[0])
    assert (person("vera")[0]["valid_until"][10:], person("vera")[0]["badges"]) == ("T17:30", [])
    assert enter("1001") == "lost_badge"
    recipe("Someone who never matches")
    assert json.loads(recipe("A data request") and (tmp_path / "alice.json").read_text())["heartbeats"]
    assert enter("1003", ALICE.record(visit=1)) == "Alice Roth"
    assert all("Nina Berg" in output for output in recipe("An auditor's question"))

    recipe("A dead SD card", slice(1))
    shutil.copy(daemon.state / "store.key", safe)
    recipe("A dead SD card", slice(1, None))
    assert (tmp_path / "new/heartlatch.toml").read_text() == daemon.config.read_text()
    assert lines(cli("people", "list", "alice", "--json", cwd=tmp_path / "new")) == person("alice")
    assert done == set(re.findall(r"^    heartlatch (.*)", "".join(SECTIONS.values()), re.MULTILINE))
