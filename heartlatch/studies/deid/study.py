"""Run the whole study, and compare the default method with its targets."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from heartlatch.errors import RecordingError
from heartlatch.evaluation.folds import Folds
from heartlatch.evaluation.protocols import ONE_VISIT, Protocol, protocols_in
from heartlatch.privacy.leads import LEADS
from heartlatch.studies.deid.alexnet import AlexNet
from heartlatch.studies.deid.ptbxl import PtbxlRecords
from heartlatch.studies.deid.replication import Results, replicate
from heartlatch.studies.deid.tradeoff import (
    DEFAULT,
    LIMITS,
    RAW,
    SETTINGS,
    HeartprintSource,
    MethodSetting,
    PtbxlSource,
)
from heartlatch.workers import Workers

type Sources = Mapping[str, PtbxlSource | HeartprintSource]

TARGETS = (
    ("Linking by a retrained attacker, rank-1", "heartprint", "retrained"),
    ("Linking by the door's matcher, rank-1", "heartprint", "matcher"),
    ("Opens a door with its owner's badge", "heartprint", "own_badge"),
    ("Opens a door with someone else's badge", "heartprint", "other_badge"),
    ("Opens a door alone, its owner enrolled", "heartprint", "alone_enrolled"),
    *(
        (f"{label}, {leads}", source, key)
        for leads, source in (("twelve leads", "twelve_leads"), ("lead I", "lead_i"))
        for label, key in (
            ("Diagnosis: change of macro-AUC", "diagnosis_change"),
            ("Age: AUC above the diagnosis alone", "age_change"),
            ("Sex: AUC above the diagnosis alone", "sex_change"),
        )
    ),
    ("Linking, a door's lead passed off as lead I in mV", "heartprint_as_lead_i", "retrained"),
    ("Diagnosis: change of macro-AUC, lead I with no name or unit", "sensor", "diagnosis_change"),
)
_STRANGERS = {
    "own_badge": "other_badge",
    "other_badge": "other_badge",
    "alone_enrolled": "alone_not_enrolled",
}


def run_study(data: Path, folds: Folds | None, alexnet: AlexNet | None, workers: Workers) -> Results:
    """Measure every setting, and repeat the thesis. `data` holds the folders `ptbxl` and `heartprint`."""
    for name in ("ptbxl/ptbxl_database.csv", "heartprint/Session-1", "heartprint/Session-2"):
        if not (data / name).exists():
            raise RecordingError(f"There is no {data / name}. docs/privacy.md says what the study needs.")
    protocol = _first_to_second_visit(data / "heartprint")
    visitors, records = (
        HeartprintSource.of(protocol, folds, workers),
        PtbxlRecords.load(data / "ptbxl", workers.progress),
    )
    sources: Sources = {
        "heartprint": visitors,
        "sensor": PtbxlSource.of(records, 1, calibrated=False),
        "twelve_leads": PtbxlSource.of(records, len(LEADS)),
    }
    clinical: Sources = {"heartprint_as_lead_i": visitors.as_clinical(), "lead_i": PtbxlSource.of(records, 1)}
    settings = workers.map("methods", partial(_measure, sources, clinical), SETTINGS)
    raw, default = (settings[SETTINGS.index(one)] for one in (RAW, DEFAULT))
    return {
        "people": {
            "training": int(records.training.sum()),
            "tested": len(set(records.patient[records.tested])),
            "repeated": len(set(records.patient[records.repeated])),
            "heartprint": len(protocol.people),
            "galleries": [len(cohort.names) for cohort in visitors.cohorts],
            "unseen_by_matcher": folds is not None,
        },
        "targets": [_target(raw, default, *target) for target in TARGETS],
        "settings": settings,
        "thesis": replicate(records, alexnet, workers.progress),
    }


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


def _measure(sources: Sources, clinical: Sources, setting: MethodSetting) -> Results:
    """Measure one setting. The `clinical` sources serve only the targets, so most settings skip them."""
    chosen = {**sources, **(clinical if setting in {RAW, DEFAULT} else {})}
    return setting._asdict() | {name: source.figures(setting) for name, source in chosen.items()}


def _target(raw: Results, default: Results, label: str, source: str, key: str) -> Results:
    """Build one row of the targets. For a door, the limit is how often strangers' raw recordings open it."""
    limit = raw[source][_STRANGERS[key]].value if key in _STRANGERS else LIMITS[key]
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
