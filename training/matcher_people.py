"""An endless supply of people who do not exist, each seen on two days, made from the few who do."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import expit

from heartlatch.models.encoder import Floats
from heartlatch.models.portrait import QRS_END_S, TIMES_S, USUAL_RR_S, Portrait, standardised
from training.matcher_corpus import ECG_ID, HEARTPRINT, HOLTERS, PTB_XL, PTB_XL_OTHER, Person, Take

SHARES = {HEARTPRINT: 0.6, ECG_ID: 0.1, PTB_XL: 0.12, PTB_XL_OTHER: 0.12, **dict.fromkeys(HOLTERS, 0.03)}
"""Of each batch. Only Heartprint shows many people weeks apart."""
ONE_VISIT = (PTB_XL, PTB_XL_OTHER)
LOOKS = (3, 4, 5, 6, 8, 10, 12, 30)  # frames in a portrait; the last three stand for an enrolment
PAIRS = 200_000  # of takes, drawn ahead
SAME_VISIT_WEIGHT = 0.05

# What makes a new person: shares of people, and standard deviations.
BLENDED, SPLICED = 0.7, 0.5
BODY_HEIGHT, BODY_QRS_WIDTH, BODY_QT, BODY_PR_S, BODY_NOTCH = 0.2, 0.07, 0.04, 0.008, 0.05
SENSOR_BLUR_S2 = 1.5e-5
# What another day adds to the changes that were recorded.
DAY_HEIGHT, DAY_QRS_WIDTH, DAY_QT, DAY_WAVE_S, DAY_PEAK_S, DAY_LOG_RR = (
    0.06,
    0.01,
    0.015,
    0.0035,
    0.0007,
    0.15,
)
SKIN = {0.015: 0.12, 0.05: 0.22, 0.2: 0.45}  # dry skin is a high-pass filter: time constants in s, and depths
WANDER, TILT, MUSCLE, HISS = 0.04, 0.15, 0.04, 0.05

_T = TIMES_S.astype(np.float32)
_P_WAVE, _T_WAVE = expit((-_T - 0.06) / 0.008), expit((_T - 0.08) / 0.015)
_PR_SEGMENT = (_T > -0.08) & (_T < -0.045)
_QRS_TIME, _QT_TIME = _T.clip(-QRS_END_S, QRS_END_S), (_T - QRS_END_S).clip(0)
_P_DELAY, _T_DELAY = ((-_T - 0.04) / 0.05).clip(0, 1), (_QT_TIME / 0.1).clip(0, 1)

_SPLINE = CubicSpline(TIMES_S, np.eye(len(_T)))
_FINE_S = 0.002
_TO_FINE = _SPLINE(np.arange(TIMES_S[0], TIMES_S[-1], _FINE_S)).T.astype(np.float32)
_TO_CURVATURE = _SPLINE(TIMES_S, 2).T.astype(np.float32)


def _bumps(start: float, stop: float, spacing: float, width: float) -> Floats:
    return np.exp(-np.square((_T - np.arange(start, stop, spacing, np.float32)[:, None]) / width) / 2)


def _lag(seconds: float) -> Floats:
    """A first-order low-pass filter of a repeating beat, as a matrix."""
    weights = np.exp(-((TIMES_S - TIMES_S[:, None]) % USUAL_RR_S) / seconds) * np.gradient(TIMES_S)[:, None]
    weights[np.diag_indices(len(_T))] /= 2
    return (weights / seconds / -np.expm1(-USUAL_RR_S / seconds)).astype(np.float32)


_NOTCHES = _bumps(-0.04, 0.061, 0.0125, 0.009)
_SWELLS, _TWITCHES = _bumps(-0.26, 0.47, 0.08, 0.07), _bumps(-0.27, 0.48, 0.008, 0.006)
_LAGS = {seconds: _lag(seconds) for seconds in SKIN}


def looks_at(take: Take, rng: np.random.Generator) -> Floats:
    """A take's view for each of `LOOKS`, over frames from a random start."""
    starts = [rng.integers(max(len(take) - count, 0) + 1) for count in LOOKS]
    portraits = [Portrait.of(take[start : start + count]) for start, count in zip(starts, LOOKS, strict=True)]
    views = [portrait.view() for portrait in portraits if portrait]
    return np.array(views[-1:] * (len(LOOKS) - len(views)) + views, np.float32)


class Album:
    """The views of every take, which all models share."""

    def __init__(self, people: Sequence[Person], rng: np.random.Generator) -> None:
        views: list[Floats] = []
        self.takes: dict[tuple[str, str], list[tuple[int, str]]] = {}  # each person's rows, and their visits
        for person in people:
            for visit, takes in person.visits.items():
                for take in takes:
                    if len(looks := looks_at(take, rng)):
                        self.takes.setdefault((person.source, person.name), []).append((len(views), visit))
                        views.append(looks)
        self.views = np.array(views)


class Crowd:
    """Draws pairs of views: an enrolment, and a later probe of the same made-up person."""

    def __init__(self, album: Album, people: Sequence[Person], rng: np.random.Generator) -> None:
        self._views, self._rng = album.views, rng
        self._pairs = {}
        for source in SHARES:
            takes = [album.takes.get((source, one.name)) for one in people if one.source == source]
            if takes := [own for own in takes if own]:
                self._pairs[source] = np.concatenate([self._pair(own, PAIRS // len(takes)) for own in takes])

    def draw(self, count: int) -> Floats:
        """Views by day, then person."""
        views = self._recorded(count)
        beats = self._day(*self._body(views[..., :-1]))
        return np.concatenate(
            [standardised(beats), views[..., -1:] + self._normal(DAY_LOG_RR, 2, count, 1)], 2
        )

    def _pair(self, takes: list[tuple[int, str]], count: int) -> np.ndarray:
        rows, visits = map(np.array, zip(*takes, strict=True))
        odds = np.where(visits[:, None] == visits, SAME_VISIT_WEIGHT, 1).ravel()
        return rows[
            np.column_stack(np.divmod(self._rng.choice(len(odds), count, p=odds / odds.sum()), len(rows)))
        ]

    def _real(self, source: str, count: int) -> Floats:
        pairs = self._pairs[source]
        looks = self._rng.integers([[len(LOOKS) - 3], [0]], len(LOOKS), (2, count))
        return self._views[pairs[self._rng.integers(len(pairs), size=count)].T, looks]

    def _recorded(self, count: int) -> Floats:
        """Real people. Those recorded once borrow a Heartprint person's change between visits."""
        shares = np.array([SHARES[source] for source in self._pairs])
        groups = []
        for source, size in zip(
            self._pairs, self._rng.multinomial(count, shares / shares.sum()), strict=True
        ):
            views = self._real(source, size)
            if source in ONE_VISIT:
                lender = self._real(HEARTPRINT, size)
                views = views[0] + lender - lender.mean(axis=0)
            groups.append(views)
        views = np.concatenate(groups, axis=1)
        views[..., :-1] -= views[..., :-1][..., _PR_SEGMENT].mean(axis=2, keepdims=True)
        return views

    def _body(self, beats: Floats) -> tuple[Floats, Floats]:
        """Mix and reshape people, alike on both days. Returns their beats and when to sample them."""
        count = beats.shape[1]

        def towards_another(share: float) -> Floats:
            return (beats[:, self._rng.permutation(count)] - beats) * (self._uniform(count, 1) < share)

        beats = beats + towards_another(BLENDED) * (0.8 * self._uniform(count, 1) - 0.3)
        beats = beats + towards_another(SPLICED) * _P_WAVE + towards_another(SPLICED) * _T_WAVE
        beats *= np.exp(self._mix(BODY_HEIGHT, np.array([_P_WAVE, _T_WAVE]), count))
        beats += self._mix(BODY_NOTCH, _NOTCHES, count)
        beats += self._normal(SENSOR_BLUR_S2, count, 1) * (beats @ _TO_CURVATURE)
        warps = np.array([BODY_QRS_WIDTH * _QRS_TIME, BODY_QT * _QT_TIME, BODY_PR_S * _P_DELAY])
        return beats, _T + self._mix(1, warps, count)

    def _day(self, beats: Floats, times: Floats) -> Floats:
        """Change each beat as another day, grip and sensor would."""
        each = beats.shape[:2]
        warps = [DAY_QRS_WIDTH * _QRS_TIME, DAY_QT * _QT_TIME, DAY_WAVE_S * _P_DELAY, DAY_WAVE_S * _T_DELAY]
        beats = _sampled(
            beats, times + self._mix(1, np.array(warps), *each) + self._normal(DAY_PEAK_S, *each, 1)
        )
        beats *= np.exp(self._mix(DAY_HEIGHT, np.array([_P_WAVE, _T_WAVE]), *each))
        beats += sum(self._erratic(depth, *each, 1) * (beats @ _LAGS[lag]) for lag, depth in SKIN.items())
        beats += (
            self._normal(WANDER, *each, 1) * self._mix(1, _SWELLS, *each) + self._normal(TILT, *each, 1) * _T
        )
        beats += self._uniform(*each, 1) * self._mix(MUSCLE, _TWITCHES, *each)
        return beats + self._uniform(*each, 1) * self._normal(HISS, *beats.shape)

    def _mix(self, spread: float, shapes: Floats, *size: int) -> Floats:
        return self._normal(spread, *size, len(shapes)) @ shapes

    def _erratic(self, spread: float, *size: int) -> Floats:
        """Mostly small, and now and then very large."""
        return self._normal(spread, *size) * self._normal(1, *size)

    def _normal(self, spread: float, *size: int) -> Floats:
        return spread * self._rng.standard_normal(size, np.float32)

    def _uniform(self, *size: int) -> Floats:
        return self._rng.random(size, np.float32)


def _sampled(beats: Floats, times: Floats) -> Floats:
    fine = beats @ _TO_FINE
    places = ((times - _T[0]) / _FINE_S).clip(0, fine.shape[-1] - 1.001)
    whole = np.floor(places)
    index = whole.astype(np.intp) + np.arange(0, fine.size, fine.shape[-1]).reshape(*fine.shape[:-1], 1)
    before = fine.take(index)
    return before + (fine.take(index + 1) - before) * (places - whole)
