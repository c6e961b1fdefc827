"""Giving a database a new key.

The new key goes into the key file first, then one transaction seals everything anew, and last the file retires the
old key. Wherever that is cut short, the file has the key that opens the database.
"""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from heartlatch.access.events import admin_act
from heartlatch.errors import DamagedStoreError, StoreError
from heartlatch.store import schema
from heartlatch.store.audit import Audit
from heartlatch.store.copies import opened, whole_copies
from heartlatch.store.database import Database, label, long_calls
from heartlatch.store.folder import folder_lock
from heartlatch.store.notes import Notes
from heartlatch.store.profiles import Profiles
from heartlatch.store.records import Records
from heartlatch.store.vault import KEY_BYTES, Keyring, Vault

_ROWS = 100  # at a time, since one may have a megabyte
_PATIENCE_S = 10.0  # for a reader of the store to finish

# Each sealed column, with the label to which the value in a row is bound.
_SEALED: dict[sa.Column[Any], Callable[[sa.Row[Any]], str]] = {
    schema.people.c.sealed: lambda row: label(schema.people, row.id),
    schema.people.c.secret: lambda row: f"secret of {row.id}",
    schema.enrolments.c.sealed: lambda row: label(schema.enrolments, row.person),
    schema.templates.c.sealed: lambda row: label(schema.templates, row.person),
    schema.traces.c.sealed: lambda row: label(schema.traces, row.person),
    schema.revocations.c.sealed: lambda row: f"revocation {row.id}",
    schema.notes.c.sealed: lambda row: f"note {row.name}",
}


def add_next_key(records: Records, file: Path) -> bool:
    """Put the next key into a key file, and say whether it had none yet."""
    with folder_lock(file.parent):
        records.database.revision()  # which finds the key in use
        if (
            ring := Keyring.read(file)
        ).coming == records.database.vault.key:  # an earlier rotation has used it
            ring = ring.promoted()
        if ring.coming:
            return False
        _replace(file, ring._replace(coming=secrets.token_bytes(KEY_BYTES)))
        return True


def rotate(records: Records, file: Path, actor: str) -> None:
    """Move a database to the next key of its key file, which is made if need be, and retire the present one."""
    add_next_key(records, file)
    with folder_lock(file.parent):
        if coming := (ring := Keyring.read(file)).coming:
            reseal(records, coming, actor)
            _replace(file, ring.promoted())


def reseal_copies(state: Path, store: Records) -> None:
    """Give the copies in the state folder the store's key too."""
    for file in whole_copies(state):
        with suppress(StoreError), opened(file, store.database.vault) as copy:
            reseal(copy, store.database.vault.key, None)


def reseal(records: Records, key: bytes, actor: str | None) -> None:
    """Seal everything under another key of the ring. With an `actor`, that goes on record.

    Audit records keep their MACs. Each covers the one before, so the first under the new key protects them all.
    """
    database = records.database
    with long_calls(), database.writing(revise=True) as connection:
        if (old := database.vault).key != key:
            new = Database(database.engine, Vault(key), database.name)
            for column, bound in _SEALED.items():
                _reseal_column(connection, column, bound, old, new.vault)
            Profiles(new.vault).index_all(connection)
            if actor:
                Audit(new, Notes(new), records.identity).append(connection, admin_act("rotate_key", actor))
    database.scrub(_PATIENCE_S)


def _reseal_column(
    connection: sa.Connection,
    column: sa.Column[Any],
    bound: Callable[[sa.Row[Any]], str],
    old: Vault,
    new: Vault,
) -> None:
    [key] = column.table.primary_key
    update = column.table.update().where(key == sa.bindparam("row"))
    for rows in _pages(connection, column.table, key):
        try:
            values = [new.seal(bound(row), old.unseal(bound(row), getattr(row, column.name))) for row in rows]
        except DamagedStoreError as error:
            raise StoreError(f"The key was not changed. {error}") from error
        keys = [getattr(row, key.name) for row in rows]
        connection.execute(
            update, [{"row": id_, column.name: value} for id_, value in zip(keys, values, strict=True)]
        )


def _pages(connection: sa.Connection, table: sa.Table, key: sa.Column[Any]) -> Iterator[list[sa.Row[Any]]]:
    query, after = table.select().order_by(key).limit(_ROWS), ""
    while rows := list(connection.execute(query.where(key > after))):
        yield rows
        after = getattr(rows[-1], key.name)


def _replace(file: Path, ring: Keyring) -> None:
    """Put a new file in the old one's place in one step, with the same owner and permissions."""
    file = file.resolve()
    old, draft = file.stat(), file.with_name(f"{file.name}.rotating")
    draft.unlink(missing_ok=True)
    ring.write(draft)
    os.chown(draft, old.st_uid, old.st_gid)
    draft.chmod(old.st_mode)
    draft.rename(file)
    folder = os.open(file.parent, os.O_DIRECTORY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
