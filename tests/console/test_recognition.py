"""The figures of recognition, at one host of a site whose other host has the doors north and south."""

from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from heartlatch.access.events import Event
from heartlatch.access.people import Person
from heartlatch.actors import Role
from heartlatch.daemon.web.console.accounts import Accounts
from heartlatch.store import Store, schema
from heartlatch.store.records import Records
from heartlatch.store.visits import TURN_RECORDS
from rig.browser import check_page, log_in, open_section
from rig.console import PASSWORD, Console
from rig.programs import ALICE, BOB, FRONT, Postgres, cli, enrol_alice_and_bob, enrolment_of, until

ZONE = ZoneInfo("Pacific/Auckland")
TODAY = datetime.now(ZONE).date()
MONDAY = TODAY - timedelta(TODAY.weekday(), weeks=2)
WEEK_BEFORE = MONDAY - timedelta(7)
MIDNIGHT = datetime.combine(MONDAY, time.min, ZONE)


def record(console, events):
    """Add records to the site, as the other host's."""
    with Store.open(console.state) as store:
        Records(store.site.database, "other").audit.record(events)


def past(alice, bob):
    """North has 18 first tries and 2 later ones in a week. South has a first try, and a stranger the week before."""
    yield Event("deny", "no_match", MIDNIGHT - timedelta(seconds=40), "south", seconds=10)
    yield Event("grant", "match", MIDNIGHT, "south", person=alice, seconds=10)
    yield Event("deny", "schedule", MIDNIGHT, "north", claim=bob, seconds=0)
    for hour in range(20):
        moment = MIDNIGHT + timedelta(hours=hour)
        if hour < 2:
            yield Event("deny", "poor_signal", moment, "north", claim=alice, seconds=10)
        yield Event("grant", "match", moment + timedelta(seconds=8), "north", person=alice, seconds=5)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Bob has been enrolled on one day, Alice on two, and Vera not at all."""
    folder = tmp_path_factory.mktemp("site")
    enrol_alice_and_bob(folder / "state")
    with Store.open(folder / "state") as store:
        alice, bob = (store.people.get(name).person for name in ("alice", "bob"))
        with store.database.writing() as connection:
            connection.execute(schema.enrolments.update().values(created="2026-03-01T23:00:00.000Z"))
        store.people.enrol(Person(name="alice"), enrolment_of(ALICE), "test")
        store.people.add({"name": "vera"}, "test")
        Accounts(store).set_password("gus", PASSWORD, "test", Role.GUARD)
    with Postgres() as database:
        toml = f'timezone = "{ZONE}"\n{database.start().toml("here", folder / "site.key")}{FRONT}'
        with Console(folder, toml) as console:
            assert cli("site", "join", "--config", console.config).returncode == 0
            record(console, [*past(alice, bob)])
            console.bob = bob
            yield console.start()
    assert "Traceback" not in console.log, console.log


def test_visits_are_given_by_door_and_by_the_sites_week(site):
    def visits(query):
        answer = site.get(f"recognition?{query}")
        assert (answer["progress"], len(answer["weeks"])) == (1, 12)
        weeks = {one["week"]: one["visits"] for one in answer["weeks"] if one["visits"]}
        return answer["total"]["visits"], weeks, {one["door"]: one["visits"] for one in answer["doors"]}

    both, doors = {str(WEEK_BEFORE): 1, str(MONDAY): 21}, {"north": 20, "south": 2}
    assert visits("") == (22, both, doors)
    assert visits("door=south") == (2, dict.fromkeys(both, 1), doors)
    assert visits(f"week={WEEK_BEFORE}") == (1, both, {"north": 0, "south": 1})
    assert site.get(f"recognition?door=north&week={MONDAY}")["total"] == {
        "visits": 20,
        "first_try": 18,
        "retried": 2,
        "refused": 0,
        "nameless": 0,
        "opened_within": {"5": 18, "20": 2},
        "median_seconds": 5,
        "p90_seconds": 5,
    }


def test_a_door_or_a_week_that_there_is_not_is_refused(site):
    assert site.call("GET", "recognition?door=west").json["field"] == "door"
    assert site.call("GET", f"recognition?week={MONDAY + timedelta(1)}").json["field"] == "week"


def test_the_people_who_are_enrolled_on_one_day_come_in_pages(site):
    with Store.open(site.state) as store:
        store.people.enrol(Person(name="vera"), enrolment_of(ALICE), "test")
        vouchers = [entry.id for entry in store.people.get("bob").entries]
        store.people.adapt("bob", replace(enrolment_of(BOB), adapted=True), "door", vouchers)
    until(lambda: site.get("enrolled-once")["total"] == 2)
    assert site.get("enrolled-once?limit=1") == {
        "people": [{"id": site.bob.id, "name": "bob", "day": "2026-03-02"}],
        "next": {"offset": 1},
        "total": 2,
        "enrolled": 3,
        "unenrolled": 0,
    }
    last = site.get("enrolled-once?limit=1&offset=1")
    assert ([one["name"] for one in last["people"]], last["next"]) == (["vera"], None)
    site.call("DELETE", "people/vera")
    site.call("POST", "people", {"name": "vera"})


def test_the_page_shows_the_figures_and_who_should_enrol_again(site, visit):
    page = visit(site, timezone_id="America/Los_Angeles", locale="en-GB")
    tiles, doors = page.locator(".tile strong"), page.locator(".card", has_text="By door").locator("tbody tr")
    log_in(page)
    open_section(page, "Recognition")
    expect(tiles).to_have_text(["86%", "5 s", "5%"])  # 19 and 1 of 22
    expect(doors.first.locator("td")).to_have_text(["north", "20", "90%", "10%", "0%", "5 s", "5 s"])
    expect(doors.last.locator("td")).to_have_text(
        ["south", "2", "1 of 2", "0 of 2", "1 of 2", "10 s", "10 s"]
    )
    expect(page.locator(".plot circle")).to_have_class(["doubtful", ""])
    once = page.locator(".card", has_text="Enrolled on one day only")
    expect(once).to_contain_text("1 person has no heartbeat enrolled")
    expect(once.get_by_role("listitem")).to_contain_text(["bobEnrolled on 2 Mar 2026"])
    for summary in page.locator("summary").all():
        summary.click()
    check_page(page)

    doors.get_by_role("link", name="south").click()
    expect(tiles).to_have_text(["1 of 2", "10 s", "1 of 2"])
    page.get_by_role("combobox", name="Week").select_option(str(WEEK_BEFORE))
    expect(tiles).to_have_text(["0 of 1", "\N{EN DASH}", "1 of 1"])
    expect(doors).to_have_count(1)

    # So many records come late that they take two turns to count, and the first would miss the grant.
    late = MIDNIGHT - timedelta(1)
    exits = [Event("exit", "button", late, "south") for _ in range(TURN_RECORDS)]
    denials = [Event("deny", "no_match", datetime.now(UTC), "north", claim=site.bob) for _ in range(3)]
    record(site, [*exits, Event("grant", "match", late, "south", person=site.bob, seconds=5), *denials])
    page.reload()
    expect(tiles).to_have_text(["1 of 2", "5 s", "1 of 2"])
    struggling = page.locator(".card", has=page.get_by_role("heading", name="Often denied"))
    expect(struggling).to_contain_text("Denied 3 of 3 times")
    struggling.get_by_role("link", name="Enrol again").click()
    expect(page).to_have_url(f"{site.url}/#/enrol?person={site.bob.id}")


def test_a_guard_is_offered_no_enrolment(site, visit):
    page = visit(site)
    log_in(page, "gus")
    open_section(page, "Recognition")
    expect(page.get_by_role("link", name="bob").last).to_be_visible()
    expect(page.get_by_role("link", name="Enrol again")).to_have_count(0)
