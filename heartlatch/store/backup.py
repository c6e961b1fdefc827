"""Backups, made and restored while the daemon runs."""

import os
import shutil
import socket
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from heartlatch.access.events import admin_act
from heartlatch.errors import DamagedStoreError, StoreError
from heartlatch.store import DATABASE_FILE, KEY_FILE, Store, daemon_lock, folder_lock
from heartlatch.store.mirror import mirror_people
from heartlatch.store.records import found


def back_up(store: Store, file: Path, actor: str) -> None:
    """Copy the store as it is at one instant. The copy stays sealed, and does not hold the key."""
    if os.path.lexists(file):
        raise StoreError(f"{file} already exists. Give a new name.")
    if not file.parent.is_dir():
        raise StoreError(f"There is no folder {file.parent}. Make it first.")
    store.audit.record([admin_act("backup", actor)])
    with TemporaryDirectory(dir=file.parent) as folder, store.database.reading() as connection:
        (draft := Path(folder) / DATABASE_FILE).touch(0o600)
        connection.exec_driver_sql("COMMIT")  # VACUUM makes its own transaction
        connection.exec_driver_sql("VACUUM INTO ?", (str(draft),))
        with draft.open() as written:
            os.fsync(written)
        draft.rename(file)


def restore(state: Path, file: Path, key_file: Path | None, actor: str) -> str:
    """Bring back a backup, and say what was done.

    A sound store gets the backup's people and keeps its own audit trail. Any other is moved aside, not deleted.
    """
    key = key_file or state / KEY_FILE
    if not (key_file or key.exists()):
        raise StoreError(f"{state} has no key. Give the one that the backup was made with, as --key-file.")
    with folder_lock(state):
        scratch = TemporaryDirectory(dir=state)
    with scratch:
        copy = Path(scratch.name)  # opening may migrate it, and a backup is never changed
        shutil.copyfile(file, copy / DATABASE_FILE)
        shutil.copyfile(key, copy / KEY_FILE)
        try:
            with Store.open(copy) as backup:
                backup.examine()
                if _sound(state):
                    return _restore_people(backup, state, actor)
                # The old chain went on after the backup was made, so this life starts one of its own.
                first = admin_act("restore", actor, detail="the whole store")
                found(backup.database, socket.gethostname(), first)
                backup.notes.put("published", None)
        except StoreError as error:
            reason = str(error)
            if isinstance(error, DamagedStoreError):
                reason = f"{error.cause} Check the backup and its key."
            for original, name in ((file, DATABASE_FILE), (key, KEY_FILE)):
                reason = reason.replace(str(copy / name), str(original))
            raise StoreError(f"Nothing was restored. {reason}") from error
        return _replace(state, copy, [KEY_FILE, DATABASE_FILE] if key_file else [DATABASE_FILE])


def _sound(state: Path) -> bool:
    if not (state / DATABASE_FILE).exists():
        return False
    try:
        with Store.open(state) as store:
            store.examine()
    except StoreError:
        return False
    return True


def _restore_people(backup: Store, state: Path, actor: str) -> str:
    with Store.open(state) as store:
        if store.site:
            raise StoreError(
                "This would undo other hosts' changes too. Restore the site with PostgreSQL's tools."
            )
        if store.database.vault.sign(b"") != backup.database.vault.sign(b""):
            raise StoreError(f"{state} holds another store, with another key. Restore into an empty folder.")
        back_up(store, aside := _aside(state, "before-restore").with_suffix(".db"), actor)
        store.audit.record(
            [admin_act("restore", actor)], {"calibration": backup.notes.get("calibration")}, revise=True
        )
        count = mirror_people(backup.database, store.database)
    kept = f"The store as it was is in {aside}: delete that when you are content."
    return f"Restored the people; {count} had changed. {kept}"


def _replace(state: Path, copy: Path, names: list[str]) -> str:
    logs, aside = [f"{DATABASE_FILE}-wal", f"{DATABASE_FILE}-shm"], _aside(state, "damaged")
    with daemon_lock(state), folder_lock(state):
        for name in (*names, *logs):
            if os.path.lexists(state / name):
                aside.mkdir(0o700, exist_ok=True)
                (state / name).rename(aside / name)
        for name in names:
            (copy / name).rename(state / name)
    kept = f" What was there is in {aside}: delete that when you are content." if aside.exists() else ""
    return f"Restored the whole store.{kept}"


def _aside(state: Path, why: str) -> Path:
    return state / f"{why}-{datetime.now(UTC):%Y%m%dT%H%M%S%f}"
