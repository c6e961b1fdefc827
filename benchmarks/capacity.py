"""How much one core carries, through a real Mosquitto into the real daemon: python -m benchmarks.capacity.

The daemon has the first core; the broker, the sensors and the subscriber share the second.
"""

import argparse
import json
import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.crowd import BLOCK, DISTINCT, RATE_HZ, Hose, counts, enrol_crowd, packet, packets
from heartlatch.access.attempts import LIMIT_S
from heartlatch.access.playback import hear
from heartlatch.ecg.tracker import Contact
from heartlatch.models.choice import DEFAULT_MATCHER
from heartlatch.models.matcher import Gallery, Question
from heartlatch.store import Store
from heartlatch.store.roster import Roster
from tests.rig import Daemon, Mosquitto, Process, Subscriber, until

PERIOD_S = BLOCK / RATE_HZ
SLICES = 20  # sensors' clocks are not in step, so each period's messages leave in this many bunches
CORES = sorted(os.sched_getaffinity(0))


VISITS = count(1)  # no touch is played twice, or the replay guard would deny it


@dataclass(frozen=True)
class Load:
    """How doors are touched."""

    doors: int
    mode: str = "verify"
    seconds: float = 17
    rounds: int = 1
    speed: float = 1  # times real time
    flood: bool = False  # on one more sensor's topic


LOADS = {
    "one": Load(1, seconds=8, rounds=100, speed=4),
    "flood": Load(100, flood=True),
    "badge": Load(1000),
    "alone": Load(1000, "identify"),
    "worn": Load(1000, seconds=120),
    "double": Load(2000),
    "over": Load(3000),
}


@dataclass
class Site:
    """A daemon with a door and a sensor for each number, its broker, and a subscriber to its events."""

    daemon: Daemon
    broker: Mosquitto
    events: Subscriber
    gallery: Gallery
    ready_s: float

    @property
    def process(self) -> psutil.Process:
        """The daemon's."""
        return psutil.Process(self.daemon.process.pid)


@contextmanager
def site(folder: Path, doors: int, mode: str) -> Iterator[Site]:
    """Start everything on the store in a folder."""
    with ExitStack() as stack:
        broker = stack.enter_context(
            Mosquitto(folder, "allow_anonymous true\nmax_queued_messages 20000")
        ).start()
        toml = broker.toml + "".join(
            f'sensors.s{n} = {{ mqtt = "ecg/{n}", rate = {RATE_HZ}, trust_broker = true }}\n'
            f'doors.d{n} = {{ sensor = "s{n}", mode = "{mode}", allow = ["everyone"], lockout = false }}\n'
            for n in range(doors)
        )
        daemon = stack.enter_context(Daemon(folder, toml))
        daemon.command = ["taskset", "-c", str(CORES[0]), *daemon.command]
        began = time.perf_counter()
        daemon.start()
        ready_s = time.perf_counter() - began
        with Store.open(daemon.state) as store:
            gallery = Roster(store, DEFAULT_MATCHER.build()).snapshot.gallery
        yield Site(
            daemon,
            broker,
            stack.enter_context(Subscriber(broker, "heartlatch/door/+/event")),
            gallery,
            ready_s,
        )


def touch_all(at: Site, load: Load) -> list[float | None]:
    """Touch every door at once. Returns each one's delay, or None where it decided unlike `check`."""
    doors, mode = load.doors, load.mode
    touches = [counts(n, load.seconds, next(VISITS)) for n in range(doors)]
    expected = [
        foresee(at.gallery, touch, f"p{n % DISTINCT}" if mode == "verify" else None)
        for n, touch in enumerate(touches)
    ]
    messages = [packets(f"ecg/{n}", np.append(touch, [np.nan] * BLOCK)) for n, touch in enumerate(touches)]
    junk = packet(f"ecg/{doors}", str([512] * BLOCK).encode()) * 250 if load.flood else b""
    at.events.messages.clear()
    sent = np.zeros((len(messages[0]), SLICES))
    with Hose(at.broker.port) as hose, Hose(at.broker.port) as flooder:
        if mode == "verify":
            hose.send(
                b"".join(
                    packet(f"heartlatch/door/d{n}/badge", b"%d" % (n % DISTINCT + 1)) for n in range(doors)
                )
            )
        began = time.monotonic() + 0.5
        for block, bunch in np.ndindex(sent.shape):
            time.sleep(max(began + PERIOD_S / load.speed * (block + bunch / SLICES) - time.monotonic(), 0))
            sent[block, bunch] = time.monotonic()
            hose.send(b"".join(theirs[block] for theirs in messages[bunch::SLICES]))
            flooder.send(junk)
    deadline = time.monotonic() + 2
    until(
        lambda: len({message.topic for message in at.events.messages}) >= doors or time.monotonic() > deadline
    )
    heard = {message.topic.split("/")[2]: message for message in reversed(at.events.messages)}
    delays: list[float | None] = []
    for n, (reason, moments) in enumerate(expected):
        event = json.loads(message.payload) if (message := heard.get(f"d{n}")) else {}
        block = moments.get(event["seconds"]) if event.get("reason") == reason else None
        delays.append(None if block is None else message.timestamp - sent[block, n % SLICES])
    return delays


def foresee(gallery: Gallery, touch: np.ndarray, claim: str | None) -> tuple[str, dict[float, int]]:
    """The reason that a touch must get, and for each moment at which it could, the message that brings it.

    The replay guard may ask for a further beat. A lost sample would shift these moments.
    """
    sitting = hear(touch, RATE_HZ)
    began = next(sign.since for sign in sitting.signs if isinstance(sign, Contact))
    moments = [*(sign.at for sign in sitting.signs), began + LIMIT_S]
    blocks = {round(moment - began, 2): int((moment * RATE_HZ - 1e-6) // BLOCK) for moment in moments}
    return sitting.decision(gallery, Question(claim)).verdict.reason, blocks


def measure(folder: Path, load: Load) -> None:
    """Print one line of results."""
    with site(folder, load.doors + load.flood, load.mode) as at:
        used = sum(at.process.cpu_times()[:2])
        delays = [delay for _ in range(load.rounds) for delay in touch_all(at, load)]
        core = (sum(at.process.cpu_times()[:2]) - used) / (load.rounds * load.seconds)
        timely = [1000 * delay for delay in delays if delay is not None]
        p50, p99 = np.percentile(timely or [np.nan], [50, 99])
        reasons = Counter(event["reason"] for event in at.daemon.events())
        print(
            f"{load}\n    {len(timely)} of {len(delays)} decided as offline; p50 {p50:.1f} ms, p99 {p99:.1f} ms; "
            f"{core:.0%} of a core; {at.process.memory_info().rss / 1e6:.0f} MB; {dict(reasons)}",
            flush=True,
        )


def large_gallery(folder: Path, people: int) -> None:
    """Start-up, memory and the time of a match with many people enrolled."""
    enrol_crowd(folder / "state", people)
    with site(folder, 1, "identify") as at:
        frames, times = hear(counts(0, 15, 1), RATE_HZ).frames, []
        for beats in [*range(3, len(frames))] * 20:
            began = time.perf_counter()
            at.gallery.judge(frames[:beats], Question(), final=False)
            times.append(time.perf_counter() - began)
        resident = at.process.memory_info().rss / 1e6
    print(
        f"{people} people: ready in {at.ready_s:.1f} s; {resident:.0f} MB; {1000 * np.median(times):.2f} ms a match"
    )


class Peer(Process):
    """benchmarks/rerun.py, as a process."""

    def ready(self) -> bool:
        """Whether it has subscribed."""
        return "subscribed" in self.log


def baseline(folder: Path, detector: str, messages: int) -> None:
    """The sensors that one core carries by rerunning a detector on a window, with no matching at all."""
    with (
        Mosquitto(folder, "allow_anonymous true\nmax_queued_messages 0").start() as broker,
        Hose(broker.port) as hose,
    ):
        command = [
            "taskset",
            "-c",
            str(CORES[0]),
            sys.executable,
            "-m",
            "benchmarks.rerun",
            detector,
            str(broker.port),
            str(messages),
        ]
        with Peer(command, folder / "peer.log").start() as peer:
            hose.send(b"".join(packets("ecg/0", counts(0, messages * PERIOD_S + 11, 1))))
            until(lambda: peer.process.poll() is not None, 120)
            print(f"{detector}: {PERIOD_S / float(peer.log.split()[-1]):.0f} sensors on a full core")


def main() -> None:
    """Run the parts that are asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parts = (*LOADS, "people", "peers")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    chosen = parser.parse_args().only
    os.sched_setaffinity(0, CORES[-1:])
    with TemporaryDirectory() as name:
        enrol_crowd((folder := Path(name)) / "crowd", DISTINCT)
        for part in chosen:
            (own := folder / part).mkdir()
            if part in LOADS:
                shutil.copytree(folder / "crowd", own / "state")
                measure(own, LOADS[part])
            elif part == "people":
                large_gallery(own, 10_000)
            else:
                for peer in ("none", "sleepecg", "neurokit2"):
                    baseline(own, peer, 3000)


if __name__ == "__main__":
    main()
