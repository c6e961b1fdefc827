"""A host's link to its site. Doors never wait for it."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from heartlatch.access.events import Moment, Payload
from heartlatch.daemon.config import Config
from heartlatch.daemon.tasks import abandonable
from heartlatch.errors import ConfigError, StoreError
from heartlatch.store import Store
from heartlatch.store.notes import HostClaim
from heartlatch.store.site.hosts import Claim
from heartlatch.store.site.reports import REPORT_S, Survey, send_report, take_survey
from heartlatch.store.site.sync import Site
from heartlatch.store.traces import HeardTrace

_POLL_S = 0.4  # with the roster's own poll, well within the 2 s in which a revocation must arrive
_CLAIM_S = _AWAY_S = 3.0
_RECHECK_S = 3.0  # between two looks at whether the site still has every record, while no new one comes
_LAST_REPORT_S = 1.0  # how long a daemon that is stopping waits to say so
_MAX_TOUCHES = 10_000

log = logging.getLogger(__name__)


class Uplink:
    """Pulls the site's changes, and pushes this host's audit records, touches and reports."""

    def __init__(self, store: Store, site: Site, now: Moment) -> None:
        self.touches: deque[HeardTrace] = deque(maxlen=_MAX_TOUCHES)
        self._store, self._site = store, site
        pulled = site.pulled_at()
        age = now.wall.timestamp() - pulled if pulled and now.trusted else math.inf
        self._pulled = now.tick - max(age, 0)
        self._claim = Claim(site, store.state)
        self._config: Config | None = None  # whose doors and sensors are wanted
        self._confirmed = False  # whether the site has agreed to them
        self._refusal: str | None = None
        self._turn = asyncio.Lock()
        self.changed = asyncio.Event()  # is set when `held` may have changed
        self.survey = Survey(-math.inf)  # the latest

    @property
    def held(self) -> frozenset[str]:
        """The doors and sensors that this host may serve: those that the site last agreed to."""
        return self._claim.held

    @property
    def others(self) -> Mapping[str, HostClaim]:
        """What each of the other hosts has claimed, as far as this one knows."""
        return self._claim.others

    @property
    def recorded(self) -> int | None:
        """A number that changes when the site's audit trail grows, whichever host has added to it."""
        return self.survey.recorded

    @property
    def unserved(self) -> str | None:
        """Why some door or sensor of the configuration is not served, if one is not."""
        lacking = [] if self._confirmed or not self._config else sorted({*self._config.parts} - self.held)
        away = "The site has not yet confirmed that no other host has it. Check the database."
        return f"This host does not serve {lacking[0]}. {self._refusal or away}" if lacking else None

    @property
    def current(self) -> bool:
        """Whether this host's copy is young enough to decide from."""
        return time.monotonic() - self._pulled < self._site.settings.max_age_hours * 3600

    @property
    def connected(self) -> bool:
        """Whether the site has answered just now."""
        return time.monotonic() - self._pulled < _AWAY_S

    async def claim(self, config: Config) -> None:
        """Refuse doors and sensors that another host has. If the site is away, new ones wait for its return."""
        async with self._turn:
            try:
                await asyncio.wait_for(abandonable(self._claim.make, config.parts, config.doors), _CLAIM_S)
            except StoreError, TimeoutError:
                await asyncio.to_thread(self._claim.assume, config.parts)
                self._config, self._confirmed = config, False
                log.warning(
                    "site: %s", self.unserved or "the database is away, so this host goes on from its copy"
                )
                return
            finally:
                self.changed.set()
            self._config, self._confirmed, self._refusal = config, True, None
        # A host that was off should decide nothing from its old copy.
        with suppress(StoreError, TimeoutError):
            await asyncio.wait_for(self._pull(), _CLAIM_S)

    async def run_pulling(self) -> None:
        """Keep the copy up to date."""
        await self._pull()
        log.info("site: connected to %s", self._site.settings.database)
        while True:
            await asyncio.sleep(_POLL_S)
            await self._pull()

    async def run_claiming(self) -> None:
        """Keep this host's doors on the site's list, and give them up if another daemon has them."""
        while True:
            async with self._turn:
                try:
                    await self._renew()
                except ConfigError as error:
                    self._confirmed, self._refusal = False, str(error)
                    raise
                finally:
                    self.changed.set()
            await asyncio.sleep(_POLL_S)

    async def run_pushing(self) -> None:
        """Send what the site lacks. A backlog here never holds up a revocation."""
        sent, sent_at = None, 0.0
        while True:
            last = await asyncio.to_thread(self._store.audit.last)
            if last != sent or time.monotonic() - sent_at > _RECHECK_S:
                await abandonable(self._site.forward)
                sent, sent_at = last, time.monotonic()
            if touches := list(self.touches):
                await abandonable(self._site.traces.add_touches, touches)
                for _ in touches:
                    self.touches.popleft()
            await asyncio.sleep(_POLL_S)

    async def run_reporting(self, describe: Callable[[], Payload]) -> None:
        """Exchange reports with the other hosts. The last one says that this host has stopped."""
        try:
            while True:
                await self._report(describe)
                await asyncio.sleep(self.survey.began + REPORT_S - time.monotonic())
        except asyncio.CancelledError:
            if self.connected:
                with suppress(StoreError, TimeoutError):
                    await asyncio.wait_for(self._report(lambda: None), _LAST_REPORT_S)
            raise

    async def _report(self, describe: Callable[[], Payload | None]) -> None:
        self.survey = await abandonable(take_survey, self._site, self.others)
        if self._confirmed:  # or the name may be another daemon's
            await abandonable(send_report, self._site, describe(), self.survey)

    async def _pull(self) -> None:
        began = time.monotonic()
        await abandonable(self._site.pull)
        self._pulled = max(self._pulled, began)

    async def _renew(self) -> None:
        stands = await abandonable(self._claim.stands)
        if self._config and not (stands and self._confirmed):
            await abandonable(self._claim.make, self._config.parts, self._config.doors)
            self._confirmed, self._refusal = True, None
