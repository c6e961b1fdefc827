"""The state folder: its files, its locks, and making a new store in it."""

import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from heartlatch.errors import DamagedStoreError, StoreError
from heartlatch.store.database import Database, sqlite_engine
from heartlatch.store.ledger import ledger_folders
from heartlatch.store.records import found
from heartlatch.store.vault import Vault, write_key

DATABASE_FILE = "store.db"
KEY_FILE = "store.key"
_FOLDER_S = 120.0  # that a command waits for another one to make or migrate the store


def prepare(state: Path) -> None:
    """Make a store if the folder has no trace of an earlier one, and keep its files private."""
    file, key = state / DATABASE_FILE, state / KEY_FILE
    if not file.exists():
        if os.path.lexists(key):
            raise DamagedStoreError(
                f"{file} is missing, though its key is there.",
                f"Run `heartlatch restore`, or delete {key} to start with nobody enrolled.",
            )
        with daemon_lock(
            state, f"{file} is gone, but its daemon is still running. Put it back, or stop that."
        ):
            _create(file, key)
    if not key.exists() and _draft(key).exists():  # the last step of making a store
        _draft(key).rename(key)
    for private in (key, file):  # a copy may have come back readable by all
        if private.exists() and private.stat().st_mode & 0o007:
            private.chmod(0o600)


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
def daemon_lock(state: Path, refusal: str | None = None) -> Iterator[None]:
    """What a daemon holds for as long as it runs. It locks the ledger's folder too, which outlasts the state's."""
    with ExitStack() as held:
        locks = (
            [os.open(state / "daemon.lock", os.O_CREAT, 0o600)] if (state / DATABASE_FILE).exists() else []
        )
        for folder in ledger_folders(state):
            with suppress(OSError):
                locks.append(os.open(folder, os.O_DIRECTORY))
        for lock in locks:
            held.callback(os.close, lock)
        try:
            for lock in locks:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise StoreError(refusal or f"Another daemon is running on {state}. Stop it first.") from error
        yield


def _lock_in_time(folder: int, state: Path) -> None:
    deadline = time.monotonic() + _FOLDER_S
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.01)
    raise StoreError(f"Another program is still opening the store in {state}. Wait for it, or end it.")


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
