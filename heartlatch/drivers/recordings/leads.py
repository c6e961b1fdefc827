"""The channels of a file, and one lead of an ECG, either whole or a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from heartlatch.ecg.signal import Samples

BLOCK_SAMPLES = 2**20  # read at once, over all of a file's channels


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    """One lead: `samples` of shape (n,) in `unit`, at `rate` Hz. `lead` and `unit` are empty if unknown."""

    samples: Samples
    rate: float
    lead: str = ""
    unit: str = ""

    @property
    def seconds(self) -> float:
        """The length in seconds."""
        return len(self.samples) / self.rate

    def excerpt(self, start: float = 0.0, seconds: float | None = None) -> Self:
        """The part that begins `start` seconds in."""
        stop = None if seconds is None else round((start + seconds) * self.rate)
        return replace(self, samples=self.samples[round(start * self.rate) : stop])


@dataclass(frozen=True, slots=True, eq=False)
class LeadStream:
    """One lead that stays in its file. Each call of `blocks` reads it from the start, as far as it is asked for."""

    blocks: Callable[[], Iterator[Samples]]
    rate: float
    lead: str = ""
    unit: str = ""

    def load(self, seconds: float = np.inf) -> Recording:
        """Read the whole lead into memory, or as many blocks as hold its first seconds."""
        blocks: list[Samples] = []
        for block in self.blocks():
            blocks.append(block)
            if sum(map(len, blocks)) > seconds * self.rate:
                break
        return Recording(np.concatenate(blocks), self.rate, self.lead, self.unit)


class Channel(NamedTuple):
    """What a file says about one of its signals. `name` and `unit` are empty if it says nothing."""

    name: str
    rate: float
    unit: str = ""


class SignalFile(NamedTuple):
    """A file's channels. Given the numbers of some, `blocks` yields their next samples, each of shape (n,)."""

    channels: Sequence[Channel]
    blocks: Callable[[Sequence[int]], Iterator[Sequence[Samples]]]
    clinical: bool = True  # whether a name such as V1 or 2 stands for a lead
