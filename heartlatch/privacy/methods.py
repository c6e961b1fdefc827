"""De-identify a recording by any method, at a strength from 0 to 1."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from scipy.signal import butter, sosfiltfilt

from heartlatch.drivers.recordings import Recording
from heartlatch.ecg.peaks import find_peaks
from heartlatch.ecg.signal import Samples
from heartlatch.ecg.watermark import BAND_HZ, WATERMARK_HEIGHT, watermark
from heartlatch.privacy import DEFAULT_STRENGTH, Method, thesis
from heartlatch.privacy.beats import Waves, bridge_gaps
from heartlatch.privacy.leads import Ecg
from heartlatch.privacy.prototypes import Prototypes
from heartlatch.privacy.thesis import Centroids

SINUSOIDS_HZ = {Method.SINUSOIDS_10: (10.0, 2.0), Method.SINUSOIDS_20: (20.0, 5.0)}
MOST_SINUSOIDS = 10_000
HIGHEST_CUT_OFF_HZ = 30.0
ABOVE_NOISE = 6.0  # the watermark's height, over the median of a signal in its band
USUAL_SWING_MV = 0.75  # of lead I, from its 1st to its 99th percentile
NAME_LETTERS, NAME_LENGTH = "bcdfghjkmnpqrstvwxz", 16  # 68 bits that spell no word and no date
MODEL = Path(__file__).with_name("model.npz")


def deidentify(
    channels: Sequence[Recording], method: Method = Method.PROTOTYPES, strength: float = DEFAULT_STRENGTH
) -> list[Recording]:
    """Return new leads of the same rate and length, in mV. Only a standard lead keeps its name."""
    ecg = Ecg.of(channels)
    signals = alter(ecg, method, strength, np.random.default_rng(secrets.randbits(256)))
    return [
        Recording(signal, ecg.rate, "" if lead is None else channel.lead, "mV")
        for signal, lead, channel in zip(signals, ecg.leads, channels, strict=True)
    ]


def random_name() -> str:
    """Return a record name that reveals nothing."""
    return "".join(secrets.choice(NAME_LETTERS) for _ in range(NAME_LENGTH))


def alter(ecg: Ecg, method: Method, strength: float, rng: np.random.Generator) -> Waves:
    """Return the altered signals (leads, samples) in mV. Gaps stay NaN, so that they do not look like pauses."""
    if not 0 <= strength <= 1:
        raise ValueError(f"A strength is from 0 to 1, not {strength}.")
    if method is Method.PROTOTYPES:
        signals = DeidModel.shipped().prototypes.redraw(ecg, strength, rng)
    else:
        signals = np.array(
            [_watermarked(one, ecg.rate) for one in _alter_by_thesis(ecg, method, strength, rng)]
        )
    signals[np.isnan(ecg.signals)] = np.nan
    return signals


def _alter_by_thesis(ecg: Ecg, method: Method, strength: float, rng: np.random.Generator) -> Waves:
    sources = ecg.sources()
    signals, row = bridge_gaps(ecg.signals), sources[min(sources)]
    if not ecg.calibrated:
        signals *= USUAL_SWING_MV / (np.ptp(np.percentile(signals[row], (1, 99))) or 1)
    if method in SINUSOIDS_HZ:
        return thesis.add_sinusoids(
            signals, ecg.rate, round(MOST_SINUSOIDS**strength), SINUSOIDS_HZ[method], rng
        )
    if method is Method.LOW_PASS:
        return thesis.low_pass(signals, ecg.rate, HIGHEST_CUT_OFF_HZ ** (1 - strength))
    centroids = DeidModel.shipped().centroids
    move = centroids.toward_diagnosis if method is Method.CENTROID else centroids.toward_mean
    wanted = move(thesis.features(signals[row], ecg.rate), min(thesis.PULL * strength / DEFAULT_STRENGTH, 1))
    return thesis.rebuild(signals, ecg.rate, row, wanted)


def _watermarked(signal: Samples, rate: float) -> Samples:
    """The thesis's methods keep a recording's noise, so the watermark may have to be tall to stand out."""
    noise = np.median(np.abs(sosfiltfilt(butter(2, BAND_HZ, "band", fs=rate, output="sos"), signal)))
    height = max(WATERMARK_HEIGHT * np.ptp(np.percentile(signal, (0.5, 99.5))), ABOVE_NOISE * noise)
    return np.asarray(signal + height * watermark(find_peaks(signal, rate) / rate, rate, len(signal)))


@dataclass(frozen=True, slots=True, eq=False)
class DeidModel:
    """The arrays that `python -m training.privacy` learns from PTB-XL."""

    prototypes: Prototypes
    centroids: Centroids

    @classmethod
    @cache
    def shipped(cls) -> Self:
        """Load the model that is in the package."""
        with np.load(MODEL, allow_pickle=False) as arrays:

            def part(kind: Any, name: str) -> Any:  # noqa: ANN401
                if not is_dataclass(kind):
                    return arrays[name].astype(float)
                return kind(*(part(field.type, f"{name}.{field.name}") for field in fields(kind)))  # type: ignore[operator]

            return cast("Self", part(cls, "model"))

    def save(self) -> None:
        """Replace the model that is in the package."""
        np.savez_compressed(MODEL, allow_pickle=False, **dict(_arrays(asdict(self), "model")))


def _arrays(part: dict[str, Any] | Waves, name: str) -> Iterator[tuple[str, Any]]:
    """Yield each array of a model, with the names of the fields that lead to it."""
    if isinstance(part, dict):
        for key, value in part.items():
            yield from _arrays(value, f"{name}.{key}")
    else:
        yield name, part.astype(np.float16)
