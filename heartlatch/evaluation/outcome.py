"""What an evaluation finds. `dataclasses.asdict` makes these the JSON."""

from dataclasses import dataclass

from heartlatch.evaluation.metrics import Estimate

OURS, RRIF, BIOSPPY = "heartlatch", "rrif", "biosppy"

Figures = dict[str, Estimate | None]
"""By the keys of `targets.MEASURES`. A figure is None if there was no trial to measure it on."""


@dataclass(frozen=True, slots=True)
class Scores:
    """The DET curve, and the share of each kind of score between each two edges."""

    fmr: list[float]
    fnmr: list[float]
    edges: list[float]
    genuine: list[float]
    impostor: list[float]


@dataclass(frozen=True, slots=True)
class Mistake:
    """How often one person was let in as another."""

    person: str
    taken_for: str
    count: int


@dataclass(frozen=True, slots=True)
class Doors:
    """What default doors did."""

    admitted_after: list[float]  # seconds, for each member whom the badge door admitted
    refusals: dict[str, int]  # the other members' attempts there, by reason
    enrolled: int  # at the ECG-alone door that the figures describe
    by_size: dict[int, Figures]  # the ECG-alone door, by the number enrolled
    mistakes: list[Mistake]  # at the door that the figures describe


@dataclass(slots=True)
class Findings:
    """One method on one protocol."""

    figures: Figures
    scores: Scores
    doors: Doors | None = None
    confusion: dict[str, dict[str, int]] | None = None  # the paper's samples, by truth and then by answer


@dataclass(frozen=True)
class Outcome:
    """Every method on one protocol."""

    protocol: str
    title: str
    method: str
    people: int
    probes: int
    galleries: list[int]  # the people measured with each model
    may_have_trained_on: bool
    notes: list[str]
    not_enrolled: dict[str, str]  # and why
    unreadable: list[str]
    methods: dict[str, Findings]
