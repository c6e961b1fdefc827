"""Noticing that a host's store is an older copy of itself, and holding it to what came later."""

import threading
from contextlib import suppress
from pathlib import Path

from heartlatch.access.revocations import Kind, Revocation, digest
from heartlatch.errors import DamagedStoreError
from heartlatch.store.copies import delete_damaged_copies, erase_from_copies, new_copy, opened, write_copy
from heartlatch.store.database import inode
from heartlatch.store.folder import DATABASE_FILE
from heartlatch.store.ledger import Ledger
from heartlatch.store.mirror import copy_revocations, copy_trail
from heartlatch.store.notes import JUST_MIGRATED
from heartlatch.store.profiles import revisions
from heartlatch.store.records import Records
from heartlatch.store.revocations import news
from heartlatch.store.vault import Vault


class RollbackGuard:
    """Keeps an open store and its ledger in step."""

    def __init__(self, state: Path, store: Records) -> None:
        self.ledger = Ledger(state, store.database.vault)
        self._state, self._store = state, store
        self._inode, self._turn, self._reconciling = inode(state / DATABASE_FILE), threading.RLock(), False

    @property
    def replaced(self) -> bool:
        """Whether the file that was opened is no longer the one in the state folder."""
        return inode(self._state / DATABASE_FILE) != self._inode

    def reconcile(self) -> None:
        """Exchange revocations with the ledger. If that knows more, this store is an older copy."""
        with self._turn:
            if not (self._reconciling or self.replaced):
                self._reconciling = True  # its own changes would call it again
                try:
                    self._reconcile()
                finally:
                    self._reconciling = False

    def set_aside(self) -> None:
        """Save a store that was replaced while it was open into the new folder, for `take_over`."""
        write_copy(self._store.database, new_copy(self._state, "replaced").with_suffix(".db"))
        # If only the file was replaced, the new one must not meet this log.
        self._store.database.scrub(patience=2)

    def take_over(self, vault: Vault) -> None:
        """Take the revocations and the audit records of the stores that were set aside under a key."""
        store = self._store
        for file in sorted(self._state.glob("replaced-*.db")):
            with suppress(DamagedStoreError):  # one under yet another key stays as it is
                with opened(file, vault) as old:
                    copy_revocations(old, store, shared=False)
                    copy_trail(old, store)
                    had = [listing.person for listing in old.own_people.search()]
                with store.database.writing() as connection:
                    present = revisions(connection)
                    lost = [person for person in had if person.id not in present]
                    for person in lost:
                        store.profiles.keep_name(connection, person)
                    store.revocations.enforce(connection, [person.id for person in lost])
                store.notice_older_copy()
                file.rename(new_copy(self._state, "before-restore").with_suffix(".db"))

    def _reconcile(self) -> None:
        store, ledger = self._store, self.ledger
        # The ledger is read first, since a store that is in order is never behind it.
        lines, length = ledger.lines(), ledger.length(store.identity)
        marks, last = store.revocations.marks(), store.audit.last()
        if not last:  # the whole trail was removed, which a new record would hide from `audit verify`
            length = 0
        missing = ledger.beyond(lines, marks) + changed_before_upgrade(store, ledger)
        fresh = store.revocations.get(news(marks, lines.keys()))
        if missing or last < length:
            store.notice_older_copy()
            store.revocations.adopt(missing)
        if store.notes.get(JUST_MIGRATED):
            store.notes.put(JUST_MIGRATED, None)
        if erasures := [one for one in missing + fresh if one.kind is Kind.ERASED and not one.lifted]:
            erase_from_copies(self._state, store, erasures)
            if ledger.exists:  # or else these erasures may be older than the copies
                delete_damaged_copies(self._state, store)
        if fresh:
            ledger.add(fresh)
        if (last := store.audit.last()) != length:
            ledger.note_length(store.identity, last)


def changed_before_upgrade(store: Records, ledger: Ledger) -> list[Revocation]:
    """What must be revoked in a store that has just been migrated from 0.1.0, if a later copy of it was too.

    That release kept no revocations, so the ledger notes everyone as they were at the first upgrade. Whoever
    differs from that may have lost anything, so they are suspended, or erased if someone of their name was.
    """
    if not store.notes.get(JUST_MIGRATED):
        return []
    with store.database.reading() as connection:
        now = revisions(connection)
    if (then := ledger.first_revisions(now)) == now:
        return []
    standing = [one for one in ledger.beyond(ledger.lines(), set()) if not one.lifted]
    erased = {one.person_id for one in standing if one.kind is Kind.ERASED}
    names = {one.value for one in standing if one.kind is Kind.NAME and one.person_id in erased}
    differing = [
        one.person for one in store.own_people.search() if then.get(one.person.id) != now[one.person.id]
    ]
    return [
        Revocation(
            Kind.ERASED if person.id not in then and digest(person.name) in names else Kind.SUSPENDED,
            person.id,
        )
        for person in differing
    ]
