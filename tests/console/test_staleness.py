"""The page never passes off what it last heard as the present."""

import signal
import time
from contextlib import ExitStack, contextmanager

from playwright.sync_api import expect

from heartlatch.daemon.web.api.streams import MAX_FEEDS
from rig.browser import check_page, log_in, open_section, press
from rig.console import OPERATOR
from rig.stalls import Proxy

PROMISED_S = 5


def goes_unknown(page, silent_since):
    front = page.get_by_role("region", name="front")
    front.get_by_text("Its state is unknown").wait_for()
    assert time.monotonic() - silent_since < PROMISED_S
    expect(front).not_to_contain_text("ocked")
    expect(page.get_by_role("alert")).to_contain_text("This page is out of date")
    assert not page.locator("main button:enabled").count()


@contextmanager
def frozen(console):
    console.signal(signal.SIGSTOP)
    try:
        yield time.monotonic()
    finally:
        console.signal(signal.SIGCONT)


def edit_employee_number(page, name, number):
    log_in(page)
    open_section(page, "People")
    page.get_by_role("link", name=name).click()
    page.get_by_label("Employee number").fill(number)


def test_a_frozen_daemon_is_not_shown_as_an_unlocked_door(console, visit):
    log_in(page := visit(console))
    front = page.get_by_role("region", name="front")
    console.call("POST", "doors/front/unlock")
    expect(front).to_contain_text("Unlocked")
    press(front, "Hold open")
    with frozen(console) as since:
        goes_unknown(page, since)
        expect(page.get_by_role("dialog").get_by_role("button", name="Hold open")).to_be_disabled()
        page.keyboard.press("Escape")
        check_page(page)
        open_section(page, "People")
        expect(front).to_have_count(0)
    expect(page.get_by_role("link", name="bob")).to_be_visible()
    open_section(page, "Doors")
    expect(front).to_contain_text("Unlocked")
    expect(front.get_by_role("button", name="Lock down")).to_be_enabled()


def test_what_happens_while_the_link_is_stalled_is_shown_afterwards(console, visit):
    with Proxy(console.port) as link:
        log_in(page := visit(console, f"http://127.0.0.1:{link.port}"))
        front = page.get_by_role("region", name="front")
        expect(front).to_contain_text("No signal from the sensor")
        with link.stalled():
            since = time.monotonic()
            console.call("PUT", "doors/front/lockdown")
            goes_unknown(page, since)
        expect(front).to_contain_text("Admits nobody")
        expect(page.locator(".latest li").filter(has_text="script").first).to_contain_text("ockdown")
        page.close()
    console.call("DELETE", "doors/front/lockdown")


def test_a_login_lasts_until_the_daemon_ends_it_and_its_loss_costs_no_edit(console, visit):
    edit_employee_number(page := visit(console), "bob", "E-17")
    page.route("**/api/login", lambda route: route.abort())
    press(page, f"Log out {OPERATOR}")
    press(page, "Discard them")
    expect(page.get_by_text("You are still logged in")).to_be_visible()
    press(page, "Cancel")
    page.unroute("**/api/login")

    assert console.stop() == 0
    expect(page.get_by_role("button", name="Save")).to_be_disabled()
    console.start()
    expect(page.get_by_text("You have been logged out")).to_be_visible()
    log_in(page)
    press(page, "Save")
    expect(page.get_by_text("Saved bob")).to_be_visible()
    assert console.get("people/bob")["employee_number"] == "E-17"


def test_a_logout_is_not_taken_for_a_lost_login_when_a_refusal_overtakes_its_answer(console, visit):
    edit_employee_number(page := visit(console), "alice", "E-18")
    held = []
    page.route("**/api/login", lambda route: held.append((route, route.fetch())), times=1)
    press(page, f"Log out {OPERATOR}")
    press(page, "Discard them")
    expect(page.get_by_label("Password")).to_be_visible()
    assert not page.get_by_text("You have been logged out").count()

    ((route, answer),) = held
    with page.expect_request_finished():
        route.fulfill(response=answer)
    log_in(page)
    expect(page.get_by_label("Employee number")).to_have_value("")


def test_a_refusal_from_before_a_login_does_not_end_it(console, visit):
    edit_employee_number(page := visit(console), "alice", "E-19")
    held = []
    page.route(
        "**/api/people/*",
        lambda route: held.append(route) if route.request.method == "PATCH" else route.fallback(),
    )
    press(page, "Save")
    press(page, f"Log out {OPERATOR}")
    press(page, "Discard them")
    log_in(page)
    expect(page.get_by_label("Employee number")).to_have_value("")
    with page.expect_request_finished(lambda request: request.method == "PATCH"):
        held[0].fulfill(status=401, json={"error": "Log in."})
    open_section(page, "Doors")
    expect(page.get_by_role("region", name="front")).to_be_visible()


def test_the_limit_on_live_feeds_is_explained(console, visit):
    page = visit(console)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "A" * 22 + "=="
    with ExitStack() as feeds:
        for _ in range(MAX_FEEDS):
            feeds.callback((connection := console.connect()).close)
            connection.request("GET", "/api/live", headers=console.bearer | upgrade)
        log_in(page)
        expect(page.get_by_role("alert")).to_contain_text("too many windows")
    expect(page.get_by_role("region", name="front")).to_contain_text("No signal from the sensor")


def test_a_late_or_unwitting_act_lifts_no_revocation(console):
    console.call("PATCH", "people/alice", {"suspended": True})
    console.call("PUT", "people/alice/lost-badges/1001")
    for method, path, body in (
        ("PATCH", "people/alice?ticket=old", {"suspended": False}),
        ("PUT", "people/alice/badges/1001?found=true&ticket=old", None),
        ("DELETE", "people/alice/lockout?ticket=old", None),
    ):
        assert "so it was dropped" in console.call(method, path, body).json["error"]
    assert console.call("PUT", "people/alice/badges/01001").json["field"] == "badges"
    alice = console.get("people/alice")
    assert (alice["status"], alice["lost_badges"]) == ("suspended", ["1001"])
