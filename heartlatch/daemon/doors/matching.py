"""The matcher as the doors use it: the requests of one turn of the event loop are judged together."""

import asyncio

from heartlatch.daemon.tasks import Batch
from heartlatch.models.matcher import MatchRequest, Verdict
from heartlatch.store.roster import Roster

type _Waiting = tuple[MatchRequest, asyncio.Future[Verdict | None]]


class BatchedMatcher:
    """Judging many requests at once takes a fraction of the time that each would take alone."""

    def __init__(self, roster: Roster) -> None:
        self._roster, self._batch = roster, Batch(self._judge)

    def judge(self, request: MatchRequest) -> asyncio.Future[Verdict | None]:
        """The verdict, or None if the matcher wants another beat."""
        self._batch.add((request, verdict := asyncio.get_running_loop().create_future()))
        return verdict

    def _judge(self, jobs: list[_Waiting]) -> None:
        jobs = [job for job in jobs if not job[1].cancelled()]
        try:
            verdicts = self._roster.snapshot.gallery.judge_each([request for request, _ in jobs])
        except Exception as error:  # noqa: BLE001
            if len(jobs) == 1:
                jobs[0][1].set_exception(error)
            else:  # find the one that is at fault, so that no other door suffers
                for job in jobs:
                    self._judge([job])
            return
        for (_, future), verdict in zip(jobs, verdicts, strict=True):
            future.set_result(verdict)
