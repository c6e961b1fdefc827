"""What must last: people, enrolments and the audit trail, sealed under the key in the state folder."""

import fcntl
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from heartlatch.access.events import admin_act
from heartlatch.errors import StoreError
from heartlatch.store import schema
from heartlatch.store.audit import Audit
from heartlatch.store.database import Database, label, sqlite_engine
from heartlatch.store.notes import Notes
from heartlatch.store.people import People
from heartlatch.store.traces import Traces
from heartlatch.store.vault import KEY_BYTES, Vault

DATABASE_FILE = "store.db"
KEY_FILE = "store.key"


class Store:
    """An open store. Any thread may use it."""

    def __init__(self, database: Database) -> None:
        if not database.version():
            raise StoreError(f"The store {database.name} is empty or damaged. Run `heartlatch restore`.")
        database.migrate()
        self.database = database
        self.notes = Notes(database)
        if not (host := self.notes.get("host")):  # which also proves the key
            raise StoreError(f"The store {database.name} is damaged. Run `heartlatch restore`.")
        self.audit = Audit(database, self.notes, host)
        self.traces = Traces(database)
        self.people = People(database, self.audit, self.traces)

    @classmethod
    def open(cls, state: Path) -> Self:
        """Open the store in a state folder, making both if there is no trace of an earlier one."""
        file, key = state / DATABASE_FILE, state / KEY_FILE
        with state_folder(state):
            if not file.exists():
                if os.path.lexists(key):
                    raise StoreError(
                        f"{file} is missing, though its key is there. "
                        f"Run `heartlatch restore`, or delete {key} to start with nobody enrolled."
                    )
                _create(file, key)
            if not key.exists() and _draft(key).exists():  # the last step of making a store
                _draft(key).rename(key)
            for private in (key, file):  # a copy may have come back readable by all
                if private.exists() and private.stat().st_mode & 0o007:
                    private.chmod(0o600)
            return cls(Database(sqlite_engine(file), Vault.from_file(key), str(file)))

    def lock_down(self, door: str, actor: str, *, on: bool) -> list[str]:
        """Start or end the lockdown of a door, or of "*": all of them. Returns the lockdowns now in force."""
        with self.database.writing(revise=True) as connection:
            doors = set(self.notes.read(connection, "lockdowns") or ())
            if not on and door != "*" and "*" in doors:
                raise StoreError("Every door is in lockdown. End that first.")
            doors = doors | {door} if on else doors - (doors if door == "*" else {door})
            self.notes.write(connection, "lockdowns", sorted(doors))
            self.audit.append(
                connection, admin_act("lockdown" if on else "lockdown_ended", actor, detail=door)
            )
        return sorted(doors)

    def examine(self) -> None:
        """Read every page and every enrolment, and raise if any is damaged."""
        with self.database.reading() as connection:
            if (finding := connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar()) != "ok":
                raise StoreError(
                    f"The store {self.database.name} is damaged ({finding!r}). Run `heartlatch restore`."
                )
            table = schema.enrolments
            for name, sealed in connection.execute(sa.select(table.c.person, table.c.sealed)):
                self.database.vault.unseal(label(table, name), sealed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.engine.dispose()


@contextmanager
def state_folder(state: Path) -> Iterator[None]:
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
    for leftover in file.parent.glob(f"{_draft(file).name}*"):
        leftover.unlink()
    _draft(key).touch(0o600)
    with _draft(key).open("w") as draft:
        print(secrets.token_hex(KEY_BYTES), file=draft, flush=True)
        os.fsync(draft)
    _draft(file).touch(0o600)
    database = Database(sqlite_engine(_draft(file)), Vault.from_file(_draft(key)), str(file))
    database.migrate()
    host, notes = f"{socket.gethostname()}-{secrets.token_hex(4)}", Notes(database)
    Audit(database, notes, host).record([admin_act("create", host)], {"host": host})
    database.engine.dispose()
    _draft(file).rename(file)
