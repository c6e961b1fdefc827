"""What must last: people, enrolments and the audit trail, sealed under the key in the state folder."""

from contextlib import suppress
from pathlib import Path
from typing import Self

from heartlatch.errors import HeartlatchError, StoreError
from heartlatch.store import schema
from heartlatch.store.copies import erase_from_copies
from heartlatch.store.database import Database, PersonIds, sqlite_engine
from heartlatch.store.folder import DATABASE_FILE, KEY_FILE, folder_lock, prepare
from heartlatch.store.notes import SITE, SITE_LOCKDOWN, Notes
from heartlatch.store.people import People
from heartlatch.store.records import Records, identify
from heartlatch.store.rollback import RollbackGuard
from heartlatch.store.rotation import reseal, reseal_copies, rotate
from heartlatch.store.site.postgres import SiteSettings
from heartlatch.store.site.sync import Site
from heartlatch.store.vault import Keyring, Vault


class Store(Records):
    """A host's open store, which any thread may use. In a site it is a copy, and changes go to the site."""

    def __init__(self, state: Path, site: SiteSettings | None = None) -> None:
        file, key = state / DATABASE_FILE, state / KEY_FILE
        database = Database(sqlite_engine(file), Vault.from_file(key), str(file))
        migrating = database.version() != schema.VERSION
        super().__init__(
            database, identify(database, _site_person_ids(database, site) if migrating else None)
        )
        self.state, self.rollback = state, RollbackGuard(state, self)
        self._copy_mark = ""
        self.site: Site | None = None
        if joined := self.notes.get(SITE):
            settings = site or SiteSettings.parse(joined["settings"])
            self.site = Site(settings, joined["identity"], self, self.copy_mark)
            self.audit.copied_chain = self.site.identity
        if database.vault.key in database.vault.ring.retired:  # as after restoring an old backup
            reseal(self, database.vault.ring.current, None)
        if migrating:
            erase_from_copies(state, self, [])  # which migrates them too
        self.rollback.reconcile()
        database.on_revision = self.rollback.reconcile

    @property
    def primary(self) -> Records:
        """Where people are changed, and where the whole audit trail is."""
        return self.site or self

    @property
    def people(self) -> People:
        """Everyone whom the store knows."""
        return self.primary.own_people

    @classmethod
    def open(cls, state: Path, site: SiteSettings | None = None) -> Self:
        """Open the store in a state folder, making both if there is no trace of an earlier one.

        A host in a site remembers how to reach it; `site` is for settings that may have changed since.
        """
        with folder_lock(state):
            prepare(state)
            return cls(state, site)

    def copy_mark(self) -> str:
        """What tells this store from its copies. No copy of a file has both its inode and its time of change."""
        with suppress(OSError):
            key = (self.state / KEY_FILE).stat()
            if not self.rollback.replaced:
                self._copy_mark = f"{key.st_ino} {key.st_ctime_ns}"
        return self._copy_mark

    def rotate_key(self, actor: str) -> Path:
        """Give this host's store a new key, and the copies in its folder too. Returns the key file."""
        self.database.examine(quick=True)
        rotate(self, self.state / KEY_FILE, actor)
        reseal_copies(self.state, self)
        return self.state / KEY_FILE

    def catch_up(self) -> None:
        """In a site, bring this copy up to date now."""
        if self.site:
            self.site.pull()

    def lock_down(self, door: str, actor: str, *, on: bool) -> list[str]:
        """Start or end the lockdown of a door of this host, or of "*": every door of every host."""
        if not on and door != "*" and "*" in self.lockdowns():
            raise StoreError("Every door is in lockdown. End that first.")
        if not (site := self.site if door == "*" else None):
            self.switch_lockdown(door, actor, on=on)
        elif on:
            self.switch_lockdown(door, actor, on=True)  # first, since the site may be slow to fail
            try:
                site.exchange_revocations()
            except StoreError as error:
                raise StoreError(f"Only this host has been told, until the site is back. {error}") from error
        else:
            self._end_site_lockdown(site, actor)
        return self.lockdowns()

    @property
    def has_key(self) -> bool:
        """Whether the state folder still has the key, without which no command and no restart opens the store."""
        with suppress(StoreError):
            return self.database.vault.key in Keyring.read(self.state / KEY_FILE).keys
        return False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(StoreError):
            self.rollback.reconcile()
        for records in {self, self.primary}:
            records.database.engine.dispose()

    def _end_site_lockdown(self, site: Site, actor: str) -> None:
        try:
            site.exchange_revocations()
            site.switch_lockdown("*", actor, on=False)
        except StoreError as error:
            if self.notes.get(SITE_LOCKDOWN):
                raise StoreError(f"The site's lockdown goes on, here too. {error}") from error
            self.switch_lockdown("*", actor, on=False)
            raise StoreError(f"Only this host has been told. {error}") from error
        site.exchange_revocations()
        if "*" in self.lockdowns():  # one that 0.1.0 made while the site was away is this host's own
            self.switch_lockdown("*", actor, on=False)


def _site_person_ids(database: Database, settings: SiteSettings | None) -> PersonIds | None:
    """For migrating a host's store: the site, which is migrated first if it can be reached."""
    with suppress(HeartlatchError):
        if joined := Notes(database).get(SITE):
            site = (settings or SiteSettings.parse(joined["settings"])).connect()
            if identify(site) == joined["identity"]:
                return Records(site, joined["identity"]).audit.person_ids
    return None
