"""A baseline from another library: BioSPPy's heartbeat templates, compared as its KNN classifier does."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import resample
from scipy.spatial.distance import cdist

from heartlatch.errors import RecordingError
from heartlatch.evaluation.metrics import Numbers
from heartlatch.evaluation.outcome import MethodResults
from heartlatch.evaluation.protocols import Excerpt, Participant
from heartlatch.evaluation.scoring import Scored, assess_scores
from heartlatch.workers import Workers

NEIGHBOURS = 3  # BioSPPy's default
_POINTS = 150  # its 0.6 s template at 250 Hz; other rates are brought to this


class BiosppyBaseline:
    """It shares only the file reader with the door, and caches the templates of each recording."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._templates: dict[Excerpt, Numbers] = {}

    def assess(self, cohorts: Sequence[Sequence[Participant]]) -> MethodResults:
        """Score each probe against everyone in its cohort."""
        people = [person for cohort in cohorts for person in cohort]
        new = list({excerpt for person in people for excerpt in person.excerpts} - self._templates.keys())
        self._templates |= zip(new, self._workers.map("BioSPPy's templates", _templates, new), strict=True)
        scored: list[Scored] = []
        enrolled: list[tuple[str, bool]] = []
        for cohort in cohorts:
            gallery = {person.name: kept for person in cohort if len(kept := self._enrol(person))}
            enrolled += [(person.name, person.name in gallery) for person in cohort]
            for person in cohort:
                for beats in map(self._templates.__getitem__, person.probes):
                    scores = {name: closeness(beats, kept) for name, kept in gallery.items() if len(beats)}
                    scored.append((person.name, scores or None))
        return assess_scores(scored, enrolled)

    def _enrol(self, person: Participant) -> Numbers:
        beats = [self._templates[excerpt] for visit in person.visits for excerpt in visit]
        return np.concatenate([np.empty((0, _POINTS)), *beats])


def closeness(beats: Numbers, enrolled: Numbers) -> float:
    """Return minus the median distance from `beats` to their nearest `enrolled` ones, both (beats, 150).

    The distance is the cosine distance, which ignores the sensor's gain.
    """
    nearest = np.sort(cdist(beats, enrolled, "cosine"), axis=1)[:, :NEIGHBOURS]
    return -float(np.median(nearest.mean(axis=1)))


def _templates(excerpt: Excerpt) -> Numbers:
    from biosppy.signals.ecg import ecg

    try:
        recording = excerpt.read()
        beats = ecg(np.nan_to_num(recording.samples), recording.rate, show=False)["templates"]
        return np.asarray(resample(beats[beats.any(axis=1)], _POINTS, axis=1), np.float64)
    except RecordingError, ValueError, IndexError:  # BioSPPy's ways to say that it found no beats
        return np.empty((0, _POINTS))
