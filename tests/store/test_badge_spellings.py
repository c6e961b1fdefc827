"""Stores of 0.1.0, in which the separators of a UID still told badges apart."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from heartlatch.access.lockout import badge_subject
from heartlatch.daemon.config import Config
from heartlatch.daemon.doors.checks import check_badges
from heartlatch.errors import FieldError
from heartlatch.store import Store
from heartlatch.store.notes import LOCKOUTS, SHARED_BADGES
from heartlatch.store.vault import Vault


def old_store(folder, **badges):
    with tarfile.open(Path(__file__).with_name("v0001") / "stores.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    vault = Vault.from_file(folder / "alone/store.key")
    with closing(sqlite3.connect(folder / "alone/store.db")) as database, database:
        for name, badge in badges.items():
            (sealed,) = database.execute("SELECT sealed FROM people WHERE name = ?", [name]).fetchone()
            profile = json.loads(vault.unseal(f"people of {name}", sealed)) | {"badge": badge}
            sealed = vault.seal(f"people of {name}", json.dumps(profile).encode())
            database.execute("UPDATE people SET sealed = ? WHERE name = ?", [sealed, name])
    return Store.open(folder / "alone")


def test_a_uid_keeps_its_holder_and_its_lockout_and_a_shared_one_is_nobody_s(tmp_path, caplog):
    def findings():
        people = {one.person.id: one.person for one in store.people.search()}
        return [
            one.detail
            for one in check_badges(Config.parse({"state": "state"}), people, store.notes.get(SHARED_BADGES))
        ]

    with old_store(tmp_path, dora="0D:0B:A9:96", alice="12:34:56:78", bob="12345678") as store:
        (dora,) = (one.person for one in store.people.search("0d0ba996"))
        assert (dora.name, dora.badge) == ("dora", "0D:0B:A9:96")
        assert store.notes.get(LOCKOUTS)["/".join(badge_subject(dora, "0D0BA996"))][0] == 9
        with pytest.raises(FieldError, match="belongs to dora"):
            store.people.change("bob", {"badge": "0D0BA996"}, "olga")

        assert [store.people.get(name).person.badge for name in ("alice", "bob")] == [None, None]
        assert "alice and bob had one badge" in caplog.text
        assert "from alice, bob." in findings()[0]
        for name, badge in (("alice", "12:34:56:78"), ("bob", "7")):
            store.people.change(name, {"badge": badge}, "olga")
        assert findings() == []
