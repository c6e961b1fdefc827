import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime

import psutil
import pytest
from playwright.sync_api import expect

from heartlatch.access.events import Event
from heartlatch.access.people import Person
from heartlatch.store import Store
from rig.browser import PHONE, check_page, log_in, open_section, press
from rig.console import OPERATOR, Console
from rig.programs import (
    BADGE_LAB,
    BOB,
    FRONT,
    STRANGER,
    Postgres,
    SyntheticPerson,
    cli,
    enrolment_of,
    play,
    until,
)

CAROL = SyntheticPerson(2)
MARKUP = "<img src=x onerror=alert(1)> & carol"
INKED = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
    .some((value, place, pixels) => place % 4 == 0 && pixels[place + 3] > 200 && value - pixels[place + 1] > 100)"""


def touch(broker, recording):
    with ThreadPoolExecutor() as thread:  # since this one runs Playwright's event loop
        thread.submit(play, (broker, "ecg/lab"), recording).result()


def enrol_carol(page, console, broker):
    def lent_for(purpose):
        until(lambda: (console.get("sensors")[0]["lent"] or {}).get("for") == purpose, 90)

    open_section(page, "Enrol")
    page.get_by_label("Name").fill(MARKUP)
    page.get_by_label("Badge", exact=True).fill("1001")
    page.get_by_role("combobox", name="Groups").select_option(label="A new group…")
    page.get_by_label("Its name").fill("night shift")
    press(page.get_by_role("dialog"), "Add")
    expect(page.get_by_text("Door lab reads no heartbeat")).to_be_visible()
    page.get_by_label("Length").select_option("30")
    page.get_by_label("They agree").check()
    press(page, "Start recording")
    expect(page.get_by_text("That badge belongs to alice")).to_be_visible()
    check_page(page)
    page.get_by_label("Badge", exact=True).fill("77")
    press(page, "Start recording")
    lent_for("enrolment")
    touch(broker, CAROL.record(35))
    lent_for("trial")
    expect(page.get_by_text(f"Enrolled {MARKUP} on")).to_be_visible()
    page.reload()
    expect(page.get_by_text(f"{MARKUP} is enrolled")).to_be_visible()
    until(lambda: not console.get("sensors")[0]["lent"])
    press(page, "Start a trial touch")
    lent_for("trial")
    touch(broker, CAROL.record(visit=1))
    expect(page.get_by_text("Recognised on")).to_be_visible()
    expect(page.get_by_text("Add a second day.")).to_be_visible()
    check_page(page)
    open_section(page, "Enrol")
    expect(page.get_by_label("Name")).to_be_empty()
    assert console.events() == [], "a trial touch opens no door"
    [carol] = console.get("people?search=night+shift")["people"]
    assert carol["consent"].endswith("before operator olga")


def test_someone_is_enrolled_granted_impersonated_and_erased(broker, subscriber, serve, visit):
    page = visit(console := serve(broker.toml + BADGE_LAB))
    expect(page.get_by_text("heartlatch console add NAME")).to_be_visible()
    log_in(page, password="not the password")
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    log_in(page)
    enrol_carol(page, console, broker)

    def badge_and_touch(person, visit):
        subscriber.publish("heartlatch/door/lab/badge", "77")
        until(lambda: console.get("doors")[0]["prompt"] == "touch")
        touch(broker, person.record(visit=visit))

    open_section(page, "Doors")
    events = page.locator(".events li")
    badge_and_touch(CAROL, visit=2)
    expect(events.filter(has_text="Granted")).to_contain_text(MARKUP)
    until(lambda: page.get_by_role("img", name="Live trace").evaluate(INKED))
    until(lambda: console.get("doors")[0]["prompt"] == "badge")
    badge_and_touch(STRANGER, visit=1)
    press(events.filter(has_text="No match"), "Why?")
    story = page.get_by_role("dialog")
    expect(story).to_contain_text(f"{MARKUP}, as enrolled")
    expect(story).to_contain_text("Threshold")
    page.keyboard.press("Escape")

    open_section(page, "People")
    page.get_by_role("searchbox").fill("carol")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=MARKUP).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export their data").click()
    exported = json.loads(download.value.path().read_text())["person"]
    assert exported["name"] == MARKUP
    press(page, "Erase")
    press(page.get_by_role("dialog"), "Erase for good")
    expect(page.locator("tbody tr")).to_have_count(2)

    open_section(page, "Audit")
    expect(page.locator("tbody")).to_contain_text("an erased person")
    expect(page.locator("tbody")).not_to_contain_text("carol")
    page.get_by_label("Person").fill(exported["id"])
    page.get_by_label("Admin").check()
    expect(page.locator('td[data-column="Reason"]')).to_have_text(
        ["Person erased", "Personal data exported", *["Trial touch started"] * 2, "Heartbeat enrolled"]
    )


def test_enrolling_again_adds_consent_and_refuses_another_heart_or_someone_erased(broker, serve, visit):
    console = serve(broker.toml + BADGE_LAB.replace('"everyone"', '"bob"'))
    console.call("PATCH", "people/bob", {"consent": "Signed on paper"})
    log_in(page := visit(console))
    question = page.get_by_role("dialog")

    def open_form():
        open_section(page, "People")
        page.get_by_role("table").get_by_role("link", name="bob").click()
        page.get_by_role("link", name="Add an enrolment").click()
        page.get_by_label("Length").select_option("15")
        page.get_by_label("They agree").check()

    def record(person):
        until(lambda: (console.get("sensors")[0]["lent"] or {}).get("for") == "enrolment")
        touch(broker, person.record(18, visit=1))

    open_form()
    page.get_by_label("Replace their").check()
    press(page, "Start recording")
    record(STRANGER)
    expect(question).to_contain_text("clearly not that of bob")
    press(question, "Cancel")
    page.get_by_label("Replace their").uncheck()
    press(page, "Start recording")
    record(BOB)
    until(lambda: (console.get("sensors")[0]["lent"] or {}).get("for") == "trial")
    touch(broker, STRANGER.record(18, visit=2))
    expect(page.locator(".conclusion")).to_contain_text("Next step.")
    page.get_by_role("link", name="Finish").click()
    expect(page.get_by_text("Signed on paper", exact=True)).to_be_visible()
    bob = console.get("people/bob")
    assert (len(bob["enrolments"]), [one["actor"] for one in bob["consents"]]) == (
        2,
        ["program script", "operator olga"],
    )

    page.get_by_label("Name").fill("robert")
    press(page, "Save")
    expect(question).to_contain_text("allow list of door lab")
    press(question, "Cancel")
    page.get_by_label("Name").fill("bob")
    open_form()
    assert console.call("DELETE", "people/bob").status == 409
    assert console.call("DELETE", "people/bob?confirm=true").status == 200
    press(page, "Start recording")
    expect(page.get_by_text("bob has been erased")).to_be_visible()
    assert console.call("GET", "people/bob").status == 404


def test_an_unlock_that_is_held_up_on_its_way_is_dropped(serve, visit):
    console, held = serve(FRONT), []
    log_in(page := visit(console))
    page.route("**/unlock?*", lambda route: held.append(route))  # noqa: PLW0108
    press(page, "Unlock")
    press(question := page.get_by_role("dialog"), "Unlock")
    held_up_ms = 2500  # longer than a click stays valid
    page.wait_for_timeout(held_up_ms)
    held.pop().continue_()
    expect(question).to_contain_text("so it was dropped")
    page.unroute("**/unlock?*")
    press(question, "Unlock")
    expect(question).to_have_count(0)
    assert [event["reason"] for event in console.events(1)] == ["operator"]


def test_a_door_is_unlocked_and_locked_down_by_keyboard(console, visit):
    page = visit(console)
    log_in(page)
    front = page.get_by_role("region", name="front")
    expect(front).to_contain_text("Locked")

    def choose(name):
        """Tab to a button and press it; in the question that follows, go past Cancel."""
        until(
            lambda: page.keyboard.press("Tab") or page.evaluate("document.activeElement.textContent") == name
        )
        for key in ("Enter", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_role("dialog")).to_have_count(0)

    choose("Unlock")
    expect(front).to_contain_text("Unlocked")
    choose("Lock down all")
    expect(page.get_by_role("alert")).to_contain_text("Every door is in lockdown")
    expect(front).to_contain_text("Admits nobody")
    choose("End the lockdown")
    expect(front).to_contain_text("Cannot read a heartbeat")
    press(page, f"Log out {OPERATOR}")
    expect(page.get_by_label("Password")).to_be_visible()


def test_every_page_fits_a_dark_phone_whatever_people_are_called(console, visit):
    with Store.open(console.state) as store:
        for name in ("W" * 64, ".."):
            store.people.enrol(Person(name=name, groups=["M" * 64]), enrolment_of(CAROL), "test")
    page = visit(console, viewport=PHONE, color_scheme="dark")
    page.get_by_label("Password").wait_for()
    check_page(page)
    log_in(page)
    for address, title in [
        ("doors", "Doors"),
        ("audit", "Audit"),
        ("people", "People"),
        ("enrol", "Enrol someone"),
        (f"person?name={'W' * 64}", "W" * 64),
        ("person?name=..", ".."),
    ]:
        page.evaluate("address => location.hash = address", f"/{address}")
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        check_page(page)
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 15, 20)")
    page.get_by_label("Name").fill("dot")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("dot")
    press(page, "Suspend")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert console.get("people/dot")["suspended"]


@pytest.mark.usefixtures("state")
def test_a_host_in_a_site_shows_the_site_and_locks_down_without_it(tmp_path, stack, visit):
    database = stack.enter_context(Postgres()).start()
    console = stack.enter_context(Console(tmp_path, database.toml("north", tmp_path / "site.key") + FRONT))
    assert cli("site", "join", "--config", console.config).returncode == 0
    with Store.open(console.state) as store:
        store.site.audit.record([Event("deny", "no_match", datetime.now(UTC), "south", seconds=10)])
    page = visit(console.start())
    question, front = page.get_by_role("dialog"), page.get_by_role("region", name="front")
    log_in(page)

    open_section(page, "Audit")
    press(page, "Why?")
    expect(question).to_contain_text("Only the host that has door south")
    page.keyboard.press("Escape")
    open_section(page, "People")
    page.get_by_role("table").get_by_role("link", name="bob").click()
    press(page, "Erase")
    press(question, "Erase for good")
    expect(page.get_by_text("1 person", exact=True)).to_be_visible()

    open_section(page, "Doors")
    server = psutil.Process(database.process.pid)
    with ExitStack() as frozen:
        for process in (server, *server.children()):
            process.suspend()
            frozen.callback(process.resume)
        press(page, "Lock down all")
        press(question, "Lock down")
        expect(front).to_contain_text("Admits nobody")
    expect(question).to_have_count(0)

    until(lambda: console.send("GET", "/health").json["site"])
    database.kill()
    until(lambda: not console.send("GET", "/health").json["site"])
    page.reload()
    expect(page.locator(".events li").first).to_contain_text("ockdown")
    press(page, "End the lockdown")
    press(question, "End lockdown")
    expect(question).to_contain_text("lockdown goes on, here too. The site's database cannot be reached.")
    database.start()
    press(question, "End lockdown")
    expect(front).to_contain_text("Cannot read a heartbeat")
    assert cli("site", "forget", "north", "--state", console.state).returncode == 0
    assert "forget_host" in [event["reason"] for event in console.get("audit")["events"]]
    assert "Traceback" not in console.log
