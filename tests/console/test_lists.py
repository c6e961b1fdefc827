"""Importing a list, who may open what, and the accounts, in a browser."""

import csv
import signal
from datetime import UTC, datetime

from playwright.sync_api import expect

from rig.browser import check_page, log_in, press
from rig.console import OPERATOR, PASSWORD, cookie_of
from rig.programs import until

LAB = """
timezone = "UTC"
schedules.office = ["mon-fri 08:00-18:00"]
sensors.lab = { serial = "lab.pty", rate = 250 }
doors.lab = { sensor = "lab", mode = "identify", allow = [{ who = "staff", schedule = "office" }] }
"""
CROWD = "".join(f"Person {number:02},staff\n" for number in range(60))


def opened(visit, console, address):
    page = visit(console)
    page.evaluate("address => location.hash = address", address)
    log_in(page)
    return page


def type_password(page, password, again=None):
    page.get_by_label("New password", exact=True).fill(password)
    page.get_by_label("The same again").fill(again or password)
    page.keyboard.press("Enter")


def choose(page, text):
    file = {"name": "staff.csv", "mimeType": "text/csv", "buffer": text.encode()}
    page.locator("[type=file]").set_input_files(file)


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    return download.value.suggested_filename, download.value.path().read_bytes().decode()


def cells(page):
    return page.locator("tbody tr").evaluate_all(
        "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    )


def test_a_list_is_imported_as_it_was_previewed(console, visit):
    page = opened(visit, console, "#/import")
    main = page.get_by_role("main")
    choose(page, downloaded(page, "Example list")[1])
    expect(page.get_by_role("button", name="Apply 3 changes")).to_be_visible()

    choose(page, "name,badge,valid until\ncy,7,03/04/2099\n")
    expect(main).to_contain_text("cell C2: 03/04/2099 is ambiguous")
    assert "--" not in main.inner_text()
    check_page(page)
    page.get_by_label("Which comes first").select_option("day-first")
    expect(main).to_contain_text("2099-04-03")
    page.get_by_label("Suspend the people").check()
    page.get_by_label("How many people").fill("1")
    press(page, "Apply 3 changes")
    expect(page.locator(".field-problem")).to_contain_text("lacks 2 people, and not 1")
    check_page(page)

    console.call("POST", "people", {"name": "dee"})
    page.get_by_label("How many people").fill("2")
    press(page, "Apply 3 changes")
    expect(main).to_contain_text("people were changed after the preview")
    expect(page.get_by_role("button", name="3 Suspended")).to_be_visible()
    assert [one["suspended"] for one in console.get("people")["people"]] == [False] * 3

    choose(page, f"name,groups\nalice,\nÉmile <b>,staff\n=1+1,staff\n{CROWD}")
    expect(page.get_by_label("Which comes first")).to_have_count(0)
    press(page, "Next")
    expect(main).to_contain_text("Page 2 of 3")
    page.get_by_label("Find a name").fill("emile")
    assert [row[0] for row in cells(page)] == ["Émile <b>"]
    page.get_by_role("button", name="Apply 63 changes").dblclick()
    expect(page.get_by_role("dialog")).to_contain_text("takes access away from alice")
    press(page, "Go on")
    expect(main).to_contain_text("62 added, 1 changed, 0 suspended")
    assert [one["reason"] for one in console.get("audit?limit=1000")["events"]].count("import") == 1


def test_access_is_shown_by_door_and_by_person_and_exported_as_it_is_shown(console, visit):
    console.call("POST", "import", f"name,groups\nÉmile <b>,staff\n=1+1,staff\nvera,\n{CROWD}".encode())
    console.configure(console.toml + LAB)
    console.signal(signal.SIGHUP)
    until(lambda: "lab" in console.get("access/doors"))
    console.call("PATCH", "people/alice", {"groups": []})
    page = opened(visit, console, "#/access")
    page.get_by_label("Door").select_option("lab")
    expect(page.locator(".allow-list")).to_contain_text("staff office (mon-fri 08:00-18:00)")
    check_page(page)
    shown = cells(page)
    for number in (2, 3):
        press(page, "Next")
        expect(page.locator(".pager")).to_contain_text(f"Page {number}")
        shown += cells(page)
    name, text = downloaded(page, "Export CSV")
    headings, *rows = csv.reader(text.removeprefix("\N{BYTE ORDER MARK}").splitlines())
    assert (name, text[0]) == (f"Access lab {datetime.now(UTC).date()}.csv", "\N{BYTE ORDER MARK}")
    assert headings == page.locator("th").all_text_contents()
    assert [row[1] for row in rows[:3]] == ["'=1+1", "Émile <b>", "Person 00"]
    assert (rows[1:], len(shown)) == (shown[1:], 62)
    (export,) = console.get("audit?limit=1")["events"]
    assert (export["reason"], export["detail"]) == (
        "export_access",
        f"for {datetime.now(UTC).date()} at door lab",
    )
    assert {*console.get("access?door=lab")} == {"permissions", "caveats"}

    page.get_by_label("Person").fill("ver")
    press(page, "vera")
    expect(page.locator("tbody")).to_contain_text("not on the door's allow list")
    assert console.get("people/vera")["id"] in page.url
    page.reload()
    page.get_by_label("On a past day").fill(str(datetime.now(UTC).date()))
    expect(page.get_by_role("heading", name="Whether vera could open lab")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(1)
    console.call("DELETE", "people/vera")
    expect(page.get_by_text("That person is no longer known")).to_be_visible()
    expect(page.get_by_role("main")).not_to_contain_text("vera")


def test_no_operator_is_overwritten_and_the_last_one_stays(console, visit):
    page = opened(visit, console, "#/accounts")
    dialog, problem = page.get_by_role("dialog"), page.locator(".field-problem")
    press(page, "Add an account")
    dialog.get_by_label("Name").fill("Olga")
    for passwords, field, text in (
        (("a long password", "another"), "again", "differ"),
        (("short",), "password", "12 to 256"),
        (("a long password",), "name", "already an account called olga"),
    ):
        type_password(page, *passwords)
        expect(dialog.locator(f".field:has([name={field}]) .field-problem")).to_contain_text(text)
    check_page(page)
    dialog.get_by_label("Name").fill("rita")
    press(dialog, "Add")
    press(page, "Change role: rita")
    dialog.get_by_label("Role").select_option("hr")
    press(dialog, "Change")
    expect(page.get_by_role("row", name="rita")).to_contain_text("HR")
    rita = console.log_in("rita", "a long password")
    assert (rita.json["role"], console.send("GET", "/api/accounts", None, cookie_of(rita)).status) == (
        "hr",
        403,
    )
    check_page(page)

    press(page, f"Change role: {OPERATOR}")
    dialog.get_by_label("Role").select_option("guard")
    press(dialog, "Change")
    expect(problem).to_contain_text("olga is the only operator")
    press(dialog, "Cancel")
    press(page, f"Remove: {OPERATOR}")
    press(dialog, "Remove")
    expect(dialog).to_contain_text("olga is the only operator")
    press(dialog, "Cancel")

    press(page, f"New password: {OPERATOR}")
    expect(dialog).to_contain_text("you will have to log in again")
    type_password(page, f"{PASSWORD} staple")
    expect(page.locator("#toasts")).to_contain_text("Log in again with your new password")
    log_in(page, password=f"{PASSWORD} staple")
    expect(page.get_by_role("heading", name="Accounts")).to_be_visible()
    assert console.call("DELETE", f"accounts/{OPERATOR}?confirm=true").status == 200
    console.call("PUT", f"accounts/{OPERATOR}", {"password": PASSWORD})


def test_a_token_is_shown_once_and_outlasts_a_change_of_role(console, visit):
    def status_with(token):
        return console.send("GET", "/api/people", headers={"Authorization": f"Bearer {token}"}).status

    page = opened(visit, console, "#/accounts")
    dialog = page.get_by_role("dialog")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    press(page, "Make a token")
    dialog.get_by_label("Name").fill("payroll")
    press(dialog, "Make")
    press(dialog, "Copy")
    expect(dialog).to_contain_text("Copied.")
    check_page(page)
    assert status_with(token := page.evaluate("navigator.clipboard.readText()")) == 403
    press(dialog, "Done")
    console.call("PATCH", "accounts/payroll", {"role": "hr"})
    assert status_with(token) == 200
    press(page, "Renew: payroll")
    press(dialog, "Renew")
    assert (status_with(page.locator(".token").inner_text()), status_with(token)) == (200, 401)
    press(dialog, "Done")
    press(page, "Remove: payroll")
    press(dialog, "Remove")
    expect(page.get_by_role("row", name="payroll")).to_have_count(0)
    assert console.call("PUT", "accounts/payroll", {"new": False}).status == 404
