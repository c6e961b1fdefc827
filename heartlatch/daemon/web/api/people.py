"""People: search, add, change, export, erase."""

import re
from collections.abc import Mapping
from functools import partial

from aiohttp import web
from pydantic import Field

from heartlatch.access.events import Payload
from heartlatch.access.names import EVERYONE
from heartlatch.access.people import BadgeState, Listing, Person
from heartlatch.access.pins import new_pin
from heartlatch.access.rules import Allowance, Policy
from heartlatch.access.validity import Limit, end_of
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
from heartlatch.daemon.web.api.operations import ANY_ROLE, Confirmation, Word, operation, query_of
from heartlatch.daemon.web.api.streams import download
from heartlatch.daemon.web.api.tickets import TicketQuery, honour_ticket
from heartlatch.errors import FieldError
from heartlatch.settings import Settings
from heartlatch.store.allow_lists import Approval, KnownGroup
from heartlatch.store.dossier import dossier
from heartlatch.store.people import People

_PERSON = "/api/people/{name:[^/]+}"
_EDITORS = (Role.RECEPTIONIST, Role.HR)
_OPEN_TO_ALL = Policy(sensor="", allow=(Allowance(who=EVERYONE),), pin=True)

routes = web.RouteTableDef()


class _Query(Settings):
    search: Word = ""
    limit: int = Field(PAGE_ROWS, ge=1, le=MAX_PAGE_ROWS)
    offset: int = Field(0, ge=0, le=10**9)


class _Change(Confirmation, TicketQuery):
    pass


class _Giving(TicketQuery):
    found: bool = Field(False, description="Bring the badge back if it was reported lost.")  # noqa: FBT003


class PinRequest(Settings):
    """Until when a PIN is good. Without that, it has no end."""

    pin_until: Limit | None = None


@routes.get("/api/people")
@operation(answers.PeoplePage, query=_Query, roles=ANY_ROLE)
async def _search(request: web.Request) -> web.Response:
    """Search for people by name, badge, group or employee number."""
    query = query_of(request, _Query)
    snapshot = request.app[WIRING].rules.roster.snapshot
    holders = await apart(_card_holders, snapshot.badges, query.search)
    found = await apart(_people(request).search, query.search, query.limit + 1, query.offset, holders)
    return web.json_response(
        {
            "people": [_profile(request, listing) for listing in found[: query.limit]],
            "next": {"offset": query.offset + query.limit} if len(found) > query.limit else None,
            "enrolled": len(snapshot.people),
        }
    )


@routes.get("/api/groups")
@operation(list[KnownGroup], roles=ANY_ROLE)
async def _groups(request: web.Request) -> web.Response:
    """List the groups that someone is in, or that a door lists."""
    return web.json_response(await apart(_people(request).groups))


@routes.get(_PERSON)
@operation(answers.Profile, roles=ANY_ROLE)
async def _get(request: web.Request) -> web.Response:
    """Show a person, by their name or their id."""
    return web.json_response(_profile(request, await apart(_people(request).get, _name(request))))


@routes.post("/api/people")
@operation(answers.Profile, query=Confirmation, body=answers.PersonFields, roles=_EDITORS)
async def _add(request: web.Request) -> web.Response:
    """Add a person without a heartbeat."""
    fields = await _fields(request)
    listing = await apart(_people(request).add, fields, request[ACTOR], _approval(request))
    return web.json_response(await _changed(request, listing, fields))


@routes.patch(_PERSON)
@operation(answers.Profile, query=_Change, body=answers.PersonFields, roles=_EDITORS)
async def _change(request: web.Request) -> web.Response:
    """Change a person."""
    changes = await _fields(request)
    honour_ticket(request)
    listing = await apart(
        _people(request).change, _name(request), changes, request[ACTOR], _approval(request)
    )
    return web.json_response(await _changed(request, listing, changes))


@routes.post(_PERSON + "/pin")
@operation(answers.Profile, body=PinRequest, roles=[Role.RECEPTIONIST])
async def _draw_pin(request: web.Request) -> web.Response:
    """Give a person a new random PIN, which the answer shows this once."""
    changes = {"pin": new_pin(), "pin_until": PinRequest.parse(await body(request)).pin_until}
    listing = await apart(_people(request).change, _name(request), changes, request[ACTOR])
    return web.json_response(await _changed(request, listing, changes) | {"new_pin": changes["pin"]})


@routes.put(_PERSON + "/badges/{badge}")
@operation(answers.Profile, query=_Giving, roles=_EDITORS)
async def _add_badge(request: web.Request) -> web.Response:
    """Give a person one more badge, or bring back one that was reported lost."""
    honour_ticket(request)
    if not query_of(request, _Giving).found:
        person = (await apart(_people(request).get, _name(request))).person
        if person.with_badge(request.match_info["badge"], "held").lost_badges != person.lost_badges:
            raise FieldError("badges", "That badge was reported lost. If it is back, mark it as found.")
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
@operation(answers.Profile, query=TicketQuery, roles=[Role.RECEPTIONIST, Role.GUARD])
async def _clear_lockout(request: web.Request) -> web.Response:
    """End the lockout of a person's badges."""
    honour_ticket(request)
    listing = await apart(_people(request).clear_lockout, _name(request), request[ACTOR])
    return web.json_response(await _changed(request, listing))


@routes.delete(_PERSON)
@operation(answers.Erased, query=Confirmation, roles=[Role.HR])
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
    return web.json_response(await _changed(request, await apart(change, request[ACTOR])))


async def _changed(request: web.Request, listing: Listing, fields: Mapping[str, object] = {}) -> Payload:
    """The person, with any warning about the groups or the PIN that they were given."""
    await take_up(request)
    people, person, warnings = _people(request), listing.person, list[str]()
    if fields.get("groups"):
        warnings += await apart(people.questions, person.groups, _approval(request))
    if fields.get("pin"):
        warnings += await apart(people.pin_warnings, person)
    if "valid_until" in fields and person.pin_until and end_of(person.pin_until) < end_of(person.valid_until):
        warnings.append(
            "Their PIN ends before their validity does. Give them a new one if they need it longer."
        )
    return _profile(request, listing) | ({"warnings": warnings} if warnings else {})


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
    return Approval(query_of(request, Confirmation).confirm)


def _name(request: web.Request) -> str:
    """The name or the id in the path."""
    return Person.parse({"name": request.match_info["name"]}).name


def _profile(request: web.Request, listing: Listing) -> Payload:
    """A person, and how they would stand now at a door that lists everyone and takes PINs."""
    wiring, person = request.app[WIRING], listing.person
    rules, now = wiring.rules.now(), wiring.clock.now()
    return listing.payload() | {
        "status": rules.refusal(person, _OPEN_TO_ALL, now) or "active",
        "locked_out": wiring.services.lockouts.blocks(person, now),
        "pin_valid": rules.takes_pin(person, _OPEN_TO_ALL, now),
    }


def _card_holders(badges: Mapping[str, Person], text: str) -> list[str]:
    """A card often shows only the second number of FACILITY:CARD, which the store's index cannot find."""
    if not re.fullmatch(r"[0-9]{1,5}", card := text.strip()):
        return []
    ending = re.compile(rf"[0-9]+:0*{int(card)}")
    return [one.id for one in badges.values() if any(map(ending.fullmatch, one.badges + one.lost_badges))]
