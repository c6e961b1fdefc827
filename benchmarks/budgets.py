"""Start-up time and memory against their budgets: python -m benchmarks.budgets."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from heartlatch.testing.programs import Mosquitto
from rig.programs import ALICE, Daemon, cli, enrol_alice_and_bob, play

RUNS = 7
IDLE_S = 20
DOOR = """
sensors.front = { serial = "front.pty", rate = 500 }
doors.front = { sensor = "front", mode = "identify", allow = ["everyone"] }
"""


def seconds(work: Callable[[], object]) -> float:
    """How long something takes."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    """Measure, and print each figure beside its budget."""
    with TemporaryDirectory() as name, Mosquitto(folder := Path(name)).start() as broker:
        enrol_alice_and_bob(folder / "state")
        helps = [seconds(lambda: cli("--help")) for _ in range(RUNS)]
        starts = []
        for _ in range(RUNS):
            with Daemon(folder, broker.toml + DOOR) as daemon:
                starts.append(seconds(daemon.start))
        with Daemon(folder, broker.toml + DOOR).start() as daemon:
            play(folder / "front.pty", *(ALICE.record(visit=visit) for visit in range(1, 6)), rate=500)
            daemon.events(5)
            process = psutil.Process(daemon.process.pid)
            process.cpu_percent()
            time.sleep(IDLE_S)
            resident, idle = process.memory_info().rss / 1e6, process.cpu_percent()
    print(f"heartlatch --help       {statistics.median(helps):6.2f} s   budget 0.3")
    print(f"ready and on the broker {statistics.median(starts):6.2f} s   budget 2")
    print(f"resident, one door      {resident:6.0f} MB  budget 150")
    print(f"one idle door           {idle:6.2f} %   budget 1")


if __name__ == "__main__":
    main()
