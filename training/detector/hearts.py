"""Made-up hearts, for the shapes and rhythms that the recordings are short of."""

import numpy as np

from training.detector.corpus import FOLDS, Marked

RATE = 250
SECONDS = 14
_AROUND_S = np.arange(-0.4, 0.8, 1 / RATE)
_BEFORE = round(0.4 * RATE)


def _wave(centre: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((_AROUND_S - centre) / width) ** 2)


def _beat(random: np.random.Generator, rr: float, *, wide: bool) -> np.ndarray:
    """P, a QRS of up to three waves in any proportion, and a T that may be taller than it."""
    stretch = random.uniform(1.5, 2.6) if wide else random.uniform(0.7, 1.3)
    sizes = random.uniform([-0.4, 0.2, -1.3], [0, 1, 0.4]) * (random.random(3) < [0.6, 1, 0.8])
    centres = stretch * random.uniform([-0.035, 0, 0.018], [-0.018, 0, 0.04])
    widths = stretch * random.uniform([0.005, 0.007, 0.006], [0.01, 0.014, 0.014])
    centres -= np.average(centres, weights=sizes**2)
    qrs = sum(size * _wave(centre, width) for size, centre, width in zip(sizes, centres, widths, strict=True))
    pace = min(rr, 1.2) ** 0.5
    t_size = random.choice([0.1, 0.4, 0.8, 1.8]) * random.uniform(-0.6, 1)
    t_wave = t_size * _wave(
        pace * random.uniform(0.22, 0.34) + 0.03 * wide, pace * random.uniform(0.03, 0.07)
    )
    p_wave = random.uniform(-0.1, 0.25) * _wave(
        -pace * random.uniform(0.13, 0.24), random.uniform(0.015, 0.03)
    )
    return qrs / np.ptp(qrs) + t_wave + p_wave * (random.random() < 0.8)


def made_up(random: np.random.Generator) -> Marked:
    """A steady or fibrillating rhythm of 30 to 200 a minute, often with ectopic beats of any size."""
    rr = float(np.clip(random.lognormal(np.log(0.75), 0.4), 0.3, 2))
    usual = _beat(random, rr, wide=rr > 0.45 and random.random() < 0.25)
    ectopic = (
        _beat(random, rr, wide=random.random() < 0.8) * random.choice([-1, 1]) * random.lognormal(0.4, 0.7)
    )
    irregularity, ectopy = random.choice([0, 0.02, 0.05, 0.25]), random.choice([0, 0, 0.1, 0.4])
    samples, beats = np.zeros((SECONDS + 2) * RATE), []
    time, early = 0.4, False
    while time < SECONDS:
        beats.append(round(time * RATE))
        start = beats[-1] - _BEFORE
        samples[start : start + len(usual)] += (ectopic if early else usual) * random.normal(1, 0.05)
        pause, early = (1.3 if early else 1), random.random() < ectopy
        time += max(
            0.27, rr * (random.uniform(0.5, 0.8) if early else pause) * random.lognormal(0, irregularity)
        )
    return Marked(samples[: (SECONDS + 1) * RATE], RATE, np.array(beats), random.integers(FOLDS))
