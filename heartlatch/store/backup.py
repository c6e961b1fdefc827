"""Backups, made and restored while the daemon runs."""

import os
import shutil
import socket
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from heartlatch.access.changes import person_changes
from heartlatch.access.events import admin_act
from heartlatch.access.people import Listing
from heartlatch.access.revocations import Kind, Revocation, defies, taken_away
from heartlatch.errors import DamagedStoreError, StoreError
from heartlatch.store import Store
from heartlatch.store.copies import new_copy, opened, write_copy
from heartlatch.store.folder import DATABASE_FILE, KEY_FILE, daemon_lock, folder_lock
from heartlatch.store.ledger import Ledger
from heartlatch.store.mirror import copy_people, copy_trail, differences
from heartlatch.store.notes import CALIBRATION, CONFIGURATION, JUST_MIGRATED, PUBLISHED, PULLED, SITE
from heartlatch.store.records import Records, found, identify
from heartlatch.store.revocations import news
from heartlatch.store.rollback import changed_before_upgrade
from heartlatch.store.site.joining import refuse_clashes
from heartlatch.store.vault import Keyring, Vault

_WORDS = {
    Kind.ERASED: "erased",
    Kind.REMOVED: "removed by a restore",
    Kind.SUSPENDED: "suspended",
    Kind.BADGE: "badge withdrawn",
    Kind.LOST_BADGE: "badge reported lost",
    Kind.PIN: "PIN changed",
    Kind.GROUP: "taken out of a group",
    Kind.ENROLMENT: "enrolment dropped",
    Kind.VALID_FROM: "valid from a later day",
    Kind.VALID_UNTIL: "valid until an earlier day",
}

type Choose = Callable[[Mapping[str, str]], set[str]]
"""Is given the name of each person whom a backup would let back in, with the reason. Returns those to readmit."""


@dataclass(slots=True)
class Restored:
    """What a restore has done. People are given by name."""

    summary: str = ""
    kept_out: dict[str, str] = field(default_factory=dict)  # each with the reason
    readmitted: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)  # since they were enrolled after the backup


def back_up(store: Store, file: Path, actor: str, files: Mapping[str, bytes] = {}) -> None:
    """Copy the store to a new file. The `files` of a configuration go into it too, sealed like the rest."""
    if os.path.lexists(file):
        raise StoreError(f"{file} already exists. Give a new name.")
    if not file.parent.is_dir():
        raise StoreError(f"There is no folder {file.parent}. Make it first.")
    store.audit.record([admin_act("backup", actor, detail="with the configuration" if files else None)])
    with TemporaryDirectory(dir=file.parent) as folder:
        write_copy(store.database, draft := Path(folder) / DATABASE_FILE)
        if files:
            with opened(draft, store.database.vault) as copy:
                copy.notes.put(
                    CONFIGURATION, {name: b64encode(data).decode() for name, data in files.items()}
                )
        draft.rename(file)


def configuration_in(file: Path, key_file: Path) -> dict[str, bytes]:
    """The files of the configuration that a backup holds."""
    with TemporaryDirectory() as folder, _nothing_restored(copy := Path(folder) / DATABASE_FILE, file):
        with opened(Path(shutil.copyfile(file, copy)), Vault.from_file(key_file)) as backup:
            files = backup.notes.get(CONFIGURATION)
        if not files:
            raise StoreError(f"{file} holds no configuration, since it was made without --with-config.")
    return {name: b64decode(text) for name, text in files.items()}


def restore(state: Path, file: Path, key_file: Path | None, actor: str, choose: Choose) -> Restored:
    """Bring back a backup, without undoing a revocation unless `choose` says so.

    A sound store gets the backup's people and keeps its own audit trail. Any other is moved aside, not deleted.
    """
    with suppress(StoreError):  # an older key file must not take the place of one that has its keys and more
        if key_file and {*Keyring.read(key_file).keys} <= {*Keyring.read(state / KEY_FILE).keys}:
            key_file = None
    key = key_file or state / KEY_FILE
    if not (key_file or key.exists()):
        raise StoreError(f"{state} has no key. Give the one that the backup was made with, as --key-file.")
    with ExitStack() as stack:
        with folder_lock(state):
            scratch = Path(stack.enter_context(TemporaryDirectory(dir=state)))
        copy = Path(shutil.copyfile(file, scratch / DATABASE_FILE))  # a backup is never changed
        store = _sound(state, stack)
        with _nothing_restored(copy, file):
            vault = Vault.from_file(key)
            backup = stack.enter_context(opened(copy, vault, store.audit.person_ids if store else None))
            backup.database.examine()
            if store:
                _refuse_strange(backup, store, state)
        if store:
            return _restore_people(backup, store, state, actor, choose)
        stack.enter_context(daemon_lock(state))
        restored = _prepare_whole(backup, state, actor, choose)
        backup.database.engine.dispose()
        if key_file:
            shutil.copyfile(key, scratch / KEY_FILE)
        restored.summary += _replace(
            state, scratch, [KEY_FILE, DATABASE_FILE] if key_file else [DATABASE_FILE]
        )
        stack.enter_context(Store.open(state))  # which brings the ledger up to date
        return restored


@contextmanager
def _nothing_restored(copy: Path, file: Path) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        damaged = isinstance(error, DamagedStoreError) and f"{error.cause} Check the backup and its key."
        raise StoreError(f"Nothing was restored. {damaged or error}".replace(str(copy), str(file))) from error


def _sound(state: Path, stack: ExitStack) -> Store | None:
    with suppress(StoreError), ExitStack() as trial:
        if (state / DATABASE_FILE).exists():
            (store := trial.enter_context(Store.open(state))).database.examine()
            stack.enter_context(trial.pop_all())
            return store
    return None


def _refuse_strange(backup: Records, store: Store, state: Path) -> None:
    if store.site:
        raise StoreError(
            "This would undo other hosts' changes too. Restore the site with PostgreSQL's tools."
        )
    if store.database.vault.original.key != backup.database.vault.original.key:
        raise StoreError(f"{state} holds another store, with another key. Restore into an empty folder.")


def _restore_people(backup: Records, store: Store, state: Path, actor: str, choose: Choose) -> Restored:
    """Whoever has lost something since the backup stays as they are now, unless they are readmitted."""
    changed, newcomers = differences(backup, store)
    then, now = ({one.person.id: one for one in records.own_people.search()} for records in (backup, store))
    with store.database.reading() as connection:
        losses = {
            id_: _losses(then[id_], now.get(id_), store.revocations.against(connection, id_))
            for id_ in changed
        }
    wanted = {id_: _as_restored(then[id_], now.get(id_)) for id_ in changed}
    restored, readmitted = _ask(choose, wanted, losses)
    wanted = {id_: listing for id_, listing in wanted.items() if id_ in readmitted or not losses[id_]}
    refuse_clashes(
        [listing.person for listing in wanted.values()],
        [listing.person for id_, listing in now.items() if id_ not in {*wanted, *newcomers}],
        "Nothing was restored. Someone else now has the name or the badge of: {}. Change that first.",
    )
    back_up(store, aside := new_copy(state, "before-restore").with_suffix(".db"), actor)
    with backup.database.writing() as connection:
        for id_ in wanted:
            if wanted[id_] != then[id_]:
                backup.profiles.reduce(connection, id_, wanted[id_])
    with store.database.writing(revise=True) as connection:
        store.audit.append(connection, admin_act("restore", actor))
        store.notes.write(connection, CALIBRATION, backup.notes.get(CALIBRATION))
        for id_ in newcomers:
            store.revocations.put(connection, Revocation(Kind.REMOVED, id_))
        store.revocations.enforce(connection, newcomers)
        for id_, listing in wanted.items():
            if id_ in readmitted:
                store.audit.append(connection, admin_act("readmit", actor, person=listing.person))
            if id_ in readmitted or id_ in now:
                lifting = id_ in readmitted  # otherwise what is revoked even now must stand
                store.revocations.record_changes(
                    connection, [(now.get(id_, listing), listing)], lifting=lifting
                )
            if id_ in now and (changes := person_changes(now[id_], listing)):
                act = admin_act("change", actor, person=listing.person, detail="restored", changes=changes)
                store.audit.append(connection, act)
    # The present traces stay, or replays would be forgotten.
    copy_people(backup, store, sorted(wanted.keys() & now.keys()), traces=False)
    copy_people(backup, store, sorted(wanted.keys() - now.keys()))
    store.database.scrub(patience=0.2)
    restored.removed = sorted(now[id_].person.name for id_ in newcomers)
    restored.summary = (
        f"Restored the people; {len(wanted) + len(newcomers)} had changed. "
        f"The store as it was is in {aside}: delete that when you are content."
    )
    return restored


def _losses(then: Listing, now: Listing | None, standing: list[Revocation]) -> list[Revocation]:
    """What a person has lost since the backup. A new name is no loss, and nor is what doors have unlearned."""
    supervised = replace(then, entries=[entry for entry in then.entries if not entry.adapted])
    losses = [one for one in standing if defies(supervised, one)] + (
        taken_away(supervised, now) if now else []
    )
    gone = [] if now or losses else [Revocation(Kind.ERASED)]
    return [one for one in losses if one.kind in _WORDS] + gone


def _as_restored(then: Listing, now: Listing | None) -> Listing:
    """A person as the backup has them, with their present name, consent and lost badges, and nothing unlearned."""
    if not now:
        return then
    person = then.person.model_copy(
        update={key: getattr(now.person, key) for key in ("name", "consent", "consents", "lockouts_cleared")}
    )
    lost = zip(now.person.lost_numbers, now.person.lost_badges, strict=True)
    person = person.model_copy(
        update={"lost_badges": tuple(text for number, text in lost if number not in person.numbers)}
    )
    return Listing(person, [entry for entry in then.entries if not entry.adapted or entry in now.entries])


def _ask(
    choose: Choose, people: Mapping[str, Listing], losses: Mapping[str, list[Revocation]]
) -> tuple[Restored, set[str]]:
    """Let the operator choose whom to readmit, and return their ids. Namesakes are told apart by id."""
    names = {id_: people[id_].person.name for id_ in losses if losses[id_]}
    names = {
        id_: name if [*names.values()].count(name) == 1 else f"{name} {id_}" for id_, name in names.items()
    }
    reasons = {
        name: ", ".join(dict.fromkeys(_WORDS[one.kind] for one in losses[id_])) for id_, name in names.items()
    }
    chosen = choose(dict(sorted(reasons.items())))
    kept_out = {name: reason for name, reason in sorted(reasons.items()) if name not in chosen}
    return Restored("", kept_out, sorted(chosen)), {id_ for id_, name in names.items() if name in chosen}


def _prepare_whole(backup: Records, state: Path, actor: str, choose: Choose) -> Restored:
    """Make the backup a store of its own, with the ledger's revocations and what is left of the old trail."""
    ledger, then = (
        Ledger(state, backup.database.vault),
        {one.person.id: one for one in backup.own_people.search()},
    )
    later = ledger.beyond(ledger.lines(), backup.revocations.marks()) + changed_before_upgrade(backup, ledger)
    losses: dict[str, list[Revocation]] = {}
    for one in later:
        if (
            one.person_id in then
            and not one.lifted
            and one.kind in _WORDS
            and defies(then[one.person_id], one)
        ):
            losses.setdefault(one.person_id, []).append(one)
    # In a site the database has the last word, so nobody can be readmitted from a host's copy.
    restored, readmitted = _ask(choose, then, {} if backup.notes.get(SITE) else losses)
    lifted = {one.id for one in later if one.person_id in readmitted and defies(then[one.person_id], one)}
    backup.revocations.adopt([replace(one, lifted=one.lifted or one.id in lifted) for one in later])
    known = ledger.exists
    ledger.add(backup.revocations.get(news(backup.revocations.marks(), ledger.lines().keys())))
    # The damaged store is read from a copy, because opening the original could change it.
    with suppress(StoreError), TemporaryDirectory(dir=state) as folder:
        for file in state.glob(f"{DATABASE_FILE}*"):
            shutil.copy(file, folder)
        with opened(Path(folder) / DATABASE_FILE, backup.database.vault) as damaged:
            copy_trail(damaged, backup)
    # The old chain went on after the backup was made, so this life starts one of its own.
    found(backup.database, socket.gethostname(), admin_act("restore", actor, detail="the whole store"))
    reborn = Records(backup.database, identify(backup.database))
    acts = [admin_act("readmit", actor, person=then[id_].person) for id_ in readmitted]
    reborn.audit.record(acts, {PUBLISHED: None, PULLED: None, JUST_MIGRATED: None, CONFIGURATION: None})
    restored.summary = "Restored the whole store."
    if not known:
        restored.summary += " No ledger was found here, so repeat every revocation made since the backup."
    return restored


def _replace(state: Path, scratch: Path, names: list[str]) -> str:
    logs, aside = [f"{DATABASE_FILE}-wal", f"{DATABASE_FILE}-shm"], new_copy(state, "damaged")
    with folder_lock(state):
        for name in (*names, *logs):
            if os.path.lexists(state / name):
                aside.mkdir(0o700, exist_ok=True)
                (state / name).rename(aside / name)
        for name in names:
            (scratch / name).chmod(0o600)
            (scratch / name).rename(state / name)
    return f" What was there is in {aside}, until you delete it or erase someone." if aside.exists() else ""
