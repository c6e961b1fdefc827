"""People: search, add, change, export, erase."""

from collections.abc import Collection
from dataclasses import asdict
from datetime import datetime
from functools import partial

from aiohttp import web
from pydantic import Field

from heartlatch.access.denial_stats import MIN_DENIALS, denial_stats, denials_by_person
from heartlatch.access.events import Payload
from heartlatch.access.people import BadgeState, Listing, Person
from heartlatch.actors import Role
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import (
    ACTOR,
    MAX_PAGE_ROWS,
    PAGE_ROWS,
    ROLE,
    WIRING,
    apart,
    body,
    put_on_record,
    take_up,
)
from heartlatch.daemon.web.api.operations import ANY_ROLE, AT_THE_CONSOLE, Word, operation, query_of
from heartlatch.daemon.web.api.streams import download
from heartlatch.daemon.wiring import Wiring
from heartlatch.errors import NotFoundError
from heartlatch.settings import Settings
from heartlatch.store.allow_lists import Approval
from heartlatch.store.audit import Search
from heartlatch.store.dossier import dossier
from heartlatch.store.people import People

_PERSON = "/api/people/{name:[^/]+}"
_EDITORS = (Role.RECEPTIONIST, Role.HR)
_RECENT_DENIALS = 2000  # that are searched for people who struggle
_MOST_DENIED = 12
_RECENT_EVENTS = 50  # of each of those

routes = web.RouteTableDef()


class _Query(Settings):
    search: Word = ""
    limit: int = Field(PAGE_ROWS, ge=1, le=MAX_PAGE_ROWS)
    offset: int = Field(0, ge=0, le=10**9)


class _Confirmation(Settings):
    confirm: bool = False


@routes.get("/api/people")
@operation(answers.PeoplePage, query=_Query, roles=ANY_ROLE)
async def _search(request: web.Request) -> web.Response:
    """Search for people by name, badge, group or employee number."""
    query = query_of(request, _Query)
    found = await apart(_people(request).search, query.search, query.limit + 1, query.offset)
    return web.json_response(
        {
            "people": [listing.payload() for listing in found[: query.limit]],
            "next": {"offset": query.offset + query.limit} if len(found) > query.limit else None,
            "enrolled": len(request.app[WIRING].rules.roster.snapshot.people),
        }
    )


@routes.get("/api/often-denied")
@operation(list[answers.OftenDenied], roles=AT_THE_CONSOLE)
async def _often_denied(request: web.Request) -> web.Response:
    """List the people who should enrol again."""
    return web.json_response(await apart(_often_denied_people, request.app[WIRING]))


@routes.get(_PERSON)
@operation(answers.Profile, roles=ANY_ROLE)
async def _get(request: web.Request) -> web.Response:
    """Show a person, by their name or their id."""
    return web.json_response((await apart(_people(request).get, _name(request))).payload())


@routes.post("/api/people")
@operation(answers.Profile, query=_Confirmation, body=answers.PersonFields, roles=_EDITORS)
async def _add(request: web.Request) -> web.Response:
    """Add a person without a heartbeat."""
    listing = await apart(_people(request).add, await _fields(request), request[ACTOR], _approval(request))
    return await _changed(request, listing, listing.person.groups)


@routes.patch(_PERSON)
@operation(answers.Profile, query=_Confirmation, body=answers.PersonFields, roles=_EDITORS)
async def _change(request: web.Request) -> web.Response:
    """Change a person."""
    changes = await _fields(request)
    listing = await apart(
        _people(request).change, _name(request), changes, request[ACTOR], _approval(request)
    )
    return await _changed(request, listing, listing.person.groups if "groups" in changes else ())


@routes.put(_PERSON + "/badges/{badge}")
@operation(answers.Profile, roles=_EDITORS)
async def _add_badge(request: web.Request) -> web.Response:
    """Give a person one more badge, or bring back one that was reported lost."""
    return await _set_badge(request, "held")


@routes.delete(_PERSON + "/badges/{badge}")
@operation(answers.Profile, roles=_EDITORS)
async def _remove_badge(request: web.Request) -> web.Response:
    """Take a badge back."""
    return await _set_badge(request, "returned")


@routes.put(_PERSON + "/lost-badges/{badge}")
@operation(answers.Profile, roles=[*_EDITORS, Role.GUARD])
async def _lose_badge(request: web.Request) -> web.Response:
    """Report a badge lost."""
    return await _set_badge(request, "lost")


@routes.delete(_PERSON + "/lockout")
@operation(answers.Profile, roles=[Role.RECEPTIONIST, Role.GUARD])
async def _clear_lockout(request: web.Request) -> web.Response:
    """End the lockout of a person's badges."""
    return await _changed(
        request, await apart(_people(request).clear_lockout, _name(request), request[ACTOR])
    )


@routes.delete(_PERSON)
@operation(answers.Erased, query=_Confirmation, roles=[Role.HR])
async def _erase(request: web.Request) -> web.Response:
    """Erase a person."""
    person = await apart(_people(request).erase, _name(request), request[ACTOR], _approval(request))
    await take_up(request)
    return web.json_response({"name": person.name, "erased": True})


@routes.delete(_PERSON + "/enrolments/{id}")
@operation(answers.Dropped, roles=[Role.RECEPTIONIST])
async def _drop(request: web.Request) -> web.Response:
    """Drop one enrolment."""
    count = await apart(_people(request).drop, _name(request), request.match_info["id"], request[ACTOR])
    await take_up(request)
    return web.json_response({"name": _name(request), "dropped": count})


@routes.get(_PERSON + "/export", allow_head=False)
@operation(answers.Dossier, form="file")
async def _export(request: web.Request) -> web.StreamResponse:
    """Export all that is kept of a person."""
    listing = await apart(_people(request).get, _name(request))
    await put_on_record(request, "export_person", person=listing.person)
    return await download(
        request, f"{listing.person.name}.json", dossier(request.app[WIRING].store.primary, listing)
    )


async def _set_badge(request: web.Request, state: BadgeState) -> web.Response:
    change = partial(_people(request).set_badge, _name(request), request.match_info["badge"], state)
    return await _changed(request, await apart(change, request[ACTOR]))


async def _changed(request: web.Request, listing: Listing, groups: Collection[str] = ()) -> web.Response:
    """Answer with the person, and with any question about the groups that they were given."""
    await take_up(request)
    warnings = await apart(_people(request).questions, groups, _approval(request)) if groups else []
    return web.json_response(listing.payload() | ({"warnings": warnings} if warnings else {}))


async def _fields(request: web.Request) -> Payload:
    """A PIN opens doors as a heartbeat does, so only those who enrol may give one."""
    if not (fields := await body(request)):
        raise web.HTTPBadRequest(text="Say what to change.")
    if request[ROLE] is Role.HR and not {"pin", "pin_until"}.isdisjoint(fields):
        raise web.HTTPForbidden(text="The role hr may not change a PIN.")
    return fields


def _people(request: web.Request) -> People:
    return request.app[WIRING].store.people


def _approval(request: web.Request) -> Approval:
    return Approval(query_of(request, _Confirmation).confirm)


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
