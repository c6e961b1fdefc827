from datetime import UTC, datetime

from heartlatch.access.events import Moment
from heartlatch.access.lockout import FIRST_DELAY_S, FREE_FAILURES, Lockouts, Subject, badge_subject
from heartlatch.access.people import Person


def test_the_holder_of_a_badge_is_named_for_as_long_as_it_is_locked_out():
    ann, bob, lockouts = Person(name="ann", badge="1"), Person(name="bob", badge="2"), Lockouts()
    lockouts.follow({one.id: one for one in (ann, bob)})
    now = Moment(0, datetime.now(UTC))
    for subject in (badge_subject(ann, "1"), Subject("door", "front")):
        for _ in range(FREE_FAILURES):
            lockouts.fail(subject, now)
    lockouts.fail(badge_subject(bob, "2"), now)
    assert (lockouts.holders(now), lockouts.blocks(bob, now)) == ([ann], False)
    assert lockouts.holders(Moment(FIRST_DELAY_S, now.wall)) == []
