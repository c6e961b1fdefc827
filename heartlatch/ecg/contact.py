"""When somebody is on the electrodes, and when they have let go.

Amplitude says nothing, since the unit is unknown and floating electrodes are often louder than a heart.
Contact is therefore a run of beats that look alike, and release is their absence.
"""

from collections.abc import Sequence

import numpy as np

from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.ecg.peaks import Peak
from heartlatch.ecg.signal import Samples

SHORTEST_S = 1.0  # a shorter signal cannot hold a contact
FEWEST_PEAKS = 3
MOST_PEAKS = 8  # that count toward a contact
CONVINCING_ODDS = 1.0  # log-odds of a peak that keeps a contact alive
SURE_ODDS = 6.0  # no one peak counts for more, so a few stray ones never add up
CONTACT_ODDS = 14.0  # summed over the peaks: three clear beats, or more that are less so
LIKENESS = 0.8  # correlation between two QRS of one heart

PATIENCE_S = 2.0  # without a convincing beat; one interval at 30 a minute
ARTEFACT_ALLOWANCE_S = 1.2  # added once when an artefact has come and gone: time for the next beat
GAP_ALLOWANCE_S = 1.0  # added once when samples were lost, perhaps with a beat among them
FLAT_HOPS = 4  # 0.8 s: longer than an amplifier stays on its rail after a jolt

_QRS_S = np.arange(-0.08, 0.085, 0.01)


def is_dawning(peaks: Sequence[Peak]) -> bool:
    """Whether these are clear beats, only too few."""
    return 0 < len(peaks) <= FEWEST_PEAKS and min(peak.odds for peak in peaks) > SURE_ODDS / 2


def is_convincing(peaks: Sequence[Peak]) -> bool:
    """Whether the detector is sure enough of these peaks, taken together."""
    return len(peaks) >= FEWEST_PEAKS and sum(min(peak.odds, SURE_ODDS) for peak in peaks) >= CONTACT_ODDS


def is_one_heart(frames: Sequence[Frame]) -> bool:
    """Whether a QRS recurs among these frames. Not all need match: every other beat may be ectopic."""
    if len(frames) < FEWEST_PEAKS - 1:
        return False
    slots = np.arange(SLOTS)
    waves = np.diff(
        [np.interp(_QRS_S / frame.rr * SLOTS, slots, frame.slots, period=SLOTS) for frame in frames]
    )
    waves /= np.linalg.norm(waves, axis=1, keepdims=True) + 1e-300
    alike = (waves @ waves.T > LIKENESS).sum(axis=1)
    return bool((alike > 1).sum() > len(frames) / 2)


def was_artefact(envelope: Samples, silence: float) -> bool:
    """Whether the `silence` seconds since the last beat held a disturbance, which has now died down."""
    since = len(envelope) - round(100 * silence)
    usual = np.median(envelope[max(0, since - 200) : max(since, 1)])
    now = envelope[-30:].min()
    return bool(usual / 8 < now < 2.5 * usual and envelope[since + 20 :].max() > 6 * max(now, usual))
