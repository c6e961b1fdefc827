"""The default matcher: a learned encoder, and thresholds that follow from a false-accept rate."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

from heartlatch.ecg.frames import Frame
from heartlatch.errors import HeartlatchError
from heartlatch.models.calibration import Calibration
from heartlatch.models.encoder import Encoder, unit
from heartlatch.models.enrolment import Enrolment, standardised
from heartlatch.models.gallery import LearnedGallery, distinct_hearts
from heartlatch.models.matcher import Template
from heartlatch.models.mean_beat import MeanBeat

MODEL = Path(__file__).with_name("learned.npz")

SAME_SHAPE = 0.5  # the cosine below which enrolments show another lead or polarity, not merely another day
ATTEMPT_S = 15.0

_SITE_PEOPLE = 300  # more add time to a calibration, and little certainty
_MOST_NAMES = 3000  # that are searched for copies of a heart, which takes memory by their square


@dataclass(frozen=True, slots=True)
class Strangers:
    """What people scored against each other, for `Calibration.fit`."""

    scores: list[float]
    pairs: list[tuple[str, str]]
    likeness: float


class LearnedMatcher:
    """Compares mean beats through the encoder. The encoder and the calibration default to the shipped ones."""

    def __init__(self, encoder: Encoder | None = None, calibration: Calibration | None = None) -> None:
        self.encoder: Encoder = encoder or _shipped().encoder
        self.calibration: Calibration = calibration or _shipped().calibration

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model file: an encoder with its calibration."""
        try:
            with np.load(path, allow_pickle=False) as arrays:
                one_in_100, per_decade, likeness, people = arrays["calibration"].tolist()
                calibration = Calibration(one_in_100, per_decade, likeness, int(people))
                return cls(Encoder.from_arrays(arrays), calibration)
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise HeartlatchError(f"{path} is not a heartlatch model file: {error}") from error

    def save(self, path: Path) -> None:
        """Write what `load` reads."""
        calibration = np.array(astuple(self.calibration))
        np.savez(path, allow_pickle=False, calibration=calibration, **self.encoder.arrays())

    def template(self, enrolments: Sequence[Enrolment]) -> Template:
        """Return (shapes, dimensions + 2): a signature and a sensor penalty for each shape of beat, usually one.

        Enrolments of one shape are averaged, which cancels what belongs to a day.
        """
        mean_beats = MeanBeat.of_each([_within_limit(enrolment) for enrolment in enrolments])
        views = np.array([mean_beat.view() for mean_beat in mean_beats if mean_beat])
        if not len(views):
            return np.zeros((0, 0), np.float32)
        embeddings = self.encoder.embed(views)
        earliest_alike = (embeddings @ embeddings.T > SAME_SHAPE).argmax(axis=1)
        shapes = (np.unique(earliest_alike)[:, None] == earliest_alike).astype(np.float32)
        penalties = shapes @ self.encoder.sensor_penalties(views, embeddings) / shapes.sum(axis=1)
        return np.column_stack([self.encoder.signatures(unit(shapes @ embeddings)), penalties])

    def gallery(self, templates: Mapping[str, Template]) -> LearnedGallery:
        """Gather people's templates, by name."""
        return LearnedGallery(self.encoder, self.calibration, templates)

    def calibrated(self, people: Mapping[str, Sequence[Enrolment]]) -> Calibration:
        """Calibrate on a site's own people. The result is for `LearnedMatcher(calibration=...)`.

        The frames of each person's enrolments are replayed as attempts under everyone else's name. A heart
        under several names counts once, and fewer than `calibration.MIN_PEOPLE` hearts raise a HeartlatchError.
        No site has the pairs to see far into the tail, so its slope is never taken to be gentler than the
        present one.
        """
        names = sorted(people)[:: len(people) // _MOST_NAMES + 1]
        hearts = self._one_name_each({name: self.template(people[name]) for name in names})
        chosen = list(hearts)[:: len(hearts) // _SITE_PEOPLE + 1]
        templates = {name: hearts[name] for name in chosen}
        attempts = {name: [_one_attempt(one.frames) for one in people[name]] for name in chosen}
        strangers = self.strangers(templates, attempts)
        site = Calibration.fit(strangers.scores, strangers.pairs, strangers.likeness)
        return replace(site, per_decade=max(site.per_decade, self.calibration.per_decade))

    def strangers(
        self, templates: Mapping[str, Template], attempts: Mapping[str, Sequence[Sequence[Frame]]]
    ) -> Strangers:
        """Collect the highest evidence of each attempt against everyone else."""
        gallery = self.gallery(templates)
        found = {
            (visitor, name, number): score
            for visitor, own in attempts.items()
            for number, frames in enumerate(own)
            for name, score in gallery.best_evidence(frames).items()
            if name != visitor
        }
        return Strangers(list(found.values()), [key[:2] for key in found], gallery.likeness)

    def _one_name_each(self, templates: Mapping[str, Template]) -> dict[str, Template]:
        """Keep the usable templates, with each heart under its first name only."""
        usable = [(name, template) for name, template in templates.items() if len(template)]
        shift = self.gallery(templates).shift
        firsts = distinct_hearts([template for _, template in usable], self.calibration, shift)
        return dict(usable[first] for first in firsts)


@cache
def _shipped() -> LearnedMatcher:
    return LearnedMatcher.load(MODEL)


def _within_limit(enrolment: Enrolment) -> Sequence[Frame]:
    """Keep the frames that lie under the enrolment's UCL, measured from its tree's reference beat."""
    errors = np.square(standardised(enrolment.frames) - enrolment.reference).mean(axis=1)
    return list(compress(enrolment.frames, errors <= enrolment.limit)) or enrolment.frames


def _one_attempt(frames: Sequence[Frame]) -> Sequence[Frame]:
    return list(compress(frames, np.cumsum([frame.rr for frame in frames]) <= ATTEMPT_S))
