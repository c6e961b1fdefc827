"""A crowd for the benchmarks: synthetic or real people in a store, and their touches."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from heartlatch.access.people import Person
from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.access.replay import trace
from heartlatch.drivers.formats.messages import encode_array
from heartlatch.drivers.recordings import read
from heartlatch.ecg.signal import Samples
from heartlatch.ecg.tracker import Contact
from heartlatch.errors import EnrolmentError
from heartlatch.evaluation.datasets import HEARTPRINT_RATE_HZ, heartprint
from heartlatch.models.choice import DEFAULT_MATCHER
from heartlatch.simulator import SyntheticPerson
from heartlatch.store import Store
from heartlatch.store.roster import Roster
from heartlatch.store.traces import HeardTrace
from rig.packets import packet
from rig.programs import enrolment_of

RATE_HZ = 250
BLOCK = 25
DISTINCT = 100  # hearts; a larger crowd repeats them under other names, which costs a store the same
HEARTPRINT = (
    Path(os.environ.get("HEARTLATCH_DATA", Path(__file__).parents[2] / "shared" / "data")) / "heartprint"
)


def enrol_crowd(state: Path, people: int) -> None:
    """Enrol p0, p1, ... with badges 1, 2, ..., as `enroll --from` would leave them."""
    with Store.open(state) as store:
        for number in range(people):
            person = Person(name=f"p{number}", badge=str(number + 1))
            store.people.enrol(person, enrolment_of(SyntheticPerson(number % DISTINCT)), "benchmark")
        Roster(store, DEFAULT_MATCHER.build())


def enrol_heartprint(state: Path) -> None:
    """Enrol each Heartprint person on their first visit, unless `enroll` would refuse them."""
    with Store.open(state) as store:
        for name, paths in heartprint(HEARTPRINT, "1").items():
            recordings = [read(path, HEARTPRINT_RATE_HZ) for path in paths]
            with suppress(EnrolmentError):
                enrolment = enrol_on([track_recording(one.samples, one.rate) for one in recordings], "file")
                store.people.enrol(Person(name=f"p{name}"), enrolment, "benchmark")
        Roster(store, DEFAULT_MATCHER.build())


@cache
def heartprint_touches() -> list[Samples]:
    """The distinct recordings of Heartprint's later visits that make one contact, as a 12-bit converter gives them."""
    first = _recordings("1")  # some of its files occur again in a later visit
    later = [samples for key, samples in _recordings("2", "3R", "3L").items() if key not in first]
    length = min(map(len, later)) // BLOCK * BLOCK
    touches = [(4095 * (samples[:length] - samples.min()) / np.ptp(samples)).round() for samples in later]
    tracked = [track_recording(touch, RATE_HZ).tracker_events for touch in touches]
    contacts = [sum(isinstance(event, Contact) for event in events) for events in tracked]
    return [touch for touch, count in zip(touches, contacts, strict=True) if count == 1]


def _recordings(*visits: str) -> dict[bytes, Samples]:
    paths = [path for visit in visits for own in heartprint(HEARTPRINT, visit).values() for path in own]
    recordings = [read(path, HEARTPRINT_RATE_HZ).samples for path in paths]
    return {samples.tobytes(): samples for samples in recordings}


def season(state: Path) -> None:
    """Fill the replay guard's memory of each heart, as a year at doors would, with beats scattered like its own."""
    random = np.random.default_rng(0)
    with Store.open(state) as store:
        for number in range(DISTINCT):
            own = trace(enrolment_of(SyntheticPerson(number)).frames)
            beats = random.normal(own.mean(axis=0), own.std(axis=0), (20, 260, own.shape[1])).astype(
                np.float32
            )
            store.traces.add_touches(
                [HeardTrace(store.people.get(f"p{number}").person.id, row) for row in beats]
            )


def counts(person: int, seconds: float, visit: int) -> Samples:
    """A touch, as a 12-bit converter gives it."""
    return (2048 + 900 * SyntheticPerson(person % DISTINCT).record(seconds, RATE_HZ, visit).samples).round()


def packets(topic: str, samples: Samples) -> list[bytes]:
    """The touch as MQTT packets, made in advance so that sending takes little from the machine."""
    return [
        packet(topic, encode_array(samples[start : start + BLOCK])) for start in range(0, len(samples), BLOCK)
    ]
