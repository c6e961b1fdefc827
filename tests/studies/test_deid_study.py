import json
from dataclasses import asdict

import pandas as pd
import pytest

from heartlatch.studies.deid import report
from heartlatch.studies.deid.study import run_study
from heartlatch.studies.deid.tradeoff import DEFAULT, RAW
from heartlatch.workers import Workers
from rig.programs import cli


@pytest.fixture
def excerpt(data, tmp_path):
    """A fifth of PTB-XL's twelve-lead records, a small part of its lead I, and 12 people of Heartprint."""
    for name, every in {"ptbxl": 5, "ptbxl-lead1": 29}.items():
        (folder := tmp_path / name).mkdir()
        table = pd.read_csv(data / name / "ptbxl_database.csv")
        table[table["patient_id"] % every == 0].to_csv(folder / "ptbxl_database.csv")
        (folder / "records100").symlink_to(data / name / "records100")
    (tmp_path / "ptbxl/scp_statements.csv").symlink_to(data / "ptbxl/scp_statements.csv")
    for visit in ("heartprint/Session-1", "heartprint/Session-2"):
        (tmp_path / visit).mkdir(parents=True)
        for person in sorted((data / visit).iterdir())[:12]:
            (tmp_path / visit / person.name).symlink_to(person)
    return tmp_path


def test_a_small_study_finds_people_hidden_and_diagnoses_kept(excerpt, monkeypatch):
    for name, smaller in {
        "evaluation.metrics.RESAMPLES": 10,
        "studies.deid.one_lead.NAMES": ("V1",),
        "studies.deid.one_lead.SEEDS": 1,
        "studies.deid.classifiers.TRAINING_RECORDS": 100,
        "studies.deid.replication.COUNTS": (0, 100),
        "studies.deid.replication.SELECTORS": ("GNB",),
        "studies.deid.study.SETTINGS": [RAW, DEFAULT],
    }.items():
        monkeypatch.setattr(f"heartlatch.{name}", smaller)
    results = run_study(excerpt, None, None, Workers(1))
    raw, default = results["settings"]
    assert raw["heartprint"]["matcher"].value > 0.8
    assert default["heartprint"]["matcher"].value < 0.25
    assert default["heartprint"]["own_badge"].value == 0 < raw["heartprint"]["own_badge"].value
    assert results["seeds"]["V1"]["matcher"][0] < 0.25
    assert default["lead_i"]["diagnosis"].value > 0.6
    assert default["lead_i"]["patients"].value < raw["lead_i"]["patients"].value / 2
    assert raw["heartprint"]["other_badge"].of == 11 * raw["heartprint"]["own_badge"].of
    assert default["twelve_leads"]["diagnosis_change"].value > -0.03
    assert default["twelve_leads"]["sex"].value < raw["twelve_leads"]["sex"].value - 0.1
    centroid = results["thesis"]["centroid"]
    assert centroid["true_diagnosis"].diagnosis.after > 0.9
    assert centroid["moved"].diagnosis.after < 0.6
    assert json.loads(json.dumps(results, default=asdict))["people"]["heartprint"] == 12
    report.write(results, excerpt)
    assert (excerpt / "report.html").read_text().count("<svg") == 3


def test_the_study_names_the_data_that_it_lacks(tmp_path):
    done = cli("deid-study", tmp_path, cwd=tmp_path)
    assert done.returncode == 2
    assert "ptbxl_database.csv" in done.stderr


def test_the_study_refuses_models_that_saw_all_of_its_people(excerpt):
    (excerpt / "folds.json").write_text("{}")
    done = cli("deid-study", excerpt, "--models", excerpt, cwd=excerpt)
    assert done.returncode == 2
    assert "no model lists these people" in done.stderr
