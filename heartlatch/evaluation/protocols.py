"""A protocol says which recordings enrol each person and which are used as probes."""

import filecmp
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from heartlatch.drivers.recordings import Recording, folders_of_people, read
from heartlatch.errors import RecordingError
from heartlatch.evaluation import datasets

HEARTPRINT_2, HEARTPRINT_3R, ECG_ID, PAPER, OWN = "heartprint-2", "heartprint-3r", "ecg-id", "paper", "own"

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


def protocols_in(root: Path, rate: float | None = None, channel: str | None = None) -> list[Protocol]:
    """Return a protocol for each public data set in a folder. If there is none, treat it as a folder of people."""
    found: list[Protocol] = []
    for folder in (root, root / "heartprint"):
        if (folder / "Session-1").is_dir() and (folder / "Session-2").is_dir():
            found += _heartprint(folder)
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
    first, second = datasets.heartprint(root, "1"), datasets.heartprint(root, "2")
    doubles = [pair for pair in datasets.HEARTPRINT_DOUBLES if set(pair) <= set(first)]

    def people(
        enrolling: Sequence[dict[str, list[Path]]], probing: dict[str, list[Path]]
    ) -> list[Participant]:
        return [
            _participant(
                name,
                "heartprint",
                [visit[name] for visit in enrolling if name in visit],
                probing.get(name, []),
                rate=datasets.HEARTPRINT_RATE_HZ,
            )
            for name in first
        ]

    found = [
        Protocol(
            HEARTPRINT_2,
            "Heartprint, visit 1 to visit 2",
            "Thumbs on dry electrodes. Visit 1 enrols, and each 15 s recording of visit 2, weeks later, is a probe.",
            people([first], second),
            doubles,
        )
    ]
    if (root / "Session-3R").is_dir():
        found.append(
            Protocol(
                HEARTPRINT_3R,
                "Heartprint, visits 1 and 2 to visit 3R",
                "Everyone has two enrolments. Those who came back, about a year later, give the probes.",
                people([first, second], datasets.heartprint(root, "3R")),
                doubles,
            )
        )
    return found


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


def _same_signal(one: Path, other: Path) -> bool:
    """Whether two recordings are copies. A WFDB header says too little, so its signal file is compared."""
    first, second = (path.with_suffix(".dat") if path.suffix == ".hea" else path for path in (one, other))
    return first.is_file() and second.is_file() and filecmp.cmp(first, second, shallow=False)
