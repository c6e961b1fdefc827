"""The Audit page and its exports, at a site in Tokyo that is seen from Los Angeles."""

import csv
import http.server
import threading
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest
from playwright.sync_api import expect

from heartlatch.access.events import Event
from heartlatch.store import Store
from rig.browser import check_page, log_in, press
from rig.programs import FRONT, until
from tests.console.conftest import serving

EVENING = datetime(2026, 3, 1, 20, 30, tzinfo=UTC)  # the next morning in Tokyo
NAMES = ("Amara Okafor", "Amara Zoë", "=1+1")
DOOR = """
timezone = "Asia/Tokyo"
sensors.lab = {{ serial = "lab.pty", rate = 250 }}
doors.lab.sensor = "lab"
doors.lab.mode = "identify"
doors.lab.allow = []
doors.lab.outputs = [{{ type = "webhook", url = "{url}", key_file = "lock.key" }}]
"""
CELLS = "rows => rows.map(row => [...row.cells].slice(0, -1).map(cell => cell.textContent))"


class Lock(http.server.BaseHTTPRequestHandler):
    status = 200

    def do_POST(self):
        self.send_response(self.status)
        self.end_headers()


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("audit")).joinpath("lock.key").write_text("ab" * 16)
    with http.server.HTTPServer(("127.0.0.1", 0), Lock) as lock:
        threading.Thread(target=lock.serve_forever, daemon=True).start()
        with serving(folder, FRONT + DOOR.format(url=f"http://127.0.0.1:{lock.server_port}")) as started:
            for name in NAMES:
                started.call("POST", "people", {"name": name})
            with Store.open(started.state) as store:
                okafor, zoe, formula = (store.people.get(name).person for name in NAMES)
                hours = [EVENING - timedelta(hours=hour) for hour in range(24, 84)]
                store.audit.record([Event("grant", "match", time, "front", person=okafor) for time in hours])
                store.audit.record([Event("grant", "pin", EVENING, "lab", person=formula)])
                store.audit.record([Event("deny", "no_match", EVENING, "lab", claim=zoe, seconds=10)])
            yield started
        lock.shutdown()


@pytest.fixture
def audit(console, visit):
    def opened(address):
        log_in(page := visit(console, timezone_id="America/Los_Angeles"))
        expect(page.get_by_role("navigation")).to_be_visible()
        page.goto(f"{console.url}/#/audit?{address}")
        expect(page.get_by_role("heading", name="Audit")).to_be_visible()
        return page

    return opened


def column(page, name):
    return page.locator(f'td[data-column="{name}"]')


def test_exports_have_what_the_screen_shows(audit, tmp_path):
    page = audit("door=LAB&since=2026-03-02&until=2026-03-02")
    shown = page.locator("tbody tr").evaluate_all(CELLS)
    assert shown == [
        ["2026-03-02 05:30:00", "Denied", "No match", "lab", "Amara Zoë's badge", "", "Decided within 10 s."],
        ["2026-03-02 05:30:00", "Granted", "Badge and PIN", "lab", "=1+1", "", ""],
    ]
    check_page(page)

    def export(label):
        with page.expect_download() as download:
            press(page, label)
        download.value.save_as(file := tmp_path / download.value.suggested_filename)
        assert file.stem == "audit-lab-2026-03-02-to-2026-03-02"
        return file

    heading, *rows = openpyxl.load_workbook(export("Export for Excel")).active
    assert [cell.value for cell in heading[:7]] == page.locator("th").all_inner_texts()[:7]
    assert [[str(cell.value or "") for cell in row[:7]] for row in rows] == shown
    assert (rows[1][0].is_date, rows[1][4].data_type) == (True, "s")
    text = export("Export CSV").read_text()
    assert text.startswith("\N{BYTE ORDER MARK}Time,")
    shown[1][4] = "'=1+1"
    assert [row[:7] for row in csv.reader(text.splitlines()[1:])] == shown

    page.on("download", lambda _: pytest.fail("A failure was saved as a file."))
    page.route(
        "**/api/audit/export?*", lambda route: route.continue_(url=f"{route.request.url}&actor=nobody")
    )
    press(page, "Export CSV")
    expect(page.get_by_role("status")).to_contain_text("No operator called")


def test_filters_say_what_is_wrong_and_pages_keep_their_place(console, audit):
    page = audit("since=2026-02-31")
    problem, export = page.locator(".field-problem"), page.get_by_role("button", name="Export CSV")

    def refused(label, message):
        expect(problem).to_contain_text(message)
        expect(page.get_by_label(label, exact=True)).to_have_attribute("aria-invalid", "true")
        expect(export).to_be_disabled()
        expect(page.locator("tbody")).to_have_count(0)

    refused("From", "real date")
    page.get_by_label("From").fill("2026-03-02")
    page.get_by_label("To", exact=True).fill("2026-03-01")
    refused("To", "before the first")
    press(page, "Clear filters")
    page.get_by_label("To", exact=True).press_sequentially("02312026")
    refused("To", "real date")
    for label, message in {
        "Door": "The doors are: front, lab",
        "Operator": "No operator",
        "Person": "Nobody",
    }.items():
        press(page, "Clear filters")
        page.get_by_label(label, exact=True).fill("xy")
        refused(label, message)

    page.get_by_label("Person").fill("zoe")
    expect(column(page, "Reason")).to_have_text(["Person added", "No match"])
    page.get_by_label("Person").fill("amara")
    refused("Person", "Several people")
    check_page(page)
    press(page, "Amara Okafor")
    page.get_by_label("Granted").check()
    page.get_by_label("Denied").check()
    press(page, "Next")
    expect(column(page, "Time")).to_have_count(10)
    times = column(page, "Time").all_inner_texts()
    with Store.open(console.state) as store:
        okafor = store.people.change("Amara Okafor", {"name": "Amara Eze"}, "test").person
        store.audit.record([Event("deny", "expired", datetime.now(UTC), "front", person=okafor)])
    expect(page.get_by_label("Person")).to_have_value("Amara Eze")
    page.reload()
    expect(column(page, "Time")).to_have_text(times)
    expect(column(page, "Person")).to_have_text(["Amara Eze"] * 10)
    press(page, "Previous")
    expect(column(page, "Reason").first).to_have_text("Expired")
    console.call("DELETE", f"people/{okafor.id}")
    expect(column(page, "Person").first).to_have_text("an erased person")
    expect(page.get_by_label("Person")).to_have_value("an erased person")


def test_a_door_s_rows_arrive_by_themselves_and_claim_only_what_happened(console, audit, monkeypatch):
    page = audit("door=lab&event_type=unlock,hold,admin&since=2026-04-01")
    assert console.call("POST", "doors/lab/unlock").status == 200
    monkeypatch.setattr(Lock, "status", 500)
    assert console.call("POST", "doors/lab/unlock").status == 400
    end = (datetime.now(UTC) + timedelta(hours=1)).isoformat(timespec="minutes")
    assert console.call("PUT", "doors/lab/hold", {"until": end}).status == 400
    until(lambda: console.get("audit?event_type=hold_ended")["events"])
    for path in ("doors/front/lockdown", "lockdown"):
        console.call("PUT", path)
    expect(column(page, "Reason").first).to_have_text("Lockdown started")
    expect(column(page, "Door").first).to_have_text("All doors")
    assert "front" not in column(page, "Door").all_inner_texts()
    expect(page.locator(".chip.warn")).to_have_text(
        ["Hold requested, but lock failed", "Unlock requested, but lock failed"]
    )
    expect(page.locator(".chip.good")).to_have_text(["Unlocked"])
