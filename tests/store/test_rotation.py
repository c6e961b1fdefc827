import os
import shutil
import signal
import subprocess
import sys

import pytest

from heartlatch.errors import StoreError
from heartlatch.store import Store, schema
from heartlatch.store.backup import back_up, restore
from heartlatch.store.rotation import _SEALED
from heartlatch.store.vault import Keyring
from rig.programs import ALICE, LAB, cli
from tests.daemon.sites import touch

KILLED = """
import os, signal, sys
from pathlib import Path
from heartlatch.store import Store, rotation

def killing(function):
    def run(*arguments):
        function(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)
    return run

setattr(rotation, sys.argv[2], killing(getattr(rotation, sys.argv[2])))
Store.open(Path(sys.argv[1])).rotate_key("test")
"""


def assert_whole(state):
    with Store.open(state) as store:
        store.database.examine()
        assert sum(1 for _ in store.audit.verify()) == store.audit.count()
        assert [one.person.name for one in store.people.search("1001")] == ["alice"]
        assert store.people.enrolments("alice")


def test_every_sealed_column_is_sealed_anew():
    columns = (column for table in schema.metadata.tables.values() for column in table.c)
    assert {column for column in columns if column.name in {"sealed", "secret"}} == _SEALED.keys()


def test_a_running_door_goes_on_and_the_old_key_opens_nothing(state, start, broker):
    daemon, old = start(broker.toml + LAB), (state / "store.key").read_text()
    assert touch(broker, daemon, "lab", ALICE.record(visit=1)) == "alice"
    assert cli("key", "rotate", "--state", state).returncode == 0
    cli("people", "add", "cy", "--state", state)
    assert [touch(broker, daemon, "lab", ALICE.record(visit=visit)) for visit in (1, 2)] == [
        "replay",
        "alice",
    ]
    daemon.stop()
    assert "key_missing" not in daemon.log
    assert (state / "store.key").stat().st_mode & 0o777 == 0o600
    assert_whole(state)
    (state / "store.key").write_text(old)
    with pytest.raises(StoreError, match="key is wrong"):
        Store.open(state)


@pytest.mark.parametrize("after", ["_replace", "_reseal_column", "reseal"])
def test_a_kill_at_any_point_loses_nothing(state, after):
    killed = subprocess.run([sys.executable, "-c", KILLED, state, after], check=False, env=os.environ)
    assert killed.returncode == -signal.SIGKILL
    assert_whole(state)
    with Store.open(state) as store:
        store.rotate_key("test")
    ring = Keyring.read(state / "store.key")
    assert (len(ring.retired), ring.coming) == (2 if after == "reseal" else 1, None)
    assert_whole(state)


@pytest.mark.parametrize("way", ["sound", "damaged", "damaged, with the old key", "folder"])
def test_a_copy_from_before_two_rotations_comes_back_and_undoes_no_revocation(state, tmp_path, way):
    with Store.open(state) as store:
        back_up(store, backup := tmp_path / "backup.db", "test")
    copy = shutil.copytree(state, tmp_path / "copy")
    with Store.open(state) as store:
        store.rotate_key("test")
        store.people.set_badge("bob", "1002", "lost", "test")
        keys = store.rotate_key("test").read_text()
    if way == "folder":
        shutil.rmtree(state)
        shutil.copytree(copy, state)
    else:
        if "damaged" in way:
            (state / "store.db").write_text("ruined")
        restore(state, backup, copy / "store.key" if "old key" in way else None, "test", lambda _: set())
        assert (state / "store.key").read_text() == keys
    assert_whole(state)
    with Store.open(state) as store:
        assert store.people.get("bob").person.lost_badges == ("1002",)
        assert store.database.vault.key == store.database.vault.ring.current
