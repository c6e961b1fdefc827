"""What all the doors and sensors of one daemon share."""

import asyncio
import time
from datetime import timedelta

from heartlatch.access.lockout import Lockouts
from heartlatch.access.rules import Calendar
from heartlatch.daemon.clock import Clock
from heartlatch.daemon.denials import Denials
from heartlatch.daemon.journal import Journal
from heartlatch.daemon.memory import Memory
from heartlatch.daemon.publisher import PUBLISHED, Publisher
from heartlatch.daemon.tasks import abandonable
from heartlatch.daemon.uplink import Uplink
from heartlatch.models.choice import MatcherName
from heartlatch.store import Store
from heartlatch.store.roster import Roster, Snapshot

_POLL_S = 0.25  # so that any change is honoured well within a second
_STALE_S = 5.0  # with no word from the store for this long, a suspension may have been missed
_CHORES_S = 3600.0


class Host:
    """The store, and everything that stands between it and a door."""

    def __init__(self, store: Store, matcher: MatcherName) -> None:
        store.examine()
        self.store = store
        self.roster = Roster(store, matcher.build())
        self.journal = Journal(store.audit)
        self.publisher = Publisher(store, self.journal, store.notes.get(PUBLISHED))
        self.clock = Clock(store.notes.get("clock"))
        self.uplink = Uplink(store, store.site, self.clock.now()) if store.site else None
        self.memory = Memory(store, self.roster, self.uplink)
        self.configured_calendar = Calendar()
        self.denials = Denials()
        self.lockouts = Lockouts()
        self.lockouts.restore(store.notes.get("lockouts") or {}, self.clock.now())
        self.audit_days: int | None = None
        self.polled = self._refreshed = time.monotonic()

    @property
    def snapshot(self) -> Snapshot | None:
        """The people and lockdowns, or None if they may be out of date."""
        current = time.monotonic() - self._refreshed < _STALE_S and (not self.uplink or self.uplink.current)
        return self.roster.snapshot if current else None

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
                await asyncio.to_thread(self._look)
                self._refreshed = time.monotonic()
                self.denials.forget_all_but(self.roster.snapshot.people)
            finally:
                self.polled = time.monotonic()
            await asyncio.sleep(_POLL_S)

    async def do_chores(self) -> None:
        """Hourly: note the time, and apply the audit trail's retention."""
        while True:
            self.save_clock()
            now = self.clock.now()
            if self.audit_days and now.trusted:
                await abandonable(self.store.audit.prune, now.wall - timedelta(self.audit_days), "retention")
            await asyncio.sleep(_CHORES_S)

    def _look(self) -> None:
        self.roster.refresh()
        self.clock.check()
        if self.store.database.soiled:
            self.store.database.scrub()
