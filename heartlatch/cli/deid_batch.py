"""The work of `heartlatch deid`, over a few processes."""

import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context, parent_process
from pathlib import Path
from threading import Thread

from heartlatch.cli.batch import each
from heartlatch.cli.output import remark
from heartlatch.drivers.recordings import Recording, read, read_leads, write_wfdb
from heartlatch.errors import HeartlatchError, RecordingError
from heartlatch.privacy.choice import Method
from heartlatch.privacy.leads import is_ecg
from heartlatch.privacy.methods import deidentify, random_name


@dataclass(frozen=True, slots=True)
class Order:
    """What to do with each recording."""

    out: Path
    method: Method
    strength: float
    rate: float | None
    channel: str | None

    def save_all(self, paths: Sequence[str], jobs: int) -> Iterator[tuple[str, Path]]:
        """Each good recording and its new record, in order. Workers are forked, so they start at once."""
        jobs = min(jobs, len(paths), len(os.sched_getaffinity(0)))
        if jobs == 1:
            yield from each(paths, self.save)
            return
        pool = ProcessPoolExecutor(jobs, get_context("fork"), _follow_parent)
        try:
            saving = iter([pool.submit(self.save, path) for path in paths])
            yield from each(paths, lambda _: next(saving).result())
        except BrokenExecutor as error:
            raise HeartlatchError("A worker was killed, perhaps for lack of memory. Try --jobs 1.") from error
        finally:
            pool.shutdown(cancel_futures=True)

    def save(self, path: str) -> Path:
        """De-identify one recording into a new record."""
        leads = self._leads(path)
        try:
            return write_wfdb(self.out / random_name(), deidentify(leads, self.method, self.strength))
        except RecordingError as error:
            raise RecordingError(f"{path}: {error}") from error

    def _leads(self, path: str) -> list[Recording]:
        """The chosen channel, or else every one that is an ECG."""
        if self.channel is not None:
            return [read(path, self.rate, self.channel)]
        channels = read_leads(path, self.rate)
        leads = [one for one in channels if is_ecg(one.lead) or len(channels) == 1] or [read(path, self.rate)]
        if len(leads) < len(channels):
            remark(f"note: {path}: left out {len(channels) - len(leads)} channel(s) not named as an ECG.")
        return leads


def _follow_parent() -> None:
    """Leave Ctrl-C to the command, and end with it however it ends."""

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()
