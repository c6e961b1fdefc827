"""Run the drills and print a table: python -m benchmarks.faults. The exit status is 1 if a promise broke."""

import argparse
import resource
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from rich.console import Console
from rich.progress import track

from benchmarks.crowd import RATE_HZ, counts
from benchmarks.faults.copies import hung_connections, older_dumps, older_folders
from benchmarks.faults.links import stalled_links
from benchmarks.faults.stage import RECOVERY_S, Stage
from heartlatch.drivers.formats.messages import encode_array
from rig.packets import PacketSender, packet
from rig.programs import Wire, cli

KILLS = 120
MAX_GROWTH_MB = 10
MEMORY_CAP = 2**30  # of address space, which is several times what is resident

Drill = Iterator[float]
"""Yields the time to recover from each fault."""


def kills(stage: Stage) -> Drill:
    """Kill the daemon, the broker or the database at a random moment."""
    stage.keep_busy(enrolling=True)
    for _ in range(KILLS):
        victim = stage.random.choice([stage.daemon, stage.broker, stage.database])
        time.sleep(stage.random.uniform(0, 0.6))
        victim.kill()
        time.sleep(stage.random.uniform(0, 1))
        cleared = time.monotonic()
        victim.start()
        stage.recovery()
        while victim is stage.database and cli("people", "--state", stage.daemon.state).returncode:
            pass
        yield time.monotonic() - cleared


def unplugging(stage: Stage) -> Drill:
    """Pull a serial sensor out in mid-line, and plug it in again."""
    stage.keep_busy()
    for _ in range(20):
        with Wire(stage.folder / "front.pty") as wire:
            time.sleep(stage.random.uniform(0, 1.2))
            wire.write(b"512\r\n" * stage.random.randrange(200) + b"51")
        time.sleep(stage.random.uniform(0, 2))
        yield stage.recovery("front")


def full_disk(stage: Stage) -> Drill:
    """Refuse the daemon's writes to its store, as a full disk does."""
    stage.keep_busy()
    for _ in range(10):
        unlocks = len(stage.witness.on("/unlock"))
        resource.prlimit(stage.daemon.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        for _ in range(3):
            stage.touch("lab")
        time.sleep(0.5)
        stage.forbidden += len(stage.witness.on("/unlock")) - unlocks
        resource.prlimit(stage.daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        yield stage.recovery()


def clock_steps(stage: Stage) -> Drill:
    """Step the daemon's wall clock by up to a year, either way. Its lock must still close on time."""
    stage.keep_busy()
    for _ in range(10):
        stage.recovery()  # so that the door is unlocked
        (stage.folder / "clock").write_text(f"{stage.random.randint(-31_000_000, 31_000_000):+}")
        time.sleep(5.6)
        stage.forbidden += stage.witness.json("door/lab/state")[-1]["lock"] != "locked"
        yield stage.recovery()


def junk(stage: Stage) -> Drill:
    """Send junk to the port, every topic and the admin socket, with the daemon's memory capped."""
    resource.prlimit(stage.daemon.process.pid, resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    shapes = [
        b"[" * 10**5,
        b"[1e999]",
        b"9" * 10**6,
        b"[%s1]" % (b"1," * 10**5),
        b"POST /api/doors HTTP/1.1\r\n",
    ]
    for _ in range(10):
        payloads = shapes + [stage.random.randbytes(stage.random.choice([1, 30, 3000])) for _ in range(200)]
        with PacketSender(stage.broker.port) as hose, Wire(stage.folder / "front.pty") as wire:
            time.sleep(1.2)
            for payload in payloads:
                hose.send(packet("ecg/lab", payload) + packet("heartlatch/door/desk/badge", payload))
                wire.write(payload)
                with socket.socket(socket.AF_UNIX) as admin, suppress(OSError):
                    admin.settimeout(1)
                    admin.connect(str(stage.daemon.state / "admin.sock"))
                    admin.sendall(payload)
        yield stage.recovery()


def long_day(stage: Stage) -> Drill:
    """Replay 24 hours at speed: a worn sensor, and a door with a touch every minute."""
    process, resident = psutil.Process(stage.daemon.process.pid), []
    with PacketSender(stage.broker.port) as hose:
        for minute in range(24 * 60):
            worn, touch = counts(4, 60, minute), counts(0, 60, 10_000 + minute)
            touch[15 * RATE_HZ :] = np.nan
            hose.send(packet("ecg/side", encode_array(worn)) + packet("ecg/lab", encode_array(touch)))
            stage.witness.on("door/lab/event", minute + 1)
            resident.append(process.memory_info().rss / 1e6)
    growth = np.median(resident[-60:]) - np.median(resident[120:180])
    hourly = np.median(np.reshape(resident, (24, 60)), axis=1).round(1)
    print(
        f"  resident MB by the hour: {hourly}; {growth:.1f} more in the last than in the third",
        file=sys.stderr,
    )
    stage.forbidden += bool(growth > MAX_GROWTH_MB)
    yield stage.recovery()


def faked_clock(folder: Path) -> dict[str, str]:
    """The environment in which a file sets the daemon's wall clock, and nobody else's."""
    if not (library := next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)):
        raise SystemExit("This drill needs libfaketime: run `make faults`.")
    (folder / "clock").write_text("+0")
    faking = {
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }
    return faking | {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(folder / "clock")}


def main() -> None:
    """Run the drills that are named, or all."""
    in_a_site = kills, hung_connections, older_dumps, older_folders
    alone = unplugging, stalled_links, full_disk, clock_steps, junk, long_day
    drills = {drill.__name__: drill for drill in in_a_site + alone}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=drills, default=drills)
    parser.add_argument("--faults", type=int, metavar="N", help="end each drill after at most N faults")
    parser.add_argument("--seed", type=int, default=0)
    options, sound = parser.parse_args(), True
    if options.faults is not None and options.faults < 1:
        parser.error("--faults must be at least 1")
    for name in options.only:
        with TemporaryDirectory() as folder:
            env = faked_clock(Path(folder)) if name == "clock_steps" else None
            with Stage(Path(folder), options.seed, site=drills[name] in in_a_site, env=env) as stage:
                with closing(drills[name](stage)) as drill:
                    wanted = islice(drill, options.faults)
                    recoveries = list(track(wanted, name, console=Console(stderr=True), transient=True))
                faults = stage.faults()
        sound &= not any(faults.values()) and max(recoveries) <= RECOVERY_S
        print(
            f"{name:17}{len(recoveries):4} faults; slowest recovery {max(recoveries):.1f} s; {faults}",
            flush=True,
        )
    sys.exit(not sound)


if __name__ == "__main__":
    main()
