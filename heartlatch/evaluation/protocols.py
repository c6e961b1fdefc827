"""A protocol says which recordings enrol each person and which are used as probes."""

import filecmp
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations
from pathlib import Path

from heartlatch.drivers.recordings import Recording, folders_of_people, read
from heartlatch.errors import RecordingError
from heartlatch.evaluation import datasets

ONE_VISIT, TWO_VISITS = "heartprint-one-visit", "heartprint-two-visits"
EXERCISE, PTB_XL, ECG_ID, PAPER, OWN = "exercise", "ptbxl", "ecg-id", "paper", "own"

PAPER_ENROLMENT_S, PAPER_PROBE_S = 50.0, 15.0
PAPER_PROBE_STARTS_S = (300.0, 480.0, 660.0, 840.0)  # minutes after enrolment, and within a 15 min excerpt
_PAPER_SOURCES = ("european-st-t", "mitdb")


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The location of a stretch of ECG, with its rate in Hz and its start and length in seconds."""

    path: Path
    rate: float | None = None
    channel: str | None = None
    start: float = 0.0
    seconds: float | None = None

    def read(self) -> Recording:
        """Read the stretch from its file."""
        return read(self.path, self.rate, self.channel).excerpt(self.start, self.seconds)


@dataclass(frozen=True, slots=True)
class Participant:
    """A person in a protocol. Each visit makes one enrolment, and each probe one attempt."""

    name: str
    source: str  # the data set
    visits: Sequence[Sequence[Excerpt]]
    probes: Sequence[Excerpt]
    copies: int = 0  # probes left out because they are copies of enrolment files
    turn: int = 0  # a protocol may enrol someone on each of their visits in turn, in a gallery for each

    @property
    def excerpts(self) -> list[Excerpt]:
        """All of the person's recordings, with the probes last."""
        return [*(excerpt for visit in self.visits for excerpt in visit), *self.probes]


@dataclass(frozen=True, slots=True)
class Protocol:
    """The people of one experiment, with its title and description for the report."""

    key: str
    title: str
    method: str
    people: Sequence[Participant]
    doubles: Sequence[tuple[str, str]] = ()  # pairs of names that may be one person
    trained_on: bool = False  # whether the shipped model has learned from this data set


def protocols_in(root: Path, rate: float | None = None, channel: str | None = None) -> list[Protocol]:
    """Return a protocol for each public data set in a folder. If there is none, treat it as a folder of people."""
    found: list[Protocol] = []
    for folder in (root, root / "heartprint"):
        if (folder / "Session-1").is_dir() and (folder / "Session-2").is_dir():
            found += _heartprint(folder)
    if any((root / "exercise").glob("*/1-rest.hea")):
        found.append(_exercise(root / "exercise"))
    found += [
        _ptb_xl(folder)
        for folder in (root, root / "ptbxl-lead1")
        if (folder / "ptbxl_database.csv").is_file()
    ]
    found += [_ecg_id(folder) for folder in (root, root / "ecg-id") if any(folder.glob("Person_*/rec_1.hea"))]
    if any((root / source).is_dir() for source in _PAPER_SOURCES):
        found.append(_paper(root))
    return found or [_own_protocol(root, rate, channel)]


def own_visits(root: Path, rate: float | None, channel: str | None) -> list[Participant]:
    """List a folder that has a subfolder for each person. Every visit enrols, and there are no probes."""
    return [
        _participant(name, OWN, visits, [], rate=rate, channel=channel) for name, visits in _own(root).items()
    ]


def _own(root: Path) -> dict[str, list[list[Path]]]:
    people = {name: datasets.visits(root / name) or [[]] for name in folders_of_people(root)}
    if len(people) < 2:
        raise RecordingError(
            f"{root} holds fewer than two people. Put each person's recordings in a subfolder named after them."
        )
    return people


def _own_protocol(root: Path, rate: float | None, channel: str | None) -> Protocol:
    people = [
        _participant(name, OWN, [first], list(chain(*later)), rate=rate, channel=channel)
        for name, (first, *later) in _own(root).items()
    ]
    method = (
        "Each person's first recording or first visit enrols them, and every later recording is a probe. "
        "The shipped model is used, which flatters anyone who is from the public data that it was trained on."
    )
    return Protocol(OWN, "Your people", method, people)


def _heartprint(root: Path) -> list[Protocol]:
    visits = {
        visit: datasets.heartprint(root, visit)
        for visit in ("1", "2", "3R", "3L")
        if (root / f"Session-{visit}").is_dir()
    }
    doubles = [pair for pair in datasets.HEARTPRINT_DOUBLES if set(pair) <= set(visits["1"])]

    def people(count: int) -> list[Participant]:
        """Enrol on every choice of so many visits. 3R and 3L share files, so they count as one, and 3R enrols."""
        found = []
        for turn, enrolling in enumerate(combinations([visit for visit in visits if visit != "3L"], count)):
            probing = [own for visit, own in visits.items() if all(visit[0] != one[0] for one in enrolling)]
            for name in [name for name in visits["1"] if all(name in visits[visit] for visit in enrolling)]:
                own = [visits[visit][name] for visit in enrolling]
                probes = _distinct([path for visit in probing for path in visit.get(name, [])])
                person = _participant(name, "heartprint", own, probes, rate=datasets.HEARTPRINT_RATE_HZ)
                found.append(replace(person, turn=turn))
        return found

    methods = {
        (
            ONE_VISIT,
            "Heartprint, one visit enrolled",
            1,
        ): "Thumbs on dry electrodes. Each visit enrols in turn, and "
        "each 15 s recording of the other visits, weeks or a year earlier or later, is a probe.",
        (
            TWO_VISITS,
            "Heartprint, two visits enrolled",
            2,
        ): "Each pair of visits enrols in turn, and the recordings of the third visit are the probes.",
    }
    found = [
        Protocol(key, title, method, people(count), doubles, trained_on=True)
        for (key, title, count), method in methods.items()
    ]
    return [protocol for protocol in found if any(person.probes for person in protocol.people)]


def _exercise(root: Path) -> Protocol:
    people = [
        _participant(name, EXERCISE, [[rest]], [after])
        for name, (rest, after) in datasets.exercise(root).items()
    ]
    method = (
        "Lead I, 20 s. A recording at rest enrols, and one made minutes later, after exercise, is the probe."
    )
    return Protocol(EXERCISE, "After exercise", method, people)


def _ptb_xl(root: Path) -> Protocol:
    people = [
        _participant(name, PTB_XL, days[:1], list(chain(*days[1:])), channel="I")
        for name, (days, healthy, fold) in datasets.ptb_xl(root).items()
        if healthy and days[1:] and fold in datasets.PTB_XL_UNSEEN_FOLDS
    ]
    method = (
        "Clinical lead I, 10 s at 100 Hz, of patients who were always labelled normal and whom no encoder has seen. "
        "Their first day enrols, and each record of a later day is a probe."
    )
    return Protocol(PTB_XL, "PTB-XL, healthy patients on another day", method, people)


def _ecg_id(root: Path) -> Protocol:
    people = [
        _participant(name, "ecg-id", [records[:1]], records[1:2], channel="0")
        for name, records in datasets.ecg_id(root).items()
    ]
    method = (
        "Raw wrist lead I, 20 s. Record 1 enrols and record 2, nearly always of the same day, is the probe."
    )
    return Protocol(ECG_ID, "ECG-ID, record 1 to record 2", method, people)


def _paper(root: Path) -> Protocol:
    people = [
        Participant(
            name,
            source,
            [[Excerpt(record, seconds=PAPER_ENROLMENT_S)]],
            [Excerpt(record, start=start, seconds=PAPER_PROBE_S) for start in PAPER_PROBE_STARTS_S],
        )
        for source in _PAPER_SOURCES
        for name, record in datasets.long_records(root / source).items()
    ]
    method = (
        "Holter records from European ST-T and MIT-BIH. The first 50 s enrol, and four 15 s probes are cut "
        "5 to 14 minutes in. The electrodes never move, so this says little about a door."
    )
    return Protocol(PAPER, "The paper's security check", method, people)


def _participant(  # noqa: PLR0913
    name: str,
    source: str,
    visits: Sequence[Sequence[Path]],
    probes: Sequence[Path],
    *,
    rate: float | None = None,
    channel: str | None = None,
) -> Participant:
    def excerpts(paths: Iterable[Path]) -> list[Excerpt]:
        return [Excerpt(path, rate, channel) for path in paths]

    enrolling = [path for visit in visits for path in visit]
    fresh = [probe for probe in probes if not any(_same_signal(probe, path) for path in enrolling)]
    return Participant(name, source, list(map(excerpts, visits)), excerpts(fresh), len(probes) - len(fresh))


def _distinct(paths: Sequence[Path]) -> list[Path]:
    return [
        path for place, path in enumerate(paths) if not any(_same_signal(path, one) for one in paths[:place])
    ]


def _same_signal(one: Path, other: Path) -> bool:
    """Whether two recordings are copies. A WFDB header says too little, so its signal file is compared."""
    first, second = (path.with_suffix(".dat") if path.suffix == ".hea" else path for path in (one, other))
    return first.is_file() and second.is_file() and filecmp.cmp(first, second, shallow=False)
