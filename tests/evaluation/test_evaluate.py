import json
from html.parser import HTMLParser

import pytest

from rig.programs import cli, lines

MARKUP = "<img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def run(tmp_path_factory, record):
    """Three people with a good probe each; one also has two bad ones, and a fourth cannot enrol."""
    folder = tmp_path_factory.mktemp("evaluate")
    for name, seed in {"alice": 0, "bob": 1, "carol": 4, MARKUP: 5}.items():
        record(folder / "people" / name / "1.txt", None if name == MARKUP else seed)
        record(folder / "people" / name / "2.txt", seed, visit=1)
    record(folder / "people/bob/3.txt")
    (folder / "people/bob/4.txt").touch()
    done = cli("evaluate", "people", "--rate", 250, "--jobs", 2, "--out", "out", "--json", cwd=folder)
    assert done.returncode == 0, done.stderr
    return done, folder / "out"


def test_a_folder_of_people_is_measured_and_its_failures_are_counted(run):
    done, out = run
    (outcome,) = lines(done)
    assert json.loads((out / "results.json").read_text()) == {"protocols": [outcome]}
    assert (outcome["people"], outcome["probes"], outcome["may_have_trained_on"]) == (4, 6, False)
    assert list(outcome["not_enrolled"]) == [MARKUP]
    assert "4.txt" in outcome["unreadable"][0]
    assert "4.txt" in done.stderr
    for method in outcome["methods"].values():
        counts = {key: (found["count"], found["of"]) for key, found in method["figures"].items()}
        assert counts["failure_to_enrol"] == (1, 4)
        assert counts["failure_to_acquire"] == (2, 6)
        assert counts["rank_1"] == (3, 6)
    assert outcome["methods"]["heartlatch"]["doors"]["refusals"] == {"poor_signal": 2, "not_enrolled": 1}


def test_the_report_stands_alone_and_names_stay_text(run):
    page = Page((run[1] / "report.html").read_text())
    assert MARKUP in page.text
    assert page.tags.count("svg") == 5
    assert not {"img", "script", "link"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)


def test_the_table_gives_counts_and_says_that_the_sample_is_too_small(run):
    done = cli("evaluate", "people", "--rate", 250, "--out", "again", cwd=run[1].parent)
    assert "3 of 6, too few to tell" in done.stdout
    assert lines(run[0])[0]["methods"]["heartlatch"]["doors"]["people"]["bob"]["attempts"] == 3


def test_bad_input_names_its_cause(run, tmp_path):
    for arguments, cause in {
        (tmp_path / "nowhere",): "is not a folder",
        (tmp_path,): "fewer than two people",
        (run[1].parent / "people", "--jobs", 1): "--rate",
    }.items():
        done = cli("evaluate", *arguments, cwd=tmp_path)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
