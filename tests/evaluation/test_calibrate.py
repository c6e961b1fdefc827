import pytest

from heartlatch.models.learned.calibration import MIN_PEOPLE
from heartlatch.store import Store
from heartlatch.store.audit import Search
from heartlatch.store.calibration import stored_calibration
from rig.programs import cli, lines


def stored(state):
    with Store.open(state) as store:
        acts = [record["reason"] for record in store.audit.export(Search(["admin"]))]
        return stored_calibration(store), acts.count("calibrate")


def test_too_few_people_are_refused_and_nothing_changes(state):
    done = cli("calibrate", "--state", state)
    assert done.returncode == 2
    assert f"needs {MIN_PEOPLE} people" in done.stderr
    assert stored(state) == (None, 0)


def test_a_site_calibration_is_stored_and_reset(state, tmp_path, record):
    for seed in range(MIN_PEOPLE + 5):
        record(tmp_path / "people" / str(seed) / "1.txt", seed)
    record(tmp_path / "people/flat/1.txt")
    (tmp_path / "people/empty").mkdir()
    done = cli("calibrate", tmp_path / "people", "--rate", 250, "--jobs", 1, "--state", state, "--json")
    assert done.returncode == 0, done.stderr
    assert "flat was left out" in done.stderr
    assert "empty was left out" in done.stderr
    calibration, acts = stored(state)
    assert MIN_PEOPLE <= calibration.people <= MIN_PEOPLE + 5
    assert acts == 1
    badge, alone = lines(done)
    assert badge["after"] == pytest.approx(calibration.threshold(0.01), abs=0.005)
    assert alone["after"] > badge["after"] != badge["before"]

    back, _ = lines(cli("calibrate", "--reset", "--state", state, "--json"))
    assert (back["before"], back["after"]) == (badge["after"], badge["before"])
    assert stored(state) == (None, 2)
