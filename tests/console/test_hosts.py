"""Two hosts of a site, and the console of one. The tests share them, and the last one takes a host away."""

import re
import signal
import time
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import pytest
from playwright.sync_api import expect
from pydantic import TypeAdapter

from heartlatch.daemon.web.api.hosts import Hosts
from heartlatch.store import Store
from heartlatch.store.site.reports import take_survey
from rig import forked
from rig.browser import check_page, log_in, open_section
from rig.console import Console
from rig.programs import FRONT, Daemon, Postgres, cli, enrol_alice_and_bob, lines, until
from rig.stalls import Proxy

PROMISED_MS = 5000
SOUTH_URL = "https://south.example.org"


class Site(NamedTuple):
    north: Console  # which has the door front
    south: Console  # which has the door lab
    link: Proxy  # between north and the database


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in ("north", "south")}
    key = folders["north"] / "site.key"
    enrol_alice_and_bob(folders["north"] / "state")
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr("rig.programs.run_command", forked.run)
        patch.setattr(Daemon, "launch", forked.launch)
        database = stack.enter_context(Postgres()).start()
        link = stack.enter_context(Proxy(database.port))
        tables = {
            "north": database.toml("north", key).replace(f":{database.port}/", f":{link.port}/") + FRONT,
            "south": database.toml("south", key)
            + f'console.proxy = "127.0.0.1"\nconsole.url = "{SOUTH_URL}"\n'
            + FRONT.replace("front", "lab"),
        }
        hosts = [stack.enter_context(Console(folders[name], toml)) for name, toml in tables.items()]
        for host in hosts:
            assert cli("site", "join", "--config", host.config).returncode == 0
            host.start()
        yield Site(*hosts, link)
        for host in hosts:
            assert "Traceback" not in host.log, host.log


@pytest.fixture
def page(site, visit):
    log_in(page := visit(site.north))
    expect(region(page, "lab")).to_contain_text("Locked")
    return page


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def at_south(site, *command):
    done = cli(*command, "--state", site.south.state)
    assert done.returncode == 0, done.stderr
    return done


@contextmanager
def frozen(daemon):
    daemon.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.signal(signal.SIGCONT)


def test_another_hosts_doors_are_shown_only_while_they_are_known(site, page):
    south, lab = region(page, "Host south"), region(page, "lab")
    expect(region(page, "front")).to_contain_text("Locked")
    expect(south).to_contain_text("Sensor unplugged")
    expect(south.get_by_role("link", name="Open the console of south")).to_have_attribute("href", SOUTH_URL)
    expect(south.get_by_role("button")).to_have_count(0)
    at_south(site, "doors", "lockdown", "lab")
    expect(lab).to_contain_text("Admits nobody")
    at_south(site, "doors", "lockdown", "lab", "--end")
    check_page(page)

    with frozen(site.south):
        expect(lab).to_contain_text("Its state is unknown", timeout=PROMISED_MS)
        expect(south).to_contain_text("Not heard from")
        expect(south).not_to_contain_text("Locked")
    expect(lab).to_contain_text("Locked")

    with site.link.stalled():
        expect(lab).to_contain_text("Its state is unknown", timeout=PROMISED_MS)
        expect(page.get_by_text("database cannot be reached")).to_be_visible()
        began = time.monotonic()
        answer = site.north.get("hosts")
        assert time.monotonic() - began < 1
        assert (answer["connected"], answer["hosts"][0]["state"]) == (False, "unknown")
        assert answer["hosts"][0]["report"] is None
    expect(lab).to_contain_text("Locked")
    expect(page.get_by_text("database cannot be reached")).to_have_count(0)


def test_a_report_says_that_a_sensor_is_lent_but_not_to_whom(site):
    with Store.open(site.south.state) as store, closing(site.north.connect()) as enrolment:

        def report():
            return take_survey(store.site, ["north"]).report("north", time.monotonic())

        enrolment.request(
            "POST", "/api/sensors/front/enrol", '{"person": {"name": "carol"}}', site.north.bearer
        )
        lent = until(lambda: (latest := report()) and latest["sensors"][0]["lent"] and latest)
    assert lent["sensors"][0]["lent"] == {"for": "enrolment"}
    assert lent["console"] is None  # since it listens on loopback
    assert "carol" not in str(lent)
    TypeAdapter(Hosts).validate_python(site.north.get("hosts"), extra="forbid")


def test_a_rename_and_an_erasure_at_one_host_reach_the_open_pages_of_another(site, page, visit):
    pages = {"Doors": page}
    for name in ("People", "Audit", "person"):
        pages[name] = other = visit(site.north)
        log_in(other)
        open_section(other, "People" if name == "person" else name)
    pages["person"].get_by_role("table").get_by_role("link", name="alice").click()
    mains = [one.get_by_role("main") for one in pages.values()]
    at_south(site, "people", "suspend", "alice")
    for main in mains:
        expect(main).to_contain_text("alice")

    at_south(site, "people", "set", "alice", "--rename", "Zoë")
    for main in mains:
        expect(main.get_by_role("link", name="Zoë").first).to_be_visible()
        expect(main.get_by_role("link", name="alice")).to_have_count(0)
    at_south(site, "people", "erase", "Zoë")
    for main in mains:
        expect(main).not_to_contain_text(re.compile("Zoë|alice"))

    at_south(site, "doors", "unlock", "lab")
    expect(page.locator(".latest li").first).to_contain_text("lab")


def test_a_host_that_has_stopped_says_so_and_goes_when_it_is_forgotten(site, page):
    assert site.south.stop() == 0
    expect(region(page, "Host south")).to_contain_text("Stopped")
    expect(region(page, "lab")).to_contain_text("Its state is unknown")
    listed = lines(at_south(site, "site", "list", "--json"))
    assert {one["host"]: one["state"] for one in listed} == {"north": "running", "south": "stopped"}
    at_south(site, "site", "forget", "south")
    expect(region(page, "Host south")).to_have_count(0)


def test_outside_a_site_the_page_asks_for_no_hosts(console, visit):
    asked, page = [], visit(console)
    page.on("request", lambda request: asked.append(request.url))
    log_in(page)
    expect(page.locator(".latest li").first).to_be_visible()
    assert not [url for url in asked if "/api/hosts" in url]
    assert console.get("hosts") == {"host": None, "connected": False, "hosts": []}
