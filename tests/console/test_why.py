from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from heartlatch.access.events import Event
from heartlatch.actors import Role
from heartlatch.daemon.web.console.accounts import Accounts
from heartlatch.store import Store
from rig.browser import check_page, log_in, open_section, press
from rig.console import PASSWORD, cookie_of
from rig.programs import ALICE, FRONT, STRANGER, play, until
from tests.console.conftest import serving


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    """Its door is so strict that alice falls short. gus is a guard."""
    toml = f"{FRONT}doors.front.false_accept = 1e-9\ndoors.front.lockout = false"
    with serving(tmp_path_factory.mktemp("why"), toml) as started:
        with Store.open(started.state) as store:
            Accounts(store).set_password("gus", PASSWORD, "test", Role.GUARD)
        yield started


def touch(console, person, visit):
    before = len(console.events())
    with ThreadPoolExecutor() as pool:  # since the browser's driver has this thread's event loop
        pool.submit(play, console.state.parent / "front.pty", person.record(visit=visit)).result()
    return console.events(before + 1)[before]


def recorded(console, reason, name):
    """A denial of which only the audit trail knows, as one of another host's."""
    with Store.open(console.state) as store:
        event = Event("deny", reason, datetime.now(UTC), "south", claim=store.people.get(name).person)
        store.audit.record([event])
    return event.payload()


def path_of(event):
    return f"denials/{event['id']}?{urlencode({'time': event['time']})}"


def test_a_guard_gets_the_conclusion_on_a_stranger_without_the_evidence(console):
    event = touch(console, STRANGER, visit=1)
    whole = console.get(path_of(event))
    assert (whole["conclusion"]["cause"], whole["conclusion"]["people"]) == ("someone_else", [])
    assert all([whole["shapes"], whole["references"], whole["score"]])
    told = console.send("GET", f"/api/{path_of(event)}", headers=cookie_of(console.log_in("gus"))).json
    assert {key: value for key, value in told.items() if value} == {
        "event": event,
        "conclusion": whole["conclusion"],
    }


def test_a_denial_without_beats_is_found_by_its_time(console):
    event = recorded(console, "no_match", "bob")
    found = console.get(path_of(event))
    assert (found["event"], found["conclusion"]["cause"], found["shapes"]) == (event, "unknown", [])
    assert console.call("GET", f"denials/{event['id']}").status == 404
    assert console.call("GET", path_of(event | {"id": "0"})).status == 404
    for time in ("soon", "9999-12-31T23:59:59.999Z", "0001-01-01T00:00+05:00"):
        assert console.call("GET", path_of(event | {"time": time})).status == 400


def test_a_trial_touch_that_fails_has_a_conclusion(console):
    with ThreadPoolExecutor() as pool:
        trial = pool.submit(console.call, "POST", "sensors/front/trial", {"person": "alice"})
        until(lambda: console.get("sensors")[0]["lent"])
        pool.submit(play, console.state.parent / "front.pty", STRANGER.record(visit=2)).result()
    assert '"cause": "someone_else"' in trial.result().text.splitlines()[-1]


def test_why_ends_in_a_button_that_the_role_may_use(console, visit):
    recorded(console, "not_allowed", "bob")
    touch(console, ALICE, visit=1)
    page = visit(console)
    log_in(page)
    open_section(page, "Audit")
    why, story = page.get_by_role("button", name="Why?"), page.get_by_role("dialog")
    why.nth(1).click()
    expect(story).to_contain_text("doors.south.allow")
    expect(story.get_by_role("link")).to_have_text(["See who may open this door", "Open bob\u2019s page"])
    press(story, "Close")
    why.first.click()
    expect(story).to_contain_text("Probably alice, but just short")
    expect(story).to_contain_text("Threshold")
    check_page(page)
    story.get_by_role("link", name="Add an enrolment").click()
    expect(page).to_have_url(f"{console.url}/#/enrol?person={console.get('people/alice')['id']}")
    expect(story).to_have_count(0)

    shares = page.evaluate("""async () => {
        const { gauge } = await import(new URL("pile.js", document.querySelector("script[src]").src));
        return [-20, -19, -0.58, 0.18, 3.3, 9, 10].map((score) =>
            Number(gauge({ score, threshold: 3.3 }).style.getPropertyValue("--share")));
    }""")
    assert shares == sorted(set(shares))
    assert shares[3] - shares[2] > 0.03

    page = visit(console)
    log_in(page, "gus")
    open_section(page, "Audit")
    page.get_by_role("button", name="Why?").first.click()
    expect(page.get_by_role("dialog").get_by_role("link")).to_have_text(["Open alice\u2019s page"])
    expect(page.get_by_role("dialog").locator("canvas")).to_have_count(0)
