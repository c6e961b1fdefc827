"""What the tests of sites do at a host."""

import time
from itertools import count

from heartlatch.access.people import Person
from heartlatch.store import Store
from rig.programs import cli, enrolment_of, lines, outcomes, play, until


def join(daemon):
    return cli("site", "join", "--config", daemon.config)


def enrol(daemon, name, person, **profile):
    with Store.open(daemon.state) as store:
        store.people.enrol(Person(name=name, **profile), enrolment_of(person), "test")


def touch(broker, daemon, door, recording):
    """The outcome of one touch."""

    def decisions():
        return outcomes(event for event in daemon.events() if event["event_type"] in {"grant", "deny"})

    before = len(decisions())
    play((broker, f"ecg/{door}"), recording)
    return until(lambda: decisions()[before:], what=lambda: daemon.log)[0]


def touch_until(broker, daemon, door, person, outcome, *, within_s):
    """Touch until a change has taken effect. A touch that begins after `within_s` must meet it."""
    deadline = time.monotonic() + within_s
    for visit in count(100):
        overdue = time.monotonic() > deadline
        if touch(broker, daemon, door, person.record(visit=visit)) == outcome:
            return
        assert not overdue, daemon.log


def site_trail(daemon, *options):
    return lines(cli("audit", "export", *options, "--json", "--state", daemon.state))
