"""A probe: the beats of an attempt so far, gated, averaged and encoded."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from heartlatch.ecg.frames import Frame
from heartlatch.models.gate import Weights
from heartlatch.models.half_beats import HalfBeats, Wave
from heartlatch.models.learned.encoder import Encoder, Floats
from heartlatch.models.mean_beat import MeanBeat, Orientation, views


class Probe(NamedTuple):
    """The arrays have a row for each orientation of the mean beat, with the upright one first."""

    mean_beat: MeanBeat
    orientations: list[Orientation]
    views: Wave  # (orientations, VIEW_SIZE)
    signatures: Floats  # (orientations, SIGNATURE_SIZE)


def probes_of(
    groups: Sequence[Sequence[Frame]], encoder: Encoder, weigh: Callable[[HalfBeats], Weights], fewest: int
) -> list[Probe | None]:
    """Encode each distinct group of frames once. A group with fewer than `fewest` accepted beats gives None."""
    keys = [tuple(group) for group in groups]
    distinct = [key for key in dict.fromkeys(keys) if len(key) >= fewest]
    usable = [
        (key, mean_beat, mean_beat.orientations())
        for key, mean_beat in zip(distinct, MeanBeat.of_each(distinct, weigh), strict=True)
        if mean_beat and mean_beat.beats >= fewest
    ]
    probes, start = {}, 0
    if usable:
        inputs = views([one for *_, turned in usable for one in turned])
        signatures = encoder.signatures(inputs)
        for key, mean_beat, turned in usable:
            rows = slice(start, start := start + len(turned))
            probes[key] = Probe(
                mean_beat, [one.orientation for one in turned], inputs[rows], signatures[rows]
            )
    return list(map(probes.get, keys))
