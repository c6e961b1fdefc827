from datetime import UTC, datetime

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from heartlatch.access.admission import Admission
from heartlatch.access.attempts import Decision
from heartlatch.access.events import Event, Moment
from heartlatch.access.latch import FRESH_S, Latch
from heartlatch.access.lockout import Lockouts
from heartlatch.access.people import Person
from heartlatch.access.rules import Calendar, Policy
from heartlatch.models.matcher import Verdict

WALL = datetime(2027, 1, 4, tzinfo=UTC)
POLICY = Policy.parse({"sensor": "s", "allow": ["ann", "sue"]})
PEOPLE = {"ann": Person(name="ann"), "bob": Person(name="bob"), "sue": Person(name="sue", suspended=True)}


def at(tick):
    return Moment(tick, WALL)


def summary(events):
    return [(event.event_type, event.reason) for event in events]


def unlocked_and_shut():
    latch = Latch("d", POLICY)
    latch.contact(is_open=False, now=at(0))
    assert latch.permit(Event("grant", "match", WALL), 0, at(0))
    return latch


def test_it_relocks_after_its_time_or_as_the_door_closes():
    waited, used = unlocked_and_shut(), unlocked_and_shut()
    assert [waited.tick(at(tick)) or waited.unlocked for tick in (4.9, 5)] == [True, False]
    assert used.contact(is_open=True, now=at(1)) + used.contact(is_open=False, now=at(2)) == []
    assert not used.unlocked


def test_held_open_and_forced_are_raised_once_and_cleared_by_closing():
    latch = unlocked_and_shut()
    latch.contact(is_open=True, now=at(1))
    assert [summary(latch.tick(at(tick))) for tick in (30, 31, 32)] == [[], [("alarm", "held_open")], []]
    assert summary(latch.contact(is_open=False, now=at(40))) == [("alarm_cleared", "held_open")]
    assert summary(latch.contact(is_open=True, now=at(50))) == [("alarm", "forced")]
    assert Latch("d", POLICY).contact(is_open=True, now=at(0)) == []


class Door(RuleBasedStateMachine):
    """Whatever happens in whatever order, the lock is open only for a fresh, rightful cause that was used once."""

    def __init__(self):
        super().__init__()
        self.latch = Latch("d", POLICY)
        self.admission = Admission(self.latch, Calendar, Lockouts())
        self.tick, self.open_until, self.badge = 0.0, 0.0, None
        self.issued, self.rightful = [], set()

    def issue(self, events, *, rightful=False):
        self.issued += [(event, self.tick) for event in events if event]
        self.rightful |= {event.id for event in events if rightful}

    @rule(seconds=st.sampled_from([0.1, 1.5, 2.5, 6, 40]))
    def wait(self, seconds):
        self.tick += seconds
        self.issue(self.latch.tick(at(self.tick)))

    @rule(name=st.sampled_from([*PEOPLE, None]))
    def show_badge(self, name):
        self.badge = name
        self.issue([self.admission.badge(PEOPLE.get(name), at(self.tick))])

    @rule(
        name=st.sampled_from([*PEOPLE, None]), reason=st.sampled_from(["no_match", "poor_signal", "replay"])
    )
    def touch(self, name, reason):
        verdict = Verdict("match", name) if name else Verdict(reason)
        event = self.admission.decide(Decision(verdict), PEOPLE.get(name), at(self.tick))
        self.issue([event], rightful=name == self.badge == "ann" and not self.latch.lockdown)
        self.badge = None

    @rule(kind=st.sampled_from(["exit", "unlock"]))
    def ask(self, kind):
        self.issue([Event(kind, "", WALL)], rightful=True)

    @rule(is_open=st.booleans())
    def move_leaf(self, is_open):
        self.issue(self.latch.contact(is_open=is_open, now=at(self.tick)))

    @rule(on=st.booleans())
    def lock_down(self, on):
        self.issue(self.latch.lock_down(on=on, now=at(self.tick)))
        self.open_until = 0 if on else self.open_until

    @precondition(lambda self: self.issued)
    @rule(age=st.integers(1, 4))
    def deliver(self, age):
        """Any recent event reaches the latch: late, out of order or again."""
        event, issued = self.issued[-min(age, len(self.issued))]
        if self.latch.permit(event, issued, at(self.tick)):
            self.rightful.remove(event.id)
            assert self.tick - issued <= FRESH_S
            assert not (self.latch.lockdown and event.event_type == "grant")
            self.open_until = self.tick + POLICY.unlock_seconds

    @invariant()
    def locked_without_a_cause(self):
        assert not self.latch.unlocked or self.tick < self.open_until


TestDoor = Door.TestCase
TestDoor.settings = settings(max_examples=200)
