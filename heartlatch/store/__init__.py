"""What must last: people, enrolments and the audit trail, sealed under the key in the state folder."""

import fcntl
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from heartlatch.access.revocations import Kind
from heartlatch.errors import DamagedStoreError, HeartlatchError, StoreError
from heartlatch.store import schema
from heartlatch.store.copies import delete_damaged_copies, erase_from_copies, new_copy, opened, write_copy
from heartlatch.store.database import Database, PersonIds, inode, label, sqlite_engine
from heartlatch.store.ledger import Ledger
from heartlatch.store.mirror import copy_revocations, copy_trail
from heartlatch.store.notes import Notes
from heartlatch.store.people import People
from heartlatch.store.records import Records, found, identify
from heartlatch.store.revocations import news
from heartlatch.store.site.postgres import SiteSettings
from heartlatch.store.site.sync import Site
from heartlatch.store.vault import Vault, write_key

DATABASE_FILE = "store.db"
KEY_FILE = "store.key"
_FOLDER_S = 120.0  # that a command waits for another one to make or migrate the store


class Store(Records):
    """A host's open store, which any thread may use. In a site it is a copy, and changes go to the site."""

    def __init__(self, state: Path, site: SiteSettings | None = None) -> None:
        file, key = state / DATABASE_FILE, state / KEY_FILE
        database = Database(sqlite_engine(file), Vault.from_file(key), str(file))
        migrating = database.version() != schema.VERSION
        super().__init__(
            database,
            identify(database, _site_person_ids(database, site)) if migrating else identify(database),
        )
        self.state, self.ledger = state, Ledger(state, database.vault)
        self.copy_mark = (
            f"{key.stat().st_ino} {key.stat().st_ctime_ns}"  # no copy of a file has both of its values
        )
        self._inode, self._turn, self._reconciling = inode(file), threading.RLock(), False
        self.site: Site | None = None
        if joined := self.notes.get("site"):
            settings = site or SiteSettings.parse(joined["settings"])
            self.site = Site(settings, joined["identity"], self, self.copy_mark)
            self.audit.copied_chain = self.site.identity
        if migrating:
            erase_from_copies(state, self, [])  # which migrates them too
        self.reconcile()
        database.on_revision = self.reconcile

    @property
    def primary(self) -> Records:
        """Where people are changed, and where the whole audit trail is."""
        return self.site or self

    @property
    def people(self) -> People:
        """Everyone who is enrolled."""
        return self.primary.own_people

    @classmethod
    def open(cls, state: Path, site: SiteSettings | None = None) -> Self:
        """Open the store in a state folder, making both if there is no trace of an earlier one.

        A host in a site remembers how to reach it; `site` is for settings that may have changed since.
        """
        file, key = state / DATABASE_FILE, state / KEY_FILE
        with folder_lock(state):
            if not file.exists():
                if os.path.lexists(key):
                    raise DamagedStoreError(
                        f"{file} is missing, though its key is there.",
                        f"Run `heartlatch restore`, or delete {key} to start with nobody enrolled.",
                    )
                _create(file, key)
            if not key.exists() and _draft(key).exists():  # the last step of making a store
                _draft(key).rename(key)
            for private in (key, file):  # a copy may have come back readable by all
                if private.exists() and private.stat().st_mode & 0o007:
                    private.chmod(0o600)
            return cls(state, site)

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

    def reconcile(self) -> None:
        """Exchange revocations with the ledger. If that knows more, this store is an older copy."""
        with self._turn:
            if not (self._reconciling or self.replaced):
                self._reconciling = True  # its own changes would call it again
                try:
                    self._reconcile()
                finally:
                    self._reconciling = False

    @property
    def replaced(self) -> bool:
        """Whether the file that was opened is no longer the one in the state folder."""
        return inode(self.state / DATABASE_FILE) != self._inode

    @property
    def has_key(self) -> bool:
        """Whether the state folder still has the key, without which no command and no restart opens the store."""
        with suppress(StoreError):
            return Vault.from_file(self.state / KEY_FILE).sign(b"") == self.database.vault.sign(b"")
        return False

    def set_aside(self) -> None:
        """Save a store that was replaced while it was open into the new folder, for `take_over`."""
        write_copy(self.database, new_copy(self.state, "replaced").with_suffix(".db"))
        self.database.scrub(patience=2)  # if only the file was replaced, the new one must not meet this log

    def take_over(self, vault: Vault) -> None:
        """Take the revocations and the audit records of the stores that were set aside under a key."""
        for file in sorted(self.state.glob("replaced-*.db")):
            with suppress(DamagedStoreError):  # another key's stays for the operator
                with opened(file, vault) as old:
                    copy_revocations(old, self, shared=False)
                    copy_trail(old, self)
                self.notice_older_copy()
                file.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(StoreError):
            self.reconcile()
        for records in {self, self.primary}:
            records.database.engine.dispose()

    def _reconcile(self) -> None:
        lines, length = (
            self.ledger.lines(),
            self.ledger.length(self.identity),
        )  # first: a store is never behind
        marks, last = self.revocations.marks(), self.audit.last()
        if not last:  # the whole trail was removed, which a new record would hide from `audit verify`
            length = 0
        missing, fresh = self.ledger.beyond(lines, marks), self.revocations.get(news(marks, lines.keys()))
        if missing or last < length:
            self.notice_older_copy()
            self.revocations.adopt(missing)
        if erasures := [one for one in missing + fresh if one.kind is Kind.ERASED and not one.lifted]:
            erase_from_copies(self.state, self, erasures)
            if self.ledger.exists:  # or else these erasures may be older than the copies
                delete_damaged_copies(self.state, self)
        if fresh:
            self.ledger.add(fresh)
        if (last := self.audit.last()) != length:
            self.ledger.note_length(self.identity, last)

    def _end_site_lockdown(self, site: Site, actor: str) -> None:
        try:
            site.exchange_revocations()
            site.switch_lockdown("*", actor, on=False)
        except StoreError as error:
            if self.notes.get("site lockdown"):
                raise StoreError(f"The site's lockdown goes on, here too. {error}") from error
            self.switch_lockdown("*", actor, on=False)
            raise StoreError(f"Only this host has been told. {error}") from error
        site.exchange_revocations()


def examine(database: Database, *, quick: bool = False) -> None:
    """Read every page and every enrolment of a SQLite database, and raise if any is damaged.

    `quick` does not compare the audit trail with its indexes, which takes seconds once it is long.
    """
    others = (f"integrity_check({name})" for name in schema.metadata.tables if name != "audit")
    with database.reading() as connection:
        for check in ("quick_check(1)", *others) if quick else ("integrity_check(1)",):
            if (finding := connection.exec_driver_sql(f"PRAGMA {check}").scalar()) != "ok":
                raise DamagedStoreError(f"The store {database.name} is damaged ({finding!r}).")
        table = schema.enrolments
        for person_id, sealed in connection.execute(sa.select(table.c.person, table.c.sealed)):
            database.vault.unseal(label(table, person_id), sealed)


@contextmanager
def folder_lock(state: Path) -> Iterator[None]:
    """Make the folder if it is missing, and keep other programs from making a store in it meanwhile."""
    try:
        state.mkdir(0o700, parents=True, exist_ok=True)
        folder = os.open(state, os.O_DIRECTORY)
        try:
            _lock_in_time(folder, state)
            yield
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise StoreError(
            f"Cannot use {error.filename or state} for the state: {error.strerror}. "
            "Run as the user who owns it, or choose another folder with --state."
        ) from error


@contextmanager
def daemon_lock(state: Path) -> Iterator[None]:
    """What a daemon holds for as long as it runs."""
    with open(os.open(state / "daemon.lock", os.O_CREAT, 0o600)) as lock:  # noqa: PTH123
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise StoreError(f"Another daemon is running on {state}. Stop it first.") from error
        yield


def _lock_in_time(folder: int, state: Path) -> None:
    deadline = time.monotonic() + _FOLDER_S
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.01)
    raise StoreError(f"Another program is still opening the store in {state}. Wait for it, or end it.")


def _site_person_ids(database: Database, settings: SiteSettings | None) -> PersonIds:
    """For migrating a host's store: the site, which is migrated first if it can be reached."""
    with suppress(HeartlatchError):
        if joined := Notes(database).get("site"):
            site = (settings or SiteSettings.parse(joined["settings"])).connect()
            if identify(site) == joined["identity"]:
                return Records(site, joined["identity"]).audit.person_ids
    return lambda _: {}


def _draft(file: Path) -> Path:
    return file.with_name(f"{file.name}.new")


def _create(file: Path, key: Path) -> None:
    """Build the store under other names, so that a crash leaves either none or a whole one."""
    for leftover in (*file.parent.glob(f"{_draft(file).name}*"), _draft(key)):
        leftover.unlink(missing_ok=True)
    write_key(_draft(key))
    _draft(file).touch(0o600)
    database = Database(sqlite_engine(_draft(file)), Vault.from_file(_draft(key)), str(file))
    found(database, socket.gethostname())
    database.engine.dispose()
    _draft(file).rename(file)
