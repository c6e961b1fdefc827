"""All that is kept of one person, as they may ask to have it."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain

from heartlatch.access.events import Payload
from heartlatch.access.people import Listing
from heartlatch.models.enrolment import Enrolment
from heartlatch.store.audit import Search
from heartlatch.store.records import Records


def dossier(records: Records, listing: Listing) -> Iterator[str]:
    """One JSON object, in pieces."""
    person_id = listing.person.id
    # What is kept for them only because it could pass for them is someone else's health data.
    traces = records.traces.of([person_id], "enrolment", "door", "worn")[person_id]
    arrays = {
        "heartbeats": ([_heartbeats(enrolment)] for enrolment in records.own_people.enrolments(person_id)),
        "replay_traces": ([trace.astype(float).round(4).tolist()] for trace in traces),
        "events": records.audit.pages(Search(person=person_id)),
    }
    yield f'{{"person": {json.dumps(listing.payload())}'
    for key, batches in arrays.items():
        yield from chain([f', "{key}": ['], _items(batches), ["]"])
    yield "}\n"


def _heartbeats(enrolment: Enrolment) -> Payload:
    return {
        "sensor": enrolment.sensor,
        "reference": enrolment.reference.round(4).tolist(),
        "control_limit": enrolment.limit,
        "frames": [
            {"rr": frame.rr, "slots": frame.slots.astype(float).round(4).tolist()}
            for frame in enrolment.frames
        ],
    }


def _items(batches: Iterable[Iterable[object]]) -> Iterator[str]:
    for number, batch in enumerate(batches):
        yield (", " if number else "") + ", ".join(map(json.dumps, batch))
