"""Searching the audit trail, in a host's SQLite and in a site's PostgreSQL."""

import io
from datetime import UTC, datetime, timedelta
from itertools import chain

import openpyxl
import pytest

from heartlatch.access.events import Event, admin_act
from heartlatch.errors import FieldError
from heartlatch.store import Store, workbook
from heartlatch.store.audit import Search
from heartlatch.store.database import Database
from heartlatch.store.records import Records, found, identify
from heartlatch.store.site.postgres import SiteSettings
from rig.programs import Postgres

START = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def records(request, tmp_path_factory):
    with Store.open((folder := tmp_path_factory.mktemp("search")) / "state") as store:
        if request.param == "sqlite":
            yield store
            return
        with Postgres() as server:
            site = SiteSettings(database=server.start().url, key_file=folder / "unused", name="north")
            found(database := Database(site.engine(), store.database.vault, "site"), "site")
            yield Records(database, identify(database))
            database.engine.dispose()


def at(seconds, kind, reason, door, **fields):
    return Event(kind, reason, START + timedelta(seconds=seconds), door, **fields)


def test_an_alarm_is_put_down_to_its_own_unlock(records):
    ann = records.own_people.add({"name": "ann"}, "test").person
    slow, late = at(0, "grant", "match", "gate", person=ann), at(20, "exit", "button", "gate")
    records.audit.record(
        [
            slow,
            at(1, "unlock", "operator", "gate"),
            at(
                2,
                "alarm",
                "webhook_failed",
                "gate",
                detail=f"Event {slow.id} did not get through. No answer.",
            ),
            late,
            at(
                50, "alarm", "not_opened", "gate", detail=f"Event {late.id} came too late, or met a lockdown."
            ),
            # These alarms name no event, like those of 0.1.0.
            at(200, "grant", "match", "gate", person=ann),
            at(201, "unlock", "operator", "gate"),
            at(201, "alarm", "gpio_failed", "gate", detail="It is gone."),
            at(300, "grant", "match", "gate"),
            at(301, "alarm", "reader_failed", "gate"),
            at(301, "alarm", "gpio_failed", "yard"),
            at(305, "alarm", "gpio_failed", "gate"),
        ]
    )

    def shown(**search):
        events = records.audit.in_words(records.audit.latest(Search(**search), 50), UTC)
        return [event["words"]["event"] for event in reversed(events)]

    assert shown(event_types=["grant", "unlock", "exit"], door="gate") == [
        "Granted, but lock failed",
        "Unlocked",
        "Exit requested, but door stayed locked",
        "Granted",
        "Unlock requested, but lock failed",
        "Granted",
    ]
    assert shown(event_types=["grant"], person="ann") == ["Granted, but lock failed", "Granted"]


def test_a_door_s_pages_have_the_acts_about_it_in_order(records, monkeypatch):
    monkeypatch.setattr("heartlatch.store.audit.PIECE_ROWS", 2)
    about = [
        admin_act("lockdown", "guard gus", detail="a_b"),
        Event("alarm", "lockdown", datetime.now(UTC), "a_b"),
        admin_act("lockdown_ended", "guard gus", detail="*"),
        admin_act("acknowledge", "root for gus", detail="lost_badge at door a_b"),
        Event("unlock", "operator", datetime.now(UTC), "a_b", actor="guard gustav"),
        *(
            admin_act(act, "olga", detail="door a_b")
            for act in ("hold", "release", "clear_lockout", "read_badge")
        ),
    ]
    others = [admin_act("set_account", "olga", detail="a_b"), admin_act("lockdown", "olga", detail="axb")]
    records.audit.record([*about, *others, admin_act("hold", "olga", detail="door a_b2")])

    def ids(**search):
        checked = records.checked(Search(door="A_B", **search), (), ())
        paged = [event["id"] for event in chain.from_iterable(records.audit.pages(checked))][::-1]
        assert paged == [event["id"] for event in records.audit.export(checked)]
        return paged

    assert ids() == [event.id for event in about]
    assert ids(event_types=["alarm", "unlock"]) == [about[1].id, about[4].id]
    assert ids(actor="Gus") == [about[0].id, about[2].id, about[3].id]
    assert ids(actor="gus", event_types=["grant"]) == []
    with pytest.raises(FieldError, match="No operator called 'gu'"):
        ids(actor="gu")


def test_a_search_may_be_empty_but_not_backwards():
    given = dict.fromkeys(("event_type", "door", "person", "actor"))
    assert Search.parse(given | dict.fromkeys(("since", "until"), "2026-03-02T00:00"), UTC).until
    with pytest.raises(FieldError, match="ends before"):
        Search.parse(given | {"since": "2026-03-02", "until": "2026-03-01"}, UTC)


@pytest.mark.parametrize(("pages", "lengths"), [(0, [1]), (3, [5, 3])])
def test_a_full_sheet_is_followed_by_another(monkeypatch, pages, lengths):
    monkeypatch.setattr(workbook, "SHEET_ROWS", 5)
    file = b"".join(workbook.workbook({"Name": 9}, [[["<a>&\x07"]] * 2] * pages))
    sheets = [[*sheet.values] for sheet in openpyxl.load_workbook(io.BytesIO(file))]
    assert [*map(len, sheets)] == lengths
    assert {*chain(*sheets)} - {("Name",)} == ({("<a>&\\x07",)} if pages else set())
