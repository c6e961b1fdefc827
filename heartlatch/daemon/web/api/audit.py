"""The audit trail: pages of it, what it can be searched by, and exports."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal, TypedDict

from aiohttp import web
from pydantic import Field

from heartlatch.access.events import EventMessage, EventType, Payload, documented, timestamp
from heartlatch.access.people import Person
from heartlatch.access.words import KINDS, Words
from heartlatch.actors import Role
from heartlatch.daemon.web.api.calls import MAX_PAGE_ROWS, PAGE_ROWS, WIRING, apart, put_on_record
from heartlatch.daemon.web.api.operations import AT_THE_CONSOLE, Word, operation, query_of
from heartlatch.daemon.web.api.streams import download
from heartlatch.errors import NotFoundError
from heartlatch.settings import Settings
from heartlatch.store.audit import Search, next_page
from heartlatch.store.export import Format, as_file
from heartlatch.store.records import Records

_NAME_BYTES = 160  # of the filters in a file's name, so that the whole stays within any file system's limit

routes = web.RouteTableDef()


@documented
class AuditEvent(EventMessage):
    """A record of the audit trail."""

    words: Words


class AuditPage(TypedDict):
    """Some records, newest first, and the parameters for the next page."""

    events: list[AuditEvent]
    next: dict[Literal["until", "offset"], str | int] | None


@documented
class AuditChoices(TypedDict):
    """What the audit trail can be searched by."""

    event_types: dict[EventType, str]
    """Each kind of event, with its label."""
    doors: list[str]
    operators: list[str]
    """This host's accounts. Any other name that has records can be searched for too."""


class _Source(Settings):
    local: bool = False  # in a site: this host's own records

    def records(self, request: web.Request) -> Records:
        store = request.app[WIRING].store
        return store if self.local else store.primary


class _Filter(_Source):
    event_type: Word | None = Field(
        None, description="One kind of event, or several with commas between them."
    )
    door: Word | None = None
    person: Word | None = None
    actor: Word | None = None
    since: Word | None = Field(
        None, description="A day or a time, in the site's zone unless it has an offset."
    )
    until: Word | None = Field(None, description="The same. A day is included.")

    async def search(self, request: web.Request) -> Search:
        wiring, search = request.app[WIRING], Search.parse(self.model_dump(), _zone(request))
        operators = await apart(wiring.store.account_names) if search.actor else ()
        return await apart(self.records(request).checked, search, [*wiring.doors], operators)


class _Page(_Filter):
    limit: int = Field(PAGE_ROWS, ge=1, le=MAX_PAGE_ROWS)
    offset: int = Field(0, ge=0, le=100_000)


class _Export(_Filter):
    format: Format = "csv"
    words: bool = Field(False, description="Give what the console shows, as xlsx always does.")  # noqa: FBT003


@routes.get("/api/audit")
@operation(AuditPage, query=_Page, roles=AT_THE_CONSOLE)
async def _page(request: web.Request) -> web.Response:
    """Search the audit trail."""
    query = query_of(request, _Page)
    search, trail = await query.search(request), query.records(request).audit
    found = await apart(trail.latest, search, query.limit + 1, query.offset)
    events, following = await apart(trail.in_words, found[: query.limit], _zone(request)), None
    if len(found) > query.limit:
        until, offset = next_page(events, search, query.offset)
        following = {"until": timestamp(until), "offset": offset}
    return web.json_response({"events": events, "next": following})


@routes.get("/api/audit/choices")
@operation(AuditChoices, query=_Source, roles=AT_THE_CONSOLE)
async def _choices(request: web.Request) -> web.Response:
    """List the kinds of event, the doors and the operators that the audit trail can be searched by."""
    choices: Payload = {
        "event_types": {kind: label for kind, (label, _) in KINDS.items()},
        "doors": sorted(await apart(query_of(request, _Source).records(request).known_doors)),
        "operators": await apart(request.app[WIRING].store.account_names),
    }
    return web.json_response(choices)


@routes.get("/api/audit/export", allow_head=False)
@operation(str, query=_Export, form="file", roles=[Role.AUDITOR])
async def _export(request: web.Request) -> web.StreamResponse:
    """Export the audit trail as CSV, as JSON lines or as an Excel workbook."""
    query, zone = query_of(request, _Export), _zone(request)
    search, records = await query.search(request), query.records(request)
    person = None  # goes on record by their id, so that an erasure reaches this record too
    with suppress(NotFoundError):
        person = (await apart(records.own_people.get, query.person)).person if query.person else None
    detail = query.model_dump_json(exclude_none=True, exclude={"person"})
    await put_on_record(request, "export_audit", person=person, detail=detail)
    words, trail = query.words or query.format == "xlsx", records.audit
    pages = (trail.in_words(page, zone) if words else page for page in trail.pages(search))
    name = f"{_file_name(search, person, zone)}.{query.format}"
    return await download(request, name, as_file(pages, query.format, words=words))


def _zone(request: web.Request) -> tzinfo | None:
    return request.app[WIRING].rules.now().calendar.timezone


def _file_name(search: Search, person: Person | None, zone: tzinfo | None) -> str:
    """Say what an export covers, as in "audit-denied-front-2027-03-01-to-2027-03-31"."""
    filters = [KINDS[kind][0].lower() for kind in search.event_types]
    filters += filter(None, [search.door, person.name if person else search.person])
    filters += [f"by {search.actor}"] if search.actor else []
    last = search.until - timedelta(milliseconds=1) if search.until else datetime.now(UTC)
    days = " to ".join(f"{time.astimezone(zone):%Y-%m-%d}" for time in (search.since, last) if time)
    covered = " ".join(filters).encode()[:_NAME_BYTES].decode(errors="ignore")
    return re.sub(r"""[\s"*/:<>?\\|]+""", "-", f"audit {covered} {days if search.since else f'to {days}'}")
