"""Nobody is granted whom the latest confirmed decision of an operator refuses."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cache
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from heartlatch.access.admission import Admission
from heartlatch.access.events import Moment
from heartlatch.access.lockout import Lockouts
from heartlatch.access.people import Person
from heartlatch.access.playback import track_recording
from heartlatch.access.rules import Policy, Rules
from heartlatch.actors import Role
from heartlatch.daemon.web.console.accounts import Accounts
from heartlatch.errors import NoSuchPersonError, StoreError, UnconfirmedError
from heartlatch.models.choice import DEFAULT_MATCHER
from heartlatch.simulator import SyntheticPerson
from heartlatch.store import Store
from heartlatch.store.allow_lists import Approval
from heartlatch.store.audit import Search
from heartlatch.store.backup import back_up, restore
from heartlatch.store.notes import ALARMS
from heartlatch.store.roster import Roster
from rig.programs import BOB, STRANGER, cli, enrolment_of, lines

POLICY = Policy.parse({"sensor": "s", "allow": ["ann", "staff"], "lockout": False})
LISTS = {"front": ["ann", "staff"]}
NOW = Moment(0, datetime(2030, 6, 1, tzinfo=UTC))
NAMES = st.sampled_from(["ann", "ANN", "ben", "cy", "di"])
ANYONE = st.integers(0, 9)


@cache
def touch_of(heart):
    return track_recording(SyntheticPerson(heart).record(8, visit=1).samples, 250)


@dataclass(frozen=True)
class Decided:
    """What the operator last decided about one person. It owes nothing to the store."""

    heart: int
    name: str
    badge: str
    groups: tuple = ()
    suspended: bool = False
    valid_until: date | None = None
    erased: bool = False

    def admits(self, badge):
        allowed = self.name.lower() == "ann" or "staff" in self.groups
        expired = self.valid_until and self.valid_until < NOW.wall.date()
        return allowed and badge == self.badge and not (self.suspended or self.erased or expired)


class Operations(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.state, self.numbers = self.folder / "state", count(100)
        self.decided, self.badges, self.backups, self.copies = {}, {}, [], []
        self.former_ann = self.lockdown = self.went_back = False
        self.open()

    def open(self):
        self.store = Store.open(self.state)
        self.roster = Roster(self.store, DEFAULT_MATCHER.build(), caching=False)

    def teardown(self):
        assert sum(1 for _ in self.store.audit.verify())
        self.store.__exit__()
        shutil.rmtree(self.folder)

    def someone(self, number):
        return [*self.decided][number % len(self.decided)]

    def new_badge(self, person_id):
        self.badges.setdefault(person_id, []).append(badge := str(next(self.numbers)))
        return badge

    @initialize()
    def two_people(self):
        self.enrol("ann", (), confirmed=False)
        self.enrol("ben", ("staff",), confirmed=False)
        self.back_up()

    @rule(name=NAMES, groups=st.sampled_from([(), ("staff",)]), confirmed=st.booleans())
    def enrol(self, name, groups, confirmed):
        if self.store.people.search(name) or (heart := len(self.decided)) > 3:
            return
        profile = {"name": name, "groups": groups, "badge": str(next(self.numbers))}
        with suppress(UnconfirmedError):
            enrolment, approval = enrolment_of(SyntheticPerson(heart)), Approval(confirmed, LISTS)
            person = self.store.people.enrol(Person(**profile), enrolment, "test", approval=approval).person
            assert confirmed or not (name.lower() == "ann" and self.former_ann)
            self.decided[person.id], self.badges[person.id] = Decided(heart, **profile), [person.badge]

    @rule(
        who=ANYONE,
        confirmed=st.booleans(),
        changes=st.fixed_dictionaries({"name": NAMES})
        | st.fixed_dictionaries({"suspended": st.booleans()})
        | st.fixed_dictionaries({"groups": st.sampled_from([(), ("staff",)])})
        | st.fixed_dictionaries({"valid_until": st.sampled_from([None, date(2028, 1, 1), date(2029, 1, 1)])})
        | st.just({"badge": None}),
    )
    def change(self, who, confirmed, changes):
        person_id = self.someone(who)
        changes = {"badge": self.new_badge(person_id)} if "badge" in changes else changes
        with suppress(StoreError, NoSuchPersonError):
            was = self.store.people.get(person_id).person.name.lower()
            now = self.store.people.change(
                person_id, changes, "test", Approval(confirmed, LISTS)
            ).person.name.lower()
            assert confirmed or (was == "ann") == (now == "ann")
            self.former_ann |= was == "ann" != now
            self.decided[person_id] = replace(self.decided[person_id], **changes)

    @rule(who=ANYONE)
    def erase(self, who):
        with suppress(NoSuchPersonError):
            person = self.store.people.erase(self.someone(who), "test", Approval(confirmed=True))
            self.former_ann |= person.name.lower() == "ann"
            self.decided[person.id] = replace(self.decided[person.id], erased=True)

    @rule(on=st.booleans())
    def lock_down(self, on):
        self.store.lock_down("*", "test", on=on)
        self.lockdown = on

    @rule()
    def back_up(self):
        back_up(self.store, file := self.folder / f"{next(self.numbers)}.db", "test")
        self.backups.append((file, dict(self.decided)))
        self.copies.append(shutil.copytree(self.state, self.folder / str(next(self.numbers))))

    @rule(which=ANYONE, readmit=st.sampled_from([0, 0, 1]), damaged=st.booleans())
    def restore(self, which, readmit, damaged):
        file, then = self.backups[which % len(self.backups)]
        present = {one.person.id for one in self.store.people.search()}
        self.store.__exit__()
        if damaged := damaged and file == self.backups[-1][0] and not self.went_back:
            (self.state / "store.db").write_text("ruined")
        readmitted = []
        with suppress(StoreError):  # a name or a badge that someone else has now
            readmitted = restore(
                self.state, file, None, "test", lambda names: set([*names][:readmit])
            ).readmitted
            self.went_back = True
        self.open()
        if readmitted:
            person_id = next(one["person_id"] for one in self.latest() if one["reason"] == "readmit")
            kept_name = {"name": self.decided[person_id].name} if person_id in present and not damaged else {}
            self.decided[person_id] = replace(then[person_id], **kept_name)

    @precondition(lambda self: self.copies)
    @rule(which=ANYONE)
    def put_back_the_folder(self, which):
        del self.copies[which % len(self.copies) + 1 :]
        self.store.__exit__()
        shutil.rmtree(self.state)
        shutil.copytree(self.copies[-1], self.state)
        self.went_back = True
        self.open()

    def latest(self):
        return self.store.audit.latest(Search(["admin"]), 5)

    @invariant()
    def everyone_touches_with_every_badge_they_have_had(self):
        snapshot = self.roster.refresh()
        rules = Rules(snapshot.people, snapshot.badges, lockdowns=snapshot.lockdowns)
        for person_id, decided in self.decided.items():
            for badge in self.badges[person_id]:
                door, granted = Admission("front", POLICY, Lockouts()), False
                if not door.badge(badge, NOW, rules):
                    decision = touch_of(decided.heart).decision(snapshot.gallery, door.question(NOW, rules))
                    granted = door.decide(decision, NOW, rules).reason == "match"
                rightful = bool(decided.admits(badge)) and not self.lockdown
                assert granted == rightful or (rightful and self.went_back)


TestOperations = Operations.TestCase
TestOperations.settings = settings(max_examples=10, stateful_step_count=25)


@pytest.fixture
def last_week(state, tmp_path):
    """A backup and a copy of the folder, since which five people have each lost something."""
    with Store.open(state) as store:
        for seed, name in enumerate(("carol", "dave", "erin", "fred"), 5):
            person = Person(name=name, badge=str(seed), groups=["lab"])
            store.people.enrol(person, enrolment_of(SyntheticPerson(seed)), "test")
        token = Accounts(store).issue_token("payroll", "test")[1]
        back_up(store, tmp_path / "backup.db", "test")
    shutil.copytree(state, tmp_path / "copy")
    with Store.open(state) as store:
        store.people.erase("alice", "test")
        store.people.enrol(Person(name="bob"), enrolment_of(BOB), "test", replace=True)
        for name, changes in {
            "carol": {"suspended": True},
            "dave": {"badge": None},
            "erin": {"groups": []},
        }.items():
            store.people.change(name, changes, "test")
        store.people.enrol(Person(name="gus"), enrolment_of(STRANGER), "test")
        store.lock_down("front", "test", on=True)
        Accounts(store).remove("payroll", "test")
    return token


def test_no_older_copy_brings_back_an_account_s_former_role(state, tmp_path):
    with Store.open(state) as store:
        token = Accounts(store).issue_token("payroll", "test")[1]
        back_up(store, tmp_path / "backup.db", "test")
        for role in (Role.HR, Role.PROGRAM, Role.AUDITOR):
            Accounts(store).set_role("payroll", role, "test")
            assert Accounts(store).with_token(token).role is role
    (state / "store.db").write_bytes(b"damaged")
    assert cli("restore", tmp_path / "backup.db", "--state", state).returncode == 0
    with Store.open(state) as store:
        assert Accounts(store).with_token(token) is None


REASONS = {
    "alice": "erased",
    "bob": "enrolment dropped",
    "carol": "suspended",
    "dave": "badge withdrawn",
    "erin": "taken out of a group",
}


def assert_revocations_stand(state, token):
    with Store.open(state) as store:
        people = {one.person.name: one.person for one in store.people.search()}
        assert sorted(people) == ["bob", "carol", "dave", "erin", "fred"]
        assert (people["carol"].suspended, people["dave"].badge, people["erin"].groups) == (True, None, ())
        assert (store.lockdowns(), Accounts(store).with_token(token)) == (["front"], None)


@pytest.mark.parametrize("damaged", [False, True])
def test_restore_names_whom_it_would_let_back_in_and_keeps_them_out(state, tmp_path, last_week, damaged):
    if damaged:
        (state / "store.db").write_text("ruined")
    backup = tmp_path / "backup.db"
    [done] = lines(cli("restore", backup, "--yes", "--state", state, "--json"))
    assert (done["kept_out"], done["removed"]) == (REASONS, [] if damaged else ["gus"])
    assert_revocations_stand(state, last_week)
    assert "not among those" in cli("restore", backup, "--readmit", "fred", "--state", state).stderr
    assert "Let back in: carol." in cli("restore", backup, "--readmit", "carol", "--state", state).stdout
    with Store.open(state) as store:
        assert (store.people.get("carol").person.suspended, store.people.get("dave").person.badge) == (
            False,
            None,
        )


def test_someone_whom_a_restore_has_removed_keeps_their_name_until_they_are_erased(state, tmp_path):
    with Store.open(state) as store:
        back_up(store, tmp_path / "backup.db", "test")
        store.people.enrol(Person(name="Quentin"), enrolment_of(STRANGER), "test")
        assert restore(state, tmp_path / "backup.db", None, "test", lambda _: set()).removed == ["Quentin"]
        assert [one["person"] for one in store.audit.export(Search(person="quentin"))] == [
            "Quentin (removed)"
        ]
        store.people.erase("Quentin", "test")
    assert not any(b"Quentin" in file.read_bytes() for file in state.iterdir())


def test_a_linked_folder_is_held_to_its_revocations_under_either_name(state, tmp_path):
    (link := tmp_path / "link").symlink_to(state)
    shutil.copytree(state, tmp_path / "copy")
    with Store.open(state) as store:
        store.people.change("bob", {"suspended": True}, "test")
    shutil.copytree(tmp_path / "copy", state, dirs_exist_ok=True)
    with Store.open(link) as store:
        assert store.people.get("bob").person.suspended


def test_a_restore_forgets_no_recording_that_was_enrolled_since(state, tmp_path):
    with Store.open(state) as store:
        back_up(store, tmp_path / "backup.db", "test")
        bob = store.people.enrol(Person(name="bob"), enrolment_of(BOB), "test").person.id
        restore(state, tmp_path / "backup.db", None, "test", lambda _: set())
        assert len(store.people.get(bob).entries) == 1
        assert sum(map(len, store.traces.of([bob])[bob])) == 2 * len(enrolment_of(BOB).frames)


def test_a_folder_that_is_put_back_gets_its_revocations_again_and_an_alarm(state, tmp_path, last_week):
    shutil.rmtree(state)
    shutil.copytree(tmp_path / "copy", state)
    assert_revocations_stand(state, last_week)
    assert (
        "doors acknowledge" in lines(cli("audit", "--type", "alarm", "--state", state, "--json"))[0]["detail"]
    )
    assert cli("doors", "acknowledge", "--state", state).returncode == 0
    with Store.open(state) as store:
        assert (store.notes.get(ALARMS), store.people.get("bob").entries) == ({}, [])
        assert Roster(store, DEFAULT_MATCHER.build()).snapshot.gallery.scores(enrolment_of(BOB).frames)


def test_a_damaged_store_gives_up_its_records_and_goes_with_the_next_erasure(state, tmp_path):
    with Store.open(state) as store:
        back_up(store, tmp_path / "backup.db", "test")
        store.people.change("alice", {"groups": ["staff", "lab"]}, "test")
        with store.database.writing() as connection:
            connection.exec_driver_sql("UPDATE enrolments SET sealed = x'00'")
    assert "whole store" in restore(state, tmp_path / "backup.db", None, "test", lambda _: set()).summary
    with Store.open(state) as store:
        assert "change" in [event["reason"] for event in store.audit.export(Search())]
        assert len([*state.glob("damaged-*")]) == 1
        store.people.erase("bob", "test")
    assert not [*state.glob("damaged-*")]


def test_an_older_copy_brings_back_no_hold_that_was_extended_and_then_ended(state, tmp_path):
    now = datetime.now(UTC)
    with Store.open(state) as store:
        store.holds.start("front", now + timedelta(hours=1), "test", now)
    copy = shutil.copytree(state, tmp_path / "copy")
    with Store.open(state) as store:
        store.holds.start("front", now + timedelta(hours=2), "test", now)
        store.holds.release("front", "test", now)
    shutil.rmtree(state)
    with Store.open(shutil.copytree(copy, state)) as store:
        assert store.holds.standing() == {}
