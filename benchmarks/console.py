"""The console's pages and calls, on a usual store and on one ten times as large: python -m benchmarks.console."""

import http.client
import shutil
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks.budgets import DOOR, seconds
from benchmarks.crowd import DISTINCT, enrol_crowd
from benchmarks.history import DAYS, add_history
from heartlatch.access.events import timestamp
from heartlatch.access.people import Person
from heartlatch.store import Store, schema
from heartlatch.store.database import label
from heartlatch.store.profiles import Profile
from rig.console import OPERATOR, PASSWORD, Console
from rig.programs import enrol_alice_and_bob, until

PEOPLE, RECORDS, DOORS = 1000, 100_000, 10
RUNS = 5
STUCK = 20
PAGES = {  # an address, and the last part of its content to arrive
    "doors": ".latest li",
    "people": "tbody tr",
    "people?search=p999": "tbody tr",
    "person?name=p77": ".events li:has(a) time",
    "enrol?person=p77": "form select",
    "add?visitor=true": "form select",
    "import": ".import",
    "access?door=d3": "tbody tr",
    "recognition": ".plot",
    "recognition?week=": ".stack ~ .halves > :first-child .events li",  # with its lists of people
    "accounts": "tbody tr",
    "audit": "tbody tr",
    "audit?event_type=deny&door=d3": "tbody tr",
}
SHOWN = """selector => new Promise(done => {
    const look = () => requestAnimationFrame(document.querySelector(selector) ? painted : look);
    const painted = () => setTimeout(() => done(performance.now()));
    look();
})"""
"""Milliseconds from the start of the page's loading to the end of the first frame that shows something."""


def calls(scale: int) -> dict[str, str]:
    """What the pages ask for, and the searches that are hardest to answer."""
    return {
        "login": "login",
        "doors": "doors",
        "sensors": "sensors",
        "people, first page": "people",
        "people, last page": f"people?offset={PEOPLE * scale - 50}",
        "people, a search": "people?search=p999",
        "groups": "groups",
        "who may open a door": "access?door=d3&limit=25",
        "recognition": "recognition",
        "often denied": "often-denied",
        "enrolled on one day": "enrolled-once?limit=8",
        "a person": "people/p77",
        "a person's events": "audit?person=p77&limit=8",
        "audit, first page": "audit",
        "audit, an old page": f"audit?until={timestamp(datetime.now(UTC) - timedelta(DAYS - 7))}",
        "audit, denials at a door": "audit?event_type=deny&door=d3",
        "audit, a person's grants at a door": "audit?event_type=grant&door=d0&person=p77",
        "audit, no alarm at a busy door": "audit?event_type=alarm&door=d0",
        "audit, an operator with no records": "audit?actor=script",
    }


def copy_people(store: Store, total: int) -> list[Person]:
    """Repeat the crowd under further names, row by row: enrolling them all would take a minute."""
    everyone = [store.people.get(f"p{number}").person for number in range(DISTINCT)]
    everyone += [Person(name=f"p{number}", badge=str(number + 1)) for number in range(DISTINCT, total)]
    vault = store.database.vault
    with store.database.writing(revise=True) as connection:
        originals = {
            table: {row["person"]: dict(row) for row in connection.execute(table.select()).mappings()}
            for table in (schema.enrolments, schema.templates)
        }
        for number, person in enumerate(everyone[DISTINCT:]):
            twin = everyone[number % DISTINCT].id
            store.profiles.put(connection, Profile(person, originals[schema.templates][twin]["revision"]))
            for table, rows in originals.items():
                sealed = vault.seal(
                    label(table, person.id), vault.unseal(label(table, twin), rows[twin]["sealed"])
                )
                own = {"person": person.id, "id": person.id, "sealed": sealed}
                connection.execute(
                    table.insert(), {key: own.get(key, value) for key, value in rows[twin].items()}
                )
    return everyone


def fill(state: Path, scale: int) -> None:
    """Make the store."""
    enrol_crowd(state, DISTINCT)
    with Store.open(state) as store:
        doors = [f"d{number}" for number in range(DOORS * scale)]
        add_history(store, copy_people(store, PEOPLE * scale), doors, RECORDS * scale)


def load_ms(page: Page, url: str, content: str) -> float:
    """Load a page anew."""
    page.evaluate("url => history.replaceState(null, '', url)", url)
    page.reload(wait_until="commit")
    return float(page.evaluate(SHOWN, content))


def open_ms(page: Page, address: str, content: str) -> float:
    """Go to a page from another one, as a click does."""
    page.evaluate("location.hash = '/person?name=nobody'")
    page.get_by_text("No such person").wait_for()
    timed = f"""async address => {{
        const start = performance.now();
        location.hash = address;
        return await ({SHOWN})({content!r}) - start;
    }}"""
    return float(page.evaluate(timed, f"/{address}"))


def call_ms(console: Console, method: str, path: str, body: object = None) -> float:
    """Make a call."""

    def call() -> None:
        if (answer := console.call(method, path, body)).status != 200:
            raise RuntimeError(answer.text)

    return 1000 * seconds(call)


def median(timed: Callable[..., float], *arguments: object) -> float:
    """Of several runs."""
    return statistics.median(timed(*arguments) for _ in range(RUNS))


def time_pages(console: Console) -> Iterator[tuple[str, float]]:
    """Each page, in Chromium."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        (page := browser.new_page()).goto(console.url)
        network = page.context.new_cdp_session(page)
        network.send("Network.enable")
        network.send("Network.setCacheDisabled", {"cacheDisabled": True})
        yield "page login, on a first visit", median(load_ms, page, console.url, "form input")
        network.detach()
        yield "page login", median(load_ms, page, console.url, "form input")
        page.request.post(f"{console.url}/api/login", data={"name": OPERATOR, "password": PASSWORD})
        for address, content in PAGES.items():
            yield f"reload {address}", median(load_ms, page, f"{console.url}/#/{address}", content)
            yield f"open {address}", median(open_ms, page, address, content)


def time_calls(console: Console, scale: int) -> Iterator[tuple[str, float]]:
    """Each call, and last an unlock while browsers misbehave."""
    for name, path in calls(scale).items():
        yield name, median(call_ms, console, "GET", path)
    yield "a change to a person", median(call_ms, console, "PATCH", "people/p77", {"groups": ["night"]})
    yield "an unlock", median(call_ms, console, "POST", "doors/d0/unlock")
    with ExitStack() as stack:
        for _ in range(STUCK):
            _export(stack, console)
        reading = _export(stack, console)
        stack.enter_context(ThreadPoolExecutor()).submit(reading.read, 2**17)
        yield f"the same, in an export and {STUCK} stuck", median(call_ms, console, "POST", "doors/d0/unlock")


def measure(folder: Path, scale: int) -> dict[str, float]:
    """Every figure, on the store in a folder."""
    doors = "".join(DOOR.replace("front", f"d{number}") for number in range(DOORS * scale))
    with Console(folder, doors).start() as console:
        until(lambda: console.get("recognition")["progress"] == 1, 120)
        return dict(time_pages(console)) | dict(time_calls(console, scale))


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
    """Measure, and print the medians side by side."""
    with TemporaryDirectory() as name:
        figures = []
        for scale in (1, 10):
            fill((folder := Path(name, str(scale))) / "state", scale)
            figures.append(measure(folder, scale))
        print(f"{PEOPLE} people, {RECORDS} audit records, {DOORS} doors; then ten times each. Budget: 200 ms")
        usual, large = figures
        for what in usual:
            print(f"{what:40} {usual[what]:6.0f} ms {large[what]:6.0f} ms")
        footprint(Path(name))


if __name__ == "__main__":
    main()
