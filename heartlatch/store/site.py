"""A site: one database holds the people, rules and audit trail, and each host decides from a copy."""

import threading
import time
from itertools import islice
from typing import Any

import sqlalchemy as sa

from heartlatch.access.events import admin_act
from heartlatch.errors import ConfigError, NotFoundError, StoreError
from heartlatch.store import schema
from heartlatch.store.chains import TURN_ROWS, BrokenChainError
from heartlatch.store.mirror import batches, mirror_people, resealed
from heartlatch.store.postgres import SiteSettings
from heartlatch.store.records import Records, identify

_SHARED_NOTES = ("calendar", "calibration", "site lockdowns")
_NOTE_EVERY_S = 60.0  # how stale the saved time of the last contact may be


class Site(Records):
    """The site's database, as one host sees it."""

    def __init__(self, settings: SiteSettings, identity: str, local: Records) -> None:
        super().__init__(settings.connect(), identity)
        self.settings, self._local = settings, local
        self._turn = threading.Lock()

    def verify(self) -> None:
        """Make sure that this is the site that was joined. A copy of an empty database would erase everyone."""
        if not self.database.version() or identify(self.database) != self.identity:
            raise StoreError(
                f"{self.database.name} is not the site that this host joined. Restore that database."
            )

    def pull(self) -> None:
        """Bring this host's copy up to date."""
        with self._turn:
            was: dict[str, Any] = self._local.notes.get("pulled") or {"revision": None, "trace": 0, "time": 0}
            with self.database.reading() as connection:
                revision = connection.scalar(sa.select(schema.head.c.revision))
                trace = connection.scalar(sa.select(sa.func.max(schema.traces.c.serial))) or 0
                revised = revision != was["revision"]
                notes = {name: self.notes.read(connection, name) for name in _SHARED_NOTES} if revised else {}
            now = {"revision": revision, "trace": trace, "time": time.time()}
            if revised:
                self.verify()
                self._local.audit.record([], notes, revise=True)  # a lockdown waits for nobody's enrolment
                mirror_people(self.database, self._local.database)
            if trace > was["trace"]:
                self._pull_traces(was["trace"])
            if revised or trace != was["trace"] or abs(now["time"] - was["time"]) > _NOTE_EVERY_S:
                self._local.notes.put("pulled", now)

    def forward(self) -> None:
        """Send the audit records that the site lacks. They keep their numbers, so each arrives exactly once."""
        with self._local.database.reading() as connection:
            hosts = self._local.audit.chains.hosts(connection)
        self._local.notes.put("forwarded", {host: self._forward_chain(host) for host in hosts})

    def claim(self, topics: list[str]) -> None:
        """Put this host's doors and sensors on the site's list. No two hosts may share one."""
        with self.database.writing() as connection:
            hosts: dict[str, list[str]] = self.notes.read(connection, "hosts") or {}
            for other, theirs in hosts.items():
                if other != self.settings.name and (clash := {*theirs} & {*topics}):
                    raise ConfigError(
                        f"Host {other} already has {min(clash)}, and the two would share topics. "
                        f"Rename it or, if that host is gone, run `heartlatch site forget {other}`."
                    )
            self.notes.write(connection, "hosts", hosts | {self.settings.name: topics})

    def forget(self, host: str, actor: str) -> None:
        """Take a host off that list."""
        with self.database.writing() as connection:
            hosts = self.notes.read(connection, "hosts") or {}
            if hosts.pop(host, None) is None:
                raise NotFoundError(f"The site has no host {host!r}. `heartlatch site list` shows them.")
            self.notes.write(connection, "hosts", hosts)
            self.audit.append(connection, admin_act("forget_host", actor, detail=host))

    def _forward_chain(self, host: str) -> int:
        local = self._local.audit
        while True:
            with self.database.writing() as there, self._local.database.reading() as here:
                theirs, ours = self.audit.chains.ends(there, host), local.chains.ends(here, host)
                if not theirs.last:
                    theirs.pruned = theirs.last = ours.pruned
                if theirs.last > ours.last and host != local.host:
                    return ours.last  # an earlier life of this host, from a backup
                if not ours.pruned <= theirs.last <= ours.last:
                    raise BrokenChainError(f"The site's records of {host} do not join on to this host's own.")
                records = list(islice(local.chains.after(here, host, theirs.last), TURN_ROWS))
                self.audit.chains.extend(there, host, theirs, [payload for _, payload in records])
            if len(records) < TURN_ROWS:
                return theirs.last

    def _pull_traces(self, after: int) -> None:
        """Copy what any host's doors have heard of the people who have touched one lately."""
        traces, local = schema.traces, self._local.database
        with self.database.reading() as connection:
            heard = list(
                connection.scalars(sa.select(traces.c.person).where(traces.c.serial > after).distinct())
            )
        for names in batches(heard):
            theirs = traces.c.person.in_(names)
            with self.database.reading() as connection:
                rows = resealed(
                    connection, theirs & (traces.c.source != "enrolment"), traces, self.database, local
                )
            with local.writing() as connection:
                known = set(
                    connection.scalars(sa.select(schema.people.c.name).where(schema.people.c.name.in_(names)))
                )
                connection.execute(traces.delete().where(theirs, traces.c.source == "site"))
                if rows := [row | {"source": "site"} for row in rows if row["person"] in known]:
                    connection.execute(traces.insert(), rows)
