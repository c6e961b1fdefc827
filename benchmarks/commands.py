"""Every command's time, on a usual input and on one ten times as large: python -m benchmarks.commands."""

import time
from datetime import UTC, datetime
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.crowd import RATE_HZ, counts, enrol_crowd
from heartlatch.access.events import Event
from heartlatch.store import Store
from rig.programs import FRONT, Daemon, cli

PEOPLE, RECORDS, SECONDS = 100, 10_000, 60
COMMANDS = """
init --config new.toml
enroll new ecg.csv
check ecg.csv --scores
beats ecg.csv
beats ecg.csv --plot beats.png
people list
people set p1 --group staff
people erase p2
doors list
doors unlock front
audit list --person p1
audit export
audit verify
backup backup.db
restore backup.db
doctor
""".strip().splitlines()


def times(scale: int) -> list[float]:
    """Each command's seconds, beside a running daemon."""
    with TemporaryDirectory() as name:
        enrol_crowd((folder := Path(name)) / "state", PEOPLE * scale)
        with Store.open(folder / "state") as store:
            regulars = [listing.person for listing in store.people.search(limit=PEOPLE)]
            people = islice(cycle(regulars), RECORDS * scale)
            store.audit.record(
                [Event("grant", "match", datetime.now(UTC), "front", person=who) for who in people]
            )
        np.savetxt(folder / "ecg.csv", counts(0, SECONDS * scale, 1), "%d", header=f"sample rate {RATE_HZ}")
        with Daemon(folder, FRONT).start():
            taken = []
            for command in COMMANDS:
                began = time.perf_counter()
                done = cli(*command.split(), cwd=folder)
                taken.append(time.perf_counter() - began)
                if done.returncode > 1 and command != "doctor":  # which rightly misses the sensor
                    raise SystemExit(done.stderr)
    return taken


if __name__ == "__main__":
    print(f"{PEOPLE} people, {RECORDS} audit records, {SECONDS} s of signal; then ten times each")
    for line, usual, large in zip(COMMANDS, times(1), times(10), strict=True):
        print(f"{line:34}{usual:6.2f} s{large:6.2f} s")
