"""A week at the reception and at the guard's desk, in the browser."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from heartlatch.testing.programs import Mosquitto
from rig.browser import check_page, log_in, open_section, press
from rig.console import PASSWORD, Console
from rig.programs import Subscriber, enrol_alice_and_bob, until

ZONE = "Pacific/Pago_Pago"  # 25 hours behind the browser's
BUILDING = f"""
timezone = "{ZONE}"
sensors.lab = {{ mqtt = "ecg/lab", rate = 250, trust_broker = true }}
sensors.shed = {{ mqtt = "ecg/shed", rate = 250, trust_broker = true }}
doors.lab = {{ sensor = "lab", allow = ["staff", "Guests", "bob"], pin = true, trust_broker = true }}
doors.shed = {{ sensor = "shed", allow = ["staff"], outputs = [{{ type = "lcus", serial = "unplugged" }}] }}
"""


@pytest.fixture(scope="module")
def building(tmp_path_factory):
    folder = tmp_path_factory.mktemp("building")
    enrol_alice_and_bob(folder / "state")
    with Mosquitto(folder).start() as broker, Console(folder, broker.toml + BUILDING).start() as console:
        for role in ("receptionist", "guard", "auditor", "hr"):
            assert console.call("PUT", f"accounts/{role}", {"role": role, "password": PASSWORD}).status == 200
        with Subscriber(broker) as console.reader:
            yield console
    assert "Traceback" not in console.log


def desk(visit, building, role, address=""):
    page = visit(building, timezone_id="Pacific/Kiritimati")
    page.evaluate("address => location.hash = address", f"/{address}")
    log_in(page, role)
    return page


def show(building, topic, text):
    """Show a badge or key in a PIN at the lab, and return the decision that follows."""
    decisions = lambda: [one for one in building.events() if one["event_type"] in {"grant", "deny"}]  # noqa: E731
    before = len(decisions())
    until(lambda: building.reader.publish(f"heartlatch/door/lab/{topic}", text) or decisions()[before:])
    return decisions()[before]


def test_a_visitor_gets_a_badge_from_a_reader_and_a_pin_and_then_loses_the_badge(building, visit):
    page = desk(visit, building, "receptionist", "people")
    question = page.get_by_role("dialog")
    page.get_by_role("link", name="Add a visitor").click()
    today = f"{datetime.now(ZoneInfo(ZONE)):%Y-%m-%d}"
    expect(page.get_by_label("Valid until", exact=True)).to_have_value(today)
    page.get_by_label("Name").fill("Alice")
    expect(page.get_by_role("combobox", name="Groups").locator("option")).to_have_text(
        ["Add a group…", "Guests (opens lab)", "staff (opens lab, shed)", "A new group…"]
    )
    page.get_by_role("combobox", name="Groups").select_option("Guests")
    press(page, "Take it from a reader")
    press(question, "Wait for the badge")
    until(lambda: building.get("audit?limit=1")["events"][0]["reason"] == "read_badge")
    assert show(building, "badge", "4711")["reason"] == "unknown_badge"
    expect(page.get_by_label("Badge", exact=True)).to_have_value("4711")
    press(page, "Add the visitor")
    expect(page.get_by_label("Name")).to_have_accessible_description(
        "Someone is already called alice. Choose another name."
    )
    check_page(page)
    page.get_by_label("Name").fill("Vera")
    press(page, "Add the visitor")
    pin = question.locator(".pin").inner_text()
    check_page(page)
    press(question, "Done")
    expect(page.locator(".heading")).to_contain_text("Active")
    until(
        lambda: (
            building.reader.publish("heartlatch/door/lab/badge", "4711")
            or building.get("doors")[0]["prompt"] == "pin"
        )
    )
    assert show(building, "pin", pin)["person"] == "Vera"

    press(page, "Lost: 4711")
    press(question, "Report lost")
    expect(page.get_by_text("Reported lost", exact=True)).to_be_visible()
    check_page(page)
    assert show(building, "badge", "4711")["reason"] == "lost_badge"
    guard = desk(visit, building, "guard")
    attention = guard.get_by_role("region", name="Needs attention")
    expect(attention).to_contain_text("reported lost was tried at lab")
    check_page(guard)
    press(attention, "Acknowledge")
    press(guard.get_by_role("dialog"), "Acknowledge")
    expect(attention).to_be_hidden()


def test_no_click_is_undone_and_no_edit_is_lost(building, visit):
    building.call("POST", "people", {"name": "Edna", "groups": ["staff", "old"]})
    page = desk(visit, building, "receptionist", "person?name=Edna")
    question, until_day = page.get_by_role("dialog"), page.get_by_label("Valid until", exact=True)
    page.get_by_label("Valid from", exact=True).fill("2031-01-02")
    until_day.fill("2030-01-02")
    page.get_by_role("combobox", name="Groups").select_option("Guests")
    page.get_by_role("button", name="Suspend").dblclick(delay=150)
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    expect(question).to_have_count(0)

    building.call("PATCH", "people/Edna", {"name": "Edna M", "groups": ["staff"]})
    expect(page.get_by_label("Name")).to_have_value("Edna M")
    open_section(page, "Doors")
    expect(question).to_contain_text("Leave without saving?")
    press(question, "Cancel")
    press(page, "Save")
    expect(until_day).to_have_accessible_description("Their validity would end before it begins.")
    until_day.fill("2032-01-02")
    press(page, "Save")
    expect(page.get_by_text("Not saved yet")).to_be_hidden()
    edna = building.get("people/Edna%20M")
    assert (edna["suspended"], edna["groups"], edna["valid_until"]) == (
        True,
        ["Guests", "staff"],
        "2032-01-02",
    )
    reasons = [one["reason"] for one in building.get(f"audit?person={edna['id']}")["events"]]
    assert reasons == ["change", "change", "change", "add"]

    page.get_by_label("Consent").fill("never mind")
    open_section(page, "People")
    press(question, "Discard them")
    expect(page.get_by_role("heading", level=1)).to_have_text("People")


def test_back_closes_a_dialog_and_returns_to_the_same_page_of_people(building, visit):
    names = "\n".join(f"Temp {number:02}" for number in range(60))
    assert building.call("POST", "import", f"name\n{names}").status == 200
    page = desk(visit, building, "hr")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["People", "Access"])
    check_page(page)
    press(page, "Next")
    page.get_by_role("link", name="Temp 59").click()
    expect(page.get_by_role("button", name="Give a PIN")).to_have_count(0)
    press(page, "Erase")
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("link", name="Temp 59")).to_be_visible()
    expect(page.get_by_text("Page 2")).to_be_visible()


def test_a_guard_is_told_what_will_follow_and_what_has_failed(building, visit):
    page = desk(visit, building, "guard")
    question = page.get_by_role("dialog")
    lab, shed = (page.get_by_role("region", name=name) for name in ("lab", "shed"))
    press(shed, "Unlock")
    press(question, "Unlock")
    expect(question).to_contain_text("did not get through")
    press(question, "Cancel")
    expect(shed).to_contain_text("Lock unknown")
    expect(shed).not_to_contain_text("Unlocked")

    press(lab, "Hold open")
    question.get_by_label("Until").fill("2020-01-01T10:00")
    press(question, "Hold open")
    expect(question.get_by_label("Until")).to_have_accessible_description(
        "A hold ends in the future, and within 7 days."
    )
    check_page(page)
    end = datetime.now(ZoneInfo(ZONE)).replace(second=0, microsecond=0) + timedelta(hours=2)
    question.get_by_label("Until").fill(f"{end:%Y-%m-%dT%H:%M}")
    press(question, "Hold open")
    expect(lab).to_contain_text(f"{end:%H:%M}")
    assert datetime.fromisoformat(building.get("doors")[0]["held_until"]) == end.astimezone(UTC)
    press(lab, "End hold")
    press(question, "End hold")
    expect(lab).not_to_contain_text("Held open until")

    building.call("PUT", "doors/shed/lockdown")
    press(page, "Lock down all")
    press(question, "Lock down")
    expect(lab).to_contain_text("Admits nobody")
    expect(lab.get_by_role("button")).to_have_text(["Unlock"])
    press(page, "End the lockdown")
    expect(question).to_contain_text("shed stays shut")
    press(question, "End lockdown")
    expect(lab).not_to_contain_text("Admits nobody")
    expect(shed).to_contain_text("Admits nobody")


def test_a_lockout_is_shown_and_cleared(building, visit):
    building.call("POST", "people", {"name": "Otto", "badge": "88", "groups": ["staff"], "pin": "2580"})
    page = desk(visit, building, "receptionist")
    while not building.get("people/Otto")["locked_out"]:
        until(
            lambda: (
                building.reader.publish("heartlatch/door/lab/badge", "88")
                or building.get("doors")[0]["prompt"] == "pin"
            )
        )
        assert show(building, "pin", "1357")["reason"] == "wrong_pin"
    page.get_by_role("region", name="Needs attention").get_by_role("link", name="Otto").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Otto")
    press(page, "Clear lockout")
    press(page.get_by_role("dialog"), "Clear lockout")
    expect(page.get_by_text("Their badge is locked out")).to_have_count(0)
    assert not building.get("people/Otto")["locked_out"]


def test_an_auditor_is_offered_no_change(building, visit):
    page = desk(visit, building, "auditor")
    expect(page.get_by_role("region", name="lab")).to_be_visible()
    expect(page.locator("main button:not(.latest *)")).to_have_count(0)
    page.evaluate("location.hash = '/person?name=alice'")
    expect(page.get_by_label("Name")).to_be_disabled()
    expect(page.locator("main button:enabled:not(.events *)")).to_have_count(0)
    page.evaluate("location.hash = '/enrol'")
    expect(page.get_by_text("not for your role")).to_be_visible()


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("zoe", ["Zoë O’Neil"]),  # noqa: RUF001
        ("o'neil", ["Zoë O’Neil"]),  # noqa: RUF001
        ("d%E2%80%99arc", ["Zed d'Arc"]),
        ("OFFI", ["de Vries", "Émile", "Zed d'Arc", "Zoë O’Neil"]),  # noqa: RUF001
        ("4242", ["Émile"]),
        ("%25", []),
    ],
)
def test_people_are_found_as_a_receptionist_would_look_for_them(building, text, found):
    for name in ("Zed d'Arc", "Zoë O’Neil", "Émile", "de Vries"):  # noqa: RUF001
        badges = ["12:4242"] if name == "Émile" else []
        building.call("POST", "people", {"name": name, "groups": ["back office"], "badges": badges})
    assert [one["name"] for one in building.get(f"people?search={text}")["people"]] == found
