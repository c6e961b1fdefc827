"""People: search, change, export, erase."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from itertools import chain

from aiohttp import web
from pydantic import Field

from heartlatch.access.denial_stats import MIN_DENIALS, denial_stats, denials_by_person
from heartlatch.access.events import Payload
from heartlatch.access.people import Listing, Person
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.audit import pages
from heartlatch.daemon.web.api.calls import (
    ACTOR,
    MAX_PAGE_ROWS,
    PAGE_ROWS,
    WIRING,
    apart,
    body,
    put_on_record,
)
from heartlatch.daemon.web.api.operations import operation
from heartlatch.daemon.web.api.streams import download
from heartlatch.daemon.wiring import Wiring
from heartlatch.errors import NotFoundError, StoreError
from heartlatch.models.enrolment import Enrolment
from heartlatch.settings import Settings
from heartlatch.store import Store
from heartlatch.store.allow_lists import Approval
from heartlatch.store.audit import Search
from heartlatch.store.people import People

_PERSON = "/api/people/{name:[^/]+}"
_RECENT_DENIALS = 2000  # that are searched for people who struggle
_MOST_DENIED = 12
_RECENT_EVENTS = 50  # of each of those

routes = web.RouteTableDef()


class _Query(Settings):
    search: str = Field("", max_length=200, pattern=r"^[^\x00]*$")
    limit: int = Field(PAGE_ROWS, ge=1, le=MAX_PAGE_ROWS)
    offset: int = Field(0, ge=0, le=10**9)


class _Confirmation(Settings):
    confirm: bool = False


@routes.get("/api/people")
@operation(answers.PeoplePage, query=_Query)
async def _search(request: web.Request) -> web.Response:
    """Search for people by name, badge or group."""
    query = _Query.parse(dict(request.query))
    found = await apart(_people(request).search, query.search, query.limit + 1, query.offset)
    return web.json_response(
        {
            "people": [listing.payload() for listing in found[: query.limit]],
            "next": {"offset": query.offset + query.limit} if len(found) > query.limit else None,
            "enrolled": len(request.app[WIRING].rules.roster.snapshot.people),
        }
    )


@routes.get("/api/often-denied")
@operation(list[answers.OftenDenied])
async def _often_denied(request: web.Request) -> web.Response:
    """List the people who should enrol again."""
    return web.json_response(await apart(_often_denied_people, request.app[WIRING]))


@routes.get(_PERSON)
@operation(answers.Profile)
async def _get(request: web.Request) -> web.Response:
    """Show a person, by their name or their id."""
    return web.json_response((await apart(_people(request).get, _name(request))).payload())


@routes.patch(_PERSON)
@operation(answers.Profile, query=_Confirmation, body=answers.PersonFields)
async def _change(request: web.Request) -> web.Response:
    """Change a person."""
    if not (changes := await body(request)):
        raise web.HTTPBadRequest(text="Say what to change.")
    listing = await apart(
        _people(request).change, _name(request), changes, request[ACTOR], _approval(request)
    )
    await _take_up(request)
    return web.json_response(listing.payload())


@routes.delete(_PERSON)
@operation(answers.Erased, query=_Confirmation)
async def _erase(request: web.Request) -> web.Response:
    """Erase a person."""
    person = await apart(_people(request).erase, _name(request), request[ACTOR], _approval(request))
    await _take_up(request)
    return web.json_response({"name": person.name, "erased": True})


@routes.delete(_PERSON + "/enrolments/{id}")
@operation(answers.Dropped)
async def _drop(request: web.Request) -> web.Response:
    """Drop one enrolment."""
    count = await apart(_people(request).drop, _name(request), request.match_info["id"], request[ACTOR])
    await _take_up(request)
    return web.json_response({"name": _name(request), "dropped": count})


@routes.get(_PERSON + "/export", allow_head=False)
@operation(answers.Dossier, form="file")
async def _export(request: web.Request) -> web.StreamResponse:
    """Export all that is kept of a person."""
    listing = await apart(_people(request).get, _name(request))
    await put_on_record(request, "export_person", person=listing.person)
    return await download(
        request, f"{listing.person.name}.json", _dossier(request.app[WIRING].store, listing)
    )


async def _take_up(request: web.Request) -> None:
    """Have a change in force at this host's doors before it is acknowledged."""
    with suppress(StoreError):  # it is saved all the same, and the daemon keeps looking
        await apart(request.app[WIRING].rules.roster.catch_up)


def _people(request: web.Request) -> People:
    return request.app[WIRING].store.people


def _approval(request: web.Request) -> Approval:
    return Approval(_Confirmation.parse(dict(request.query)).confirm)


def _name(request: web.Request) -> str:
    """The name or the id in the path."""
    return Person.parse({"name": request.match_info["name"]}).name


def _often_denied_people(wiring: Wiring) -> list[Payload]:
    audit, enrolled = wiring.store.primary.audit, wiring.rules.roster.snapshot.people
    denials = denials_by_person(audit.denials(_RECENT_DENIALS))
    ids = [
        person_id
        for person_id, times in denials.items()
        if person_id in enrolled and len(times) >= MIN_DENIALS
    ]
    found = []
    for person_id in sorted(ids, key=lambda person_id: -len(denials[person_id]))[:_MOST_DENIED]:
        try:
            supervised = [
                entry.created for entry in wiring.store.people.get(person_id).entries if not entry.adapted
            ]
        except NotFoundError:  # erased a moment ago
            continue
        since = max([*supervised, min(denials[person_id])])
        events = audit.latest(Search(person=person_id, since=datetime.fromisoformat(since)), _RECENT_EVENTS)
        since = events[-1]["time"] if len(events) == _RECENT_EVENTS else since
        if tally := denial_stats(denials[person_id], events, since):
            found.append({"id": person_id, "name": enrolled[person_id].name} | asdict(tally))
    return found


def _dossier(store: Store, listing: Listing) -> Iterator[str]:
    """All that is kept of a person, as one JSON object in pieces."""
    person_id = listing.person.id
    # What is kept for them only because it could pass for them is someone else's health data.
    traces = store.primary.traces.of([person_id], "enrolment", "door", "worn")[person_id]
    arrays = {
        "heartbeats": ([_heartbeats(enrolment)] for enrolment in store.people.enrolments(person_id)),
        "replay_traces": ([trace.astype(float).round(4).tolist()] for trace in traces),
        "events": pages(store.primary.audit, Search(person=person_id)),
    }
    yield f'{{"person": {json.dumps(listing.payload())}'
    for key, batches in arrays.items():
        yield from chain([f',\n"{key}": ['], _items(batches), ["]"])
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
        yield (",\n" if number else "\n") + ",\n".join(map(json.dumps, batch))
