"""A site: one database holds the people, rules and audit trail, and each host decides from a copy."""

import threading
import time
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from heartlatch.access.events import Alarm
from heartlatch.access.revocations import Kind
from heartlatch.errors import StoreError
from heartlatch.store import schema
from heartlatch.store.chains import BrokenChainError
from heartlatch.store.mirror import (
    Cursor,
    copy_chain,
    copy_revocations,
    insert_sealed,
    mirror_people,
    unsealed,
)
from heartlatch.store.notes import (
    CALENDAR,
    CALIBRATION,
    FORWARDED,
    PULLED,
    SITE_LOCKDOWN,
    Note,
    Pulled,
    cursor_note,
)
from heartlatch.store.profiles import batches
from heartlatch.store.records import Records, identify
from heartlatch.store.site.postgres import SiteSettings

SHARED_NOTES: tuple[Note[Any], ...] = (CALENDAR, CALIBRATION)
_NOTE_EVERY_S = 60.0  # how stale the saved time of the last contact may be
_OLDER = (
    "The site's database was put back from an older dump, and lacks changes that this host has seen. "
    "Its doors go on from its own copy, but nobody can be changed until you run `heartlatch site recover` here."
)


class OlderSiteError(BrokenChainError):
    """The site has lost records that this host has seen."""


class Site(Records):
    """The site's database, as one host sees it. `copy_mark` differs between any two copies of the host's store."""

    def __init__(
        self, settings: SiteSettings, identity: str, local: Records, copy_mark: Callable[[], str]
    ) -> None:
        super().__init__(settings.connect(), identity)
        self.settings, self.local, self._copy_mark = settings, local, copy_mark
        self._turn = threading.Lock()
        self.audit.vaults = local.audit.vaults = [self.database.vault, local.database.vault]
        self.own_people.before_change = self.verify

    def identify(self) -> None:
        """Make sure that this is the site that was joined. A copy of an empty database would erase everyone."""
        if self.database.identity() != self.identity:
            raise StoreError(
                f"{self.database.name} is not the site that this host joined. Restore that database."
            )
        identify(self.database)

    def verify(self) -> None:
        """Make sure of that, and also that it still has the last of its records that this host has seen."""
        self.identify()
        seen = self.seen()
        pruned = seen and seen.time < self.audit.pruned_before()
        if seen and seen.event and not pruned and seen.event not in self.audit.person_ids([seen.time]):
            raise OlderSiteError(_OLDER)

    def seen(self) -> Cursor | None:
        """How far this host has followed the site's own chain."""
        cursor = self.local.notes.get(cursor_note(self.identity, self.identity))
        return Cursor(*cursor) if cursor else None

    def pulled_at(self) -> float | None:
        """When this very copy was last up to date. A store that was itself copied cannot tell."""
        pulled, mark = self.local.notes.get(PULLED), self._copy_mark()
        return float(pulled["time"]) if pulled and pulled.get("copy", mark) == mark else None

    def pull(self) -> None:
        """Bring this host's copy up to date."""
        with self._turn:
            was: Pulled = self.local.notes.get(PULLED) or {"revision": None, "trace": 0, "time": 0}
            if was.get("copy") != (mark := self._copy_mark()):
                self.identify()
                was["revision"] = None
            with self.database.reading() as connection:
                revision = connection.scalar(sa.select(schema.head.c.revision))
                trace = self.traces.last_serial(connection)
            now: Pulled = {"revision": revision, "trace": trace, "time": time.time(), "copy": mark}
            if revised := revision != was["revision"]:
                self._pull_changes()
            if trace > was["trace"]:
                self._pull_traces(was["trace"])
            if revised or trace != was["trace"] or abs(now["time"] - was["time"]) > _NOTE_EVERY_S:
                self.local.notes.put(PULLED, now)

    def exchange_revocations(self) -> None:
        """Let each side take the other's. That is safe whichever is the older."""
        self.identify()
        copy_revocations(self, self.local)
        copy_revocations(self.local, self)
        with self.database.reading() as connection:
            shared = sorted(lockdown.id for lockdown in self.revocations.lockdowns(connection))
        if shared != (noted := self.local.notes.get(SITE_LOCKDOWN) or []):
            over = self.local.revocations.get(sorted({*noted} - {*shared}))
            with self.local.database.writing(revise=True) as connection:
                # A migrated host has a stand-in for the site's lockdown, which only the site can lift.
                self.local.revocations.lift(
                    connection, (one for one in over if one.kind is Kind.DOOR_LOCKDOWN)
                )
                self.local.notes.write(connection, SITE_LOCKDOWN, shared)

    def forward(self) -> None:
        """Send the audit records that the site lacks, and any revocation made while it was away."""
        self.identify()
        copy_revocations(self.local, self)
        with self.local.database.reading() as connection:
            hosts = self.local.audit.chains.hosts(connection) - {self.identity}
        forwarded = {}
        for host in sorted(hosts):
            forwarded[host], rolled_back = copy_chain(self.local, self, host)
            if rolled_back and host == self.local.identity:
                self.local.notice_older_copy()
        if forwarded != self.local.notes.get(FORWARDED):
            self.local.notes.put(FORWARDED, forwarded)

    def _pull_changes(self) -> None:
        self.exchange_revocations()  # first, since a lockdown waits for nobody's enrolment
        try:
            self.verify()
        except OlderSiteError as error:
            self.local.set_alarm(Alarm.SITE_ROLLED_BACK, str(error))
            raise
        self.local.set_alarm(Alarm.SITE_ROLLED_BACK, None)
        with self.database.reading() as connection:
            notes = {name: self.notes.read(connection, name) for name in SHARED_NOTES}
            if not self.seen():  # a host keeps the site's records from its own arrival on
                last = self.audit.chains.ends(connection, self.identity).last
                notes[cursor_note(self.identity, self.identity)] = Cursor(last - 1, None, "")
        self.local.audit.record([], notes, revise=True)
        mirror_people(self, self.local)
        copy_chain(self, self.local, self.identity)

    def _pull_traces(self, after: int) -> None:
        """Copy what any host's doors have heard of the people who have touched one lately."""
        traces, local = schema.traces, self.local.database
        with self.database.reading() as connection:
            heard = list(
                connection.scalars(sa.select(traces.c.person).where(traces.c.serial > after).distinct())
            )
        for ids in batches(heard):
            theirs = traces.c.person.in_(ids)
            with self.database.reading() as connection:
                rows = unsealed(connection, theirs & (traces.c.source != "enrolment"), traces, self.database)
            with local.writing() as connection:
                known = set(
                    connection.scalars(sa.select(schema.people.c.id).where(schema.people.c.id.in_(ids)))
                )
                connection.execute(traces.delete().where(theirs, traces.c.source == "site"))
                rows = [row | {"source": "site"} for row in rows if row["person"] in known]
                insert_sealed(connection, rows, traces, local)
