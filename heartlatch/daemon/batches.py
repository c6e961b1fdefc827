"""Work that is cheaper in bulk. An idle host does each job at once; the busier it is, the larger its batches."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

_Job = TypeVar("_Job")


class Batch(Generic[_Job]):
    """Gathers jobs during one turn of the event loop, and then has them all done."""

    def __init__(self, work: Callable[[list[_Job]], None]) -> None:
        self._work = work
        self._jobs: list[_Job] = []
        self._due = False

    def add(self, job: _Job) -> None:
        """Have a job done before the loop next waits."""
        self._jobs.append(job)
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self._run)

    def _run(self) -> None:
        try:
            while self._jobs:  # the work may lead to more
                jobs, self._jobs = self._jobs, []
                self._work(jobs)
        finally:
            self._due = False
