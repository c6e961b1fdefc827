"""How long the commands for a large building take: python -m benchmarks.building."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import openpyxl

from benchmarks.crowd import enrol_crowd
from heartlatch.daemon.config import Config
from heartlatch.store import Store
from rig.programs import BADGE_LAB, cli

ENROLLED = 100
HEADER = ["Name", "Employee number", "Badge", "Groups", "Valid from", "Valid until"]


def write_lists(folder: Path, people: int) -> None:
    """Write a list as CSV and as a workbook, and a later one in which everyone has changed."""
    rows = [
        [f"p{n}", f"{n:07}", n + 1, f"staff, team {n % 50}", "01.03.2026", "31.12.2030"]
        for n in range(people)
    ]
    text = "".join(";".join(map(str, row)) + "\n" for row in [HEADER, *rows])
    (folder / "first.csv").write_text(text)
    (folder / "later.csv").write_text(text.replace(".2030", ".2029"))
    sheet = (book := openpyxl.Workbook()).active
    for row in [HEADER, *rows]:
        sheet.append(row)
    book.save(folder / "first.xlsx")


def timed(folder: Path, *arguments: object) -> str:
    """How long a command takes, and the longest that a door would have waited meanwhile to record a grant."""
    with (
        ThreadPoolExecutor() as pool,
        closing(sqlite3.connect(folder / "state/store.db", timeout=600)) as door,
    ):
        began, longest = time.perf_counter(), 0.0
        running = pool.submit(cli, *arguments, cwd=folder, timeout=None)
        while not running.done():
            asked = time.perf_counter()
            door.executescript("BEGIN IMMEDIATE; ROLLBACK")
            longest = max(longest, time.perf_counter() - asked)
            time.sleep(0.02)
    if running.result().returncode:
        raise SystemExit(running.result().stderr)
    return f"{time.perf_counter() - began:5.1f} s, a door waits {longest:4.1f} s: {' '.join(map(str, arguments))}"


def measure(folder: Path, people: int, first: str) -> None:
    """Print the time of each command in a new store."""
    write_lists(folder, people)
    (file := folder / "heartlatch.toml").write_text(
        f'state = "state"\ntimezone = "UTC"\nmqtt.port = 1\n{BADGE_LAB}'
    )
    enrol_crowd(folder / "state", ENROLLED)
    with Store.open(folder / "state") as store:
        store.declare(Config.load(file).doors, Config.load(file).calendar, "benchmark")
    print(f"{people:,} people")
    print(timed(folder, "people", "import", first, "--yes"), flush=True)
    for command in (
        ["people", "import", first],
        ["people", "import", "later.csv", "--yes"],
        ["access", "--door", "lab", "--csv"],
        ["access", "--door", "lab", "--csv", "--on", datetime.now(UTC).date()],
        ["key", "rotate"],
    ) * first.endswith("csv"):
        print(timed(folder, *command), flush=True)


def main() -> None:
    """Measure at the usual limit, and at ten times that."""
    for people, first in ((10_000, "first.csv"), (10_000, "first.xlsx"), (100_000, "first.csv")):
        with TemporaryDirectory() as folder:
            measure(Path(folder), people, first)


if __name__ == "__main__":
    main()
