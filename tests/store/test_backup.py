import shutil

from rig.console import Console
from rig.programs import ALICE, LAB, cli, lines, outcomes, play, until


def names(state):
    return [person["name"] for person in lines(cli("people", "--state", state, "--json"))]


def test_backup_and_restore_on_a_live_store_keep_the_audit_trail(state, stack, broker, tmp_path):
    daemon, file = stack.enter_context(Console(tmp_path, broker.toml + LAB)).start(), tmp_path / "backup.db"
    assert cli("backup", file, "--state", state).returncode == 0
    assert file.stat().st_mode & 0o777 == 0o600
    assert "already exists" in cli("backup", file, "--state", state).stderr
    cli("people", "erase", "alice", "--state", state)
    until(lambda: daemon.get("people")["enrolled"] == 1)
    assert "1 had changed" in cli("restore", file, "--readmit", "Alice", "--state", state).stdout
    until(lambda: daemon.get("people")["enrolled"] == 2)
    play((broker, "ecg/lab"), ALICE.record(visit=1))
    assert outcomes(daemon.events(1)) == ["alice"]
    reasons = [event["reason"] for event in lines(cli("audit", "--state", state, "--json"))]
    assert reasons[-5:] == ["erase", "backup", "restore", "readmit", "match"]
    assert cli("audit", "verify", "--state", state).returncode == 0
    assert "Traceback" not in daemon.log


def test_a_damaged_or_lost_store_is_restored_whole_and_nothing_is_deleted(state, tmp_path):
    file, key = tmp_path / "backup.db", shutil.copy(state / "store.key", tmp_path / "key")
    cli("backup", file, "--state", state)
    (state / "store.db").write_text("ruined")
    assert cli("restore", file, "--state", state).returncode == 0
    assert [old.read_text() for old in state.glob("damaged-*/store.db")] == ["ruined"]
    assert "--key-file" in cli("restore", file, "--state", tmp_path / "new").stderr
    assert cli("restore", file, "--key-file", key, "--state", tmp_path / "new").returncode == 0
    assert names(state) == names(tmp_path / "new") == ["alice", "bob"]


def test_a_bad_backup_changes_nothing(state, tmp_path):
    (junk := tmp_path / "junk.db").write_text("junk" * 999)
    names(tmp_path / "other")
    cli("backup", foreign := tmp_path / "foreign.db", "--state", tmp_path / "other")
    for arguments in (
        [junk],
        [foreign],
        [foreign, "--key-file", tmp_path / "other/store.key"],
        [tmp_path / "none"],
    ):
        refused = cli("restore", *arguments, "--state", state)
        assert refused.returncode == 2
        assert "heartlatch restore" not in refused.stderr
    assert f"{junk} cannot be used" in cli("restore", junk, "--state", state).stderr
    assert f"{junk} is not a key" in cli("restore", foreign, "--key-file", junk, "--state", state).stderr
    assert names(state) == ["alice", "bob"]
