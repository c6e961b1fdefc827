"""What all the doors and sensors of one daemon share."""

import asyncio
import logging
import time
from collections.abc import Callable
from datetime import timedelta

from heartlatch.access.lockout import Lockouts
from heartlatch.access.rules import Calendar
from heartlatch.daemon.clock import Clock
from heartlatch.daemon.doors.batches import Batch
from heartlatch.daemon.doors.denials import Denials
from heartlatch.daemon.doors.replay_history import ReplayHistory
from heartlatch.daemon.doors.standstill import Standstill
from heartlatch.daemon.events.journal import Journal
from heartlatch.daemon.events.publisher import PUBLISHED, Publisher
from heartlatch.daemon.tasks import abandonable
from heartlatch.daemon.uplink import Uplink
from heartlatch.models.choice import MatcherName
from heartlatch.models.matcher import MatchRequest, Verdict
from heartlatch.store import Store
from heartlatch.store.roster import Roster

_POLL_S = 0.25  # so that any change is honoured well within a second
_STALE_S = 5.0  # with no word from the store for this long, a suspension may have been missed
_CHORES_S = 3600.0
_REPLACED = (
    "The store's file was replaced or removed. Nobody is admitted until a whole store is in its place."
)
_TOO_OLD = "This host's copy of the site may be too old. Nobody is admitted until the database is back."
_NO_KEY = "store.key is gone or changed, so no command and no restart can open the store. Put it back."

log = logging.getLogger(__name__)


class Host:
    """The store, and everything that stands between it and a door."""

    def __init__(self, store: Store, matcher: MatcherName) -> None:
        store.database.examine(quick=True)
        self.store = store
        self.roster = Roster(store, matcher.build())
        self.journal = Journal(store.audit)
        self.publisher = Publisher(store, self.journal, store.notes.get(PUBLISHED))
        self.clock = Clock(store.notes.get("clock"))
        self.uplink = Uplink(store, store.site, self.clock.now()) if store.site else None
        self.memory = ReplayHistory(store, self.roster, self.uplink)
        self.configured_calendar = Calendar()
        self.looks = Batch(self._judge)
        self.denials = Denials()
        self.lockouts = Lockouts()
        self.lockouts.restore(store.notes.get("lockouts") or {}, self.clock.now())
        self.standstill = Standstill()
        self.has_key, self.replaced = True, False  # as the store was last found
        self.audit_days: int | None = None
        self.polled = self._refreshed = time.monotonic()

    @property
    def current(self) -> bool:
        """Whether the people and lockdowns are surely up to date."""
        fresh = time.monotonic() - self._refreshed < _STALE_S
        return fresh and not self.replaced and (not self.uplink or self.uplink.current)

    @property
    def alarms(self) -> dict[str, str]:
        """What is wrong with the host as a whole, each with what to do about it."""
        alarms = dict(self.roster.snapshot.alarms)
        if self.replaced:
            alarms["store_replaced"] = _REPLACED
        elif not self.has_key:
            alarms["key_missing"] = _NO_KEY
        if self.uplink and not self.uplink.current:
            alarms["rules_too_old"] = _TOO_OLD
        if self.uplink and self.uplink.unserved:
            alarms["doors_unserved"] = self.uplink.unserved
        return alarms

    @property
    def calendar(self) -> Calendar:
        """The site's, or else the configuration's."""
        return self.roster.snapshot.calendar or self.configured_calendar

    def save_lockouts(self) -> None:
        """Have the failure counts saved with the next event."""
        self.journal.note("lockouts", lambda: self.lockouts.saved(self.clock.now()))

    def save_clock(self) -> None:
        """Remember how far the clock has come, to know after a restart if it has gone back."""
        self.journal.note("clock", lambda: self.clock.latest)

    async def follow_store(self) -> None:
        """Take up changes, whoever makes them."""
        while True:
            try:
                await asyncio.to_thread(self._poll)
                self._refreshed = time.monotonic()
                self.denials.forget_all_but(self.roster.snapshot.people)
            finally:
                self.polled = time.monotonic()
            await asyncio.sleep(_POLL_S)

    async def do_chores(self) -> None:
        """Hourly: note the time and the length of the audit trail, and apply the audit trail's retention."""
        while True:
            self.save_clock()
            await abandonable(self.store.rollback.reconcile)
            now = self.clock.now()
            if self.audit_days and now.trusted:
                await abandonable(self.store.audit.prune, now.wall - timedelta(self.audit_days), "retention")
            await asyncio.sleep(_CHORES_S)

    def _judge(self, asked: list[tuple[MatchRequest, Callable[[Verdict | None], None]]]) -> None:
        """Give each look's verdict to whoever asked for it."""
        try:
            verdicts = self.roster.snapshot.gallery.judge_each([look for look, _ in asked])
        except Exception:
            if len(asked) > 1:  # find the one that is at fault, so that no other door suffers
                for one in asked:
                    self._judge([one])
                return
            log.exception("matcher: unexpected failure")
            verdicts = [Verdict("error")]
        for (_, tell), verdict in zip(asked, verdicts, strict=True):
            tell(verdict)

    def _poll(self) -> None:
        self.has_key, self.replaced = self.store.has_key, self.replaced or self.store.rollback.replaced
        self.roster.refresh()
        self.clock.check()
        if self.store.database.needs_scrub:
            self.store.database.scrub()
