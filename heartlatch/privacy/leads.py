"""Which channels are leads of an ECG, and which leads they are."""

import re

LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")

_MILLIVOLTS = {"v": 1e3, "mv": 1.0, "uv": 1e-3, "µv": 1e-3, "μv": 1e-3}
_NAME = re.compile(
    rf"(?:e[ck]g[ _-]?)?(?:lead[ _-]?)?(?:ml|d|m)?({'|'.join(LEADS)})(?: filtered|[ _]?[(\[]?[mu]v[)\]]?)?",
    re.IGNORECASE | re.ASCII,
)


def standard_lead(name: str) -> int | None:
    """The place in `LEADS` of a name such as "MLII" or "ECG V2". Such a name can say nothing else."""
    found = _NAME.fullmatch(name)
    return [lead.lower() for lead in LEADS].index(found[1].lower()) if found else None


def is_ecg(name: str) -> bool:
    """Whether a channel is some lead, even one that the name does not specify."""
    return standard_lead(name) is not None or bool(re.search("e[ck]g", name, re.IGNORECASE))


def millivolts(unit: str) -> float | None:
    """The size of a unit, if it is one of voltage."""
    return _MILLIVOLTS.get(unit.lower())
