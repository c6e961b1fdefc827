"""Run the whole study, and compare the default method with its targets."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from heartlatch.errors import RecordingError
from heartlatch.evaluation.folds import Folds
from heartlatch.evaluation.protocols import ONE_VISIT, Protocol, protocols_in
from heartlatch.studies.deid.alexnet import AlexNet
from heartlatch.studies.deid.one_lead import SMALL_GALLERY, LeadISource, over_seeds
from heartlatch.studies.deid.ptbxl import LEAD_I, TWELVE_LEADS, PtbxlRecords
from heartlatch.studies.deid.replication import Results, replicate
from heartlatch.studies.deid.tradeoff import (
    DEFAULT,
    LIMITS,
    ONE_LEAD_LIMITS,
    RAW,
    SETTINGS,
    HeartprintSource,
    MethodSetting,
    PtbxlSource,
)
from heartlatch.workers import Workers

type Sources = Mapping[str, PtbxlSource | LeadISource | HeartprintSource]

TARGETS = (
    ("Linking by a retrained attacker, rank-1", "heartprint", "retrained"),
    ("Linking by the door's matcher, rank-1", "heartprint", "matcher"),
    ("Opens a door with its owner's badge", "heartprint", "own_badge"),
    ("Opens a door with someone else's badge", "heartprint", "other_badge"),
    ("Opens a door alone, its owner enrolled", "heartprint", "alone_enrolled"),
    ("Linking of patients, above diagnosis and heart rate", "lead_i", "patients_change"),
    (f"The same, among {SMALL_GALLERY}", "lead_i", "few_patients_change"),
    *(
        (f"{label}, {leads}", source, key)
        for leads, source in (("lead I", "lead_i"), ("twelve leads", "twelve_leads"))
        for label, key in (
            ("Diagnosis: change of macro-AUC", "diagnosis_change"),
            ("Age: AUC above the diagnosis alone", "age_change"),
            ("Sex: AUC above the diagnosis alone", "sex_change"),
        )
    ),
)


def run_study(data: Path, folds: Folds | None, alexnet: AlexNet | None, workers: Workers) -> Results:
    """Measure every setting, and repeat the thesis. `data` holds the folders of PTB-XL and Heartprint."""
    tables = [f"{folder}/ptbxl_database.csv" for folder in (TWELVE_LEADS, LEAD_I)]
    for name in (*tables, "heartprint/Session-1", "heartprint/Session-2"):
        if not (data / name).exists():
            raise RecordingError(f"There is no {data / name}. docs/privacy.md says what the study needs.")
    protocol = _first_to_second_visit(data / "heartprint")
    visitors = HeartprintSource.of(protocol, folds, workers)
    records, single = (PtbxlRecords.load(data, name, workers.progress) for name in (TWELVE_LEADS, LEAD_I))
    sources: Sources = {
        "heartprint": visitors,
        "lead_i": LeadISource.of(single),
        "twelve_leads": PtbxlSource.of(records),
    }
    settings = workers.map("methods", partial(_measure, sources), SETTINGS)
    raw, default = (settings[SETTINGS.index(one)] for one in (RAW, DEFAULT))
    return {
        "people": {
            "twelve_leads": _counts(records),
            "lead_i": _counts(single),
            "heartprint": len(protocol.people),
            "held_out": len(visitors.held_out),
            "galleries": [len(cohort.names) for cohort in visitors.cohorts],
            "unseen_by_matcher": folds is not None,
        },
        "targets": [_target(raw, default, *target) for target in TARGETS],
        "seeds": over_seeds(visitors, workers),
        "settings": settings,
        "thesis": replicate(records, alexnet, workers.progress),
    }


def _counts(records: PtbxlRecords) -> dict[str, int]:
    parts = {"training": records.training, "tested": records.tested, "repeated": ~records.first_day}
    return {name: len(set(records.patient[chosen])) for name, chosen in parts.items()}


def _first_to_second_visit(root: Path) -> Protocol:
    protocol = next(one for one in protocols_in(root) if one.key == ONE_VISIT)
    people = [
        replace(
            person, probes=[probe for probe in person.probes if probe.path.is_relative_to(root / "Session-2")]
        )
        for person in protocol.people
        if not person.turn
    ]
    return replace(protocol, people=people)


def _measure(sources: Sources, setting: MethodSetting) -> Results:
    return setting._asdict() | {name: source.figures(setting) for name, source in sources.items()}


def _target(raw: Results, default: Results, label: str, source: str, key: str) -> Results:
    """Build one row of the targets. No door may ever open."""
    limit = (ONE_LEAD_LIMITS if source == "lead_i" else LIMITS).get(key, 0.0)
    found = default[source][key]
    met = found.value >= limit if limit < 0 else found.value <= limit
    return {
        "label": label,
        "key": key,
        "limit": limit,
        "raw": raw[source][key],
        "measured": found,
        "met": met,
    }
