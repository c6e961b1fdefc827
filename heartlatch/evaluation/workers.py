"""Work spread over processes, with progress."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import Parallel, delayed

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

Track = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""Passes on results, given what they are and how many to expect, and may show progress meanwhile."""


@dataclass(frozen=True, slots=True)
class Workers:
    """`jobs` processes, or one for each core."""

    jobs: int | None = None
    track: Track = lambda results, _description, _total: results

    def map(
        self, description: str, work: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> list[_Result]:
        """The work's result for each item, in order."""
        results = Parallel(self.jobs or -1, return_as="generator")(map(delayed(work), items))
        return list(self.track(results, description, len(items)))
