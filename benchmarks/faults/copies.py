"""The drills for a site whose connections hang, or whose database or host is put back from a copy."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack

import psutil
import psycopg

from benchmarks.faults.stage import Stage
from heartlatch.store import Store
from heartlatch.store.ledger import ledger_folders
from rig.programs import cli, until

ROUNDS = 8
DEADLINE_S = 5.0  # of a call to the database


def hung_connections(stage: Stage) -> Iterator[float]:
    """Freeze the server's end of each idle connection, and suspend Alice elsewhere. Recovery is from the deadline."""
    stage.keep_busy()
    for _ in range(ROUNDS):
        time.sleep(stage.random.uniform(0.5, 1.5))
        with ExitStack() as frozen:
            with psycopg.connect(stage.database.url, autocommit=True) as connection:
                for (pid,) in connection.execute("SELECT pid FROM pg_stat_activity WHERE state = 'idle'"):
                    psutil.Process(pid).suspend()
                    frozen.callback(psutil.Process(pid).resume)
            began = time.monotonic()
            with Store.open(stage.daemon.state) as store:
                store.people.change("alice", {"suspended": True}, "drill")  # in the site alone
                until(lambda: store.own_people.get("alice").person.suspended)
                late = max(time.monotonic() - began - DEADLINE_S, 0)
                _must_be_refused(stage)
                store.people.change("alice", {"suspended": False}, "drill")
            yield late + stage.recovery()


def older_dumps(stage: Stage) -> Iterator[float]:
    """Put back a dump from before Alice was suspended and others were enrolled."""
    stage.keep_busy(enrolling=True)
    state = stage.daemon.state
    for _ in range(ROUNDS):
        dump = stage.database.dump()
        stage.recovery()
        cli("people", "suspend", "alice", "--state", state)
        with stage.no_enrolments:  # which are acknowledged before any host has them
            time.sleep(1)
            stage.database.load(dump)
            until(lambda: "site_rolled_back" in stage.witness.json("door/lab/state")[-1]["alarms"])
        _must_be_refused(stage)
        for command in (("site", "recover"), ("people", "resume", "alice")):
            stage.forbidden += bool(cli(*command, "--state", state).returncode)
        yield stage.recovery()


def older_folders(stage: Stage) -> Iterator[float]:
    """Put back the state folder from before Alice was suspended: under the daemon, or with its ledger lost too."""
    stage.keep_busy()
    state, copy = stage.daemon.state, stage.folder / "copy"
    for number in range(ROUNDS):
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir(0o700)
        cli("backup", copy / "store.db", "--state", state)
        shutil.copy(state / "store.key", copy)
        stage.recovery()
        cli("people", "suspend", "alice", "--state", state)
        if stopped := number % 2:
            stage.daemon.stop()
            with Store.open(state) as store:
                store.site.forward()  # or else the last records would be deleted with the folder
            shutil.rmtree(ledger_folders(state)[0])
        shutil.rmtree(state)
        shutil.copytree(copy, state)
        if stopped:
            stage.daemon.start()
        _must_be_refused(stage)
        until(lambda: "rolled_back" in stage.witness.json("door/lab/state")[-1]["alarms"])
        _must_be_refused(stage)
        for command in (("doors", "acknowledge"), ("people", "resume", "alice")):
            stage.forbidden += bool(cli(*command, "--state", state).returncode)
        yield stage.recovery()


def _must_be_refused(stage: Stage) -> None:
    time.sleep(0.5)  # for the doors to take up the store's last change
    unlocks = len(stage.witness.on("/unlock"))
    stage.touch("lab")
    time.sleep(0.5)
    stage.forbidden += len(stage.witness.on("/unlock")) - unlocks
