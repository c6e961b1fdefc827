"""The console's answers with 10,000 people and a million audit records: python -m benchmarks.console."""

import http.client
import random
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.budgets import DOOR, RUNS, seconds
from benchmarks.crowd import enrol_crowd
from heartlatch.access.events import Event, timestamp
from heartlatch.store import Store
from tests.console.client import Console
from tests.rig import enrol_alice_and_bob

PEOPLE, RECORDS, DOORS = 10_000, 1_000_000, 8
APART = timedelta(seconds=3)
STUCK = 20
PAGES = {
    "doors": "doors",
    "people, first page": "people",
    "people, last page": f"people?offset={PEOPLE - 50}",
    "people, a search": "people?search=p9999",
    "people, often denied": "often-denied",
    "a person": "people/p77",
    "audit, first page": "audit",
    "audit, an old page": f"audit?until={timestamp(datetime.now(UTC) - APART * (RECORDS - 10_000))}",
    "audit, denials at a door": "audit?event_type=deny&door=d3",
    "audit, a person's grants at a door": "audit?event_type=grant&door=d0&person=p77",
    "audit, no alarm at a busy door": "audit?event_type=alarm&door=d0",
    "audit, no denial at a door": "audit?event_type=deny&door=front",
}


def traffic() -> Iterator[Event]:
    """A month, mostly at door d0. One attempt in ten is denied, and half of those name a badge."""
    draw, now = random.Random(0), datetime.now(UTC)  # noqa: S311
    for number in range(RECORDS):
        time, door = now - APART * (RECORDS - number), f"d{max(draw.randrange(-DOORS, DOORS), 0)}"
        event, luck = partial(Event, time=time, door=door, sensor=door, beats=5, seconds=4.2), draw.random()
        if luck > 0.1:
            yield event("grant", "match", person=f"p{draw.randrange(PEOPLE)}")
        else:
            yield event("deny", "no_match", claim=f"p{draw.randrange(PEOPLE // 10)}" if luck > 0.05 else None)


def fill(state: Path) -> None:
    """Make the large store."""
    enrol_crowd(state, PEOPLE)
    with Store.open(state) as store:
        events = traffic()
        while batch := list(islice(events, 20_000)):
            store.audit.record(batch)


def report(name: str, console: Console, method: str, path: str, body: object = None) -> None:
    """Time a call."""

    def call() -> None:
        if (answer := console.call(method, path, body)).status != 200:
            raise RuntimeError(answer.text)

    times = [1000 * seconds(call) for _ in range(RUNS)]
    print(f"{name:36} {statistics.median(times):6.0f} ms, at worst {max(times):4.0f}   budget 200")


def measure(console: Console) -> None:
    """Time each page, and then a door while browsers misbehave."""
    for name, path in PAGES.items():
        report(name, console, "GET", path)
    report("a change to a person", console, "PATCH", "people/p77", {"groups": ["night"]})
    report("an unlock", console, "POST", "doors/front/unlock")
    with ExitStack() as stack:
        for _ in range(STUCK):
            _export(stack, console)
        reading = _export(stack, console)
        stack.enter_context(ThreadPoolExecutor()).submit(reading.read, 2**19)
        report(f"the same, in an export and {STUCK} stuck", console, "POST", "doors/front/unlock")


def _export(stack: ExitStack, console: Console) -> http.client.HTTPResponse:
    connection = stack.enter_context(closing(console.connect()))
    connection.request("GET", "/api/audit/export", headers=console.bearer)
    return connection.getresponse()


def footprint(folder: Path) -> None:
    """Start-up and memory with the console on, at one door."""
    enrol_alice_and_bob(folder / "state")
    with Console(folder, DOOR) as console:
        starts = []
        for _ in range(RUNS):
            starts.append(seconds(console.start))
            console.log_in()
            resident = psutil.Process(console.process.pid).memory_info().rss / 1e6
            console.stop()
    print(f"{'ready':36} {statistics.median(starts):6.2f} s    budget 2")
    print(f"{'resident, after a login':36} {resident:6.0f} MB   budget 150")


def main() -> None:
    """Measure, and print each figure beside its budget."""
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        footprint(Path(small))
        fill(Path(large) / "state")
        with Console(Path(large), DOOR).start() as console:
            measure(console)


if __name__ == "__main__":
    main()
