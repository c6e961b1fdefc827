"""Run a command's work in several processes."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context, parent_process
from threading import Thread
from typing import Any

from heartlatch.errors import HeartlatchError

type Progress = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""A function that passes results on, given their description and number, and may show a bar meanwhile."""

_work_on: Callable[[int], Any]  # only a worker process sets this


@dataclass(frozen=True, slots=True)
class Workers:
    """At most `jobs` processes, and at most one for each core.

    They are forked, so they start at once and inherit the work and its items. Only results are pickled.
    """

    jobs: int | None = None
    progress: Progress = lambda results, _description, _total: results

    def map[Item, Result](
        self, description: str, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return the result for each item, in order. Ctrl-C stops the work at once."""
        with self.start(work, items, interruptible=True) as results:
            return list(self.progress(results, description, len(items)))

    @contextmanager
    def start[Item, Result](
        self, work: Callable[[Item], Result], items: Sequence[Item], *, interruptible: bool
    ) -> Iterator[Iterator[Result]]:
        """Give an iterator over the results, in order, which can go on after it raises an item's error.

        Work that is not `interruptible` finishes the items it has begun, so that Ctrl-C leaves no partial file.
        """
        jobs = min(self.jobs or _allowed_cores(), len(items), len(os.sched_getaffinity(0)))
        if jobs <= 1:
            yield map(work, items)
            return
        pool = ProcessPoolExecutor(
            jobs, get_context("fork"), _set_up_worker, (lambda index: work(items[index]),)
        )
        try:
            yield map(Future.result, [pool.submit(_run, index, interruptible) for index in range(len(items))])
        except BrokenExecutor as error:
            raise HeartlatchError("A worker was killed, perhaps for lack of memory. Try --jobs 1.") from error
        finally:
            pool.shutdown(cancel_futures=True)


def _allowed_cores() -> int:
    from joblib import cpu_count  # unlike the standard library's, it knows a container's CPU quota

    return int(cpu_count())


def _set_up_worker(work_on: Callable[[int], Any]) -> None:
    global _work_on  # noqa: PLW0603
    _work_on = work_on
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _run(index: int, interruptible: bool) -> Any:  # noqa: ANN401, FBT001
    signal.signal(signal.SIGINT, signal.SIG_DFL if interruptible else signal.SIG_IGN)
    try:
        return _work_on(index)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the pool would wait for ever on a half-sent result
