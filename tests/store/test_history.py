"""Who could open a door on a past day, and searching the trail."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest

from heartlatch.access.revocations import digest
from heartlatch.access.rules import Calendar, Policy
from heartlatch.errors import NotFoundError
from heartlatch.store import Store
from heartlatch.store.access_report import AccessReport, Question
from heartlatch.store.allow_lists import Approval
from heartlatch.store.audit import Search
from rig.programs import cli, lines

SURE = Approval(confirmed=True)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """A week in June 2026, in New York, from Monday the 1st."""

    class Clock(datetime):
        @classmethod
        def now(cls, _zone=None):
            return datetime.fromisoformat(f"2026-06-{today}-04:00").astimezone(UTC)

    def declare(allow, hours):
        calendar = Calendar.parse({"timezone": "America/New_York", "schedules": {"day": [hours]}})
        store.declare(
            {"lab": Policy.parse({"sensor": "s", "allow": allow, "pin": True})}, calendar, "configuration"
        )

    with Store.open(tmp_path / "state") as store:
        with monkeypatch.context() as patch:
            for module in ("access.events", "store.people"):
                patch.setattr(f"heartlatch.{module}.datetime", Clock)
            today = "01T07:00"
            declare([{"who": "staff", "schedule": "day"}, "Quentin"], "mon-fri 08:00-18:00")
            for badge, (name, groups) in enumerate({"ann": ["staff"], "bob": [], "Quentin": []}.items(), 1):
                store.people.add(
                    {"name": name, "badge": str(badge), "pin": "583920", "groups": groups}, "guard olga"
                )
            today = "02T12:00"
            store.people.change("ann", {"suspended": True}, "root for maria")
            today = "03T23:00"
            store.people.change("bob", {"groups": ["staff"]}, "hr payroll")
            store.people.change("Quentin", {"name": "Quinn"}, "hr payroll", SURE)
            today = "05T07:00"
            declare([{"who": "staff", "schedule": "day"}], "sat 08:00-18:00")
        yield store


@pytest.mark.parametrize(
    ("on", "expected"),
    [
        (date(2026, 6, 1), {"ann": "listed as staff", "Quentin": "listed as Quentin"}),
        (date(2026, 6, 2), {"ann": "listed as staff", "Quentin": "listed as Quentin"}),
        (datetime.fromisoformat("2026-06-02T12:01"), {"ann": "suspended", "Quentin": "listed as Quentin"}),
        (
            date(2026, 6, 3),
            {"ann": "suspended", "bob": "outside their hours", "Quentin": "listed as Quentin"},
        ),
        (date(2026, 6, 4), {"ann": "suspended", "bob": "listed as staff"}),
        (date(2026, 6, 5), {"ann": "suspended", "bob": "outside their hours"}),
        (None, {"ann": "suspended", "bob": "listed as staff"}),
    ],
)
def test_a_past_day_has_the_people_and_the_rules_of_that_day(store, on, expected):
    report = AccessReport(store, Question("lab", on=on))
    assert ({one["person"]: one["reason"] for one in report}, report.caveats) == (expected, [])


def test_pages_are_in_the_order_of_the_alphabet_and_a_past_day_has_its_own_allow_list(store):
    report = AccessReport(store, Question("lab", on=date(2026, 6, 3)))
    pages = [report.page(offset, 2) for offset in (0, 2)]
    assert [([one["person"] for one in page], more) for page, more in pages] == [
        (["ann", "bob"], True),
        (["Quentin"], False),
    ]
    assert [one["person"] for one in report.whole()] == ["Quentin", "ann", "bob"]
    assert report.allow_list("lab") == [
        {"who": "staff", "hours": "day (mon-fri 08:00-18:00)"},
        {"who": "Quentin", "hours": "always"},
    ]


def test_what_is_no_longer_known_is_said_and_an_erased_name_is_gone_from_the_rules(store):
    store.people.erase("Quinn", "test")
    assert "was erased" in AccessReport(store, Question("lab", on=date(2026, 6, 1))).caveats[0]
    trail = [*store.audit.export(Search())]
    assert "doors.lab.allow=staff during day (was staff during day, a former name)" in json.dumps(trail)
    files = b"".join(file.read_bytes() for file in store.state.iterdir())
    assert (b"Quentin" in files, digest("Quentin").encode() in files) == (False, False)
    with pytest.raises(NotFoundError, match="The doors then: none"):
        AccessReport(store, Question("lab", on=date(2026, 5, 1)))
    store.audit.prune(datetime.now(UTC), "test")
    with pytest.raises(NotFoundError, match="pruned"):
        AccessReport(store, Question("lab", on=date(2026, 6, 1)))


def test_the_report_is_a_table_or_csv(store):
    assert (
        cli("access", "--person", "bob", "--csv", "--state", store.state)
        .stdout.splitlines()[1]
        .endswith(",yes,listed as staff,day (sat 08:00-18:00),badge and PIN,,")
    )
    assert "suspended" in cli("access", "--door", "lab", "--state", store.state).stdout
    assert "in the past" in cli("access", "--on", "9999-12-31T23:59", "--state", store.state).stderr
    assert "no door 'lap'" in cli("access", "--door", "lap", "--state", store.state).stderr


def test_the_trail_is_searched_in_the_site_s_time_by_several_kinds_and_by_operator(store):
    def found(*options):
        return [one["person"] for one in lines(cli("audit", *options, "--json", "--state", store.state))]

    assert found("--since", "2026-06-03", "--until", "2026-06-03") == ["bob", "Quinn"]
    assert found("--operator", "maria", "--type", "deny", "--type", "admin") == ["ann"]
    assert found("--operator", "olga") == ["ann", "bob", "Quinn"]
    assert found("--door", "LAB", "--type", "admin") == [None, None]  # the changes to its rules
    worded = cli("audit", "export", "--words", "--person", "ann", "--state", store.state).stdout
    assert "2026-06-02 12:00:00,Admin,Person changed,,ann," in worded
    assert "2026-06-02 12:00:00 EDT" in cli("audit", "--person", "ann", "--state", store.state).stdout
    for option, message in {
        "--door": "no door 'x'",
        "--person": "Nobody called 'x'",
        "--type": "no event type",
        "--operator": "No operator called 'x'",
    }.items():
        done = cli("audit", option, "x", "--state", store.state)
        assert (done.returncode, message in done.stderr) == (2, True)


def test_a_door_s_records_include_the_admin_acts_about_it_and_new_hours_end_its_scheduled_hold(store):
    now, keys = datetime.now(UTC), {"sensor": "s", "allow": [], "hold_open": {"schedule": "day"}}
    store.holds.start_scheduled("lab", now + timedelta(hours=1), now)
    store.declare({"lab": Policy.parse(keys), "lab2": Policy.parse(keys)}, None, "test")
    store.switch_lockdown("lab2", "test", on=True)
    assert store.holds.standing() == {}
    found = store.audit.export(Search(["admin"], "lab"))
    assert [event["reason"] for event in found] == ["rules", "rules", "hold", "rules"]
