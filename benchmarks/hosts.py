"""What a large site's reports cost one of its hosts: python -m benchmarks.hosts."""

import random
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.budgets import DOOR
from benchmarks.console import call_ms, load_ms, median
from heartlatch.access.events import Payload
from heartlatch.store import Store
from heartlatch.store.notes import CLAIMS, HostClaim, report_note
from heartlatch.store.site.reports import REPORT_S, pack, take_survey
from heartlatch.store.site.sync import Site
from rig.console import OPERATOR, PASSWORD, Console
from rig.programs import Postgres, cli, until

HOSTS, DOORS = 50, 100
WATCH_S = 10


def report_of(host: str, model: Payload) -> Payload:
    """A report like a real host's, whose sensors each have a rate of their own."""
    draw, names = random.Random(host), [f"{host}-{number}" for number in range(DOORS)]  # noqa: S311
    return model | {
        "doors": [model["doors"][0] | {"door": name, "sensor": name} for name in names],
        "sensors": [
            model["sensors"][0] | {"sensor": name, "rate": round(draw.gauss(500, 2), 1)} for name in names
        ],
    }


@contextmanager
def other_hosts(site: Site) -> Iterator[None]:
    """Claim doors for the other hosts, and keep reporting for them."""
    model = until(lambda: take_survey(site, ["h0"]).report("h0", time.monotonic()))
    reports = {f"h{number}": report_of(f"h{number}", model) for number in range(1, HOSTS)}
    claims: dict[str, HostClaim] = {
        host: {"has": [f"{kind} {door['door']}" for door in report["doors"] for kind in ("door", "sensor")]}
        for host, report in reports.items()
    }
    site.notes.put(CLAIMS, (site.notes.get(CLAIMS) or {}) | claims)
    over, packed = threading.Event(), {host: pack(report) for host, report in reports.items()}

    def keep_reporting() -> None:
        while not over.wait(REPORT_S / 2):
            now = take_survey(site, []).time
            with site.database.writing() as connection:
                for host, text in packed.items():
                    site.notes.write(connection, report_note(host), {"time": now, "packed": text})

    (thread := threading.Thread(target=keep_reporting)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def measure(console: Console, site: Site) -> None:
    """Print the figures."""
    time.sleep(4 * REPORT_S)
    running = sum(host["state"] == "running" for host in console.get("hosts")["hosts"])
    print(f"other hosts running     {running:6}")
    survey = take_survey(site, [f"h{number}" for number in range(HOSTS)])
    print(f"a stored report         {len(survey.reports['h1']['packed'] or '') / 1000:6.1f} kB")
    print(f"GET /api/hosts          {median(call_ms, console, 'GET', 'hosts'):6.0f} ms   budget 200")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        ).new_page()
        page.goto(console.url)
        page.request.post(f"{console.url}/api/login", data={"name": OPERATOR, "password": PASSWORD})
        print(f"the page, to its hosts  {median(load_ms, page, console.url, '.host .chip'):6.0f} ms")
    (process := psutil.Process(console.process.pid)).cpu_percent()
    time.sleep(WATCH_S)
    print(f"the daemon, unwatched   {process.cpu_percent():6.1f} %")


def main() -> None:
    """Run one real host, and stand in for the others."""
    with TemporaryDirectory() as name, Postgres().start() as database:
        folder = Path(name)
        with Console(folder, database.toml("h0", folder / "site.key") + DOOR) as console:
            cli("site", "join", "--config", console.config)
            with Store.open(console.start().state) as store:
                if site := store.site:
                    with other_hosts(site):
                        measure(console, site)


if __name__ == "__main__":
    main()
