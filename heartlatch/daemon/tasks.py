"""Ways to run work on the event loop: supervised tasks, batches, and threads that may hang."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from heartlatch.errors import HeartlatchError

_FIRST_RETRY_S, _LAST_RETRY_S = 0.1, 1.0
_HEALTHY_S = 5.0  # a job that lasted this long had recovered, so its next failure is news


log = logging.getLogger(__name__)


class Tasks:
    """The tasks of one part of the daemon. A failure in one touches no other."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, name: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Do something once."""
        task = asyncio.create_task(work, name=name)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def supervise(self, name: str, job: Callable[[], Awaitable[None]]) -> None:
        """Keep a job running: start it again whenever it ends, and log each new cause once."""
        self.start(name, _supervised(name, job))

    async def stop(self) -> None:
        """Cancel everything, and wait for it to tidy up."""
        while self._tasks:  # again if need be: a library may answer a cancellation with an error of its own
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=3)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            _report(task.get_name(), error)


async def _supervised(name: str, job: Callable[[], Awaitable[None]]) -> None:
    delay, last_cause = _FIRST_RETRY_S, None
    task = asyncio.current_task()
    while task and not task.cancelling():
        began = time.monotonic()
        try:
            await job()
        except Exception as error:  # noqa: BLE001
            if time.monotonic() - began > _HEALTHY_S:
                delay, last_cause = _FIRST_RETRY_S, None
            if str(error) != last_cause:
                _report(name, error)
            last_cause = str(error)
        await asyncio.sleep(delay)
        delay = min(2 * delay, _LAST_RETRY_S)


def _report(name: str, error: BaseException) -> None:
    if isinstance(error, HeartlatchError):
        log.warning("%s: %s", name, error)
    else:
        log.error("%s: unexpected failure", name, exc_info=error)


class Batch[Job]:
    """Gathers jobs that are cheaper in bulk until the event loop's next turn, or until it has rested.

    An idle host therefore does each job at once, and the busier it is, the larger its batches become.
    """

    def __init__(self, work: Callable[[list[Job]], None], rest_s: float = 0.0) -> None:
        self._work, self._rest_s = work, rest_s
        self._jobs: list[Job] = []
        self._due, self._rested = False, 0.0

    def add(self, job: Job) -> None:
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


async def abandonable[Result](work: Callable[..., Result], *arguments: object) -> Result:
    """Wait for work that may hang, in a thread that neither uses up the doors' own nor delays the exit."""
    outcome: Future[Result] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work(*arguments))
        except Exception as error:  # noqa: BLE001
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


async def first_to_end(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run jobs side by side until one ends, and end as it did."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
