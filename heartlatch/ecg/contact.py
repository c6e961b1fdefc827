"""Decides when somebody is on the electrodes, and when they have let go.

Amplitude says nothing, since the unit is unknown and floating electrodes are often louder than a heart.
Contact is therefore a run of beats that look alike, and release is their absence.
"""

from collections.abc import Sequence

import numpy as np

from heartlatch.ecg.filters import TICKS_PER_S
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.ecg.signal import Samples

SHORTEST_S = 1.0  # a shorter signal cannot hold a contact
FEWEST_FRAMES = 2
MOST_PEAKS = 8  # that count toward a contact
DOUBTFUL_ODDS = 1.0  # log-odds of a peak below which its frames are put down to noise
CLEAR_ODDS = 3.5  # a peak this likely renews a contact in full, and a lesser one in part
SURE_ODDS = 6.0  # no one peak counts for more, so a few stray ones never add up
CONTACT_ODDS = 14.0  # summed over the peaks: three clear beats, or more that are less so
OVERWHELMING_ODDS = 28.0  # enough even when noise leaves no two beats alike
MIN_CORRELATION = 0.85  # correlation between two QRS of one heart

TIMEOUT_S = 2.0  # without a beat; one interval at 30 a minute
ARTEFACT_ALLOWANCE_S = 1.2  # added once when an artefact has come and gone: time for the next beat
LONGEST_ARTEFACT_S = 1.3  # in anything longer, two people could have changed places
LOUD = 0.5  # of the last QRS's envelope: enough to hide a beat
CALM = 2.0  # times the touch's median envelope
GAP_ALLOWANCE_S = 1.0  # added once when samples were lost, perhaps with a beat among them
FLAT_HOPS = 4  # 0.8 s: longer than an amplifier stays on its rail after a jolt

_QRS_TICKS = 20  # how long one QRS holds up the envelope
_QRS_S = np.arange(-0.08, 0.085, 0.01)
_TREND = np.vander(_QRS_S, 2) @ np.linalg.pinv(np.vander(_QRS_S, 2))  # projects onto straight lines


def is_too_early(odds: Sequence[float]) -> bool:
    """Whether peaks with these log-odds are clear beats, but still too few for a contact."""
    return 0 < len(odds) <= FEWEST_FRAMES + 1 and min(odds) > CLEAR_ODDS


def is_heart(odds: Sequence[float], frames: Sequence[Frame]) -> bool:
    """Whether the latest peaks' log-odds, and the frames between them, add up to a heart."""
    evidence = sum(min(each, SURE_ODDS) for each in odds)
    if len(frames) < FEWEST_FRAMES or evidence < CONTACT_ODDS:
        return False
    return evidence >= OVERWHELMING_ODDS or _look_alike(frames)


def _look_alike(frames: Sequence[Frame]) -> bool:
    """Whether most of these QRS resemble another. They may form two groups, as in bigeminy."""
    slots = np.arange(-SLOTS, SLOTS)  # each frame twice, since its QRS is split between its two ends
    waves = np.array(
        [np.interp(_QRS_S / frame.rr * SLOTS, slots, np.tile(frame.slots, 2)) for frame in frames]
    )
    waves -= waves @ _TREND
    waves /= np.linalg.norm(waves, axis=1, keepdims=True) + 1e-300
    alike = (waves @ waves.T > MIN_CORRELATION).sum(axis=1)
    return bool((alike > 1).sum() > len(frames) / 2)


def was_artefact(envelope: Samples, silence_s: float) -> bool:
    """Whether the envelope, of shape (ticks,), shows a burst since the last beat that hid beats and is now over."""
    beat = max(len(envelope) - round(silence_s * TICKS_PER_S), TICKS_PER_S)
    before = envelope[max(0, beat - 2 * TICKS_PER_S) : beat + _QRS_TICKS]
    after = envelope[beat + _QRS_TICKS : beat + round(TIMEOUT_S * TICKS_PER_S)]
    loud = np.flatnonzero(after > LOUD * before[-2 * _QRS_TICKS :].max())
    if len(loud) < _QRS_TICKS or loud[-1] - loud[0] > LONGEST_ARTEFACT_S * TICKS_PER_S:
        return False
    return bool(envelope[-2 * _QRS_TICKS :].min() < CALM * np.median(before))
