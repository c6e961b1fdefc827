"""A host in a site, with traffic at its doors and a witness of everything that it promises."""

import json
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from heartlatch.access.people import Person
from heartlatch.errors import HeartlatchError
from heartlatch.models.choice import DEFAULT_MATCHER
from heartlatch.models.matcher import Question
from heartlatch.simulator import SyntheticPerson
from heartlatch.store import Store
from heartlatch.store.audit import Search
from heartlatch.testing.programs import Mosquitto
from rig.programs import (
    ALICE,
    BADGE_LAB,
    BOB,
    FRONT,
    LAB,
    STRANGER,
    Daemon,
    Postgres,
    Subscriber,
    cli,
    enrol_alice_and_bob,
    enrolment_of,
    play,
    until,
)

RECOVERY_S = 5.0


class Stage(ExitStack):
    """Alice uses doors lab and front. Only a stranger and the suspended Bob ever touch door side."""

    def __init__(
        self, folder: Path, seed: int, *, site: bool = True, env: dict[str, str] | None = None
    ) -> None:
        super().__init__()
        self.folder, self.random, self._visits = folder, random.Random(seed), count(1)  # noqa: S311
        self.acknowledged: list[str] = []
        self.forbidden = 0  # what a drill itself has seen go wrong
        self.broker = self.enter_context(Mosquitto(folder)).start()
        self.database = self.enter_context(Postgres()).start() if site else None
        self.witness = self.enter_context(Subscriber(self.broker))
        toml = self.broker.toml + FRONT + LAB + LAB.replace("lab", "side") + "doors.side.lockout = false\n"
        toml += BADGE_LAB.replace("lab", "desk")
        toml += self.database.toml("north", folder / "site.key") if self.database else ""
        self.daemon = self.enter_context(Daemon(folder, toml, env))
        enrol_alice_and_bob(self.daemon.state)
        cli("people", "suspend", "bob", "--state", self.daemon.state)
        if site:
            cli("site", "join", "--config", self.daemon.config)
        self.daemon.start()
        self._over = threading.Event()
        self.no_enrolments = threading.Lock()

    def keep_busy(self, *, enrolling: bool = False) -> None:
        """Touch door side, and perhaps enrol, until the drill ends."""
        for work in [self._intrude, *[self._enrol] * enrolling]:
            thread = threading.Thread(target=self._repeat, args=[work])
            thread.start()
            self.callback(thread.join)
        self.callback(self._over.set)

    def touch(self, door: str) -> None:
        """Alice tries a door, at a hundred times real time."""
        where = self.folder / "front.pty" if door == "front" else (self.broker, f"ecg/{door}")
        play(where, ALICE.record(visit=next(self._visits)), speed=100)

    def recovery(self, door: str = "lab") -> float:
        """Seconds from now until Alice, who keeps trying, is let in."""
        began, granted = time.monotonic(), len(self._grants(door))
        while len(self._grants(door)) == granted and time.monotonic() < began + 6 * RECOVERY_S:
            with suppress(HeartlatchError):
                self.touch(door)
            time.sleep(0.1)
        if (taken := time.monotonic() - began) > RECOVERY_S:
            print(*self.daemon.log.splitlines()[-40:], sep="\n", file=sys.stderr)
        return taken

    def faults(self) -> dict[str, int]:
        """What must be zero: wrong or repeated unlocks, and anything acknowledged that the store lacks."""
        self._over.set()
        time.sleep(2)
        unlocks = Counter(unlock["id"] for unlock in self.witness.json("/unlock"))
        with Store.open(self.daemon.state) as store:
            own = {event["id"] for event in store.audit.export(Search()) if event["door"]}
            with suppress(AssertionError):
                until(
                    lambda: own <= {event["id"] for event in store.primary.audit.export(Search())}, RECOVERY_S
                )
            trail = list(store.primary.audit.export(Search()))
            for records in {store, store.primary}:
                sum(1 for _ in records.audit.verify())
            names = {listing.person.name for listing in store.people.search()}
        ids = Counter(event["id"] for event in trail)
        rightful = {
            e["id"]
            for e in trail
            if (e["event_type"], e["person"]) == ("grant", "alice") and e["door"] != "side"
        }
        told = own | {event["id"] for event in self.witness.json("/event")}
        return {
            "wrong unlocks": sum(times - (unlock in rightful) for unlock, times in unlocks.items()),
            "records lost or doubled": sum(ids[event] != 1 for event in told),
            "other": self.forbidden + (self.daemon.process.poll() is not None),
            "enrolments lost": len(set(self.acknowledged) - names),
        }

    def _grants(self, door: str) -> list[object]:
        events = (json.loads(message.payload) for message in self.witness.on(f"door/{door}/event"))
        return [event for event in events if event["event_type"] == "grant"]

    def _repeat(self, work: Callable[[], None]) -> None:
        while not self._over.wait(0.2):
            with suppress(HeartlatchError):  # the fault of the moment
                work()

    def _intrude(self) -> None:
        visit = next(self._visits)
        play((self.broker, "ecg/side"), (STRANGER, BOB)[visit % 2].record(visit=visit), speed=20)

    def _enrol(self) -> None:
        seed, matcher = 100 + next(self._visits), DEFAULT_MATCHER.build()
        name, enrolment = f"new{seed}", enrolment_of(SyntheticPerson(seed))
        alice = matcher.gallery({"alice": matcher.template([enrolment_of(ALICE)])})
        if alice.judge(enrolment.frames, Question(false_accept=0.01), final=True).person:
            return  # a lookalike would rightly keep her out
        with self.no_enrolments, Store.open(self.daemon.state) as store:
            store.people.enrol(Person(name=name, suspended=True), enrolment, "drill")
        self.acknowledged.append(name)
        time.sleep(0.5)
