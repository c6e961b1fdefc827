"""The audit trail: pages of it, exports, and the story of a recent denial."""

from contextlib import suppress
from itertools import chain, islice
from typing import Literal

from aiohttp import web
from pydantic import Field

from heartlatch.access.events import timestamp
from heartlatch.actors import Role
from heartlatch.daemon.web.api import answers
from heartlatch.daemon.web.api.calls import MAX_PAGE_ROWS, PAGE_ROWS, WIRING, apart, put_on_record
from heartlatch.daemon.web.api.operations import AT_THE_CONSOLE, Word, operation, query_of
from heartlatch.daemon.web.api.streams import download
from heartlatch.errors import NotFoundError
from heartlatch.settings import Settings
from heartlatch.store.audit import PIECE_ROWS, Search, next_page
from heartlatch.store.export import as_csv, as_json_lines
from heartlatch.store.records import Records

routes = web.RouteTableDef()


class _Filter(Settings):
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
    local: bool = False  # in a site: this host's own records

    def records(self, request: web.Request) -> Records:
        store = request.app[WIRING].store
        return store if self.local else store.primary

    async def search(self, request: web.Request) -> Search:
        zone = request.app[WIRING].rules.now().calendar.timezone
        search = Search.parse(self.model_dump(), zone)
        await apart(self.records(request).check_search, search)
        return search


class _Page(_Filter):
    limit: int = Field(PAGE_ROWS, ge=1, le=MAX_PAGE_ROWS)
    offset: int = Field(0, ge=0, le=100_000)


class _Export(_Filter):
    format: Literal["csv", "jsonl"] = "csv"


@routes.get("/api/audit")
@operation(answers.AuditPage, query=_Page, roles=AT_THE_CONSOLE)
async def _page(request: web.Request) -> web.Response:
    """Search the audit trail."""
    query = query_of(request, _Page)
    search = await query.search(request)
    found = await apart(query.records(request).audit.latest, search, query.limit + 1, query.offset)
    events, following = found[: query.limit], None
    if len(found) > query.limit:
        until, offset = next_page(events, search, query.offset)
        following = {"until": timestamp(until), "offset": offset}
    return web.json_response({"events": events, "next": following})


@routes.get("/api/audit/export", allow_head=False)
@operation(str, query=_Export, form="file", roles=[Role.AUDITOR])
async def _export(request: web.Request) -> web.StreamResponse:
    """Export the audit trail as CSV or as JSON lines."""
    query = query_of(request, _Export)
    search = await query.search(request)
    person = None  # goes on record by their id, so that an erasure reaches this record too
    with suppress(NotFoundError):
        person = query.person and (await apart(query.records(request).own_people.get, query.person)).person
    detail = query.model_dump_json(exclude_none=True, exclude={"person"})
    await put_on_record(request, "export_audit", person=person or None, detail=detail)
    events = chain.from_iterable(query.records(request).audit.pages(search))
    text = (as_csv if query.format == "csv" else as_json_lines)(events)
    pieces = iter(lambda: "".join(islice(text, PIECE_ROWS)), "")
    return await download(request, f"audit.{query.format}", pieces)
