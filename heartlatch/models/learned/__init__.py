"""The default matcher. It scores a probe against each person's stored tree, through a learned encoder.

handover.py     leaves out the beats that may be another person's
probe.py        averages the rest, and has `encoder.py` turn them into a signature
tree.py         gives each person's reference beat at the probe's heart rate
calibration.py  turns the comparison into a likelihood ratio, which `cohort.py` corrects for the site
gallery.py      decides
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from heartlatch.ecg.frames import Frame
from heartlatch.models.enrolment import Enrolment
from heartlatch.models.learned.calibration import Calibration
from heartlatch.models.learned.cohort import distinct_hearts
from heartlatch.models.learned.gallery import LearnedGallery
from heartlatch.models.learned.model import Model, shipped_model
from heartlatch.models.learned.tree import Leaves, fit_trees
from heartlatch.models.matcher import Template

ATTEMPT_S = 15.0

_SITE_PEOPLE = 300  # more add time to a calibration, and little certainty
_MOST_NAMES = 3000  # that are searched for copies of a heart, which takes memory by their square


class LearnedMatcher:
    """The model defaults to the shipped one. A site's own `calibration` replaces the model's."""

    def __init__(self, model: Model | None = None, calibration: Calibration | None = None) -> None:
        model = model or shipped_model()
        self.model = replace(model, calibration=calibration or model.calibration)

    def template(self, enrolments: Sequence[Enrolment]) -> Template:
        """Fit a person's tree to all their enrolments, and return a row for each of its leaves."""
        return fit_trees(enrolments, self.model.encoder)

    def gallery(self, templates: Mapping[str, Template]) -> LearnedGallery:
        """Gather people's templates, by name."""
        return LearnedGallery(self.model, templates)

    def calibrated(self, people: Mapping[str, Sequence[Enrolment]]) -> Calibration:
        """Refit the thresholds on a site's own people. The result is for `LearnedMatcher(calibration=...)`.

        The frames of each person's enrolments are replayed as a stranger's attempts under everyone else's name.
        A heart under several names counts once, and fewer than `calibration.MIN_PEOPLE` raise a HeartlatchError.
        """
        names = sorted(people)[:: len(people) // _MOST_NAMES + 1]
        hearts = self._one_name_each({name: self.template(people[name]) for name in names})
        templates = dict(list(hearts.items())[:: len(hearts) // _SITE_PEOPLE + 1])
        ratios, pairs = list[float](), list[tuple[str, str]]()
        for visitor in templates:
            others = self.gallery({name: one for name, one in templates.items() if name != visitor})
            for enrolment in people[visitor]:
                best = others.best_ratios(one_attempt(enrolment.frames))
                ratios += best.values()
                pairs += [(visitor, name) for name in best]
        return self.model.calibration.refitted(ratios, pairs)

    def _one_name_each(self, templates: Mapping[str, Template]) -> dict[str, Template]:
        """Keep the usable templates, with each heart under its first name only."""
        usable = [(name, template) for name, template in templates.items() if len(template)]
        signatures = Leaves.of([template[:1] for _, template in usable]).signatures
        return dict(usable[first] for first in distinct_hearts(signatures, self.model.calibration))


def one_attempt(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Keep as many of the frames as a door would hear in one attempt."""
    return list(compress(frames, np.cumsum([frame.rr for frame in frames]) <= ATTEMPT_S))
