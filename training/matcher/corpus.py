"""The people whom the matcher learns from, heard through the door's own tracker."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import butter, sosfilt

from heartlatch.access.playback import track_recording
from heartlatch.drivers.recordings import Recording
from heartlatch.ecg.frames import Frame
from heartlatch.evaluation import datasets
from heartlatch.evaluation.protocols import Excerpt
from heartlatch.models.learned.encoder import Floats
from heartlatch.models.mean_beat import VIEW_SIZE, MeanBeat
from heartlatch.workers import Workers

MIN_FRAMES = 4
FRAME_COUNTS = (3, 4, 6, 8, 12, 16, 40)  # in a mean beat; the last four stand for an enrolment
OTHER_LEADS = ("II", "AVL", "V1", "V2", "V5")

SENSORS = 100  # with other filters, behind which some people are heard again
HIGH_PASS_HZ, LOW_PASS_HZ = (0.3, 12.0), (12.0, 60.0)  # the range of those filters

# These Heartprint people played no part in any choice of design. They are the last fold.
UNTOUCHED = frozenset(
    "004 005 007 011 019 020 028 035 037 038 043 067 070 085 086 094 103 107 121 130 133 139 140 151 152 153 "  # noqa: SIM905
    "157 159 162 163 164 175 178 196 199 205 209".split()
)


class Source(StrEnum):
    """A kind of person."""

    HEARTPRINT = auto()
    HEALTHY_RETURNING = auto()  # this and the next three are lead I of PTB-XL
    RETURNING = auto()
    HEALTHY = auto()
    PATIENTS = auto()
    HAND_HELD = auto()  # CinC 2017
    OTHER_LEADS = auto()  # of PTB-XL, each of which stands for an unusual heart


class Part(StrEnum):
    """What a person is used for. Heartprint's people take turns, by fold."""

    TRAINING = auto()
    CALIBRATION = auto()
    UNTOUCHED = auto()

    @classmethod
    def of_tenth(cls, tenth: int) -> Part:
        """Return the part to which a tenth of a data set belongs, counted from 1."""
        return dict(zip(datasets.PTB_XL_UNSEEN_FOLDS, (cls.CALIBRATION, cls.UNTOUCHED), strict=True)).get(
            tenth, cls.TRAINING
        )


@dataclass(frozen=True, slots=True)
class Person:
    """Someone's usable sittings. A sitting is one recording."""

    source: Source
    name: str
    part: Part
    visits: list[str]  # to which each sitting belongs
    views: Floats  # (sittings, len(FRAME_COUNTS), VIEW_SIZE)
    sittings: list[list[Frame]]  # empty for someone who is only ever trained on


class Listed(NamedTuple):
    """Where someone's recordings are, by visit."""

    source: Source
    name: str
    part: Part
    visits: Mapping[str, Sequence[Excerpt]]


@dataclass(frozen=True, slots=True)
class Filtered(Excerpt):
    """A recording as a sensor with another band-pass filter would have made it."""

    band_hz: tuple[float, float] = (0, 0)
    order: int = 2

    def read(self) -> Recording:
        """Read and filter it."""
        raw = Excerpt.read(self)
        front_end = butter(self.order, self.band_hz, "band", fs=raw.rate, output="sos")
        return Recording(sosfilt(front_end, raw.samples - raw.samples[0]), raw.rate)


def on_other_sensors(data: Path, workers: Workers) -> list[list[Person]]:
    """For each of many random filters, one sitting each of some people who hold a sensor with that filter."""
    rng, listed = np.random.default_rng(0), list(listing(data))
    thumbs = [one for one in listed if one.source is Source.HEARTPRINT]
    hands = [one for one in listed if one.source is Source.HAND_HELD and one.part is Part.TRAINING]
    sensors = []
    for number in range(SENSORS):
        band = tuple(np.exp(rng.uniform(*np.log(limits))) for limits in (HIGH_PASS_HZ, LOW_PASS_HZ))
        band, order, own = (band[0], max(band[1], 2 * band[0])), int(rng.choice([1, 2, 2, 2])), []
        for person in (
            thumbs if number % 4 else [hands[n] for n in rng.choice(len(hands), len(thumbs), replace=False)]
        ):
            excerpts = list(chain(*person.visits.values()))
            sitting = excerpts[rng.integers(len(excerpts))]
            own.append(
                person._replace(
                    visits={"1": [Filtered(sitting.path, sitting.rate, None, 0, 15, band, order)]}
                )
            )
        sensors.append(own)
    return workers.map("filtering", lambda own: [replace(hear(one), sittings=[]) for one in own], sensors)


def load(data: Path, workers: Workers) -> list[Person]:
    """Everyone with a usable recording."""
    return without_copies(workers.map("tracking", hear, list(listing(data))))


def without_copies(people: Sequence[Person]) -> list[Person]:
    """Leave out whoever has no usable recording, or shares one with someone earlier."""
    seen: set[bytes] = set()
    distinct = []
    for person in people:
        if (marks := {views[-1].tobytes() for views in person.views}) and seen.isdisjoint(marks):
            distinct.append(person)
        seen |= marks
    return distinct


def listing(data: Path) -> Iterator[Listed]:
    """List everyone's recordings."""
    visits = {visit: datasets.heartprint(data / "heartprint", visit) for visit in ("1", "2", "3R", "3L")}
    for name in visits["1"]:
        own: dict[str, list[Excerpt]] = {}
        for visit, people in visits.items():  # 3R and 3L share files, so they are one visit
            own.setdefault(visit[0], []).extend(
                Excerpt(path, datasets.HEARTPRINT_RATE_HZ) for path in people.get(name, [])
            )
        yield Listed(Source.HEARTPRINT, name, Part.UNTOUCHED if name in UNTOUCHED else Part.TRAINING, own)

    for name, patient in datasets.ptb_xl(data / "ptbxl-lead1").items():
        kinds = (
            (Source.RETURNING, Source.HEALTHY_RETURNING)
            if patient.days[1:]
            else (Source.PATIENTS, Source.HEALTHY)
        )
        days = {str(day): list(map(Excerpt, paths)) for day, paths in enumerate(patient.days, 1)}
        yield Listed(kinds[patient.healthy], name, Part.of_tenth(patient.fold), days)

    with (data / "cinc2017/REFERENCE.csv").open(newline="") as table:
        for name, label in csv.reader(table):
            if label != "~":  # too noisy to classify
                sitting = Excerpt(data / f"cinc2017/{name}.hea")
                yield Listed(Source.HAND_HELD, name, Part.of_tenth(int(name[-1]) + 1), {"1": [sitting]})

    for name, patient in datasets.ptb_xl(data / "ptbxl").items():
        for lead in OTHER_LEADS if Part.of_tenth(patient.fold) is Part.TRAINING else ():
            sitting = Excerpt(patient.days[0][0], channel=lead)
            yield Listed(Source.OTHER_LEADS, f"{name}-{lead}", Part.TRAINING, {"1": [sitting]})


def hear(listed: Listed) -> Person:
    """Track someone's recordings. Of several copies of one, only the first counts."""
    rng, signals = np.random.default_rng(list(listed.name.encode())), set()
    visits, views, sittings = [], [], []
    for visit, excerpts in listed.visits.items():
        for recording in (excerpt.read() for excerpt in excerpts):
            if (signal := recording.samples.tobytes()) not in signals:
                signals.add(signal)
                frames = track_recording(recording.samples, recording.rate).frames
                if len(frames) >= MIN_FRAMES and (own := _views(frames, rng)):
                    visits.append(visit)
                    views.append(own)
                    sittings.append(frames)
    measured = listed.source is Source.HEARTPRINT or listed.part is not Part.TRAINING
    table = np.array(views, np.float32).reshape(-1, len(FRAME_COUNTS), VIEW_SIZE)
    return Person(listed.source, listed.name, listed.part, visits, table, sittings if measured else [])


def _views(frames: Sequence[Frame], rng: np.random.Generator) -> list[np.ndarray]:
    """A sitting's view for each of `FRAME_COUNTS`, over frames from a random start, or none if it has no beat."""
    starts = [rng.integers(max(len(frames) - count, 0) + 1) for count in FRAME_COUNTS]
    *parts, whole = MeanBeat.of_each(
        [frames[start:][:count] for start, count in zip(starts, FRAME_COUNTS, strict=True)]
    )
    return [(mean_beat or whole).view() for mean_beat in (*parts, whole)] if whole else []
