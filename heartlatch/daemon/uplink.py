"""A host's link to its site. Doors never wait for it."""

import asyncio
import logging
import math
import time
from collections import deque

from heartlatch.access.events import Moment
from heartlatch.daemon.config import Config
from heartlatch.daemon.tasks import abandonable
from heartlatch.errors import ConfigError, StoreError
from heartlatch.store import Store
from heartlatch.store.site import Site
from heartlatch.store.traces import Heard

_POLL_S = 0.4  # with the roster's own poll, well within the 2 s in which a revocation must arrive
_CLAIM_S = _AWAY_S = 3.0
_MAX_TOUCHES = 10_000

log = logging.getLogger(__name__)


class Uplink:
    """Pulls the site's changes, and pushes this host's audit records and touches."""

    def __init__(self, store: Store, site: Site, now: Moment) -> None:
        self.touches: deque[Heard] = deque(maxlen=_MAX_TOUCHES)
        self._store, self._site = store, site
        age = now.wall.timestamp() - (store.notes.get("pulled") or {"time": 0})["time"]
        self._pulled = now.tick - max(age, 0) if now.trusted else -math.inf
        self._unclaimed: list[str] | None = None

    @property
    def current(self) -> bool:
        """Whether this host's copy is young enough to decide from."""
        return time.monotonic() - self._pulled < self._site.settings.max_age_hours * 3600

    @property
    def connected(self) -> bool:
        """Whether the site has answered just now."""
        return time.monotonic() - self._pulled < _AWAY_S

    async def claim(self, config: Config) -> None:
        """Refuse doors and sensors that another host has. If the site is away, that is checked on its return."""
        topics = [f"door {name}" for name in config.doors] + [f"sensor {name}" for name in config.sensors]
        try:
            await asyncio.wait_for(abandonable(self._site.claim, topics), _CLAIM_S)
        except (StoreError, TimeoutError):
            self._unclaimed = topics
        else:
            self._unclaimed = None

    async def run_pulling(self) -> None:
        """Keep the copy up to date."""
        await abandonable(self._site.verify)
        log.info("site: connected to %s", self._site.settings.database)
        while True:
            began = time.monotonic()
            await abandonable(self._site.pull)
            self._pulled = began
            await asyncio.sleep(_POLL_S)

    async def run_pushing(self) -> None:
        """Send what the site lacks. A backlog here never holds up a revocation."""
        await abandonable(self._site.verify)
        sent = None
        while True:
            if (last := await asyncio.to_thread(self._store.audit.last)) != sent:
                await abandonable(self._site.forward)
                sent = last
            if touches := list(self.touches):
                await abandonable(self._site.traces.add_touches, touches)
                for _ in touches:
                    self.touches.popleft()
            if (topics := self._unclaimed) is not None:
                try:
                    await abandonable(self._site.claim, topics)
                except ConfigError as error:
                    log.error("site: %s", error)  # noqa: TRY400
                self._unclaimed = None
            await asyncio.sleep(_POLL_S)
