"""Following the store, whoever changes it, so that the doors always decide by the present rules."""

import asyncio
import time
from dataclasses import replace

from heartlatch.access.events import Alarm
from heartlatch.access.rules import Calendar, Rules
from heartlatch.daemon.uplink import Uplink
from heartlatch.models.choice import MatcherName
from heartlatch.store import Store
from heartlatch.store.roster import Roster

_POLL_S = 0.25  # so that any change is honoured well within a second
_STALE_S = 5.0  # with no word from the store for this long, a suspension may have been missed
_REPLACED = (
    "The store's file was replaced or removed. Nobody is admitted until a whole store is in its place."
)
_NO_KEY = "store.key is gone or changed, so no command and no restart can open the store. Put it back."
_TOO_OLD = "This host's copy of the site may be too old. Nobody is admitted until the database is back."


class RulesFollower:
    """The one owner of the people, the lockdowns and the host's alarms while the daemon runs."""

    def __init__(self, store: Store, matcher: MatcherName, uplink: Uplink | None) -> None:
        self.roster = Roster(store, matcher.build())
        self.has_key, self.replaced = True, False  # as the store was last found
        self.broker_refusal: str | None = None  # of a topic that belongs to no door
        self.polled = self._refreshed = time.monotonic()  # when it was last tried, and last read
        self._store, self._uplink, self._calendar = store, uplink, Calendar()
        self._rules, self._made_from = Rules(), tuple[object, ...]()

    def configure(self, calendar: Calendar) -> None:
        """Take the configuration's calendar, which counts unless a site has one."""
        self._calendar, self._made_from = calendar, ()

    def now(self) -> Rules:
        """The present rules. They are the same object for as long as nothing in them changes."""
        snapshot, uplink = self.roster.snapshot, self._uplink
        fresh, too_old = time.monotonic() - self._refreshed < _STALE_S, bool(uplink and not uplink.current)
        unserved = uplink and uplink.unserved
        facts = snapshot.revision, fresh, too_old, unserved, self.has_key, self.replaced, self.broker_refusal
        if facts != self._made_from:
            alarms = {
                Alarm.STORE_REPLACED: self.replaced and _REPLACED,
                Alarm.KEY_MISSING: not (self.has_key or self.replaced) and _NO_KEY,
                Alarm.RULES_TOO_OLD: too_old and _TOO_OLD,
                Alarm.DOORS_UNSERVED: unserved,
                Alarm.BROKER_REFUSES: self.broker_refusal,
            }
            raised = {alarm: text for alarm, text in alarms.items() if text}
            rules = snapshot.rules(self._calendar)
            current = fresh and not (too_old or self.replaced)
            self._made_from, self._rules = (
                facts,
                replace(rules, alarms={**rules.alarms, **raised}, current=current),
            )
        return self._rules

    async def run(self) -> None:
        """Look at the store again and again."""
        while True:
            try:
                await asyncio.to_thread(self._poll)
                self._refreshed = time.monotonic()
            finally:
                self.polled = time.monotonic()
            await asyncio.sleep(_POLL_S)

    def _poll(self) -> None:
        store = self._store
        self.has_key, self.replaced = store.has_key, self.replaced or store.rollback.replaced
        self.roster.refresh()
        if store.database.needs_scrub:
            store.database.scrub()
