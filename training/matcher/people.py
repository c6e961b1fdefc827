"""An endless supply of people who do not exist, each seen on two days, made from the few who do."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import butter, freqs
from scipy.special import expit

from heartlatch.models.learned.encoder import Floats
from heartlatch.models.mean_beat import QRS_END_S, TIMES_S, USUAL_RR_S, unit_power
from training.matcher.corpus import FRAME_COUNTS, HIGH_PASS_HZ, LOW_PASS_HZ, Person, Source

SHARES = {
    Source.HEARTPRINT: 0.4,
    Source.HEALTHY_RETURNING: 0.09,
    Source.RETURNING: 0.07,
    Source.HEALTHY: 0.1,
    Source.PATIENTS: 0.03,
    Source.HAND_HELD: 0.26,
    Source.OTHER_LEADS: 0.05,
}
"""Of each batch. Only Heartprint shows many people weeks apart on a door's kind of sensor."""
SEVERAL_VISITS = (Source.HEARTPRINT, Source.HEALTHY_RETURNING, Source.RETURNING)
LENDER_CHANCE = 1.0  # noise on the likeness by which a lender is chosen, so that it is one of the closest few
PAIRS = 60_000  # of sittings of each source, drawn ahead
SAME_VISIT_WEIGHT = 0.05

# What makes a new person: shares of people, and standard deviations.
BLENDED, SPLICED = 0.7, 0.5
BODY_HEIGHT, BODY_QRS_WIDTH, BODY_QT, BODY_PR_S, BODY_NOTCH = 0.2, 0.07, 0.04, 0.008, 0.05
BODY_BLUR_S2 = 1.5e-5

# What another day adds to the changes that were recorded. Heights are of a beat's RMS.
DAY_HEIGHT, DAY_QRS_WIDTH, DAY_QT, DAY_LOG_RR = 0.06, 0.01, 0.015, 0.15
DAY_WAVE_S, DAY_PEAK_S = 0.0035, 0.0007  # the timing of P and T, and of the detector's R
SKIN = {0.015: 0.12, 0.05: 0.22, 0.2: 0.45}  # dry skin is a high-pass filter: time constants in s, and depths
WANDER, TILT, MUSCLE, HISS = 0.04, 0.15, 0.04, 0.05
SLOWLY_SAMPLED = 0.1  # the share of days on which the sensor runs at 100 Hz

# Other sensors: how many filters are simulated.
FRONT_ENDS = 200
RIVAL_S_WAVE = 0.8  # of the R wave: a high-pass filter can deepen the S until the detector takes it instead

_T = TIMES_S.astype(np.float32)
_P_WAVE, _T_WAVE = expit((-_T - 0.06) / 0.008), expit((_T - 0.08) / 0.015)
_PR_SEGMENT = (_T > -0.08) & (_T < -0.045)
_QRS_TIME, _QT_TIME = _T.clip(-QRS_END_S, QRS_END_S), (_T - QRS_END_S).clip(0)
_P_DELAY, _T_DELAY = ((-_T - 0.04) / 0.05).clip(0, 1), (_QT_TIME / 0.1).clip(0, 1)

_SPLINE = CubicSpline(TIMES_S, np.eye(len(_T)))
_FINE_S = 0.002
_TO_FINE = _SPLINE(np.arange(TIMES_S[0], TIMES_S[-1], _FINE_S)).T.astype(np.float32)
_CYCLE_S = TIMES_S[0] + np.arange(0, USUAL_RR_S, _FINE_S)
_HERTZ = np.fft.rfftfreq(len(_CYCLE_S), _FINE_S)
_TO_CURVATURE = _SPLINE(TIMES_S, 2).T.astype(np.float32)


def _bumps(start: float, stop: float, spacing: float, width: float) -> Floats:
    return np.exp(-np.square((_T - np.arange(start, stop, spacing, np.float32)[:, None]) / width) / 2)


def _filter(response: np.ndarray) -> Floats:
    """What this response at `_HERTZ` does to a repeating beat, as a matrix."""
    repeating = np.linspace(_TO_FINE[:, -1], _TO_FINE[:, 0], len(_CYCLE_S) - _TO_FINE.shape[1]).T
    filtered = np.fft.irfft(np.fft.rfft(np.hstack([_TO_FINE, repeating])) * response)
    return CubicSpline(_CYCLE_S, filtered, axis=1)(TIMES_S).astype(np.float32)


def _front_end(rng: np.random.Generator) -> Floats:
    """A random analogue band-pass filter."""
    designs = [
        butter(rng.choice([1, 2, 2]), np.exp(rng.uniform(*np.log(limits))), kind, analog=True)
        for kind, limits in (("highpass", HIGH_PASS_HZ), ("lowpass", LOW_PASS_HZ))
    ]
    return _filter(np.prod([freqs(*design, _HERTZ)[1] for design in designs], axis=0))


_NOTCHES = _bumps(-0.04, 0.061, 0.0125, 0.009)
_SWELLS, _TWITCHES = _bumps(-0.26, 0.47, 0.08, 0.07), _bumps(-0.27, 0.48, 0.008, 0.006)
_LAGS = {seconds: _filter(1 / (1 + 2j * np.pi * _HERTZ * seconds)) for seconds in SKIN}
_LOST_AT_100_HZ = _filter(np.interp(_HERTZ, [30, 38], [0, 1]))


class Crowd:
    """Draws pairs of views: an enrolment, and a later probe of the same made-up person."""

    def __init__(self, people: Sequence[Person], rng: np.random.Generator) -> None:
        self._views, self._rng = np.concatenate([person.views for person in people]), rng
        self._front_ends = [_front_end(rng) for _ in range(FRONT_ENDS)]
        starts = np.cumsum([0, *(len(person.views) for person in people)])
        self._pairs = {}
        for source in SHARES:
            own = [(start, one) for start, one in zip(starts, people, strict=False) if one.source == source]
            pairs = [start + self._pair(one.visits, PAIRS // len(own)) for start, one in own]
            self._pairs[source] = np.concatenate(pairs)

    def draw(self, count: int, *, other_sensor: bool = False) -> Floats:
        """Views by day, then person. All are of one sensor, so that its traits tell nobody apart."""
        views = self._recorded(count)
        beats = self._day(*self._body(views[..., :-1]))
        if other_sensor:
            beats = beats @ self._front_ends[self._rng.integers(FRONT_ENDS)]
            typical = beats.mean(axis=(0, 1))
            turned = -typical.min() > RIVAL_S_WAVE * typical.max() and self._rng.random() < 0.5
            beats = _realigned(-beats if turned else beats)
        log_rr = views[..., -1:] + self._normal(DAY_LOG_RR, 2, count, 1)
        return np.concatenate([unit_power(beats), log_rr], axis=2)

    def _real(self, source: Source, count: int) -> Floats:
        """Views of one source's people as they were recorded, by day, then person."""
        pairs = self._pairs[source]
        lengths = self._rng.integers([[len(FRAME_COUNTS) - 4], [0]], len(FRAME_COUNTS), (2, count))
        return self._views[pairs[self._rng.integers(len(pairs), size=count)].T, lengths]

    def _pair(self, visits: Sequence[str], count: int) -> np.ndarray:
        """Pairs of one person's sittings, mostly from different visits, given the visit of each sitting."""
        odds = np.where(np.array(visits)[:, None] == np.array(visits), SAME_VISIT_WEIGHT, 1).ravel()
        return np.column_stack(
            np.divmod(self._rng.choice(len(odds), count, p=odds / odds.sum()), len(visits))
        )

    def _recorded(self, count: int) -> Floats:
        """Real people. Those recorded once borrow the change between visits of someone in Heartprint like them."""
        groups = []
        for source, size in zip(SHARES, self._rng.multinomial(count, list(SHARES.values())), strict=True):
            views = self._real(source, size)
            if source not in SEVERAL_VISITS:
                lenders = self._real(Source.HEARTPRINT, size + 1)
                usual = lenders.mean(axis=0)
                likeness = views[0, :, :-1] @ usual[:, :-1].T + self._normal(LENDER_CHANCE, size, size + 1)
                views = views + (lenders - usual)[:, likeness.argmax(axis=1)]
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
        beats += self._normal(BODY_BLUR_S2, count, 1) * (beats @ _TO_CURVATURE)
        warps = np.array([BODY_QRS_WIDTH * _QRS_TIME, BODY_QT * _QT_TIME, BODY_PR_S * _P_DELAY])
        return beats, _T + self._mix(1, warps, count)

    def _day(self, beats: Floats, times: Floats) -> Floats:
        """Change each beat as another day, grip and sensor would."""
        each = beats.shape[:2]
        warps = [DAY_QRS_WIDTH * _QRS_TIME, DAY_QT * _QT_TIME, DAY_WAVE_S * _P_DELAY, DAY_WAVE_S * _T_DELAY]
        times = times + self._mix(1, np.array(warps), *each) + self._normal(DAY_PEAK_S, *each, 1)
        beats = _sampled(beats, times)
        beats *= np.exp(self._mix(DAY_HEIGHT, np.array([_P_WAVE, _T_WAVE]), *each))
        beats += sum(self._erratic(depth, *each, 1) * (beats @ _LAGS[lag]) for lag, depth in SKIN.items())
        wander = self._normal(WANDER, *each, 1) * self._mix(1, _SWELLS, *each)
        beats += wander + self._normal(TILT, *each, 1) * _T
        beats -= (self._uniform(*each, 1) < SLOWLY_SAMPLED) * (beats @ _LOST_AT_100_HZ)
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


def _realigned(beats: Floats) -> Floats:
    """A filter moves the R-peak, and the detector follows it."""
    near = np.arange(-0.02, 0.05, 0.001, np.float32)
    return _sampled(beats, _T + near[(beats @ _SPLINE(near).T.astype(np.float32)).argmax(axis=-1)][..., None])
