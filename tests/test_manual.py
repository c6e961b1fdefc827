"""The manual does what it says: the README's first commands work, and every link leads somewhere."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress

import pytest

from heartlatch.daemon.config import Config
from rig.programs import HEARTLATCH, ROOT, cli

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    """A page without its fenced code."""
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []


def test_a_missing_page_or_heading_is_noticed():
    readme = ROOT / "README.md"
    assert resolves(readme, "docs/install.md#6-maintain")
    assert not any(resolves(readme, link) for link in ("docs/none.md", "docs/install.md#none", "#none"))


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_readme_s_first_commands_give_a_grant_and_a_deny(tmp_path):
    readme = (ROOT / "README.md").read_text()
    commands = re.search(r"^    heartlatch init --simulated.*?\n\n", readme, re.DOTALL | re.MULTILINE)[0]
    # The touches are played faster than in the README, which changes no decision.
    commands = commands.replace("heartlatch simulate", "heartlatch simulate --speed 8 --seed 1")
    script = f"PATH={shlex.quote(str(HEARTLATCH.parent))}:$PATH\n{commands}wait $!"
    with subprocess.Popen(
        ["/bin/sh", "-ec", script], cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as shell:
        try:
            log = shell.communicate(timeout=90)[1]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, log
    assert re.findall(r"INFO (grant|deny) ", log) == ["grant", "deny"], log
    assert re.search(r"logs `(grant .*?)`", readme)[1] in log


def test_only_the_simulated_door_goes_without_a_badge_and_its_guards(tmp_path):
    cli("init", "--config", tmp_path / "real.toml")
    cli("init", "--config", tmp_path / "simulated.toml", "--simulated")
    real, simulated = Config.load(tmp_path / "real.toml"), Config.load(tmp_path / "simulated.toml")
    door = real.doors["front"]
    assert (door.mode, door.replay_guard, door.lockout) == ("verify", True, True)
    assert simulated.mqtt is None
    assert not simulated.doors["front"].devices


def test_a_synthetic_person_is_not_enrolled_together_with_a_recording(tmp_path):
    done = cli("enroll", "alice", "monday.csv", "--synthetic", 0, "--state", tmp_path / "state")
    assert done.returncode == 2
    assert not (tmp_path / "state").exists()
