"""A person is an id: their history follows them, and nobody else gets it."""

import json
import unicodedata
from datetime import UTC, datetime

import pytest

from heartlatch.access.events import Event
from heartlatch.access.people import Person
from heartlatch.access.rules import Policy
from heartlatch.errors import EnrolmentError, FieldError, NotFoundError, UnconfirmedError
from heartlatch.models.choice import DEFAULT_MATCHER
from heartlatch.models.enrolment import Enrolment
from heartlatch.models.matcher import Question
from heartlatch.store import Store
from heartlatch.store.allow_lists import Approval
from heartlatch.store.audit import Search
from heartlatch.store.backup import back_up, restore
from heartlatch.store.roster import Roster
from heartlatch.store.site.postgres import SiteSettings
from rig.programs import BOB, STRANGER, enrolment_of


@pytest.fixture
def store(state):
    with Store.open(state) as opened:
        yield opened


def enrol(store, name, heart=STRANGER, approval=None, **profile):
    person = Person(name=name, **profile)
    return store.people.enrol(person, enrolment_of(heart), "test", approval=approval or Approval()).person


def passes(store, who):
    person, now = store.people.get(who).person, datetime.now(UTC)
    store.audit.record([Event("grant", "match", now, "front", person=person)])
    store.audit.record([Event("deny", "no_match", now, "front", claim=person)])


def history(store, who):
    return [(one["reason"], one["person"] or one["claim"]) for one in store.audit.export(Search(person=who))]


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_a_history_follows_a_rename_and_a_namesake_starts_with_nothing(store):
    passes(store, "bob")
    old = store.people.change("bob", {"name": "robert"}, "test").person
    new = enrol(store, "bob")
    assert old.id != new.id
    assert history(store, "robert") == [
        (reason, "robert") for reason in ("enrol", "match", "no_match", "change")
    ]
    assert history(store, "bob") == [("enrol", "bob")]
    assert store.audit.latest(Search(person=old.id), 1)[0]["detail"] == "name=robert (was bob)"


def test_erasing_leaves_no_name_in_the_store_or_its_copies_and_the_trail_still_verifies(
    store, state, tmp_path
):
    person = enrol(store, "Quentin Leaver", consent="Signed by Quentin")
    passes(store, person.id)
    store.people.change(person.id, {"name": "Quentin Stayer", "consent": "Quentin again"}, "test")
    back_up(store, backup := tmp_path / "backup.db", "test")
    restore(state, backup, None, "test", lambda _: set())
    backup.unlink()
    [copy] = state.glob("before-restore-*.db")
    assert b"Quentin" in copy.read_bytes()
    store.people.erase("quentin stayer", "test")
    assert b"quentin" not in everything_in(tmp_path).lower()
    assert "Quentin" not in json.dumps(list(store.audit.export(Search())))
    reasons = ("enrol", "match", "no_match", "change", "erase")
    assert history(store, person.id) == [(reason, "an erased person") for reason in reasons]
    assert sum(1 for _ in store.audit.verify()) == store.audit.count()
    assert b"alice" in copy.read_bytes()


def test_an_enrolment_for_someone_who_was_erased_meanwhile_is_refused(store):
    bob = store.people.erase("bob", "test")
    with pytest.raises(NotFoundError, match="has been erased"):
        enrol(store, "bob", BOB, id=bob.id)


@pytest.mark.parametrize("name", ["José Ruiz", "山田\u3000太郎", "Anne\u00a0Marie", "علی\u200cنژد", "Straße"])
def test_a_name_is_found_and_taken_however_it_is_typed(store, name):
    person = enrol(store, name)
    typed = unicodedata.normalize("NFD", " ".join(name.upper().replace("\u200c", "").split()))
    assert store.people.get(typed).person == person == store.people.search(typed)[0].person
    assert person.name == name
    with pytest.raises(FieldError, match="already called"):
        store.people.change("bob", {"name": typed}, "test")
    with pytest.raises(EnrolmentError, match="clearly not"):
        enrol(store, typed, BOB)


def test_a_group_has_one_spelling(store):
    assert store.people.change("bob", {"groups": ["STAFF", "Staff"]}, "test").person.groups == ("staff",)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda store, ok: store.people.change("bob", {"name": "rob"}, "test", ok), "would lose"),
        (lambda store, ok: store.people.change("alice", {"name": "Carol"}, "test", ok), "would gain"),
        (lambda store, ok: store.people.erase("bob", "test", ok), "whoever is given that name"),
        (lambda store, ok: enrol(store, "DORA", approval=ok), "would inherit"),
        (lambda store, ok: store.people.change("alice", {"groups": ["dora"]}, "test", ok), "would inherit"),
    ],
)
def test_a_change_to_whom_a_door_allows_is_refused_until_it_is_confirmed(store, change, words):
    store.people.erase(enrol(store, "dora").id, "test")
    lists = {"lab": ["Bob", "carol", "dora"], "hall": ["everyone"]}
    store.declare(
        {door: Policy.parse({"sensor": door, "allow": lists[door]}) for door in lists}, None, "test"
    )
    before = store.people.search()
    with pytest.raises(UnconfirmedError, match=rf"door lab\..*{words}"):
        change(store, Approval())
    assert store.people.search() == before
    change(store, Approval(confirmed=True))
    assert store.people.search() != before


def test_the_first_bearer_of_a_listed_name_and_a_change_of_case_need_no_confirming(store):
    lists = Approval(lists={"lab": ["bob", "carol"]})
    assert enrol(store, "carol", approval=lists).name == "carol"
    assert store.people.change("bob", {"name": "Bob"}, "test", lists).person.name == "Bob"


def test_consent_is_a_history(store):
    enrol(store, "bob", BOB, consent="On paper")
    enrol(store, "bob", BOB)
    enrol(store, "bob", BOB, consent="In person")
    bob = store.people.change("bob", {"consent": None}, "olga").person
    assert [(one.text, one.actor) for one in bob.consents] == [
        ("On paper", "test"),
        ("In person", "test"),
        (None, "olga"),
    ]


def test_what_a_door_has_learned_goes_with_the_enrolment_that_vouched_for_it(store):
    def stranger_passes():
        gallery, bob = Roster(store, DEFAULT_MATCHER.build()).snapshot.gallery, store.people.get("bob").person
        return bool(gallery.judge(enrolment_of(STRANGER).frames, Question(bob.id), final=True).person)

    store.people.enrol(Person(name="bob"), enrolment_of(STRANGER), "test", force=True)
    vouchers = [entry.id for entry in store.people.get("bob").entries]
    learned = Enrolment(enrolment_of(STRANGER).frames[:8], "front", adapted=True)
    store.people.adapt("bob", learned, "front", vouchers)
    assert stranger_passes()
    assert store.people.drop("bob", vouchers[-1], "test") == 2
    with pytest.raises(EnrolmentError, match="has been dropped"):  # a touch that was still being fitted
        store.people.adapt("bob", learned, "front", vouchers)
    assert not stranger_passes()


def test_no_file_reveals_a_badge_number(store, tmp_path):
    for badge in ("87654321", "87659999"):
        store.people.change("bob", {"badge": badge}, "test")
    back_up(store, tmp_path / "backup.db", "test")
    assert not any(number in everything_in(tmp_path) for number in (b"87654321", b"87659999"))
    assert [one.person.name for one in store.people.search("087659999")] == ["bob"]


@pytest.mark.parametrize(
    ("url", "environment", "mode"),
    [
        ("postgresql://db.example.org/db", {}, "verify-full"),
        ("postgresql:///db?host=db.example.org", {}, "verify-full"),
        ("postgresql://localhost/db?host=db.example.org", {}, "verify-full"),
        ("postgresql://localhost/db?hostaddr=192.0.2.1", {}, "verify-full"),
        ("postgresql:///db?host=localhost:5432&host=db.example.org:5432", {}, "verify-full"),
        ("postgresql:///db?host=/run/postgresql,db.example.org", {}, "verify-full"),
        ("postgresql:///db?service=doors", {}, "verify-full"),
        ("postgresql:///db", {"PGHOST": "db.example.org"}, "verify-full"),
        ("postgresql://db.example.org/db?sslmode=verify-ca", {}, "verify-ca"),
        ("postgresql:///db?host=/run/postgresql", {}, None),
        ("postgresql://[::1]:5433/db", {"PGHOST": "db.example.org"}, None),
        ("postgresql:///db", {}, None),
    ],
)
def test_a_server_on_another_machine_must_show_its_certificate(monkeypatch, url, environment, mode):
    monkeypatch.setattr("os.environ", environment)
    assert SiteSettings(database=url, key_file="site.key", name="north").url.query.get("sslmode") == mode


def test_a_url_keeps_its_own_parameters():
    url = "postgresql:///db?connect_timeout=9&options=-c%20search_path%3Ddoors"
    query = SiteSettings(database=url, key_file="site.key", name="north").url.query
    assert query["connect_timeout"] == "9"
    assert query["options"].startswith("-c lock_timeout")
    assert query["options"].endswith("-c search_path=doors")
