"""The interface that all matchers share: requests, verdicts, templates and galleries."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from heartlatch.ecg.frames import Frame
from heartlatch.models.enrolment import Enrolment

type Template = NDArray[np.float32]
"""What a matcher derives from one person's enrolments, as a matrix. It is a cache, and can be rebuilt."""

IDENTIFY_FALSE_ACCEPT = 1e-3  # ECG alone, however many people are enrolled
VERIFY_FALSE_ACCEPT = 1e-2  # after a badge, which the stranger must have got hold of first


@dataclass(frozen=True, slots=True)
class Question:
    """What a door asks: who this is or, given a claim, whether it is that person."""

    claim: str | None = None
    false_accept: float | None = None  # for a whole attempt; None takes the default of the mode
    among: frozenset[str] | None = None  # the people whom a door without badges could admit; None is everyone


@dataclass(frozen=True, slots=True)
class Verdict:
    """A matcher's answer. It names a person only for a match."""

    reason: Literal["match", "no_match", "poor_signal"]
    person: str | None = None  # their id
    detail: str | None = None  # what was wrong with a poor signal
    # For an operator's eyes only: in an event they would tell an impostor how close they came.
    score: float | None = field(default=None, compare=False, repr=False)
    threshold: float | None = field(default=None, compare=False, repr=False)  # that a match must reach


class MatchRequest(NamedTuple):
    """An attempt's frames so far, and what is asked of them. A final request always gets a verdict."""

    frames: tuple[Frame, ...]
    question: Question
    final: bool


class Gallery(ABC):
    """Everyone enrolled, ready to be compared with an attempt. Frames must be in the order of the beats."""

    fewest_frames: ClassVar[int]  # with fewer, only a final request gets a verdict

    def scores(self, frames: Sequence[Frame]) -> dict[str, float]:
        """Score one group of frames, as `scores_each` does."""
        return self.scores_each([frames])[0]

    @abstractmethod
    def scores_each(self, groups: Sequence[Sequence[Frame]]) -> list[dict[str, float]]:
        """Score each group of frames against each person. Higher is closer."""

    def judge(self, frames: Sequence[Frame], question: Question, *, final: bool) -> Verdict | None:
        """Judge one request, as `judge_each` does."""
        return self.judge_each([MatchRequest(tuple(frames), question, final)])[0]

    @abstractmethod
    def judge_each(self, requests: Sequence[MatchRequest]) -> list[Verdict | None]:
        """Return the verdict on each request, or None to wait for more frames."""

    @abstractmethod
    def lookalikes(self, name: str) -> list[str]:
        """List the other people who are too close to this one to tell apart."""


class Matcher(Protocol):
    """A way to compare heartbeats."""

    def template(self, enrolments: Sequence[Enrolment]) -> Template:
        """Derive what is needed to recognise one person."""

    def gallery(self, templates: Mapping[str, Template]) -> Gallery:
        """Gather people's templates, by their ids."""
