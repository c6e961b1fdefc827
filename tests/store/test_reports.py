import time
from dataclasses import replace

import psycopg
import pytest
import sqlalchemy as sa

from heartlatch.access.events import admin_act
from heartlatch.access.rules import Calendar
from heartlatch.store import Store
from heartlatch.store.site import joining
from heartlatch.store.site.hosts import Claim, forget
from heartlatch.store.site.postgres import SiteSettings
from heartlatch.store.site.reports import send_report, take_survey
from rig.programs import Postgres

REPORT = {"doors": [{"door": "vault"}]}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    with Postgres() as database:
        settings = SiteSettings(database=database.start().url, key_file=folder / "site.key", name="north")
        with Store.open(folder / "state") as alone:
            joining.join(alone, settings, Calendar(), "test")[0].database.engine.dispose()
        with Store.open(folder / "state") as joined:
            yield joined


def survey_of(site):
    return take_survey(site, ["north", "south"])


def report(site, content=REPORT):
    send_report(site, content, survey_of(site))
    return survey_of(site)


def test_a_report_runs_out_within_five_seconds_whichever_side_falls_silent(store):
    survey = report(store.site)
    now = survey.began
    assert (survey.state("north", now), survey.report("north", now)) == ("running", REPORT)
    assert (survey.state("south", now), survey.heard("south")) == ("silent", None)
    assert (survey.state("north", now + 4), survey.report("north", now + 4)) == ("unknown", None)
    for shift in (4, -60):  # the report has aged, or the server's clock has been set back
        later = replace(survey, time=survey.time + shift)
        assert (later.state("north", now), later.report("north", now)) == ("silent", None)


@pytest.mark.parametrize("error", [-3600, 3600])
def test_a_host_whose_clock_is_wrong_is_seen_to_run(store, monkeypatch, error):
    with monkeypatch.context() as patched:
        patched.setattr(time, "time", lambda true=time.time: true() + error)
        report(store.site)
    survey = survey_of(store.site)
    assert survey.state("north", survey.began) == "running"


def test_a_report_waits_for_no_writer_and_has_nobody_reloaded(store):
    site = store.site
    report(site)
    revision = site.database.revision()
    with site.database.writing():
        survey = report(site, None)
    assert survey.state("north", survey.began) == "stopped"
    assert survey.state("north", survey.began + 4) == "unknown"
    assert site.database.revision() == revision


def test_a_host_that_freezes_while_it_reports_holds_no_lock(store):
    site, locks = store.site, []
    report(site)

    def freeze(_connection, _cursor, statement, *_):
        if statement.startswith("UPDATE"):
            with psycopg.connect(site.settings.database) as other:
                locks.append(
                    other.execute("SELECT * FROM pg_locks WHERE mode LIKE 'RowExclusive%'").fetchall()
                )

    sa.event.listen(site.database.engine, "after_cursor_execute", freeze)
    report(site)
    sa.event.remove(site.database.engine, "after_cursor_execute", freeze)
    assert locks == [[]]


def test_a_report_that_a_rotation_overtakes_is_not_left_under_the_old_key(store, monkeypatch):
    site, execute = store.site, store.site.database.execute
    report(site)

    def overtaken(*arguments):
        joining.rotate_site_key(store, "test", confirmed=True)
        execute(*arguments)

    monkeypatch.setattr(site.database, "execute", overtaken)
    assert report(site, None).heard("north")
    joining.rotate_site_key(store, "test", confirmed=True)


def test_a_damaged_report_counts_as_none_until_the_next(store):
    with psycopg.connect(store.site.settings.database) as connection:
        report(store.site)
        connection.execute("UPDATE notes SET sealed = substr(sealed, 1, 40) WHERE name = 'report north'")
    assert survey_of(store.site).reports == {}
    assert report(store.site).heard("north")


def test_a_forgotten_host_leaves_no_report(store):
    Claim(store.site, store.state).make([], {})
    report(store.site)
    forget(store.site, "north", "test")
    assert survey_of(store.site).reports == {}


def test_a_survey_counts_the_records_of_the_site_and_of_its_hosts(store):
    store.site.forward()
    before = survey_of(store.site).recorded
    store.site.audit.record([admin_act("reload", "test")])
    store.audit.record([admin_act("reload", "test")])
    store.site.forward()
    assert survey_of(store.site).recorded == before + 2
