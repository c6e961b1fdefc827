"""How much one core carries, through a real Mosquitto into the real daemon: python -m benchmarks.capacity.

The daemon has the first core; the broker, the sensors and the subscriber share the second.
"""

import argparse
import gc
import json
import os
import shutil
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import count, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.crowd import (
    BLOCK,
    DISTINCT,
    HEARTPRINT,
    RATE_HZ,
    counts,
    enrol_crowd,
    enrol_heartprint,
    heartprint_touches,
    packets,
    season,
)
from heartlatch.access.attempts import LIMIT_S
from heartlatch.access.playback import track_recording
from heartlatch.daemon.web.client import call
from heartlatch.ecg.tracker import Contact
from heartlatch.models.choice import DEFAULT_MATCHER
from heartlatch.models.matcher import Gallery, Question
from heartlatch.store import Store
from heartlatch.store.roster import Roster, Snapshot
from heartlatch.testing.programs import Mosquitto, Process
from rig.packets import PacketSender, packet
from rig.programs import Daemon, Subscriber, until

PERIOD_S = BLOCK / RATE_HZ
SLICES = 20  # sensors' clocks are not in step, so each period's messages leave in this many bunches
BEAT_S = 0.6  # shorter than any RR interval of the crowd
SETTLE_S = 2.0  # after the last message, for the last event
CORES = sorted(os.sched_getaffinity(0))


type Answer = tuple[str, str | None]  # the reason and the person
VISITS = count(1)  # no touch is played twice, or the replay guard would deny it


@dataclass(frozen=True)
class Load:
    """How doors are touched."""

    doors: int
    mode: str = "verify"
    seconds: float = 17
    rounds: int = 1
    speed: float = 1  # times real time
    seasoned: bool = False  # whether the replay guard's memory of everyone is full
    flood: bool = False  # on one more sensor's topic
    real: bool = False  # whether the people and their touches are Heartprint's


LOADS = {
    "one": Load(1, seconds=8, rounds=100, speed=4),
    "flood": Load(100, flood=True),
    "badge": Load(1000, rounds=3),
    "alone": Load(1000, "identify", rounds=3),
    "heartprint": Load(1000, "identify", seconds=15, real=True),
    "seasoned": Load(1000, seasoned=True),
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
    snapshot: Snapshot
    ready_s: float

    @property
    def process(self) -> psutil.Process:
        """The daemon's."""
        return psutil.Process(self.daemon.process.pid)

    def heard(self) -> dict[str, float]:
        """The seconds of signal that each sensor has delivered."""
        return {one["sensor"]: one["heard"] for one in call(self.daemon.state, "GET", "sensors")}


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
            snapshot = Roster(store, DEFAULT_MATCHER.build()).snapshot
        yield Site(
            daemon,
            broker,
            stack.enter_context(Subscriber(broker, "heartlatch/door/+/event")),
            snapshot,
            ready_s,
        )


@dataclass
class Tally:
    """What came of a load."""

    delays: list[float] = field(default_factory=list)  # of the doors that were served
    cpu_s: float = 0.0
    wall_s: float = 0.0
    slip_s: float = 0.0  # the furthest that the sender fell behind


def touch_all(at: Site, load: Load, tally: Tally) -> None:
    """Touch every door at once. One is served if its only event is what `check` gives, and no sample is lost."""
    doors = range(load.doors)
    if load.real:
        touches = list(islice(cycle(heartprint_touches()), load.doors))
    else:
        touches = [counts(n, load.seconds, next(VISITS)) for n in doors]
    plays = Counter(map(id, touches))
    claims = [at.snapshot.badges[str(n % DISTINCT + 1)].id if load.mode == "verify" else None for n in doors]
    expected = [foresee(at.snapshot.gallery, *pair) for pair in zip(touches, claims, strict=True)]
    messages = [packets(f"ecg/{n}", np.append(touches[n], [np.nan] * BLOCK)) for n in doors]
    badges = [packet(f"heartlatch/door/d{n}/badge", b"%d" % (n % DISTINCT + 1)) for n in doors if claims[n]]
    at.events.messages.clear()
    before = at.heard()
    sent = send(at, load, b"".join(badges), messages, tally)
    time.sleep(SETTLE_S / load.speed)
    heard, events = at.heard(), defaultdict(list)
    for message in at.events.messages:
        events[message.topic.split("/")[2]].append(message)
    candidates = []  # for each door that was served, its delay from each message that may have decided it
    for n, (answer, blocks) in enumerate(expected):
        whole = round((heard[f"s{n}"] - before[f"s{n}"]) * RATE_HZ) == len(touches[n]) + BLOCK
        if whole and len(theirs := events[f"d{n}"]) == 1:
            event = json.loads(theirs[0].payload)
            # Heartprint has fewer recordings than there are doors, so the guard rightly denies some matches.
            copied = answer[0] == "match" and event["reason"] == "replay" and plays[id(touches[n])] > 1
            if copied or (event["reason"], event["person_id"]) == answer:
                delays = theirs[0].timestamp - sent[blocks, n % SLICES]
                candidates.append(delays[delays > 0])
    # No event says which beat decided it. One that is a beat later than most has waited for the replay guard.
    usual = np.median([delays[0] for delays in candidates] or [0])
    tally.delays += [
        next((one for one in delays if one < usual + BEAT_S / load.speed), delays[-1])
        for delays in candidates
    ]


def send(at: Site, load: Load, badges: bytes, messages: list[list[bytes]], tally: Tally) -> np.ndarray:
    """Publish each sensor's messages on time. Returns when each bunch of each period left."""
    junk = packet(f"ecg/{load.doors}", str([512] * BLOCK).encode()) * 250 * load.flood
    sent = np.zeros((len(messages[0]), SLICES))
    with PacketSender(at.broker.port) as hose, PacketSender(at.broker.port) as flooder:
        gc.freeze()  # or a collection of all these messages would hold up the sender and the subscriber
        hose.send(badges)
        time.sleep(0.5)
        began, used = time.monotonic(), sum(at.process.cpu_times()[:2])
        for block, bunch in np.ndindex(sent.shape):
            due = began + PERIOD_S / load.speed * (block + bunch / SLICES)
            time.sleep(max(due - time.monotonic(), 0))
            sent[block, bunch] = time.monotonic()
            hose.send(b"".join(theirs[block] for theirs in messages[bunch::SLICES]))
            flooder.send(junk)
            tally.slip_s = max(tally.slip_s, sent[block, bunch] - due)
    tally.cpu_s += sum(at.process.cpu_times()[:2]) - used
    tally.wall_s += time.monotonic() - began
    return sent


def foresee(gallery: Gallery, touch: np.ndarray, claim: str | None) -> tuple[Answer, list[int]]:
    """The answer that a touch must get, and the numbers of the messages that may bring it.

    There are several, since the replay guard may ask for a further beat.
    """
    sitting = track_recording(touch, RATE_HZ)
    decision = sitting.decision(gallery, Question(claim))
    began = next(event.since for event in sitting.tracker_events if isinstance(event, Contact))
    moments = [*(event.at for event in sitting.tracker_events), began + LIMIT_S]
    possible = [moment for moment in moments if moment - began >= decision.seconds - 1e-6]
    lead_off = (
        len(touch) // BLOCK
    )  # the message after the last sample, which ends an attempt that is still open
    blocks = {int((at * RATE_HZ - 1e-6) // BLOCK) if at < sitting.seconds else lead_off for at in possible}
    return (decision.verdict.reason, decision.verdict.person), sorted(blocks)


def measure(folder: Path, load: Load) -> None:
    """Print the results of one load."""
    if load.seasoned:
        season(folder / "state")
    with site(folder, load.doors + load.flood, load.mode) as at:
        tally = Tally()
        for _ in range(load.rounds):
            touch_all(at, load, tally)
        p50, p99 = 1000 * np.percentile(tally.delays or [np.nan], [50, 99])
        peak_kb = int(Path(f"/proc/{at.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        print(
            f"{load}\n    {len(tally.delays)} of {load.doors * load.rounds} served; "
            f"p50 {p50:.1f} ms, p99 {p99:.1f} ms; "
            f"{tally.cpu_s / tally.wall_s:.0%} of a core; at most {peak_kb * 1024 / 1e6:.0f} MB; "
            f"the sender slipped by {1000 * tally.slip_s:.0f} ms; "
            f"{dict(Counter(event['reason'] for event in at.daemon.events()))}",
            flush=True,
        )


def large_gallery(folder: Path, people: int) -> None:
    """Start-up, memory and the time of a match with many people enrolled."""
    enrol_crowd(folder / "state", people)
    with site(folder, 1, "identify") as at:
        frames, times = track_recording(counts(0, 15, 1), RATE_HZ).frames, []
        for beats in [*range(3, len(frames))] * 20:
            began = time.perf_counter()
            at.snapshot.gallery.judge(frames[:beats], Question(), final=False)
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
        PacketSender(broker.port) as hose,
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
    parser.add_argument("--scale", type=float, default=1, help="Times as many doors, for another machine.")
    options = parser.parse_args()
    loads = {
        name: replace(load, doors=max(round(load.doors * options.scale), 1)) for name, load in LOADS.items()
    }
    os.sched_setaffinity(0, CORES[-1:])
    with TemporaryDirectory() as name:
        enrol_crowd((folder := Path(name)) / "crowd", DISTINCT)
        for part in options.only:
            (own := folder / part).mkdir()
            if part == "heartprint" and not HEARTPRINT.is_dir():
                print(f"heartprint: skipped, since {HEARTPRINT} is missing. Set HEARTLATCH_DATA.")
            elif part == "heartprint":
                enrol_heartprint(own / "state")
                measure(own, loads[part])
            elif part in LOADS:
                shutil.copytree(folder / "crowd", own / "state")
                measure(own, loads[part])
            elif part == "people":
                large_gallery(own, 10_000)
            else:
                for peer in ("none", "sleepecg", "neurokit2"):
                    baseline(own, peer, 3000)


if __name__ == "__main__":
    main()
