"""Work that is cheaper in bulk. An idle host does each job at once; the busier it is, the larger its batches."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

_Job = TypeVar("_Job")


class Batch(Generic[_Job]):
    """Gathers jobs until the event loop's next turn, or until it has rested, and then has them all done."""

    def __init__(self, work: Callable[[list[_Job]], None], rest_s: float = 0.0) -> None:
        self._work, self._rest_s = work, rest_s
        self._jobs: list[_Job] = []
        self._due, self._rested = False, 0.0

    def add(self, job: _Job) -> None:
        """Have a job done with the next batch."""
        self._jobs.append(job)
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_at(self._rested, self._run)

    def _run(self) -> None:
        try:
            while self._jobs:  # the work may lead to more
                jobs, self._jobs = self._jobs, []
                self._work(jobs)
        finally:
            self._due, self._rested = False, asyncio.get_running_loop().time() + self._rest_s
