"""What must last: people, enrolments and the audit trail, sealed under the key in the state folder."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from heartlatch.errors import DamagedStoreError, StoreError
from heartlatch.store import schema
from heartlatch.store.database import Database, label, sqlite_engine
from heartlatch.store.people import People
from heartlatch.store.postgres import SiteSettings
from heartlatch.store.records import Records, found, identify
from heartlatch.store.site import Site
from heartlatch.store.vault import Vault, write_key

DATABASE_FILE = "store.db"
KEY_FILE = "store.key"


class Store(Records):
    """A host's open store, which any thread may use. In a site it is a copy, and changes go to the site."""

    def __init__(self, database: Database, site: SiteSettings | None = None) -> None:
        super().__init__(database, identify(database))
        joined = self.notes.get("site")
        self.site = (
            Site(site or SiteSettings.parse(joined["settings"]), joined["identity"], self) if joined else None
        )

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
            return cls(Database(sqlite_engine(file), Vault.from_file(key), str(file)), site)

    def catch_up(self) -> None:
        """In a site, bring this copy up to date now."""
        if self.site:
            self.site.pull()

    def lockdowns(self) -> list[str]:
        """The doors in lockdown; "*" is all of them."""
        return sorted(
            {door for note in ("lockdowns", "site lockdowns") for door in self.notes.get(note) or ()}
        )

    def lock_down(self, door: str, actor: str, *, on: bool) -> list[str]:
        """Start or end the lockdown of a door of this host, or of "*": every door of every host."""
        if not on and door != "*" and "*" in self.lockdowns():
            raise StoreError("Every door is in lockdown. End that first.")
        self.switch_lockdown("lockdowns", door, actor, on=on)  # first, since the site may be slow to fail
        if self.site and door == "*":
            try:
                self.site.switch_lockdown("site lockdowns", door, actor, on=on)
            except StoreError as error:
                if not on and "*" in self.lockdowns():
                    raise StoreError(f"The site's lockdown goes on, here too. {error}") from error
                raise StoreError(f"Only this host has been told. {error}") from error
            self.catch_up()
            self.switch_lockdown("lockdowns", door, None, on=False)  # so that any host can end it
        return self.lockdowns()

    def examine(self, *, quick: bool = False) -> None:
        """Read every page and every enrolment, and raise if any is damaged.

        `quick` does not compare the audit trail with its indexes, which takes seconds once it is long.
        """
        others = (f"integrity_check({name})" for name in schema.metadata.tables if name != "audit")
        with self.database.reading() as connection:
            for check in ("quick_check(1)", *others) if quick else ("integrity_check(1)",):
                if (finding := connection.exec_driver_sql(f"PRAGMA {check}").scalar()) != "ok":
                    raise DamagedStoreError(f"The store {self.database.name} is damaged ({finding!r}).")
            table = schema.enrolments
            for name, sealed in connection.execute(sa.select(table.c.person, table.c.sealed)):
                self.database.vault.unseal(label(table, name), sealed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for records in {self, self.primary}:
            records.database.engine.dispose()


@contextmanager
def folder_lock(state: Path) -> Iterator[None]:
    """Make the folder if it is missing, and keep other programs from making a store in it meanwhile."""
    try:
        state.mkdir(0o700, parents=True, exist_ok=True)
        folder = os.open(state, os.O_DIRECTORY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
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
