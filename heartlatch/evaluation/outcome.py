"""The results of an evaluation. Their field names are the keys of the JSON output."""

from dataclasses import dataclass

from heartlatch.evaluation.metrics import Estimate

OURS, RRIF, BIOSPPY = "heartlatch", "rrif", "biosppy"

type Figures = dict[str, Estimate | None]
"""Estimates by the keys of `targets.MEASURES`. A figure is None if there was no trial to measure it on."""


@dataclass(frozen=True, slots=True)
class ScoreCurves:
    """The DET curve, and histograms of the genuine and the impostor scores as shares of their totals."""

    fmr: list[float]
    fnmr: list[float]
    edges: list[float]
    genuine: list[float]
    impostor: list[float]


@dataclass(frozen=True, slots=True)
class Mistake:
    """How often one person was let in under another's name."""

    person: str
    taken_for: str
    count: int


@dataclass(slots=True)
class PersonResults:
    """How one person's badge fared: in their own hands, and in strangers'."""

    attempts: int = 0
    admitted: int = 0
    strangers: int = 0
    strangers_granted: int = 0


@dataclass(frozen=True, slots=True)
class DoorResults:
    """What the doors did with their default settings."""

    admitted_after: list[float]  # seconds, for each member whom the badge door admitted
    refusals: dict[str, int]  # how many members' attempts that door denied, by reason
    enrolled: int  # how many members the ECG-alone door of the main figures has
    by_size: dict[int, Figures]  # the ECG-alone door, by the number enrolled
    mistakes: list[Mistake]  # at the ECG-alone door of the main figures
    people: dict[str, PersonResults]  # at the badge door, by name


@dataclass(slots=True)
class MethodResults:
    """The results of one method on one protocol."""

    figures: Figures
    scores: ScoreCurves
    doors: DoorResults | None = None
    confusion: dict[str, dict[str, int]] | None = None  # the paper's samples, by truth and then by answer


@dataclass(frozen=True)
class Outcome:
    """The results of every method on one protocol."""

    protocol: str
    title: str
    method: str
    people: int
    probes: int
    galleries: list[int]  # how many people were measured in each gallery
    may_have_trained_on: bool
    notes: list[str]
    not_enrolled: dict[str, str]  # the reason, by name
    unreadable: list[str]
    methods: dict[str, MethodResults]
