import re
import shutil
from html import unescape

import pytest

from heartlatch.evaluation.cohort import ProbeResult
from heartlatch.evaluation.protocols import protocols_in
from heartlatch.studies.matching import comparison, security_check
from heartlatch.studies.matching.regression import bits
from heartlatch.studies.matching.report import render
from heartlatch.workers import Workers


def test_the_papers_table_iii_gives_its_overall_performance():
    def samples(count, member, reason, granted_as=None):
        return [ProbeResult("p", None, member, reason, granted_as, compared=True)] * count

    known = samples(79, True, "match", "p") + samples(1, True, "no_match") + samples(8, True, "poor_signal")
    attempts = known + samples(3, False, "match", "q") + samples(9, False, "no_match")
    figures = security_check.paper_figures(attempts)
    assert {key: (figure.count, figure.of) for key, figure in figures.items()} == {
        "op": (88, 100),
        "accepted": (92, 100),
        "accuracy": (88, 92),
        "unknown_admitted": (3, 12),
    }
    assert security_check.confusion(attempts) == {
        "known": {"right_name": 79, "wrong_name": 0, "unknown": 1, "rejected": 8},
        "unknown": {"right_name": 0, "wrong_name": 3, "unknown": 9, "rejected": 0},
    }


@pytest.mark.parametrize(("people", "split"), [(77, (60, 10)), (70, (60, 10)), (35, (30, 5)), (2, (1, 1))])
def test_the_check_keeps_the_papers_ratio_of_known_to_unknown(people, split):
    assert security_check.split(people) == split


def test_the_papers_experiments_run_on_people_whom_no_model_has_seen(data, tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "find_spec", lambda _: None)
    (tmp_path / "mitdb").mkdir()
    for file in (data / "mitdb").glob("10[013].*"):
        (tmp_path / "mitdb" / file.name).symlink_to(file)
    outcome = comparison.Comparison(Workers(1)).measure(*protocols_in(tmp_path))
    sweep, best = outcome.paper.sweep, outcome.paper.best
    assert (
        sweep[0].op < best.op > sweep[-1].op
    )  # too tight a limit knows nobody, and too loose a one everybody
    assert best.op == pytest.approx(best.accepted * best.accuracy)
    tree, svm = outcome.paper.regressions
    assert tree.rmse_mv < svm.rmse_mv < 0.5
    assert next(iter(outcome.paper.information.inputs)) == "slot"
    assert not outcome.may_have_trained_on
    text = unescape(re.sub(r"<[^>]*>", "", render([outcome])))
    for expected in ("never saw them", "biosppy is not installed", "Table III", "Figure 7"):
        assert expected in text


def test_the_shipped_model_owns_up_to_having_seen_heartprint(data, tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "find_spec", lambda _: None)
    for folder in (data / "heartprint").glob("Session-[12]/00[124]"):
        shutil.copytree(folder, tmp_path / folder.parent.name / folder.name)
    outcome = comparison.Comparison(Workers(1)).measure(*protocols_in(tmp_path))
    assert (outcome.people, outcome.galleries, outcome.may_have_trained_on) == (3, [3, 3], True)
    assert "Not a claim of accuracy" in render([outcome])


def test_mutual_information_is_in_bits():
    assert bits([0, 0, 1, 1], [5, 5, 7, 7]) == pytest.approx(1)
    assert bits([0, 0, 1, 1], [5, 7, 5, 7]) == pytest.approx(0)
