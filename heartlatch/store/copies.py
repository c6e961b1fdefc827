"""The copies of a store that heartlatch itself leaves in the state folder, and erasing people from them."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from heartlatch.access.revocations import Revocation
from heartlatch.errors import StoreError
from heartlatch.store.database import Database, PersonIds, sqlite_engine
from heartlatch.store.records import Records, identify
from heartlatch.store.vault import Vault

log = logging.getLogger(__name__)


def new_copy(state: Path, why: str) -> Path:
    """A name for a copy, or for a folder of damaged files."""
    return state / f"{why}-{datetime.now(UTC):%Y%m%dT%H%M%S%f}"


def whole_copies(state: Path) -> list[Path]:
    """The copies that are not damaged."""
    return [*state.glob("before-restore-*.db"), *state.glob("replaced-*.db")]


def write_copy(database: Database, file: Path) -> None:
    """Copy a store as it is at one instant. The copy stays sealed, and does not hold the key."""
    with TemporaryDirectory(dir=file.parent) as folder, database.reading() as connection:
        (draft := Path(folder) / "draft").touch(0o600)
        connection.exec_driver_sql("COMMIT")  # VACUUM makes its own transaction
        connection.exec_driver_sql("VACUUM INTO ?", (str(draft),))
        with draft.open() as written:
            os.fsync(written)
        draft.rename(file)


@contextmanager
def opened(file: Path, vault: Vault, newer: PersonIds | None = None) -> Iterator[Records]:
    """A database file that is no host's store. It is migrated if need be."""
    database = Database(sqlite_engine(file), vault.copy(), str(file))
    try:
        yield Records(database, identify(database, newer))
    finally:
        database.engine.dispose()


def erase_from_copies(state: Path, store: Records, erasures: list[Revocation]) -> None:
    """Apply erasures to each whole copy, which is thereby migrated too."""
    for file in whole_copies(state):
        try:
            with opened(file, store.database.vault, store.audit.person_ids) as copy:
                copy.revocations.adopt(erasures)
        except StoreError:
            if erasures:
                _delete_if_ours(file, store)


def delete_damaged_copies(state: Path, store: Records) -> None:
    """Nobody can be erased from a damaged file for certain, so it goes whole."""
    for folder in state.glob("damaged-*"):
        _delete_if_ours(folder, store)


def _delete_if_ours(path: Path, store: Records) -> None:
    """A file that names none of this store's chains is another store's, or junk, and is left alone."""
    with store.database.reading() as connection:
        names = [host.encode() for host in store.audit.chains.hosts(connection)]
    files = [*path.glob("*.db*")] if path.is_dir() else [path]
    if any(name in data for data in map(Path.read_bytes, files) for name in names):
        for file in files:
            with file.open("r+b") as stream:
                stream.write(bytes(file.stat().st_size))
                os.fsync(stream)
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        log.warning("Deleted %s, a damaged copy of the store from which nobody could be erased.", path)
